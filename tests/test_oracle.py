"""Random cases, against pycocotools and against VOC's rules written out plainly."""

import contextlib
import copy
import io

import numpy as np
import pytest
from helpers import coco, detection, figures, write
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import lowhawk
from lowhawk import Objects
from lowhawk.metrics import overlaps
from lowhawk.metrics.ordering import ranked


def official(document, records, kind="bbox", cap=100):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = copy.deepcopy(document) | {"info": {}}
        truth.createIndex()
        run = COCOeval(truth, truth.loadRes(copy.deepcopy(records)), kind)
        run.params.maxDets = [1, 10, cap]
        run.evaluate()
        run.accumulate()
        run.summarize()
    precision = run.eval["precision"][..., 0, -1]  # Its own first figure is for a cap of 100 alone.
    return [precision[precision > -1].mean() if (precision > -1).any() else -1, *run.stats[1:]]


def ours(folder, document, records, **options):
    write(folder, {"gt.json": document, "dt.json": records})
    return figures(lowhawk.evaluate(folder / "gt.json", folder / "dt.json", **options))


# Few values, so that IoUs and scores tie, and areas and IoUs fall on their bounds.
sides = st.sampled_from([0, 16, 24, 32, 48, 64, 96, 128, 9.6, 19.2])
boxes = st.tuples(st.sampled_from([0, 8, 16, 0.1]), st.sampled_from([0, 8, 32]), sides, sides).map(list)
places = {"image_id": st.integers(1, 3), "category_id": st.integers(1, 2), "bbox": boxes}
truths = st.fixed_dictionaries(
    places | {"iscrowd": st.sampled_from([0, 0, 0, 1]), "area": st.sampled_from([9, 1024, 2000, 9216, 1e4])}
)
records = st.fixed_dictionaries(places | {"score": st.sampled_from([0.0, 0.3, 0.5, 0.5 + 1e-15, 0.9])})


@settings(max_examples=300)
@given(st.lists(truths, max_size=14), st.lists(records, min_size=1, max_size=40), st.sampled_from([100, 11]))
def test_small_cases_with_ties_crowds_and_empty_pictures(tmp_path_factory, annotations, found, cap):
    document = coco(*annotations, images=4, names=("a", "b", "unused"))
    own = ours(tmp_path_factory.getbasetemp(), document, found, max_detections=cap)
    assert own == pytest.approx(official(document, found, cap=cap), abs=1e-12)


def scene(seed, pictures, count, room, classes=2):
    """Shuffled annotations, and three times as many detections near them."""
    rng = np.random.default_rng(seed)
    xywh = np.c_[rng.uniform(-20, room, (count, 2)), rng.lognormal(3.7, 0.7, (count, 2))].round(seed % 3)
    where, labels = rng.integers(1, pictures + 1, count).tolist(), rng.integers(1, classes + 1, count).tolist()
    annotations = [
        {
            "image_id": at,
            "category_id": label,
            "bbox": box,
            "area": 0.7 * box[2] * box[3],
            "iscrowd": int(rng.random() < 0.05),
        }
        for at, label, box in zip(where, labels, xywh.tolist(), strict=True)
    ]
    found = []
    for at in rng.integers(0, count, 3 * count):
        box = xywh[at] + rng.normal(0, rng.choice([0.03, 0.1, 0.5]), 4) * np.tile(xywh[at, 2:], 2)
        label = labels[at] if rng.random() < 0.8 else int(rng.integers(1, classes + 1))
        box = [*box[:2].round(seed % 3), *abs(box[2:]).round(seed % 3)]
        found.append(detection(box, round(rng.random(), 2), image_id=where[at], category_id=label))
    return coco(*annotations, images=pictures + 1, names="abc"[:classes]), found


