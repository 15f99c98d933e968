import json
import re

import pytest
from helpers import label

import lowhawk

B = [10, 10, 40, 80]


@pytest.fixture
def score(tmp_path):
    def run(records, names=("1", "2"), truth=None, **options):
        for name in names:
            (path := tmp_path / "truth" / f"{name}.xml").parent.mkdir(parents=True, exist_ok=True)
            path.write_text(label((10, 10, 50, 90)))
        content = records if isinstance(records, bytes) else json.dumps(records).encode()
        (tmp_path / "r.json").write_bytes(content)
        return lowhawk.evaluate(truth or tmp_path / "truth", tmp_path / "r.json", **options)

    return run


def record(name="1.jpg", bbox=B, score=0.9, **fields):
    return {"file_name": name, "bbox": bbox, "score": score, **fields}


@pytest.mark.parametrize(
    ("records", "iou", "missed"),
    [
        ([], 0, 2),
        ([record()], 0.5, 1),
        ([record(), record("2.PNG", [10, 10, 40, 20])], 0.625, 0),
        ([record(score=0.5), record(bbox=[30, 10, 40, 80])], 1 / 6, 1),
        ([record(None, image_id=1), record(None, image_id="2")], 1, 0),
        ([record("C:\\frames\\1.jpg", image_id=2), record("/frames/2.jpg")], 1, 0),
        (json.dumps([record()]).encode("utf-8-sig"), 0.5, 1),
        (json.dumps([record()]).encode("utf-16"), 0.5, 1),
    ],
)
def test_mean_iou_of_each_frames_best_box(score, records, iou, missed):
    result = score(records)
    assert (result.iou, result.missed, result.frames, result.protocol) == (pytest.approx(iou), missed, 2, "dac")


def test_truth_needs_no_pictures_but_a_picture_needs_truth(score, tmp_path):
    (tmp_path / "truth").mkdir()
    (tmp_path / "truth" / "1.jpg").touch()
    assert score([record(), record("2.jpg")]).iou == 1
    (tmp_path / "truth" / "3.jpg").touch()
    with pytest.raises(lowhawk.LowhawkError, match=r"3\.jpg: has no label"):
        score([])


def test_an_image_id_finds_a_zero_padded_label(score):
    assert score([record("", image_id=0), record(None, image_id="10")], names=("0000", "0010")).iou == 1


def test_min_score(score):
    assert score([record(score=0.2), record("2.jpg")], min_score=0.5).iou == 0.5


def test_one_name_in_two_folders(score):
    assert score([record("a/1.jpg"), record("b/1.jpg", [0, 0, 1, 1])], names=("a/1", "b/1")).iou == 0.5
    with pytest.raises(lowhawk.LowhawkError, match=r"could be a/1\.jpg or b/1\.jpg"):
        score([record("1.jpg")], names=())


def test_a_mot_file_scores_only_the_frames_that_it_labels(score, tmp_path):
    (truth := tmp_path / "gt.txt").write_text("1,1,11,11,40,80\n3,1,11,11,40,80\n")
    assert score([record("v.mp4", frame=1), record("v.mp4", frame=2)], truth=truth).iou == 0.5
    with pytest.raises(lowhawk.LowhawkError, match="Number frames from 1"):
        score([record("v.mp4", frame=0)], truth=truth)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([record(), record("9.jpg")], "record 2: '9.jpg' has no label"),
        ([record("a/1.jpg"), record("b/1.jpg")], "record 2: 'b/1' and 'a/1' both fit"),
        ([record(score=float("nan"))], "record 1: score is missing or NaN"),
        ([record(bbox=[1, 1, -4, 4])], "record 1: the box at (1, 1) is -4 wide"),
        ([record(bbox=[1, 1, 4])], "record 1: bbox is wrong (Expected `array` of length 4"),
        ([record(None)], "record 1: names no picture"),
        ({"boxes": []}, "is neither a list of results nor"),
        (b"[{", "is not valid JSON"),
        (b"[" * 100_000, "is not valid JSON"),
    ],
    ids=range(9),
)
def test_bad_results_are_refused_by_record(score, records, message):
    with pytest.raises(lowhawk.LowhawkError, match=re.escape(message)):
        score(records)


def test_an_unknown_protocol_lists_the_choices(score):
    with pytest.raises(lowhawk.LowhawkError, match="Choose from: coco, voc"):
        score([], protocol="dca")
