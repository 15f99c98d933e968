"""Training, running and benchmarking detectors of many objects."""

import json

import numpy as np
import pytest
import torch
from helpers import coco, draw_shapes, label, picture, write, write_shapes
from hypothesis import given
from hypothesis import strategies as st

import lowhawk
from lowhawk import Boxes, LowhawkError
from lowhawk.data.dataset import read_dataset
from lowhawk.networks.outlines import find_outline
from lowhawk.runtime import views
from lowhawk.runtime.fitting import Canvas
from lowhawk.runtime.suppress import suppress
from lowhawk.training import losses, planning
from lowhawk.training.dense import DenseLearner


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("unseen"), 20, seed=2)


def test_it_picks_the_task_and_learns_each_class(shapes_model, unseen):
    assert (shapes_model.recipe, shapes_model.classes) == ("many", ("disc", "square"))
    assert (shapes_model.input_size, shapes_model.iou) == ((192, 128), None)
    run = lowhawk.bench(shapes_model.model, unseen, repeats=1)
    assert min(run.class_ap50.values()) > 0.9
    assert (run.iou, run.frames, run.trained_frames) == (None, 20, 0)


def test_the_stored_threshold_is_the_default(shapes_model, unseen):
    card = lowhawk.read_model(shapes_model.model).card
    assert 0.05 <= card.min_score == shapes_model.min_score <= 0.9
    usual, low = (
        np.concatenate(
            [own.boxes.scores for own in lowhawk.Detector(shapes_model.model, min_score=least).stream(unseen)]
        )
        for least in (None, 0)
    )
    assert sorted(usual) == sorted(low[low >= card.min_score])
    assert len(usual) < len(low)


def test_bench_gives_what_detect_and_evaluate_give(cli, shapes_model, unseen, tmp_path, show):
    cli("detect", unseen, "--model", shapes_model.model, "--min-score", 0.01, "--out", "r.jsonl")
    score = json.loads(cli("evaluate", unseen / "labels.json", "r.jsonl", "--json").stdout)
    (tmp_path / "piped.txt").write_bytes((tmp_path / "r.jsonl").read_bytes())
    assert lowhawk.evaluate(unseen / "labels.json", tmp_path / "piped.txt").ap == score["ap"]
    done = cli("bench", shapes_model.model, unseen, "--repeats", 1, "--out", "run.json", "--report", "report.html")
    run = lowhawk.read_run(tmp_path / "run.json").run
    assert (run.ap50, run.ap) == pytest.approx((score["ap50"], score["ap"]), abs=1e-3)
    assert f"{run.ap50:.4f}" in done.stdout
    assert "as fast as float here" in done.stdout
    assert "FPS from file to box" in show().inner_text("body")
    assert "is a run on many objects" in cli("rank", "run.json", "--rules", "dac2018-gpu").stderr


def test_classes_can_be_chosen_however_they_are_spelt(shapes_model):
    pixels, _ = draw_shapes(np.random.default_rng(0), places=[(0, 40, 40), (1, 120, 80)])
    detector = lowhawk.Detector(shapes_model.model, classes=["Square"])
    assert (detector.classes, (found := detector(pixels)).labels.tolist()) == (("square",), [0])
    assert found.xyxy[0, 0] > 100
    with pytest.raises(LowhawkError, match=r"has no class 'cat'\. Its classes are: disc, square"):
        lowhawk.Detector(shapes_model.model, classes=["cat"])


def test_labels_that_share_no_class_with_the_model_are_refused(shapes_model, unseen):
    with pytest.raises(LowhawkError, match="none of its classes"):
        lowhawk.bench(shapes_model.model, unseen, rename={"disc": "cat", "square": "dog"})


def test_it_starts_from_a_model_and_keeps_its_classes_by_name(shapes_model, unseen, tmp_path):
    options = {"steps": 2, "validation": 0.4, "classes": ["square"]}
    tuned = lowhawk.train(unseen, tmp_path / "a.onnx", start_from=shapes_model.model, **options)
    assert tuned.classes == ("square",)
    assert tuned.ap50 > 0.9 > 0.3 > lowhawk.train(unseen, tmp_path / "b.onnx", **options).ap50
    first, second = (lowhawk.read_model(own.model).card.training for own in (shapes_model, tuned))
    assert set(first.fingerprints) < set(second.fingerprints)
    with pytest.raises(LowhawkError, match="is also an input"):
        lowhawk.train(unseen, tuned.model, start_from=tuned.model)
    with pytest.raises(LowhawkError, match="has the design of aerial, not many"):
        lowhawk.train(unseen, tmp_path / "c.onnx", start_from="aerial", recipe="many")


def test_one_target_can_start_from_the_bundled_model(flight, tmp_path):
    assert lowhawk.train(flight, tmp_path / "m.onnx", start_from="aerial", steps=20, validation=0.4).iou > 0.4


