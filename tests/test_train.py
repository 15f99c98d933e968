import re
import subprocess
import sys
import time

import numpy as np
import pytest
import safetensors.torch
from helpers import film
from hypothesis import given
from hypothesis import strategies as st

import lowhawk
from lowhawk import LowhawkError
from lowhawk.data.dataset import read_dataset
from lowhawk.networks import graph, packing
from lowhawk.networks.numbers import Grid
from lowhawk.networks.outlines import find_outline
from lowhawk.training import loading
from lowhawk.training.budget import Budget, Position
from lowhawk.training.checkpoint import read_checkpoint
from lowhawk.training.examples import Example, balanced_shares


def weights(path):
    model = lowhawk.read_model(path)
    return np.concatenate(
        [array.ravel() for name in ("finder", "zoom") for array in model.float_weights(name).values()]
    )


def test_a_killed_training_resumes_to_the_weights_of_an_unbroken_one(flight, tmp_path, cli):
    out, checkpoint = tmp_path / "m.onnx", tmp_path / "m.onnx.checkpoint"
    out.write_text("an earlier model")
    command = [sys.executable, "-m", "lowhawk", "train", flight, "--out", out, "--device", "cpu"]
    often = "from lowhawk.training import loop; loop._CHECKPOINT_SECONDS = 0.2; from lowhawk.cli import main; main()"
    with subprocess.Popen([sys.executable, "-c", often, *command[3:], "--steps", "20", "--seed", "3"]) as process:
        while not (checkpoint.exists() and read_checkpoint(checkpoint).position.step) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert out.read_text() == "an earlier model"
    assert 0 < read_checkpoint(checkpoint).position.step < 20

    with pytest.raises(LowhawkError, match="holds an unfinished training"):
        lowhawk.train(flight, out)
    with pytest.raises(LowhawkError, match="another recipe, seed or validation share"):
        lowhawk.train(flight, out, seed=4, resume=True)
    assert "Resuming from step" in cli(*command[3:], "--resume").stderr
    assert not checkpoint.exists()
    with pytest.raises(LowhawkError, match="is finished"):
        lowhawk.train(flight, out, resume=True)

    cli("train", flight, "--out", "whole.onnx", "--steps", 20, "--seed", 3, "--device", "cpu")
    assert np.array_equal(weights(out), weights(tmp_path / "whole.onnx"))


