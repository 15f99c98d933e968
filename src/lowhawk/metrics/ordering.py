"""Sorting and grouping rows, at the speed of NumPy's plain integer sort."""

from __future__ import annotations

import itertools

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.objects import Ints

_SCORE_BITS = 40


def ranked(keys: Ints, scores: Floats | None = None) -> Ints:
    """The order by key (from 0), then by falling score, then by row.

    Key, score and row are packed into one integer, which sorts several times faster than `lexsort`. The score
    is rounded to fit, and the rare rows that this puts out of order are sorted again exactly.
    """
    if not len(keys):
        return np.zeros(0, np.int64)
    row_bits = (len(keys) - 1).bit_length()
    score_bits = 0 if scores is None else min(_SCORE_BITS, 63 - row_bits - int(keys.max()).bit_length())
    packed = keys << score_bits
    if scores is not None:
        high = scores.max()
        steps = high - scores
        steps *= (2**score_bits - 1) / max(high - scores.min(), 1e-200)
        packed |= steps.astype(np.int64)
    packed <<= row_bits
    packed |= np.arange(len(keys))
    packed.sort()
    order = packed & ((1 << row_bits) - 1)
    if scores is not None:
        packed >>= row_bits
        exact = scores.take(order)
        if len(clashes := packed[1:][(packed[1:] == packed[:-1]) & (exact[1:] > exact[:-1])]):
            clashes = clashes[run_starts(clashes)]
            starts = packed.searchsorted(clashes)
            rows = spans(starts, packed.searchsorted(clashes, "right") - starts)
            order[rows] = order[rows[np.lexsort((-exact[rows], packed[rows]))]]
    return order


def run_starts(values: Ints) -> Ints:
    """Where each run of equal values starts."""
    is_new = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    return np.flatnonzero(is_new)


def spans(starts: Ints, counts: Ints) -> Ints:
    """`counts[i]` numbers up from each `starts[i]`, joined."""
    rows = np.repeat(starts - totals(counts)[:-1], counts)
    rows += np.arange(len(rows))
    return rows


def totals(counts: np.ndarray) -> Ints:
    """The sum of the counts before each one, and then of all."""
    sums = np.empty(len(counts) + 1, np.int64)
    sums[0], sums[1:] = 0, counts  # Casting first is three times faster than letting cumsum do it.
    return np.cumsum(sums, out=sums)


def cuts(sums: Ints, size: int) -> list[slice]:
    """Slices of the items whose `totals` are `sums`, such that each holds about `size`."""
    ends = sorted({0, *sums.searchsorted(np.arange(size, sums[-1], size)).tolist(), len(sums) - 1})
    return [slice(start, end) for start, end in itertools.pairwise(ends)]
