"""Scoring boxes that are in memory, as in a training loop."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from lowhawk.allocator import keep_freed_arrays
from lowhawk.boxes import Boxes
from lowhawk.data.labels import numbered
from lowhawk.errors import LowhawkError
from lowhawk.metrics.ap import ApScore, ApScoring
from lowhawk.metrics.bootstrap import Resampling
from lowhawk.metrics.matching import MAX_CLASSES, match
from lowhawk.metrics.operating import Goal
from lowhawk.metrics.rules import Rules
from lowhawk.objects import Objects
from lowhawk.progress import SILENT

MAX_PICTURES = 50_000_000
_SAMPLE = 2000
Given = Objects | Sequence[Boxes]


def average_precision(
    truth: Given,
    found: Given,
    *,
    protocol: str = "coco",
    classes: Sequence[str] | None = None,
    pictures: int | None = None,
    iou: float | None = None,
    max_detections: int | None = None,
    pixels: str | None = None,
    difficult: str | None = None,
    details: bool = False,
    threshold: float | None = None,
    want_precision: float | None = None,
    want_recall: float | None = None,
    compare: Given | None = None,
    bootstrap: int | None = None,
    confidence: float = 0.95,
    groups: Sequence[Hashable] | None = None,
    seed: int = 0,
) -> ApScore:
    """Score detections against truth under coco, voc or voc07. The options not listed here are `evaluate`'s.

    Args:
        truth: One `Boxes` for each picture, or one `Objects` for all, with pictures and classes numbered from 0.
        classes: The names of the classes. Without them, each is called by its number.
        pictures: How many there are, if the last ones hold no box on either side.
        details: Also find the operating point and miss rates. Any way of choosing the threshold implies it.
        groups: Each picture's group, for the bootstrap to resample whole.
    """
    rules, goal = (
        Rules.of(protocol, iou, pixels, difficult, max_detections),
        Goal(threshold, want_precision, want_recall),
    )
    resampling = Resampling.of(bootstrap, confidence, seed, compares=compare is not None, is_usual=groups is not None)
    given = {"truth": truth, "found": found} | ({} if compare is None else {"compare": compare})
    lengths = {len(side) for side in (*given.values(), groups) if side is not None and not isinstance(side, Objects)}
    if len(lengths := lengths | ({pictures} if pictures is not None else set())) > 1:
        raise LowhawkError(f"The arguments are for {min(lengths)} and {max(lengths)} pictures. Give the same ones.")
    sides = {name: side if isinstance(side, Objects) else Objects.stack(side) for name, side in given.items()}
    keep_freed_arrays()
    for name, side in sides.items():
        if fault := next(side.faults(), None):
            raise LowhawkError(f"{name}, row {fault[0]} (picture {side.pictures[fault[0]]}): {fault[1]}")
    pictures = _count(sides, "pictures", min(lengths, default=None), MAX_PICTURES)
    class_count = _count(sides, "labels", None if classes is None else len(classes), MAX_CLASSES)
    names = [str(name) for name in (range(class_count) if classes is None else classes)]
    true, *others = sides.values()
    for name, side in list(sides.items())[1:]:
        _check_alike(name, side, true, has_names=classes is not None)
    scorings = [
        ApScoring(match(true, own, rules, pictures, class_count), names, goal if details or goal != Goal() else None)
        for own in others
    ]
    units = np.arange(pictures) if groups is None else numbered(np.asarray(groups).tolist())[1]
    return scorings[0].score(**resampling.run(scorings, units, "pictures" if groups is None else "groups", SILENT))


def _check_alike(name: str, found: Objects, truth: Objects, *, has_names: bool) -> None:
    """Refuse what would otherwise score a silent 0."""
    if found[:_SAMPLE].seems_relative(truth[:_SAMPLE]) or truth[:_SAMPLE].seems_relative(found[:_SAMPLE]):
        raise LowhawkError(
            f"Of truth and {name}, one is in pixels and the other seems in fractions. Give both in pixels."
        )
    if not has_names and len(found) and len(truth):
        is_true = np.bincount(truth.labels, minlength=MAX_CLASSES) > 0
        if not is_true.take(found.labels[:_SAMPLE]).any() and not is_true.take(found.labels).any():
            raise LowhawkError(
                f"{name} has class {found.labels[0]} and truth has {truth.labels[0]}, and they share none. "
                "Number them alike, or give classes= if that is right."
            )


def _count(sides: dict[str, Objects], column: str, stated: int | None, limit: int) -> int:
    """How many pictures or classes there are. A number that is not one of them is refused."""
    if stated == 0:
        raise LowhawkError(f"There are no {column} to score. Give at least one.")
    highest, end = 0, stated or limit
    for name, side in sides.items():
        values = getattr(side, column)
        highest = max(highest, int(values.max(initial=0)))
        if values.min(initial=0) < 0 or highest >= end:
            row = int(((values < 0) | (values >= end)).argmax())
            raise LowhawkError(f"{name}, row {row}: {column} holds {values[row]}. Number them from 0, below {end:,}.")
    if column == "pictures" and not stated and highest > 100 * sum(map(len, sides.values())):
        raise LowhawkError(f"pictures holds {highest}, which seems to be an id. Number them from 0, or give pictures=.")
    return stated or highest + 1
