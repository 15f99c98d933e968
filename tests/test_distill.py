import json

import numpy as np
import pytest
from helpers import draw_shapes, write_video

import lowhawk
from lowhawk import LowhawkError
from lowhawk.data.dataset import read_dataset
from lowhawk.distilling.picking import most_varied_first, pick_frames
from lowhawk.media.listing import list_media
from lowhawk.progress import SILENT
from lowhawk.skips import Skips
from lowhawk.training.dense import DenseLearner


@pytest.fixture
def footage(tmp_path, monkeypatch):
    monkeypatch.setenv("LOWHAWK_CACHE", str(tmp_path / "cache"))
    rng = np.random.default_rng(5)
    write_video(tmp_path / "v.mp4", [draw_shapes(rng)[0] for _ in range(50)])
    return tmp_path / "v.mp4"


@pytest.fixture
def asked(monkeypatch):
    """The frames that a teacher was run on. It is interrupted once there are `asked.limit`."""

    class Asked(list):
        limit = 10_000

    def call(self, picture):
        if len(own) >= own.limit:
            raise KeyboardInterrupt
        own.append(picture)
        return original(self, picture)

    own, original = Asked(), lowhawk.Detector.__call__
    monkeypatch.setattr(lowhawk.Detector, "__call__", call)
    return own


def test_a_student_learns_from_footage_alone(cli, footage, shapes_model, shapes, tmp_path):
    options = "--teacher", shapes_model.model, "--sure", 0.6, "--steps", 100, "--labels", "labels", "--json"
    summary = json.loads(cli("distill", footage, "--out", "s.onnx", *options).stdout)
    assert (summary["frames"], summary["validation_frames"], summary["teacher"]) == (45, 5, "shapes.onnx")
    assert summary["ap50"] > 0.8
    assert lowhawk.bench(tmp_path / "s.onnx", shapes, repeats=1).ap50 > 0.8
    assert lowhawk.read_model(tmp_path / "s.onnx").card.training.credits == ("Model-labelled by shapes.onnx",)
    assert (
        "model-labelled by" in json.loads((tmp_path / "labels/model-labelled.json").read_text())["info"]["description"]
    )
    exported = [clip.frames[None] for clip in read_dataset(tmp_path / "labels")]
    assert [sum(len(getattr(own, part)) for own in exported) for part in ("corners", "ignored")] == [
        summary["boxes"],
        summary["unsure_boxes"],
    ]
    assert summary["unsure_boxes"] > 0


def test_no_frame_is_labelled_twice_across_interruptions(footage, shapes_model, tmp_path, asked, monkeypatch):
    def run(**options):
        return lowhawk.distill(footage, tmp_path / "s.onnx", teacher=shapes_model.model, sure=0.3, **options)

    def stop(self, number, progress):
        if number:
            raise KeyboardInterrupt
        return 1.0

    asked.limit = 12
    with pytest.raises(KeyboardInterrupt):
        run(steps=2, frames=30)
    asked.limit = 10_000
    with monkeypatch.context() as patch:
        patch.setattr(DenseLearner, "step", stop)
        with pytest.raises(KeyboardInterrupt):
            run(steps=2, frames=30, resume=True)
    summary = run(resume=True)
    assert len(asked) == summary.frames + summary.validation_frames == 30


def test_agreement_is_on_frames_later_than_any_trained_on(footage, shapes_model, tmp_path, monkeypatch):
    from lowhawk.distilling import run

    sides, examples = [], run._examples
    monkeypatch.setattr(
        run, "_examples", lambda own, *rest: sides.append([x.frame.number for x in own]) or examples(own, *rest)
    )
    lowhawk.distill(footage, tmp_path / "s.onnx", teacher=shapes_model.model, sure=0.3, steps=1, frames=20)
    assert max(sides[0]) < min(sides[1])


def test_footage_with_nothing_in_it_is_refused_early(shapes_model, tmp_path, asked):
    rng = np.random.default_rng(0)
    write_video(tmp_path / "v.mp4", [draw_shapes(rng, places=[])[0] for _ in range(150)])
    with pytest.raises(LowhawkError, match=r"v\.mp4: the teacher is sure of no disc or square in its \d+ most varied"):
        lowhawk.distill(tmp_path / "v.mp4", tmp_path / "s.onnx", teacher=shapes_model.model, sure=0.7)
    assert len(asked) < 100
    assert not list(tmp_path.glob("s.onnx*"))


def test_picking_is_bounded_and_goes_where_things_happen(tmp_path):
    places = [30] * 300 + list(range(30, 160)) + [159] * 300
    write_video(tmp_path / "v.mp4", [draw_shapes(np.random.default_rng(0), places=[(1, x, 60)])[0] for x in places])
    picked = pick_frames(list_media(tmp_path), 40, Skips(SILENT), SILENT)
    assert 20 < len(picked) <= 40
    assert np.mean([300 < own.number <= 430 for own in picked]) > 0.6
    assert len({own.jpeg for own in most_varied_first(picked)[:12]}) == 12


def test_a_cut_video_gives_its_good_frames(footage, shapes_model, tmp_path):
    rng = np.random.default_rng(5)
    write_video(footage, [draw_shapes(rng)[0] for _ in range(50)], movflags="faststart")
    footage.write_bytes((content := footage.read_bytes())[: len(content) // 2])
    summary = lowhawk.distill(footage, tmp_path / "s.onnx", teacher=shapes_model.model, sure=0.3, steps=1)
    assert "breaks after frame" in summary.skipped[0]
    assert 15 < summary.frames < 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": 3}, "--frames is 3"),
        ({"sure": 90}, "--sure is 90"),
        ({"labels": "."}, "no empty folder"),
        ({"classes": ["cat"]}, "no class 'cat'"),
    ],
)
def test_refusals(footage, shapes_model, tmp_path, options, message):
    with pytest.raises(LowhawkError, match=message):
        lowhawk.distill(footage, tmp_path / "s.onnx", teacher=shapes_model.model, **options)
