"""Bootstrap intervals for the means of many entries on the same frames, and for their differences."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.metrics.bootstrap import Resampling, student_quantile
from lowhawk.metrics.scores import Interval
from lowhawk.objects import Ints
from lowhawk.workers import map_parts

_SHUFFLES, _MOST_COLUMNS, _DRAWS_AT_ONCE = 40, 1200, 64
_MANY_UNITS = 2000
_BLOCK_UNITS = 4096


def resampled_means(values: Floats, groups: Ints, settings: Resampling) -> Floats:
    """(rounds, entries) means of (entries, frames) values, over resamples of the frames' groups.

    A round is a count for each group, and its means are one matrix product. Drawing the counts costs far more than
    that. But counts that are dealt out to the groups in another order are as good a resample, so with many groups each
    draw serves for several shuffles of them.
    """
    units, centres = int(groups.max()) + 1, values.mean(1)
    columns = [np.bincount(groups, own - centre) for own, centre in zip(values, centres, strict=True)]
    sums = np.array([*columns, np.bincount(groups)], np.float32).T  # Centred, they keep their digits as float32.
    shuffles = (
        1 if units < _MANY_UNITS else max(1, min(_SHUFFLES, _MOST_COLUMNS // sums.shape[1], settings.rounds // 100))
    )
    draws, rng = math.ceil(settings.rounds / shuffles), np.random.default_rng(settings.seed)
    orders = np.array([rng.permutation(units) for _ in range(shuffles)]).T

    def counts_from(start: int) -> np.ndarray:
        own, rows = np.random.default_rng([settings.seed, start]), min(_DRAWS_AT_ONCE, draws - start)
        return np.array([np.bincount(own.integers(0, units, units), minlength=units) for _ in range(rows)], np.uint8)

    counts = np.concatenate(map_parts(counts_from, range(0, draws, _DRAWS_AT_ONCE)))

    def totals_of(starts: range) -> Floats:
        total = np.zeros((draws, shuffles * sums.shape[1]))
        for start in starts:
            block = sums[orders[start : start + _BLOCK_UNITS]].reshape(-1, total.shape[1])
            for row in range(0, draws, _BLOCK_UNITS):
                some = slice(row, row + _BLOCK_UNITS)
                total[some] += counts[some, start : start + _BLOCK_UNITS].astype(np.float32) @ block
        return total

    halves = [range(first * _BLOCK_UNITS, units, 2 * _BLOCK_UNITS) for first in (0, 1)]
    totals = np.add(*map_parts(totals_of, halves)).reshape(-1, sums.shape[1])[: settings.rounds]
    means: Floats = totals[:, :-1] / totals[:, -1:] + centres
    return means


def percentile_intervals(points: Floats, draws: Floats, units: int, confidence: float) -> list[Interval]:
    """The paper's intervals: the middle of the draws. They are widened as Student's are, which matters in few units."""
    tail = (1 - confidence) / 2
    widening = student_quantile(confidence, units - 1) / NormalDist().inv_cdf(1 - tail) * math.sqrt(units / (units - 1))
    ends = points + widening * (np.quantile(draws, [tail, 1 - tail], 0) - points)
    return [(low, high) for low, high in ends.T.tolist()]
