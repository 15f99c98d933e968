"""What a reader of an AP should know about how it came about."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from lowhawk.data.labels import Labels, counted, some
from lowhawk.evaluation.inputs import Inputs
from lowhawk.metrics.ap import ApScoring
from lowhawk.metrics.rules import COCO_CAP
from lowhawk.objects import Kind

_UNEVEN_CUT, _MANY = 0.1, 100


def ap_notes(inputs: Inputs, scorings: Sequence[ApScoring]) -> Iterator[str]:
    matches, truth = scorings[0].matches, inputs.truth
    rules, true = matches.rules, matches.truth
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
    for results, scoring in zip(inputs.results, scorings, strict=True):
        if count := np.count_nonzero(scoring.matches.found_sizes == 0):
            start = f"{results.path}: left" if len(scorings) > 1 else "Left"
            yield f"{start} out {counted(count, 'detection')} past the best {matches.cap} of a picture and class."
        yield from _result_notes(truth, results, scoring)
    if len(scored := [own for own in inputs.results if len(own.objects) and own.has_scores]) == 2:
        deep, cut = sorted(scored, key=lambda own: own.objects.scores.min())
        low, high = (own.objects.scores.min() for own in (deep, cut))
        if high - low > _UNEVEN_CUT:
            yield (
                f"{cut.path}: its scores stop at {high:.2f}, and those of {deep.path} at {low:.2f}. That cut lowers "
                f"its AP, so ask for its fainter boxes, or cut both with --min-score {high:.2f}."
            )


def _result_notes(truth: Labels, results: Labels, scoring: ApScoring) -> Iterator[str]:
    matches = scoring.matches
    true, found = matches.truth, matches.found
    if len(results.objects) and not results.has_scores:
        yield f"{results.path}: has no scores, so all are 1, and AP depends on the order of its boxes."
    elif (
        len(found) >= _MANY and results.objects.scores.max() > (least := results.objects.scores.min()) > 2 * _UNEVEN_CUT
    ):
        yield f"{results.path}: has no score under {least:.2f}, which lowers AP. Detect with --min-score 0.01 for that."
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