@pytest.mark.parametrize(("seed", "pictures", "count", "room"), [(0, 40, 500, 300), (1, 2, 200, 500), (2, 1, 90, 5)])
def test_large_cases_in_many_shards(tmp_path, monkeypatch, seed, pictures, count, room):
    monkeypatch.setattr(overlaps, "_SHARD_ROWS", 200)
    monkeypatch.setattr(overlaps, "_BATCH_PAIRS", 300)
    document, found = scene(seed, pictures, count, room)
    assert ours(tmp_path, document, found, max_detections=100) == pytest.approx(official(document, found), abs=1e-12)


def test_a_pile_of_equal_boxes(tmp_path):
    document = coco(*[{"bbox": [0, 0, 40, 40], "area": 1600, "iscrowd": 0}] * 70)
    found = [detection([0, 0, 40, 30 + at % 11], at % 7) for at in range(90)]
    assert ours(tmp_path, document, found) == pytest.approx(official(document, found), abs=1e-12)


@pytest.mark.parametrize("with_boxes", [False, True])
def test_masks_as_polygons_and_both_kinds_of_run_lengths(tmp_path, with_boxes):
    document, found = scene(4, 5, 40, 300)
    for entry in [*document["annotations"], *found]:
        x, y, width, height = entry["bbox"]
        entry["segmentation"] = [[x, y, x + width, y + 1, x + width / 2, y + height]]
    for entry in [*document["annotations"][::3], *found]:
        rle = mask.merge(mask.frPyObjects(entry["segmentation"], 480, 640))
        entry["segmentation"] = rle | {"counts": rle["counts"].decode()}
    document["annotations"][1]["segmentation"] = {"size": [480, 640], "counts": [5000, 30000, 480 * 640 - 35000]}
    found = [{key: value for key, value in entry.items() if with_boxes or key != "bbox"} for entry in found]
    wanted = official(document, found, "segm")
    assert wanted[0] > 0.05
    assert ours(tmp_path, document, found, masks=True) == pytest.approx(wanted, abs=1e-12)


def plain_voc(annotations, found, threshold):
    """All-point AP of one class, with `iscrowd` standing for difficult."""

    def iou(a, b):
        width, height = (max(0, min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i]) + 1) for i in (0, 1))
        return width * height / ((a[2] + 1) * (a[3] + 1) + (b[2] + 1) * (b[3] + 1) - width * height)

    taken, hits = set(), []
    for record in sorted(found, key=lambda record: (-record["score"], record["image_id"])):
        ious = [iou(own["bbox"], record["bbox"]) * (own["image_id"] == record["image_id"]) for own in annotations]
        best = int(np.argmax(ious))
        if ious[best] < threshold:
            hits.append(False)
        elif not annotations[best]["iscrowd"]:
            hits.append(best not in taken)
            taken.add(best)
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return sum(precision[at:].max() for at in np.flatnonzero(hits)) / sum(not own["iscrowd"] for own in annotations)


@given(
    st.integers(0, 10_000).map(lambda n: 3 * n), st.sampled_from([0.02, 0.1, 0.3, 0.5, 0.8]), st.sampled_from([20, 400])
)
def test_voc_at_any_threshold(seed, threshold, room):
    document, found = scene(seed, 2, 40, room, classes=1)

    def column(entries, **fields):
        return {name: [entry[field] for entry in entries] for name, field in fields.items()}

    truth = Objects.of(**column(document["annotations"], xywh="bbox", pictures="image_id", difficult="iscrowd"))
    others = Objects.of(**column(found, xywh="bbox", pictures="image_id", scores="score"))
    score = lowhawk.average_precision(truth, others, protocol="voc", iou=threshold, details=True)
    assert score.ap == pytest.approx(plain_voc(document["annotations"], found, threshold), abs=1e-12)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.floats(-1e11, 1e11) | st.sampled_from([0.5, 0.5 + 1e-16, 1e-300, 0.0])))
)
def test_ranking_is_exact_however_close_the_scores(pairs):
    keys, scores = np.array([key for key, _ in pairs], np.int64), np.array([score for _, score in pairs])
    assert ranked(keys, scores).tolist() == np.lexsort((-scores, keys)).tolist()
