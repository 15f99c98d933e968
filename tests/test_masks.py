import io
import re

import numpy as np
import pytest
from helpers import coco, detection, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask

from lowhawk import LowhawkError
from lowhawk.masks import are_whole

TRIANGLE = [[10, 10, 90, 10, 10, 90]]
CVAT = '<annotations><image name="p1.jpg" {}>{}</image></annotations>'
TRUTH = coco({"bbox": [10, 10, 80, 80], "segmentation": TRIANGLE})


def test_masks_tell_apart_what_boxes_cannot(evaluate):
    other_half = [detection([10, 10, 80, 80], segmentation=[[90, 90, 90, 10, 10, 90]])]
    assert (evaluate(TRUTH, other_half).ap, evaluate(TRUTH, other_half, masks=True).ap) == (1, 0)


@pytest.mark.parametrize(
    "truth",
    [
        {"p1.txt": "person " + " ".join(map(str, np.divide(TRIANGLE[0], (640, 480) * 3)))},
        {"p1.json": {"shapes": [{"label": "person", "points": [[10, 10], [90, 10], [10, 90]]}]}},
        {"a.xml": CVAT.format("", '<polygon label="person" points="10,10;90,10;10,90"/>')},
    ],
)
def test_polygons_in_other_formats(evaluate, truth):
    assert evaluate(truth, TRUTH, masks=True).ap == 1


def test_cvat_runs_go_along_rows(evaluate):
    shape = '<mask label="person" rle="0, 4, 2" left="1" top="1" width="3" height="2"/>'
    truth = CVAT.format('width="4" height="3"', shape)
    found = [
        {
            "file_name": "p1.jpg",
            "category_name": "person",
            "score": 1,
            "segmentation": {"size": [3, 4], "counts": [4, 2, 1, 1, 2, 1, 1]},
        }
    ]
    assert evaluate({"a.xml": truth}, found, masks=True).ap == 1


@given(st.lists(st.tuples(st.integers(1, 300), st.sampled_from([0, 0.001, 0.5, 1]), st.binary(max_size=3)), min_size=1))
def test_only_whole_run_lengths_pass_whatever_their_neighbours(cases):
    rng = np.random.default_rng(0)
    masks = [mask.encode(np.asfortranarray(rng.random((side, 40)) < share, np.uint8)) for side, share, _ in cases]
    assert are_whole(masks).all()
    broken = [
        own | {"counts": own["counts"] + tail + b"o"} if tail else own
        for own, (*_, tail) in zip(masks, cases, strict=True)
    ]
    assert are_whole(broken).tolist() == [not tail for *_, tail in cases]
    assert not are_whole([own | {"size": [own["size"][0], 41]} for own in masks]).any()


@pytest.mark.parametrize(
    ("outline", "message"),
    [
        (None, "has no mask"),
        ([[1, 2, 3]], "has a broken polygon"),
        ([[0, 0, 1e15, 0, 5, 5]], "has a polygon that is not finite, or over"),
        ({"size": [480, 640], "counts": "é"}, "has broken run lengths"),
        ({"size": [480, 640], "counts": "11o"}, "has run lengths that don't fill"),
        ({"size": [480, 640], "counts": "123"}, "has run lengths that don't fill"),
        ({"size": [640, 480], "counts": [640 * 480]}, "has a 480x640 mask in a 640x480 picture"),
    ],
)
def test_bad_masks_never_reach_the_c_code(evaluate, outline, message):
    with pytest.raises(LowhawkError, match=re.escape(f"dt.json, record 1: {message}")):
        evaluate(TRUTH, [detection([1, 1, 5, 5], segmentation=outline)], masks=True)


def png(rows, mode="L", kind="PNG"):
    image = Image.fromarray(np.array(rows, np.uint8))
    if mode == "P":
        image.putpalette(np.random.default_rng(0).bytes(768))
    image.convert(mode).save(file := io.BytesIO(), kind)
    return file.getvalue()


def test_semantic_iou_pools_pixels_and_skips_the_void(evaluate, tmp_path):
    write(tmp_path, {"names.txt": "ground\nperson\ncar"})
    truth = {"a.png": png([[0, 0, 1, 1, 255]], "P"), "b.png": png([[1, 1, 1, 2]])}
    found = {"a.png": png([[0, 1, 1, 1, 2]], "RGB"), "b.png": png([[1, 1, 0, 255]])}
    score = evaluate(truth, found, masks=True, names="names.txt", bootstrap=100)
    assert (score.protocol, score.classes) == ("semantic", {"ground": 1 / 3, "person": 4 / 6, "car": 0})
    assert (score.iou, score.pixel_accuracy) == (pytest.approx(1 / 3), 5 / 8)
    assert score.uncertainty.intervals["iou"][0] < score.iou
    assert evaluate(truth, found, protocol="semantic", ignore_classes=["0", "2"]).classes == {"1": 4 / 5}


@pytest.mark.parametrize(("true", "found"), [(255, 255), (255, 1), (1, 255)])
def test_in_black_and_white_masks_255_is_the_class(evaluate, true, found):
    score = evaluate({"a.png": png([[0, 0, true, true]])}, {"a.png": png([[0, 0, 0, found]])}, protocol="semantic")
    assert score.classes == {"0": 2 / 3, "1": 1 / 2}


@pytest.mark.parametrize(
    ("found", "message"),
    [
        ({"a.png": png([[0, 1, 1]])}, "a.png: is 3x1, but gt/a.png is 2x1"),
        ({"a.png": png([[0, 1]], kind="JPEG")}, "is compressed with loss"),
        ({"a.png": png([[[255, 0, 0], [0, 0, 0]]], "RGB")}, "is in colour"),
        ({"b.png": png([[0, 1]])}, "b.png: has no label"),
    ],
)
def test_bad_label_pictures(evaluate, found, message):
    with pytest.raises(LowhawkError, match=re.escape(message)):
        evaluate({"a.png": png([[0, 1]])}, found, protocol="semantic")
