"""Figures that can be worked out by hand."""

import dataclasses
import json
import re

import numpy as np
import pytest
from helpers import coco, detection, figures, label, write
from hypothesis import given
from hypothesis import strategies as st
from test_oracle import scene

import lowhawk
from lowhawk import Boxes, LowhawkError, Objects, average_precision

B = [10, 10, 40, 80]
PEOPLE = [[100 * at, 0, 40, 80] for at in range(5)]
SCORES = [0.99, 0.98, 0.96, 0.95, 0.94, 0.91, 0.90, 0.89, 0.88, 0.86, 0.75, 0.72, 0.70, 0.68, 0.65]
WORKED = [
    detection(PEOPLE[(0, 1, 2, 4, 9).index(rank)] if rank in (0, 1, 2, 4, 9) else [30 * rank, 200, 20, 40], score)
    for rank, score in enumerate(SCORES)
]


@pytest.mark.parametrize(("min_score", "ap"), [(None, 0.86), (0.85, 0.86), (0.93, 0.76)])
def test_the_worked_example(evaluate, min_score, ap):
    assert evaluate(coco(*PEOPLE), WORKED, protocol="voc", min_score=min_score).ap == pytest.approx(ap, abs=1e-12)


def test_its_curve_raw_and_smoothed(evaluate):
    score = evaluate(coco(*PEOPLE), WORKED, protocol="voc07")
    curve = score.curve("person")
    assert (curve.scores[3], curve.precision[3], curve.recall[3], curve.smoothed[3]) == (0.95, 0.75, 0.6, 0.8)
    assert score.ap == pytest.approx((6 * 1 + 3 * 0.8 + 2 * 0.5) / 11)  # 3 / 5 falls short of the scorers' 0.6.


@pytest.mark.parametrize(
    ("goal", "threshold", "tp", "fp", "reached"),
    [
        ({}, 0.94, 4, 1, True),
        ({"min_score": 0.85}, 0.85, 5, 5, True),
        ({"threshold": 0.95}, 0.95, 3, 1, True),
        ({"want_precision": 0.9}, 0.96, 3, 0, True),
        ({"want_precision": 0.8}, 0.94, 4, 1, True),
        ({"want_recall": 0.9}, 0.86, 5, 5, True),
        ({"want_recall": 0.2}, 0.96, 3, 0, True),
        ({"want_recall": 1, "min_score": 0.9}, 0.94, 4, 1, False),
    ],
)
def test_its_operating_points(evaluate, goal, threshold, tp, fp, reached):
    point = evaluate(coco(*PEOPLE, images=2), WORKED, **goal).operating_point
    assert (point.threshold, point.tp, point.fp, point.fn, point.reached) == (threshold, tp, fp, 5 - tp, reached)
    assert (point.precision, point.recall, point.f1) == (tp / (tp + fp), tp / 5, 2 * tp / (tp + fp + 5))
    assert (point.false_alarms_per_frame, point.count_error, point.count_bias) == (
        fp / 2,
        abs(tp + fp - 5) / 2,
        (tp + fp - 5) / 2,
    )


def test_its_log_average_miss_rate(evaluate):
    # In 4 pictures, 6 of the 9 rates allow no false alarm, and the others 1, 2 and 4.
    rate = evaluate(coco(*PEOPLE, images=4), WORKED).log_average_miss_rate
    assert rate == pytest.approx((0.4**6 * 0.2**3) ** (1 / 9))


def test_each_error_has_one_cause(evaluate):
    found = [
        detection(PEOPLE[0]),
        detection(PEOPLE[0], 0.8),
        detection([100, 50, 40, 80]),
        detection(PEOPLE[2], category_id=2),
        detection([0, 300, 40, 80]),
        detection([300, 75, 40, 80]),
    ]
    point = evaluate(coco(*PEOPLE, names=("person", "dog", "unseen")), found, threshold=0.5).operating_point
    assert dataclasses.asdict(point.errors) == dict(missed=2, duplicate=1, badly_placed=1, wrong_class=1, background=2)  # noqa: C408
    assert (point.confusion.classes, point.confusion.counts) == (["person", "dog"], [[1, 1, 3], [0, 0, 0], [4, 0, 0]])


@given(st.integers(0, 1000), st.sampled_from(["coco", "voc"]), st.sampled_from([0.05, 0.5, 0.7]))
def test_the_confusion_matrix_and_the_errors_add_up(tmp_path_factory, seed, protocol, iou):
    folder = write(
        tmp_path_factory.getbasetemp(), dict(zip(("g.json", "d.json"), scene(seed, 3, 50, 200, 3), strict=True))
    )
    score = lowhawk.evaluate(folder / "g.json", folder / "d.json", protocol=protocol, iou=iou, threshold=0.3)
    point, counts = score.operating_point, [own.counts for own in score.classes]
    matrix, errors = np.array(point.confusion.counts), point.errors
    assert matrix.diagonal().tolist() == [*(own.tp for own in counts), 0]
    assert matrix.sum(1)[:-1].tolist() == [own.tp + own.fn for own in counts]
    assert matrix.sum(0)[:-1].tolist() == [own.tp + own.fp for own in counts]
    assert errors.duplicate + errors.badly_placed + errors.wrong_class + errors.background == point.fp
    assert errors.missed <= point.fn


@pytest.mark.parametrize("ids", [(0, 1), (7, 7)])
def test_annotation_ids_are_no_matter(evaluate, ids):
    truth = coco(*({"id": number, "bbox": box} for number, box in zip(ids, PEOPLE, strict=False)))
    assert evaluate(truth, [detection(box) for box in PEOPLE[:2]]).ap == 1