def test_pictures_and_video_together_with_a_damaged_picture_and_little_memory(flight, frames, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_DECODED_BYTES", 4_000_000)
    (frames / "4.jpg").write_bytes(b"junk")
    video = film(flight, tmp_path / "videos" / "v.mp4", unlabelled={1, 2})
    summary = lowhawk.train([frames, video.parent], tmp_path / "m.onnx", steps=2, validation=0.2, credits=["Ours"])
    assert summary.frames + summary.validation_frames == 11 + 10
    assert ["4.jpg: is damaged" in message for message in summary.skipped] == [True]
    record = lowhawk.read_model(summary.model).card.training
    assert (record.credits, record.iou, record.steps) == (("Ours",), summary.iou, 2)
    assert lowhawk.bench(summary.model, frames).trained_frames == summary.frames - 8


def test_validation_takes_the_end_of_a_video_and_never_splits_copies(flight, frames):
    clips = read_dataset([frames, film(flight, frames.parent / "v.mp4")])
    held = loading.validation_frames(clips, [*"aabbccddeeff", "video"], 0.34, seed=0)
    assert sorted(number for mark, number in held if mark == "video") == [9, 10, 11, 12]
    assert len(held) == 4 + 2


def test_a_rare_scene_is_drawn_as_often_as_a_common_one():
    design, box = find_outline("aerial").recipe.design, lowhawk.Boxes([[1, 1, 9, 9]])
    examples = [Example.of(np.full((36, 64, 3), level, np.uint8), box, design) for level in [0] * 9 + [200]]
    assert [balanced_shares(examples, balance)[-1] for balance in (0, 1)] == pytest.approx([0.1, 0.5])


def test_a_long_video_does_not_drown_out_the_pictures_of_its_scene():
    design, box, frame = (
        find_outline("aerial").recipe.design,
        lowhawk.Boxes([[1, 1, 9, 9]]),
        np.zeros((36, 64, 3), np.uint8),
    )
    picture, filmed = (Example.of(frame, box, design, from_video=from_video) for from_video in (False, True))
    assert balanced_shares([picture] * 50 + [filmed] * 500, 0.6)[:50].sum() > 0.5


@pytest.mark.parametrize(("aspect", "size"), [(16 / 9, (320, 192)), (4 / 3, (288, 224)), (9 / 16, (192, 320))])
def test_the_finder_takes_the_shape_of_the_frames(aspect, size):
    recipe = find_outline("aerial").recipe
    finder = recipe.sized(*recipe.shape_for(aspect)).design.finder
    assert (finder.width, finder.height, finder.output.width) == (*size, size[0] // 8)


@given(st.floats(0.5, 3), st.floats(0, 15), st.floats(0.1, 2))
def test_a_time_budget_is_used_up_and_not_overrun(minutes, loading_seconds, step_seconds):
    position = Position(seconds=loading_seconds)
    while (before := position.progress) < 1:
        position.advance(Budget(minutes), position.seconds + step_seconds, reserve_seconds=8)
        assert position.progress > before
    assert position.seconds - step_seconds - 1e-6 <= 60 * minutes - 8 <= position.seconds + 1e-6


def test_a_graph_that_departs_from_the_networks_is_not_written(flight, tmp_path, monkeypatch):
    def shifted(network, weights, **options):
        return build_graph(network, weights | {"head.bias": weights["head.bias"] + 0.05}, **options)

    build_graph = packing.build_graph
    monkeypatch.setattr(packing, "build_graph", shifted)
    with pytest.raises(LowhawkError, match="pixels from the trained networks"):
        lowhawk.train(flight, tmp_path / "m.onnx", steps=1)
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx.checkpoint"]


def test_a_collapse_in_int8_is_not_written(flight, tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "activation_grids", lambda network: dict.fromkeys(["input", "stem"], Grid(100.0, 8)))
    with pytest.raises(LowhawkError, match="Quantising cut the validation IoU"):
        lowhawk.train(flight, tmp_path / "m.onnx", steps=120, validation=0.5)
    assert not (tmp_path / "m.onnx").exists()


def test_a_diverging_run_stops_with_its_last_good_checkpoint_and_goes_on_at_a_lower_rate(flight, tmp_path):
    out, saved = tmp_path / "m.onnx", tmp_path / "m.onnx.checkpoint"
    with pytest.raises(LowhawkError, match=r"diverged at step \d+. .*checkpoint holds the last good state"):
        lowhawk.train(flight, out, recipe={"base": "aerial", "learning_rate": 1e9}, steps=40)
    assert not out.exists()
    assert all(own.isfinite().all() for own in safetensors.torch.load_file(saved).values())
    assert lowhawk.train(flight, out, recipe={"base": "aerial"}, steps=3, resume=True).steps == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "areal"}, "no recipe named 'areal'. Choose from: aerial"),
        ({"minutes": 0}, "minutes is 0"),
        ({"minutes": float("nan")}, "minutes is nan"),
        ({"seed": -1}, "seed is -1"),
        ({"validation": 10}, "validation is 10"),
        ({"validation": 0.99}, "0 are left to train on"),
        ({"device": "cuda:99"}, "PyTorch finds no such GPU"),
        ({"out": "0.jpg"}, "ends in .onnx"),
        ({"out": "0.jpg/m.onnx"}, "can't be written"),
        ({"out": "junk.onnx", "resume": True}, "is no lowhawk checkpoint"),
    ],
)
def test_refusals(frames, monkeypatch, options, message):
    monkeypatch.chdir(frames)
    (frames / "junk.onnx.checkpoint").write_text("junk")
    with pytest.raises(LowhawkError, match=re.escape(message)):
        lowhawk.train(frames, **{"out": "m.onnx", "steps": 1, **options})
