"""What a reader of an AP should know about how it came about."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lowhawk.data.labels import counted, some
from lowhawk.evaluation.inputs import Inputs
from lowhawk.metrics.ap import ApScoring
from lowhawk.metrics.rules import COCO_CAP
from lowhawk.objects import Kind


def ap_notes(inputs: Inputs, scoring: ApScoring) -> Iterator[str]:
    matches, truth = scoring.matches, inputs.truth
    rules, true, found = matches.rules, matches.truth, matches.found
    if count := np.count_nonzero(true.kinds == Kind.DIFFICULT):
        fate, other = ("counted", "ignore") if rules.counts_difficult else ("ignored", "count")
        boxes = counted(count, "box", "boxes")
        yield f"{truth.path}: {fate} {boxes} flagged difficult or ignore. --difficult {other} does otherwise."
    if true.masks is None and rules.pixels == "continuous" and (is_flat := truth.objects.box_areas == 0).any():
        boxes, first = counted(is_flat.sum(), "true box", "true boxes"), truth.place(int(is_flat.argmax()))
        yield f"Nothing can match {boxes} without area. The first: {first}."
    if rules.max_detections is None and matches.cap not in (None, COCO_CAP):
        yield (
            f"A picture holds over {COCO_CAP} truths of one class, so COCO's cap on detections rose to {matches.cap}. "
            f"--max-detections {COCO_CAP} gives the official figures."
        )
    if count := np.count_nonzero(matches.found_sizes == 0):
        yield f"Left out {counted(count, 'detection')} past the best {matches.cap} of a picture and class."
    for results in inputs.results:
        if len(results.objects) and not results.has_scores:
            yield f"{results.path}: has no scores, so all are 1, and AP depends on the order of its boxes."
    results = inputs.results[0]
    if not len(found):
        yield f"{results.path}: has no detections to score."
        return
    truths = np.bincount(true.labels[matches.counted], minlength=matches.classes)
    if len(absent := np.flatnonzero((truths > 0) & (np.bincount(found.labels, minlength=matches.classes) == 0))):
        names = some([truth.classes[at] for at in absent.tolist()])
        yield f"{results.path}: has no detection of {names}, whose AP is 0."
    if (point := scoring.point) and point.errors.wrong_class > 2 * point.tp:
        yield (
            f"{results.path}: most boxes that fit a truth have another class. If its numbers start at 1, "
            "give --names a list with a spare first line."
        )
    is_bare = np.bincount(found.pictures, minlength=matches.pictures) == 0
    if (count := np.count_nonzero(is_bare[true.pictures[matches.counted]])) > 0.3 * truths.sum():
        yield (
            f"{results.path}: has no detection on {counted(is_bare.sum(), 'picture')} of {matches.pictures:,}, "
            f"which hold {counted(count, 'truth')}. If the detector never saw those, give --split."
        )