def test_no_results_score_0_and_no_truth_nothing(evaluate):
    assert figures(evaluate(coco(B), [])) == [0, 0, 0, -1, 0, -1, 0, 0, 0, -1, 0, -1]
    score = evaluate(coco(), [detection(B)])
    assert (score.ap, score.operating_point.fp, score.operating_point.recall) == (None, 1, None)


def test_the_cap_rises_for_a_crowd(evaluate):
    crowd = [[40 * (at % 15), 45 * (at // 15), 30, 40] for at in range(150)]
    score = evaluate(coco(*crowd), list(map(detection, crowd)))
    assert (score.ap, score.ar_100, score.max_detections) == (1, 1, 300)
    score = evaluate(coco(*crowd), list(map(detection, crowd)), max_detections=100)
    assert (round(score.ap, 4), score.notes) == (
        0.6634,
        ("Left out 50 detections past the best 100 of a picture and class.",),
    )


@pytest.mark.parametrize("protocol", ["coco", "voc"])
@pytest.mark.parametrize("region", [{"iscrowd": 1}, {"iscrowd": True}, {"category_id": 2}])
def test_crowds_and_regions_excuse_any_number(evaluate, protocol, region):
    truth = coco(B, {"bbox": [200, 0, 200, 200], **region}, names=("person", "DontCare"))
    found = [detection(B, 0.8), detection([210, 10, 20, 40]), detection([300, 10, 20, 40], 0.95)]
    score = evaluate(truth, found, protocol=protocol, threshold=0)
    assert (score.ap, score.truths, score.operating_point.fp, len(score.classes)) == (1, 1, 0, 1)


@pytest.mark.parametrize("protocol", ["coco", "voc"])
def test_a_truth_inside_a_crowd_is_still_found(evaluate, protocol):
    assert (
        evaluate(
            coco({"bbox": [0, 0, 200, 200], "iscrowd": 1}, B), [detection([11, 10, 40, 80])], protocol=protocol, iou=0.5
        ).ap
        == 1
    )


@pytest.mark.parametrize(
    ("options", "truths"),
    [({}, 2), ({"difficult": "ignore"}, 1), ({"protocol": "voc"}, 1), ({"protocol": "voc", "difficult": "count"}, 2)],
)
def test_the_ignore_flag_follows_the_protocol(evaluate, options, truths):
    score = evaluate(coco(B, {"bbox": PEOPLE[3], "ignore": 1}), [detection(B), detection(PEOPLE[3])], **options)
    assert (score.ap, score.truths, score.operating_point.tp) == (1, truths, truths)
    assert "1 box flagged difficult or ignore" in score.notes[0]


def test_inclusive_and_continuous_pixels(evaluate):
    files = (
        {"a.xml": label((1, 1, 10, 10))},
        [{"file_name": "a.jpg", "category_name": "x", "bbox": [1, 1, 9, 4], "score": 1}],
    )
    assert (evaluate(*files).iou, evaluate(*files, pixels="inclusive").iou) == (pytest.approx(4 / 9), 0.5)
    assert [evaluate(*files, protocol=name).ap50 for name in ("voc", "coco")] == [1, 0]
    assert evaluate(*files, protocol="voc", pixels="continuous").ap == 0
    assert (evaluate(*files, protocol="coco", iou=0.44).ap, evaluate(*files, protocol="coco", iou=0.44).ap50) == (1, 0)


def test_arrays_give_what_files_give(evaluate):
    def corners(entries):
        return [[x, y, x + width, y + height] for x, y, width, height in entries]

    truth, found = [Boxes(corners(PEOPLE)), Boxes()], [Boxes(corners(own["bbox"] for own in WORKED), SCORES), Boxes()]
    score = average_precision(truth, found, classes=["person"], details=True)
    assert score == evaluate(coco(*PEOPLE, images=2), WORKED)
    assert json.loads(json.dumps(dataclasses.asdict(score)))["operating_point"]["tp"] == 4
    assert average_precision(truth, found).operating_point is None


def test_the_callers_arrays_are_left_alone():
    xywh = np.array([B], float)
    objects = Objects.of(xywh=xywh, pictures=[0])
    assert (average_precision(objects, objects, protocol="voc").ap, xywh.tolist()) == (1, [B])


@pytest.mark.parametrize(
    ("found", "options", "message"),
    [
        (
            [Boxes([B], [np.nan])],
            {},
            "found, row 0 (picture 0): the box at (10, 10) is 30 wide and 70 high, with score nan",
        ),
        ([Boxes([[5, 5, 1, 9]])], {}, "is -4 wide and 4 high. Neither may be negative"),
        ([Boxes(), Boxes()], {}, "are for 1 and 2 pictures"),
        ([Boxes([B], labels=[1])], {"classes": ["a"]}, "found, row 0: labels holds 1. Number them from 0, below 1"),
        (Objects.of(xyxy=[B], pictures=[3]), {}, "pictures holds 3"),
        ([Boxes([B], labels=[1])], {}, "found has class 1 and truth has 0, and they share none"),
        ([Boxes([[0.1, 0.1, 0.2, 0.2]])], {}, "the other seems in fractions"),
        ([Boxes()], {"iou": 0}, "--iou is 0"),
        ([Boxes()], {"threshold": 0.5, "want_recall": 0.5}, "Give one"),
        ([Boxes()], {"want_precision": 90}, "--want-precision is 90"),
        ([Boxes()], {"bootstrap": 5}, "--bootstrap is 5"),
    ],
)
def test_bad_arrays_are_refused(found, options, message):
    with pytest.raises(LowhawkError, match=re.escape(message)):
        average_precision([Boxes([B])], found, **options)
