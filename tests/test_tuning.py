"""`compress` and `search`. Limits here are of size, or far from any machine's speed, so that timing decides nothing."""

import dataclasses
import json
import re
import shutil
import subprocess
import sys

import pytest
from helpers import eventually, film

import lowhawk
from lowhawk import LimitError, LowhawkError
from lowhawk.data.synthetic import draw_flight
from lowhawk.files import fingerprint
from lowhawk.measure.rules import find_rules
from lowhawk.tuning import gauge
from lowhawk.tuning.limits import Limits, Measurement

SMALL = {"backbone": "patch 16, down 32, conv 64, down 64, conv 64", "size": [192, 96]}
WATTS = "command:" + sys.executable + ' -uc "import time; [(print(4), time.sleep(0.01)) for _ in iter(int, 1)]"'


@pytest.fixture(autouse=True)
def _short_measurements(monkeypatch):
    monkeypatch.setattr(gauge, "_PASS_SECONDS", 0.002)
    monkeypatch.setattr(gauge, "_REPEATS", 2)
    monkeypatch.setattr("lowhawk.measure.timing._METERED_SECONDS", 0.05)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    draw_flight(folder := tmp_path_factory.mktemp("data"), 30, seed=3)
    return folder


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("float") / "m.onnx"
    return lowhawk.train(data, out, recipe=SMALL | {"numbers": "float"}, steps=120, validation=0.3).model


def test_compress_writes_the_most_accurate_file_that_is_small_enough(model, data, tmp_path, show):
    before, out, limit = model.read_bytes(), tmp_path / "n.onnx", model.stat().st_size / 1e6 / 2.5
    summary = lowhawk.compress(model, data, out, max_mb=limit, steps=5, report=tmp_path / "report.html")
    methods = [own.method for own in summary.candidates]
    assert methods[:3] == ["as given", "float16", "int8"]
    assert {"Tucker 2x", "pruning 2x", "distillation", "hard-example mining"} <= set(methods)
    chosen = summary.candidates[summary.chosen]
    assert chosen.measured.size_bytes == out.stat().st_size <= limit * 1e6
    assert chosen.measured.accuracy == max(own.measured.accuracy for own in summary.candidates if own.meets)
    assert model.read_bytes() == before
    # It compared on frames that the model had never trained on, and its own training left those out too.
    trained = set(lowhawk.read_model(out).card.training.fingerprints)
    assert sum(fingerprint(path) not in trained for path in data.glob("*.jpg")) == summary.validation_frames == 6
    page = show()
    assert page.locator("tbody tr").count() == len(methods)
    assert page.locator("#fronts svg").count() == 1


def test_compress_writes_nothing_if_nothing_meets_the_limit(model, data, cli, tmp_path):
    (tmp_path / "n.onnx").write_text("an earlier model")
    done = cli("compress", model, data, "--out", "n.onnx", "--min-fps", 1e7, "--method", "int8", "--steps", 1, "--json")
    assert (done.returncode, json.loads(done.stdout)["model"]) == (2, None)
    assert "no candidate meets the limits, so no model was written" in done.stderr
    assert (tmp_path / "n.onnx").read_text() == "an earlier model"


def test_a_loss_limit_is_kept(model, data, tmp_path):
    summary = lowhawk.compress(model, data, tmp_path / "n.onnx", max_loss=0.005, steps=1, methods=["float16", "prune"])
    assert summary.candidates[summary.chosen].loss <= 0.005
    assert all(own.meets == (own.loss <= 0.005) for own in summary.candidates)


def test_bits_that_are_asked_for_are_in_the_file_even_from_video(flight, tmp_path):
    video, bits = film(flight, tmp_path / "videos" / "v.mp4"), {"*": (6, 6), "body*": (1, 5)}
    summary = lowhawk.compress("aerial", video, tmp_path / "n.onnx", bits=bits, steps=2, methods=["int8"])
    convs = lowhawk.read_model(summary.model).card.design.zoom.convs
    assert [(conv.weight_bits, conv.output_bits) for conv in convs[1:3]] == [(6, 6), (1, 5)]


