"""Precision-recall curves, and the areas under them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.metrics.matching import Matches
from lowhawk.metrics.ordering import totals
from lowhawk.metrics.scores import Weights, share
from lowhawk.objects import Ints


@dataclass(frozen=True, slots=True, eq=False)
class Curves:
    """Many curves end to end, each as its peaks: the ends of its runs of true detections.

    Attributes:
        precision: At each peak.
        runs: The true detections that lead up to each peak.
        peak_bounds: Where each curve starts among the peaks, and where the last ends.
        bounds: The same among the true detections.
        truths: The number of truths of each curve. One without any has no figures, and gives NaN.
    """

    precision: Floats
    runs: Ints
    peak_bounds: Ints
    bounds: Ints
    truths: Ints

    def recall(self) -> Floats:
        return share(np.diff(self.bounds), self.truths)

    def all_point_ap(self) -> Floats:
        """The area under each curve, after raising each precision to the highest at any greater recall."""
        areas = np.add.reduceat(np.append(self._raised() * self.runs, 0), self.peak_bounds[:-1])
        return share(areas * (np.diff(self.bounds) > 0), self.truths)

    def sampled_ap(self, points: int) -> Floats:
        """The mean of that raised precision at evenly spaced recalls: 11 for VOC 2007, and 101 for COCO."""
        counts, curve = np.unique(self.truths.clip(1), return_inverse=True)
        recalls, counts = np.linspace(0, 1, points), counts[:, None]
        # The true detections before the one that reaches each recall. It is compared as floats, as the
        # official scorers do: 6 / 10 falls short of their 0.6000000000000001.
        before = np.floor(recalls * counts - 0.5)
        before += (before + 1) / counts < recalls
        before -= before / counts >= recalls
        at = before.clip(0).astype(np.int64).take(curve, 0)
        at += self.bounds[:-1, None]
        at[at >= self.bounds[1:, None]] = -1
        raised = np.repeat(np.append(self._raised(), 0), np.append(self.runs, 1))
        return np.where(self.truths > 0, raised.take(at).mean(1), np.nan)

    def _raised(self) -> Floats:
        """Each curve is lifted above the next, so that one running maximum serves for all.

        Positive floats are in the order of their bits, on which that is five times as fast.
        """
        lifts = np.repeat(np.arange(len(self.truths), 0, -1.0), np.diff(self.peak_bounds))
        raised = self.precision + lifts
        backwards = raised.view(np.int64)[::-1]
        np.maximum.accumulate(backwards, out=backwards)
        return raised - lifts


class Ranking:
    """The detections of all pictures, by class and then by falling score.

    Most detections overlap no truth and are false in every lane. Only the others, the candidates, are looked
    at lane by lane.
    """

    def __init__(self, matches: Matches) -> None:
        found = matches.found
        self.matches = matches
        self.order = matches.order
        self.bounds = totals(np.bincount(found.labels, minlength=matches.classes))
        self.sizes = matches.found_sizes.take(self.order)
        self.candidates = np.flatnonzero(((matches.hits | matches.excused) != 0).take(self.order))
        rows = self.order.take(self.candidates)
        self.hits, self.excused = matches.hits.take(rows), matches.excused.take(rows)


class SizeRanking:
    """A ranking as one size class sees it."""

    def __init__(self, ranking: Ranking, size: int) -> None:
        matches, count = ranking.matches, len(ranking.matches.rules.thresholds)
        hits, excused = ((bits >> size * count & (1 << count) - 1) for bits in (ranking.hits, ranking.excused))
        is_plain = ranking.sizes & (1 << size) != 0
        false = ~(hits | excused) * is_plain.take(ranking.candidates)
        kept = np.flatnonzero((hits != 0) | ((excused != 0) & (false != 0)))
        places = ranking.candidates.take(kept)
        is_plain[places] = False
        plain = totals(is_plain)
        self.matches, self.order, self.is_plain = matches, ranking.order, is_plain
        self.rows = ranking.order.take(places)
        self.hits, self.false = hits.take(kept).astype(np.uint16), false.take(kept).astype(np.uint16)
        self.bounds = places.searchsorted(ranking.bounds)
        self.plain_before, self.plain_before_class = plain.take(places), plain.take(ranking.bounds[:-1])
        self.truth_rows = np.flatnonzero(matches.truth_sizes & (1 << size) != 0)
        self.truth_labels = matches.truth.labels.take(self.truth_rows)
        self.truths = np.bincount(self.truth_labels, minlength=matches.classes)


class Lanes:
    """The curves of every class at some thresholds, threshold by threshold."""

    def __init__(self, ranking: SizeRanking, thresholds: Sequence[int]) -> None:
        bits, width = (1 << np.array(thresholds, np.uint16))[:, None], len(ranking.hits)
        self._ranking, self._count = ranking, len(bits)
        self._is_false, self._is_hit = ranking.false & bits != 0, ranking.hits & bits != 0
        hits, false = np.flatnonzero(self._is_hit), totals(self._is_false.ravel())
        starts = (np.arange(len(bits))[:, None] * width + ranking.bounds[:-1]).ravel()
        self._bounds, self._false_before_curve = np.append(hits.searchsorted(starts), len(hits)), false.take(starts)
        false_before, plain_before = false.take(hits), np.tile(ranking.plain_before, len(bits)).take(hits)
        all_before, is_end = false_before + plain_before, np.ones(len(hits) + 1, bool)
        np.not_equal(all_before[1:], all_before[:-1], out=is_end[1:-1])
        is_end[self._bounds] = True
        self._ends = np.flatnonzero(is_end)
        self._peak_bounds, peaks = self._ends.searchsorted(self._bounds), self._ends[1:] - 1
        self._false_before, self._plain_before = false_before.take(peaks), plain_before.take(peaks)

    def curves(self, weights: Weights | None = None) -> Curves:
        """The curves, with each picture counted as often as `weights` says. Nothing is matched or sorted again."""
        ranking, ends, truths = self._ranking, self._ends, self._ranking.truths
        false, plain = self._false_before, self._plain_before
        false_earlier, plain_earlier = self._false_before_curve, ranking.plain_before_class
        if weights is not None:
            plain_sums, false_sums, true_sums = (_weighed(weights, pictures) for pictures in self._pictures[:3])
            false, false_earlier = false_sums.take(false), false_sums.take(false_earlier)
            plain, plain_earlier, ends = plain_sums.take(plain), plain_sums.take(plain_earlier), true_sums.take(ends)
            truths = np.bincount(ranking.truth_labels, weights.take(self._pictures[3]), len(truths)).astype(np.int64)
        bounds, peaks = ends.take(self._peak_bounds), np.diff(self._peak_bounds)
        true = ends[1:] - np.repeat(bounds[:-1], peaks)
        seen = true + false + plain - np.repeat(false_earlier + np.tile(plain_earlier, self._count), peaks)
        return Curves(true / seen.clip(1), np.diff(ends), self._peak_bounds, bounds, np.tile(truths, self._count))

    def recall_within(self, curves: Curves, cap: int) -> Floats:
        """Each curve's recall if only the best `cap` detections of a picture and class counted."""
        within = np.flatnonzero(self._ranking.matches.ranks.take(self._ranking.rows) < cap)
        classes = within.searchsorted(self._ranking.bounds)
        found = [np.diff(totals(lane.take(within)).take(classes)) for lane in self._is_hit]
        return share(np.concatenate(found), curves.truths)

    @functools.cached_property
    def _pictures(self) -> tuple[Ints, ...]:
        """The pictures of the plain false detections, the lanes' false and true ones, and the truths."""
        ranking, matches = self._ranking, self._ranking.matches
        candidates = matches.found.pictures.take(ranking.rows)
        return (
            matches.found.pictures.take(ranking.order[ranking.is_plain]),
            *(np.concatenate([candidates[lane] for lane in lanes]) for lanes in (self._is_false, self._is_hit)),
            matches.truth.pictures.take(ranking.truth_rows),
        )


def _weighed(weights: Weights, pictures: Ints) -> Ints:
    """`totals(weights[pictures])`, without a copy."""
    sums = np.empty(len(pictures) + 1, np.int64)
    sums[0] = 0
    weights.take(pictures, out=sums[1:], mode="wrap")
    return np.cumsum(sums, out=sums)
