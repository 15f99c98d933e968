"""Intervals and comparisons, by simulation."""

import numpy as np
import pytest
from helpers import coco, detection, label, write

from lowhawk import LowhawkError, Objects, average_precision
from lowhawk.metrics.bootstrap import student_quantile

TRIALS = 120


def world(rng, pictures, classes=1, scenes=None, noises=(1,)):
    """Truth, and a detector's boxes for each of `noises`. Each scene, or else each picture, has its own difficulty."""
    where = np.repeat(np.arange(pictures), rng.poisson(3, pictures))
    groups = np.arange(pictures) * (scenes or pictures) // pictures
    difficulty = rng.lognormal(0, 0.35, pictures)[groups][where]

    def boxes(count):
        return np.c_[rng.uniform(0, 500, (count, 2)), rng.uniform(20, 90, (count, 2))], rng.integers(0, classes, count)

    (xywh, labels), found = boxes(len(where)), []
    for hard in (noise * difficulty for noise in noises):
        seen, (false, false_labels) = rng.random(len(where)) > 0.1 * hard, boxes(3 * pictures)
        moved = abs(xywh + rng.normal(0, 0.07, xywh.shape) * np.tile(xywh[:, 2:], 2) * hard[:, None])
        columns = {
            "xywh": np.r_[moved[seen], false],
            "pictures": np.r_[where[seen], rng.integers(0, pictures, len(false))],
            "labels": np.r_[labels[seen], false_labels],
            "scores": np.r_[rng.beta(3, 1.5 * hard[seen]), rng.beta(1, 4, len(false))],
        }
        found.append(Objects.of(**columns))
    return Objects.of(xywh=xywh, pictures=where, labels=labels), *found, groups


def coverage(protocol, pictures, classes, scenes=None, by_scene=True):
    """How often the 95% intervals hold the AP and F1 of endless data."""
    rng, options = np.random.default_rng(5), {"protocol": protocol, "threshold": 0.5}
    whole = average_precision(*world(rng, 100_000, classes)[:2], **options)
    held = []
    for _ in range(TRIALS):
        truth, found, groups = world(rng, pictures, classes, scenes)
        own = {"groups": groups if by_scene else None, "pictures": pictures, "bootstrap": 100}
        spans = average_precision(truth, found, **options, **own).uncertainty.intervals
        held.append(
            [
                low <= value <= high
                for (low, high), value in ((spans["ap"], whole.ap), (spans["f1"], whole.operating_point.f1))
            ]
        )
    return np.mean(held, 0)


@pytest.mark.parametrize("case", [("coco", 50, 1), ("coco", 120, 15), ("voc", 80, 4), ("coco", 160, 2, 8)], ids=str)
def test_intervals_hold_the_true_figure_about_95_times_in_100(case):
    held = coverage(*case)
    assert (held > 0.88).all()
    assert held.mean() < 0.995


def test_resampling_pictures_of_a_few_scenes_would_claim_too_much():
    assert (coverage("voc", 160, 2, scenes=8, by_scene=False) < 0.8).all()


@pytest.mark.parametrize(("noise", "least", "most"), [(1, 0, 0.1), (1.3, 0.9, 1)])
def test_a_comparison_finds_real_differences_only(noise, least, most):
    rng, verdicts = np.random.default_rng(3), []
    for _ in range(60):
        truth, first, second, _ = world(rng, 120, 2, noises=(1, noise))
        verdicts.append(average_precision(truth, first, compare=second, bootstrap=100).comparison.better)
    assert least <= np.mean([verdict is not None for verdict in verdicts]) <= most
    assert noise == 1 or "second" not in verdicts


@pytest.mark.parametrize("protocol", ["coco", "voc", "voc07"])
def test_a_resample_scores_as_copies_of_its_pictures_would(protocol):
    rng = np.random.default_rng(1)
    truth, found, _ = world(rng, 40, 3)
    truth.kinds[::9] = 3
    drawn = rng.integers(0, 40, 40)

    def copies(side):
        rows = [np.flatnonzero(side.pictures == at) for at in drawn]
        return side[np.concatenate(rows)].replace(pictures=np.repeat(np.arange(40), list(map(len, rows))))

    options = {"protocol": protocol, "threshold": 0.4, "pictures": 40}
    wanted = average_precision(copies(truth), copies(found), **options)
    figures = average_precision(truth, found, **options)._scoring.figures(np.bincount(drawn, minlength=40))
    assert [figures[0], *figures[-4:]] == pytest.approx(
        [wanted.ap, wanted.operating_point.f1, *(own.ap for own in wanted.classes)]
    )


@pytest.mark.parametrize(("confidence", "freedom", "t"), [(0.95, 1, 12.706), (0.95, 7, 2.365), (0.999, 5000, 3.292)])
def test_students_quantile_is_that_of_the_tables(confidence, freedom, t):
    assert student_quantile(confidence, freedom) == pytest.approx(t, rel=1e-3)


def test_a_flawless_sample_still_leaves_doubt(evaluate):
    truth = coco(*({"image_id": at, "bbox": [0, 0, 9, 9]} for at in range(1, 21)), images=20)
    score = evaluate(truth, [detection([0, 0, 9, 9], image_id=at) for at in range(1, 21)], bootstrap=100)
    assert score.uncertainty.intervals["ap"] == (pytest.approx(0.025 ** (1 / 20)), 1)


def test_groups_from_a_table_or_folders_and_a_comparison_under_dac(evaluate, tmp_path):
    names = [f"scene{at % 6}/{at}" for at in range(30)]
    truth = {f"{name}.xml": label((0, 0, 100, 100)) for name in names}
    first, second = (
        [
            {"file_name": f"{name}.jpg", "bbox": [0, 0, 100, base + step * (at % 6)], "score": 1}
            for at, name in enumerate(names)
        ]
        for base, step in ((70, 1), (77.5, 2))
    )
    table = "file_name,scene\n" + "".join(f"{at}.jpg,s{at % 6}\n" for at in range(30))
    write(tmp_path, {"second.json": second, "scenes.csv": table, "short.csv": table[:-10]})
    by_table, by_folder = (
        evaluate(truth, first, compare="second.json", groups=way) for way in ("scenes.csv", "folders")
    )
    assert (by_table.uncertainty.units, by_table.uncertainty.intervals) == (6, by_folder.uncertainty.intervals)
    difference = by_table.comparison.differences["iou"]
    assert (by_table.comparison.better, difference.first, difference.second) == (
        "second",
        *map(pytest.approx, (0.725, 0.825)),
    )
    with pytest.raises(LowhawkError, match=r"gives no group for scene5/29\.jpg"):
        evaluate(truth, first, groups="short.csv")
