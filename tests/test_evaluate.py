"""Joining results to truth: nothing is dropped, or scored 0, without a word."""

import csv
import json
import re

import pytest
from helpers import coco, detection, label, picture, write
from test_oracle import official, scene

from lowhawk import LowhawkError

B, OTHER = [10, 10, 40, 80], [300, 10, 40, 80]
PETS = coco(B, {"bbox": OTHER, "category_id": 2}, names=("Person", "hot_dog"))
YOLO = "0 0.15 0.5 0.2 0.8"


@pytest.mark.parametrize(
    "fields",
    [
        {"category_id": 0, "category_name": "person"},
        {"image_id": 9, "file_name": "frames/p1.png"},
        {"image_id": "1", "category_id": "1"},
        {"image_id": "p1"},
        {"category_id": "person"},
    ],
    ids=str,
)
def test_names_come_before_numbers(evaluate, fields):
    assert evaluate(coco(B), [detection(B, **fields)]).ap == 1


@pytest.mark.parametrize(
    ("truth", "results", "message"),
    [
        (
            coco(B),
            [detection(B, category_id=0)],
            "record 1: class 0 has no name, and gt.json has no category with that id (1 person)",
        ),
        (coco(B), {"p1.txt": "1 0.9 10 10 40 8"}, "line 1: class 1 has no name, and gt.json has names"),
        (
            coco(B),
            [detection(B, category_name="pedestrian")],
            "none of its classes (pedestrian) is in gt.json (person)",
        ),
        (coco(B), [detection(B), detection(B, image_id=2)], "record 2: 'image_id 2' has no label in gt.json"),
        (coco(B), [detection(B), detection(B, float("nan"))], "record 2: score is missing or NaN"),
        (coco(B), [detection(B), detection([9, 9, -1, 9])], "record 2: the box at (9, 9) is -1 wide"),
        (coco(B), [detection([0.1, 0.1, 0.2, 0.2])], "dt.json: its boxes seem to be in fractions"),
        (coco(B), [detection([400, 300, 500, 400])] * 5, "would fit as two corners"),
        ([detection(B)], coco(B), "is a list of results. Give the truth first"),
        (
            {"p1.txt": YOLO},
            [detection(B, file_name="p1.jpg", category_id=0)],
            "needs the size of p1.jpg. Give --images",
        ),
        (
            {"p1.xml": label((1, 1, 5, 5), (2, 2, 6, 6), size=(320, 240))},
            coco(B),
            "p1.jpg is 640x480, but gt has it as 320x240",
        ),
        ("1,1,11,11,40,80\n1,2,5,5,5,5", [detection(B, frame=1, category_id=n) for n in (1, 2)], "Choose by --class"),
        (coco(images=0), [], "labels no pictures"),
    ],
    ids=range(13),
)
def test_refusals(evaluate, truth, results, message):
    with pytest.raises(LowhawkError, match=re.escape(message)):
        evaluate(truth, results)


def test_names_renames_and_chosen_classes(evaluate, tmp_path):
    write(tmp_path, {"coco.names": "pedestrian\ncar\nHot Dog\n"})
    found = [detection(B, category_id=0), detection(B, category_id=1), detection(OTHER, category_id=2)]
    score = evaluate(PETS, found, names="coco.names")
    assert [own.ap for own in score.classes] == [0, 1]
    assert "left out 2 detections of classes that the truth doesn't label (pedestrian, car)" in score.notes[0]
    assert "has no detection of Person, whose AP is 0" in score.notes[1]
    assert evaluate(PETS, found, names="coco.names", rename={"pedestrian": "Person"}).ap == 1
    assert [(own.name, own.ap) for own in evaluate(PETS, found, names="coco.names", classes=["hot dog"]).classes] == [
        ("hot_dog", 1)
    ]
    with pytest.raises(LowhawkError, match="there is no class 'cat'"):
        evaluate(PETS, [], classes=["cat"])


def test_two_spellings_are_one_class_unless_the_results_have_both(evaluate):
    truth = {"p.txt": "a 10 10 40 80\nA 300 10 40 80"}
    for name, classes in (("a", 1), ("A", 2)):
        score = evaluate(truth, {"p.txt": f"a 0.9 10 10 40 80\n{name} 0.8 300 10 40 80"})
        assert (score.ap, len(score.classes)) == (1, classes)