def test_a_model_of_many_objects_is_compressed_with_its_classes(shapes_model, shapes, tmp_path):
    given = shapes_model.model, shapes, tmp_path / "n.onnx"
    summary = lowhawk.compress(
        *given, max_mb=0.7 * shapes_model.size_bytes / 1e6, steps=12, methods=["prune", "distillation"]
    )
    assert summary.metric == "ap50"
    assert summary.candidates[summary.chosen].measured.accuracy > 0.6
    assert lowhawk.Detector(summary.model).classes == ("disc", "square")
    with pytest.raises(LowhawkError, match="finds disc, square, but the labels have ball"):
        lowhawk.compress(*given, rename={"disc": "ball"})
    with pytest.raises(LowhawkError, match="finds square, which the labels lack"):
        lowhawk.compress(*given, classes=["disc"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "m.onnx"}, "is also an input"),
        ({"out": "link.onnx"}, "is also an input"),
        ({"methods": ["pruning"]}, "Choose from: float16, int8, stride, tucker, prune"),
        ({"bits": "4/4"}, "bits is '4/4'"),
        ({"bits": {"*": 4}}, "The bits for '*' are 4"),
        ({"methods": ["stride"], "steps": 1}, "none of the methods applies to this float model"),
        ({"max_loss": 2}, "--max-loss is 2"),
        ({"min_fps": float("nan")}, "--min-fps is nan"),
        ({"bits": {"conv": (4, 4)}}, "No layer's name fits 'conv'"),
        ({"max_joules": 0.01}, "--max-joules needs energy to be measured. This machine has no energy sensor"),
    ],
)
def test_compress_refusals(model, data, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link.onnx").symlink_to(shutil.copy(model, "m.onnx"))
    with pytest.raises(LowhawkError, match=re.escape(message)):
        lowhawk.compress("m.onnx", data, **{"out": "n.onnx"} | options)


def test_search_drops_the_costly_untrained_and_tests_on_frames_that_it_never_saw(data, tmp_path, show):
    out = tmp_path / "what?#%20.onnx"
    summary = lowhawk.search(data, out, recipe=SMALL, max_mb=0.3, trials=4, steps=3, report=tmp_path / "report.html")
    first, chosen = summary.trials[0], next(own for own in summary.trials if own.number == summary.chosen)
    assert (first.outcome, first.measured.accuracy, summary.trials[-1].outcome) == ("too costly", None, "final")
    assert chosen.measured.size_bytes == out.stat().st_size <= 300_000
    record = lowhawk.read_model(out).card.training
    assert (summary.test_frames, summary.validation_frames, len(record.fingerprints)) == (4, 5, 25)
    assert lowhawk.recipes(summary.recipe_file).recipes[0].macs == summary.test.macs
    assert any(own.is_on_front for own in summary.trials)
    assert "never saw" in show().locator("body").inner_text()
    assert not list(tmp_path.glob("*.search"))


def test_a_slow_spell_does_not_cost_the_final_training(data, tmp_path, monkeypatch):
    rates, measure = iter([200, 200]), gauge.Gauge.__call__

    def slowing(*given):
        return dataclasses.replace(measure(*given), fps=(fps := next(rates, 50)), sure_fps=fps)

    monkeypatch.setattr(gauge.Gauge, "__call__", slowing)
    monkeypatch.setattr(gauge.Gauge, "speedup", lambda *_: 0.9)
    summary = lowhawk.search(data, tmp_path / "m.onnx", recipe=SMALL, min_fps=100, trials=1, steps=2)
    assert (summary.chosen, summary.trials[1].outcome, summary.trials[1].measured.fps) == (1, "final", 180)
    assert "That is under the limit" in summary.report.read_text()


def test_a_killed_search_goes_on_where_it_was(data, tmp_path, cli):
    command = "search", data, "--trials", 3, "--steps", 2, "--json"
    with subprocess.Popen([sys.executable, "-m", "lowhawk", *map(str, command)], cwd=tmp_path) as process:
        eventually((tmp_path / "searched.onnx.search" / "1.onnx.checkpoint").exists, 120)
        with pytest.raises(LowhawkError, match="is in use by another search"):
            lowhawk.search(data, tmp_path / "searched.onnx", resume=True)
        process.kill()
    with pytest.raises(LowhawkError, match="holds an unfinished search"):
        lowhawk.search(data, tmp_path / "searched.onnx")
    with pytest.raises(LowhawkError, match="other data, limits, recipe or seed"):
        lowhawk.search(data, tmp_path / "searched.onnx", min_fps=1, resume=True)
    done = cli(*command, "--resume")
    assert "Resuming after" in done.stderr
    tried = json.loads(done.stdout)["trials"]
    assert [own["outcome"] for own in tried] == ["trained"] * 3 + ["final"]
    assert len({str(own["keys"]) for own in tried}) == 3


def test_a_weak_candidate_is_stopped_early(data, tmp_path, monkeypatch):
    figures = iter([0.5, 0.6, 0.7, 0.1, 0.9])
    monkeypatch.setattr("lowhawk.tuning.lessons._accuracy_so_far", lambda *_: next(figures))
    summary = lowhawk.search(data, tmp_path / "m.onnx", recipe=SMALL, trials=5, steps=2)
    assert [own.outcome for own in summary.trials[2:5]] == ["trained", "stopped early", "trained"]


def test_a_limit_that_nothing_meets_leaves_a_report_and_no_model(shapes, tmp_path):
    with pytest.raises(LimitError, match="None of 2 candidates meets") as caught:
        lowhawk.search(shapes, tmp_path / "m.onnx", min_fps=1e7, trials=2)
    assert {own.outcome for own in caught.value.summary.trials} == {"too costly"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx.search", "m.search.html"]


def test_a_hopeless_search_ends_early_and_says_how_near_it_came(data, tmp_path, monkeypatch):
    monkeypatch.setattr("lowhawk.tuning.search._HOPELESS", 3)
    with pytest.raises(LimitError, match=r"None of 3 candidates .* The fastest ran at [\d,]+ FPS"):
        lowhawk.search(data, tmp_path / "m.onnx", recipe=SMALL, min_fps=1e7)


def test_energy_is_limited_and_scored_with_a_sensor_and_refused_without(data, flight, tmp_path):
    given = {"recipe": SMALL, "trials": 1, "steps": 2, "max_joules": 10, "rules": "dac2021-fpga", "test": flight}
    with pytest.raises(LowhawkError, match="has no energy sensor"):
        lowhawk.search(data, tmp_path / "m.onnx", **given)
    assert not list(tmp_path.iterdir())
    summary = lowhawk.search(data, tmp_path / "m.onnx", **given, meter=WATTS)
    own, rules = summary.trials[0].measured, find_rules("dac2021-fpga")
    assert own.joules * own.fps == pytest.approx(4, rel=0.05)
    assert summary.trials[0].score == pytest.approx(rules.total_score(own.accuracy, own.fps, own.joules * 52_500, 0))
    assert summary.test_frames == 12


@pytest.mark.parametrize(("limit", "excess"), [({"min_fps": 100}, 1.25), ({"max_joules": 0.5}, 0.6), ({}, 0)])
def test_the_bad_end_of_an_interval_must_meet_the_limit(limit, excess):
    sizes = dict.fromkeys(("macs", "parameters", "weight_bytes", "size_bytes"), 1)
    measured = Measurement(accuracy=1, fps=110, sure_fps=80, joules=0.2, sure_joules=0.3, **sizes)
    assert Limits(**limit).excess(measured) == pytest.approx(excess)