def test_an_interrupted_training_resumes_to_the_same_weights(shapes, tmp_path, monkeypatch):
    def stop(self, number, progress):
        if number == 1:
            raise KeyboardInterrupt
        return step(self, number, progress)

    whole, step = lowhawk.train(shapes, tmp_path / "a.onnx", steps=3).model, DenseLearner.step
    with monkeypatch.context() as patch:
        patch.setattr(DenseLearner, "step", stop)
        with pytest.raises(KeyboardInterrupt):
            lowhawk.train(shapes, tmp_path / "b.onnx", steps=3)
    resumed = lowhawk.train(shapes, tmp_path / "b.onnx", resume=True).model
    np.testing.assert_equal(*(lowhawk.read_model(path).float_weights("dense") for path in (whole, resumed)))


def test_crowds_and_ignored_classes_become_regions(tmp_path):
    entries = [1, 1, 9, 9], {"bbox": [20, 20, 50, 50], "iscrowd": 1}, {"bbox": [90, 9, 5, 5], "category_id": 2}
    write(tmp_path, {"p1.jpg": picture(640, 480), "a.json": coco(*entries, names=("person", "DontCare"))})
    (labels,) = read_dataset(tmp_path)[0].frames.values()
    assert (labels.names, labels.ignored) == (("person",), ((20, 20, 70, 70), (90, 9, 95, 14)))


def test_nothing_is_learnt_in_an_ignored_region():
    cells, maps = torch.tensor(np.array(views.dense_cells(4, 4, 2))), torch.zeros(1, 5, 64, requires_grad=True)
    is_counted, none = cells[0] < 5, torch.zeros(1, dtype=torch.long)
    losses.dense_loss(maps, cells, 4.0, torch.tensor([[0.0, 0, 8, 8]]), none, none, is_counted[None], 1)[0].backward()
    assert not maps.grad[0, :, ~is_counted].any()
    assert (maps.grad[0, 4, is_counted & (cells[1] > 5)] > 0).all()


def test_nearly_one_object_in_each_frame_is_asked_about(tmp_path):
    boxes = {n: [(1, 1, 9, 9)] * (2 if n == 3 else 1) for n in range(20)}
    write(tmp_path, {f"{n}.jpg": picture(640, 360) for n in boxes} | {f"{n}.xml": label(*boxes[n]) for n in boxes})
    with pytest.raises(LowhawkError, match=r"3\.xml: has 2 objects.*--recipe many"):
        lowhawk.train(tmp_path, tmp_path / "m.onnx")


def test_a_data_set_gives_its_training_split(tmp_path):
    files = {
        f"{part}/{n}.{end}": own
        for part in ("train", "val")
        for n in "ab"
        for end, own in (("jpg", picture(640, 360)), ("xml", label((1, 1, 9, 9))))
    }
    assert [clip.file.name for clip in read_dataset(write(tmp_path, files), "train")] == ["train/a.jpg", "train/b.jpg"]


@pytest.mark.parametrize(
    ("frame", "side", "size"),
    [
        ((640, 512), 14, (640, 512)),
        ((768, 576), 42, (384, 288)),
        ((1920, 1080), 300, (480, 288)),
        ((3840, 2160), 12, (1920, 1088)),
    ],
)
def test_the_input_grows_as_the_objects_shrink(frame, side, size):
    network = planning.fitted(
        find_outline("many").recipe, [(frame, [(0, 0, side, side)])], 1, None, None
    ).design.network
    assert (network.width, network.height) == size


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from(["centred", "corner", "stretch"]))
def test_a_frames_edges_map_back_to_themselves(width, height, fit):
    canvas = Canvas(320, 256, fit, padding=0)
    canvas.place_for(np.broadcast_to(np.uint8(0), (height, width, 3))).fill(255)
    rows, columns = np.nonzero(canvas.batch[0, ..., 0])
    edges = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    assert canvas.to_frame(edges)[0] == pytest.approx([0, 0, width, height])


def test_suppression_is_within_a_class_and_drops_empty_boxes():
    corners = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [0, 0, 10, 10], [5, 5, 5, 9]], float)
    kept = suppress(corners, np.array([0.5, 0.9, 0.7, 1]), np.array([0, 0, 1, 0]), 0.5)
    assert (kept.scores.tolist(), kept.labels.tolist()) == ([0.9, 0.7], [0, 1])
    assert not suppress(Boxes().xyxy, Boxes().scores, Boxes().labels, 0.5)


def test_each_cell_has_a_place_of_its_own():
    design = find_outline("many").recipe.design
    cells = set(zip(*views.dense_cells(*design.network.output[1:], design.split), strict=True))
    assert cells == {(x, y) for x in range(design.network.width // 4) for y in range(design.network.height // 4)}