def test_an_ignored_class_excuses_the_others(evaluate):
    found = [detection(OTHER), detection(B, 0.5)]
    assert (evaluate(PETS, found, classes=["Person"]).ap, evaluate(PETS, found, ignore_classes=["hot_dog"]).ap) == (
        0.5,
        1,
    )


def test_fractions_need_sizes_only_for_size_classes(evaluate):
    files = {"a.txt": YOLO}, {"a.txt": f"{YOLO} 0.99"}
    score = evaluate(*files, score_column="last")
    assert (score.protocol, score.ap, score.ap_small, score.ap_medium, score.ap_large) == ("coco", 1, None, None, None)
    assert evaluate(files[0] | {"a.jpg": picture()}, files[1], score_column="last").ap_medium == 1
    with pytest.raises(LowhawkError, match="Give --images or --image-size"):
        evaluate(*files, score_column="last", protocol="voc")


def test_one_box_format_serves_truth_that_is_plainly_yolo(evaluate):
    assert evaluate({"a.txt": YOLO, "a.jpg": picture()}, {"a.txt": "0 0.5 10 10 50 90"}, box_format="xyxy").ap == 1


def test_a_video_counts_false_alarms_in_frames_without_rows(evaluate):
    truth = "2,1,11,11,40,80,1,1,1\n2,2,101,11,40,80,1,1,1\n2,3,301,11,40,80,0,7,1\n"
    found = [
        detection(box, file_name="v.mp4", frame=frame, category_name=name)
        for box, frame, name in [
            (B, 1, "person"),
            (B, 2, "person"),
            (OTHER, 2, "person"),
            (B, 4, "person"),
            (B, 2, "car"),
        ]
    ]
    score = evaluate(truth, found, classes=["person"], threshold=0)
    assert (score.pictures, score.operating_point.tp, score.operating_point.fp, score.operating_point.fn) == (
        4,
        1,
        2,
        1,
    )


def test_motchallenge_folders(evaluate):
    truth = {f"{name}/gt/gt.txt": "1,1,11,11,40,80,1,1,1\n1,2,301,11,40,80,1,1,1" for name in ("A-1", "B-2")}
    truth |= {"A-1/det/det.txt": "1,-1,1,1,5,5,0.5", "A-1/img1/000001.jpg": picture()}
    as_rows = {f"{name}.txt": "1,-1,11,11,40,80,0.9,-1,-1,-1" for name in ("A-1", "B-2")}
    as_pictures = [detection(B, file_name=f"{name}/img1/000001.jpg") for name in ("A-1", "B-2")]
    assert [evaluate(truth, found).ar_100 for found in (as_rows, as_pictures)] == [0.5, 0.5]


def test_pose_results_follow_the_truths_keypoints(evaluate):
    truth = {"data.yaml": "names: [a]\nkpt_shape: [2, 3]", "p.txt": YOLO + " 0.1 0.2 2" * 2}
    score = evaluate(truth, {"classes.txt": "a", "p.txt": YOLO + " 0.9 0.9 0.5" * 2 + " 0.75"})
    assert (score.ap, score.operating_point.threshold) == (1, 0.75)


def test_classes_that_are_off_by_one_are_pointed_out(evaluate, tmp_path):
    write(tmp_path, {"names.txt": "Person\nhot_dog"})
    assert "If its numbers start at 1" in evaluate(PETS, [detection(B)], names="names.txt").notes[-1]


def test_visdrones_videos_have_classes(evaluate):
    truth, found = "1,1,11,11,40,80,1,1,0,0\n1,2,101,11,40,80,1,4,0,0", "1,-1,11,11,40,80,0.9"
    assert evaluate(truth, found, classes="1").ap == 1
    with pytest.raises(LowhawkError, match="is MOT, whose boxes are always xywh"):
        evaluate(truth, found, classes="1", box_format="xyxy")


