"""Precision-recall curves, and the areas under them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.metrics.matching import Matches
from lowhawk.metrics.ordering import ranked, spans, totals
from lowhawk.metrics.scores import Weights, share
from lowhawk.objects import Ints


@dataclass(frozen=True, slots=True, eq=False)
class Curves:
    """Many curves end to end, each as the precision at its true detections. Recall rises only at those.

    Attributes:
        bounds: Where each curve starts in `precision`, and where the last ends.
        truths: The number of truths of each curve. One without any has no figures, and gives NaN.
    """

    precision: Floats
    bounds: Ints
    truths: Ints

    def recall(self, bounds: Ints | None = None) -> Floats:
        return share(np.diff(self.bounds if bounds is None else bounds), self.truths)

    def all_point_ap(self) -> Floats:
        """The area under each curve, after raising each precision to the highest at any greater recall."""
        curve = np.repeat(np.arange(len(self.truths)), np.diff(self.bounds))
        raised = np.maximum.accumulate((self.precision - curve)[::-1])[::-1] + curve
        return share(np.bincount(curve, raised, len(self.truths)), self.truths)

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
        is_reached = at < self.bounds[1:, None]
        np.minimum(at, self.bounds[1:, None], out=at)
        highest = np.maximum.reduceat(np.append(self.precision, 0), at.ravel()).reshape(at.shape)
        highest *= is_reached
        return np.where(self.truths > 0, np.maximum.accumulate(highest[:, ::-1], 1).mean(1), np.nan)


class Ranking:
    """The detections of all pictures, by class and then by falling score.

    Most detections overlap no truth and are false in every lane. Only the others, the candidates, are looked
    at lane by lane.
    """

    def __init__(self, matches: Matches) -> None:
        found = matches.found
        self.matches = matches
        self.order = ranked(found.labels, found.scores)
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
        bits = (1 << np.array(thresholds, np.uint16))[:, None]
        is_false, is_hit = ranking.false & bits != 0, ranking.hits & bits != 0
        hits, false = np.flatnonzero(is_hit), np.flatnonzero(is_false)
        starts = (np.arange(len(bits))[:, None] * len(ranking.hits) + ranking.bounds[:-1]).ravel()
        self._ranking, self._count = ranking, len(bits)
        self._bounds = np.append(hits.searchsorted(starts), len(hits))
        self._hit_candidates = np.concatenate([np.flatnonzero(lane) for lane in is_hit])
        self._plain_before = ranking.plain_before.take(self._hit_candidates)
        self._false, self._false_before = false, totals(is_false.ravel()).take(hits)
        self._false_before_curve = false.searchsorted(starts)

    def curves(self, weights: Weights | None = None) -> Curves:
        """The curves, with each picture counted as often as `weights` says. Nothing is matched or sorted again."""
        ranking, bounds = self._ranking, self._bounds
        if weights is None:
            false, truths = self._false_before + self._plain_before, ranking.truths
            earlier = self._false_before_curve + np.tile(ranking.plain_before_class, self._count)
        else:
            plain, lane_false, copies, truth_weights = (weights.take(pictures) for pictures in self._pictures)
            plain, lane_false = totals(plain), totals(lane_false)
            false = np.repeat(lane_false.take(self._false_before) + plain.take(self._plain_before), copies)
            earlier = lane_false.take(self._false_before_curve)
            earlier += np.tile(plain.take(ranking.plain_before_class), self._count)
            truths = np.bincount(ranking.truth_labels, truth_weights, len(ranking.truths)).astype(np.int64)
            bounds = totals(copies).take(bounds)
        counts = np.diff(bounds)
        true = spans(np.ones_like(counts), counts)
        false -= np.repeat(earlier, counts)
        false += true
        return Curves(true / false, bounds, np.tile(truths, self._count))

    def recall_within(self, curves: Curves, cap: int) -> Floats:
        """Each curve's recall if only the best `cap` detections of a picture and class counted."""
        is_within = (self._ranking.matches.ranks.take(self._ranking.rows) < cap).take(self._hit_candidates)
        return curves.recall(totals(is_within).take(self._bounds))

    @functools.cached_property
    def _pictures(self) -> tuple[Ints, ...]:
        """The pictures of the plain false detections, the lanes' false and true ones, and the truths."""
        ranking, matches = self._ranking, self._ranking.matches
        candidates = matches.found.pictures.take(ranking.rows)
        return (
            matches.found.pictures.take(ranking.order[ranking.is_plain]),
            candidates.take(self._false, mode="wrap"),
            candidates.take(self._hit_candidates),
            matches.truth.pictures.take(ranking.truth_rows),
        )
