"""Why detections are false and truths are missed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lowhawk.metrics.matching import Matches, claim
from lowhawk.metrics.ordering import ranked, run_starts
from lowhawk.metrics.overlaps import Pairs, overlaps, shards
from lowhawk.objects import Ints
from lowhawk.workers import map_parts

NEAR_IOU = 0.1
_CLOSE_IOU = 0.3
MAX_CONFUSION_CLASSES = 2000


@dataclass(frozen=True, slots=True)
class Errors:
    """Each false detection under the first of four causes that fits it, and the truths that none of those explains.

    Attributes:
        duplicate: It matches a truth of its class that a higher score took.
        wrong_class: It matches a truth of another class.
        badly_placed: Its IoU with a truth of its class is at least 0.1, but too low to match.
        background: Any other false detection.
        missed: Truths that were not found, and that no wrongly classed or badly placed detection is nearest to.
    """

    missed: int
    duplicate: int
    badly_placed: int
    wrong_class: int
    background: int


@dataclass(frozen=True, slots=True)
class Confusion:
    """`counts[truth][detected]` for the named classes, with a last row and column for the background."""

    classes: list[str]
    counts: list[list[int]]


class Mistakes:
    """Sets the false detections, given by row, against every truth in their pictures."""

    def __init__(self, matches: Matches, true: Ints, false: Ints) -> None:
        self._threshold, self._classes = matches.rules.averaged[0], matches.classes
        found = matches.found[false]
        self._false = found = found[ranked(found.pictures, found.scores)]
        self._truth = truth = matches.truth[matches.counted]
        is_found = np.zeros(len(matches.truth), bool)
        is_found[matches.partners[true]] = True
        self._is_found = is_found[matches.counted]

        def near(rows: Ints, least: float) -> Pairs:
            def in_shard(founds: slice, truths: slice) -> Pairs:
                a, b = some[founds], truth[truths]
                pairs = overlaps(a, a.pictures, b, b.pictures, least)
                return Pairs(pairs.second + truths.start, rows[founds].take(pairs.first), pairs.ious)

            some = found[rows]
            return Pairs.join(map_parts(lambda shard: in_shard(*shard), shards(some, truth)))

        # A low IoU needs a wide search, which only those without a closer truth of their class are given.
        close = near(np.arange(len(found)), min(_CLOSE_IOU, self._threshold))
        is_far = np.ones(len(found), bool)
        is_far[close.second[truth.labels[close.first] == found.labels[close.second]]] = False
        far = near(np.flatnonzero(is_far), min(NEAR_IOU, self._threshold))
        pairs = Pairs.join([close.take(np.flatnonzero(~is_far[close.second])), far])
        self._pairs = pairs.take(ranked(pairs.second, pairs.ious))

    def errors(self) -> Errors:
        truths, founds, ious = self._pairs
        is_same, is_match = self._truth.labels[truths] == self._false.labels[founds], ious >= self._threshold
        is_open, is_missed, counts = np.ones(len(self._false), bool), ~self._is_found, []
        for fits in (is_same & is_match & self._is_found[truths], ~is_same & is_match, is_same):
            rows = np.flatnonzero(fits & is_open[founds])
            best = rows[run_starts(founds[rows])]
            is_open[founds[best]] = is_missed[truths[best]] = False
            counts.append(len(best))
        duplicate, wrong_class, badly_placed = counts
        return Errors(int(is_missed.sum()), duplicate, badly_placed, wrong_class, int(is_open.sum()))

    def confusion(self, names: list[str]) -> Confusion | None:
        """True detections make the diagonal. False ones are then matched to missed truths of other classes."""
        truth, false, pairs = self._truth, self._false, self._pairs
        present = np.flatnonzero(np.bincount(np.append(truth.labels, false.labels), minlength=self._classes))
        if (background := len(present)) > MAX_CONFUSION_CLASSES:
            return None
        rows, columns = present.searchsorted(truth.labels), present.searchsorted(false.labels)
        fits = (pairs.ious >= self._threshold) & ~self._is_found[pairs.first]
        fits &= rows[pairs.first] != columns[pairs.second]
        is_used = np.zeros(len(false), np.int64)
        won = claim(pairs, fits.astype(np.int64), is_used, np.ones(len(truth), bool)) > 0
        seen_as = np.where(self._is_found, rows, background)
        seen_as[pairs.first[won]] = columns[pairs.second[won]]
        counts = np.zeros((background + 1, background + 1), np.int64)
        np.add.at(counts, (rows, seen_as), 1)
        np.add.at(counts[background], columns[is_used == 0], 1)
        return Confusion([names[label] for label in present], counts.tolist())