def test_a_split_leaves_out_the_other_pictures(evaluate, tmp_path):
    truth = coco(B, {"bbox": B, "image_id": 2}, images=2)
    write(tmp_path, {"some.txt": "images/p2.jpg\n"})
    score = evaluate(truth, [detection(OTHER), detection(B, 0.5, image_id=2)], split="some.txt")
    assert (score.ap, score.pictures, score.notes) == (
        1,
        1,
        ("dt.json: left out 1 detection on pictures outside the split.",),
    )


def test_options_of_another_protocol_are_refused(evaluate):
    with pytest.raises(LowhawkError, match="--iou has no meaning under the dac protocol"):
        evaluate({"a.xml": label((1, 1, 5, 5))}, [], iou=0.7)


def test_class_names_stay_text_in_csv_and_in_the_terminal(cli, tmp_path):
    names = ['=HYPERLINK("x")', "a,\x1b[2Jb"]
    write(tmp_path, {"gt.json": PETS | coco(*PETS["annotations"], names=names), "dt.json": [detection(B)]})
    done = cli("evaluate", "gt.json", "dt.json", "--csv", "classes.csv", "--curves", "curves.csv")
    assert (done.returncode, "\x1b" in done.stdout + done.stderr) == (0, False)
    assert re.search(r"coco protocol.* at most 100 detections.*AP +0\.5000", done.stdout, re.S)
    classes, curves = (
        list(csv.DictReader((tmp_path / name).read_text().splitlines())) for name in ("classes.csv", "curves.csv")
    )
    assert [(row["class"], float(row["ap"])) for row in classes] == [(f"'{names[0]}", 1), (names[1], 0)]
    assert [list(row.values()) for row in curves] == [[f"'{names[0]}", "0.9", "1.0", "1.0", "1.0"]]


def test_the_command_with_helper_processes(cli, tmp_path):
    """A new process has one thread, so it forks to parse and resample."""
    document, found = scene(1, 30, 400, 300)
    write(tmp_path, {"gt.json": document, "dt.json": found, "bad.json": [*found, detection("B"), *found]})
    small_pieces = "from lowhawk.data.formats import coco_json; coco_json._PIECE_BYTES = 2000"
    command = "evaluate", "gt.json", "dt.json", "--json", "--bootstrap", 300
    forked = json.loads(cli(*command, before=small_pieces).stdout)
    assert forked["ap"] == pytest.approx(official(document, found)[0], abs=1e-12)
    assert forked == json.loads(cli(*command, before="import os; del os.fork").stdout)
    done = cli("evaluate", "gt.json", "bad.json", before=small_pieces)
    assert (done.returncode, done.stdout) == (2, "")
    assert "bad.json, record 1201: bbox is wrong" in done.stderr


@pytest.mark.parametrize("order", [1, -1])
def test_names_are_for_the_compared_file_that_lacks_the_truths_ids(evaluate, tmp_path, order):
    first, second = [[detection(B, category_id=start), detection(OTHER, category_id=start + 1)] for start in (0, 1)][
        ::order
    ]
    write(tmp_path, {"names.txt": "person\nhot dog", "second.json": second})
    score = evaluate(PETS, first, compare="second.json", names="names.txt")
    assert score.ap == score.comparison.differences["ap"].second == 1
    assert score.notes[0].endswith("has only the truth's category ids, so names.txt is not used for it.")


def test_a_comparison_tells_what_holds_the_second_file_back(evaluate, tmp_path):
    write(tmp_path, {"cut.json": [detection(B, 0.5)]})
    notes = evaluate(PETS, [detection(B), detection(OTHER, 0.02, category_id=2)], compare="cut.json").notes
    assert notes[0] == "cut.json: has no detection of hot_dog, whose AP is 0."
    assert notes[1].startswith("cut.json: its scores stop at 0.50, and those of dt.json at 0.02. That cut lowers")


def test_coco_names_need_no_file_and_a_high_cut_is_noted(evaluate):
    truth = coco(*({"bbox": [9, 9, 40, 80], "image_id": at} for at in range(1, 121)), images=120)
    found = [detection([9, 9, 40, 80], 0.5 + at / 1e4, image_id=at, category_id=0) for at in range(1, 121)]
    score = evaluate(truth, found, names="coco")
    assert (score.ap, sum("has no score under 0.50" in note for note in score.notes)) == (1, 1)
