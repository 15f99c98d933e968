"""Finding the pairs of objects that overlap, without trying every pair."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.errors import LowhawkError
from lowhawk.metrics.ordering import cuts, ranked, run_starts, spans, totals
from lowhawk.objects import Ints, Kind, Objects

MAX_PAIRS = 30_000_000
_SHARD_ROWS = 70_000
_BATCH_PAIRS = 50_000
_COLUMNS_PER_ROW = 4
_SAMPLE = 2000


class Pairs(NamedTuple):
    """Rows of two tables, and their IoU. Pairs come in the order of `first`."""

    first: Ints
    second: Ints
    ious: Floats

    @staticmethod
    def join(parts: list[Pairs]) -> Pairs:
        none = np.zeros(0, np.int64)
        return Pairs(*map(np.concatenate, zip((none, none, np.zeros(0)), *parts, strict=True)))

    def take(self, rows: Ints) -> Pairs:
        return Pairs(*(column.take(rows) for column in self))  # type: ignore[arg-type]


def shards(first: Objects, second: Objects) -> list[tuple[slice, slice]]:
    """The rows of two tables for each stretch of pictures that fits the cache. Both are in the order of pictures."""
    ends = sorted({last + 1 for side in (first, second) for last in side.pictures[::_SHARD_ROWS][1:].tolist()})
    sides = ([0, *side.pictures.searchsorted(ends).tolist(), len(side)] for side in (first, second))
    return list(zip(*(map(slice, rows, rows[1:]) for rows in sides), strict=True))


def overlaps(first: Objects, first_groups: Ints, second: Objects, second_groups: Ints, least: float) -> Pairs:
    """The pairs within a group whose IoU is at least `least`. `second_groups` must be sorted.

    Against a crowd or a region in `first`, the overlap is the share of the second object that lies in it.
    """
    parts: list[Pairs] = []
    count = 0
    starts = run_starts(second_groups)
    if len(first) and len(second):
        groups = second_groups[starts]
        runs = groups.searchsorted(first_groups).clip(max=len(groups) - 1)
        rows = np.flatnonzero(groups[runs] == first_groups)
        search = _box_pairs if first.masks is None else _mask_pairs
        for part in search(first, rows, runs[rows], second, np.append(starts, len(second)), least) if len(rows) else ():
            parts.append(part)
            if (count := count + len(part.ious)) > MAX_PAIRS:
                raise LowhawkError(
                    f"Over {MAX_PAIRS:,} pairs of boxes overlap in a few pictures, which is the limit. "
                    "Remove repeated boxes, or lower --max-detections."
                )
    pairs = Pairs.join(parts)
    return pairs if first.masks is None else pairs.take(ranked(pairs.first))


def _box_pairs(first: Objects, rows: Ints, runs: Ints, second: Objects, bounds: Ints, least: float) -> Iterator[Pairs]:
    """Put the centres of each group of `second` on a grid, and look only in the cells near each box of `first`."""
    counts = np.diff(bounds) * (np.bincount(runs, minlength=len(bounds) - 1) > 0)
    corners = first.xyxy.take(rows, 0).T.copy()
    # A few boxes far from the rest must not stretch the grid. They go to the cells at its edge.
    sample = np.sort(corners[:, :: len(rows) // _SAMPLE + 1])
    stray = sample.shape[1] // 100
    low, extent = sample[:2, stray], (sample[2:, -1 - stray] - sample[:2, stray]).clip(1e-9)
    # Nor are its rows much thinner than the boxes, each of which is looked up in every row that it reaches.
    sides = np.ceil(0.8 * np.sqrt(counts)).astype(np.int64)
    thinnest = max(float((corners[3] - corners[1]).clip(max=extent[1]).mean()) / 2, 1e-6 * extent[1])
    heights = np.minimum(sides, int(extent[1] / thinnest))
    widths = _COLUMNS_PER_ROW * sides**2 // heights.clip(1)
    bases = totals(widths * heights)

    def cell(doubled: Floats, axis: int, cells: Ints) -> Ints:
        share = ((doubled - 2 * low[axis]) / (2 * extent[axis])).clip(0, 1 - 1e-9)
        return np.asarray(share * cells, np.int64)

    others, their_runs = spans(bounds[:-1], counts), np.repeat(np.arange(len(counts)), counts)
    theirs, height = second.xyxy.take(others, 0).T, heights.take(their_runs)
    width = widths.take(their_runs)
    cells = bases.take(their_runs) + cell(theirs[1] + theirs[3], 1, height) * width
    cells += cell(theirs[0] + theirs[2], 0, width)
    others = others.take(ranked(cells))
    filled = totals(np.bincount(cells, minlength=bases[-1]))
    theirs, their_areas = second.xyxy.take(others, 0).T.copy(), second.box_areas.take(others)

    # The farthest centre that can reach `least` is that of a box 1 / least times as long, flush with one side.
    reach = (corners[2:] - corners[:2]) * (max(1, (1 - least) / least) + 1e-6)
    centres, height = corners[:2] + corners[2:], heights.take(runs)
    width = widths.take(runs)
    left, right = (cell(centres[0] + side * reach[0], 0, width) for side in (-1, 1))
    top, bottom = (cell(centres[1] + side * reach[1], 1, height) for side in (-1, 1))
    strips = np.repeat(np.arange(len(rows)), bottom - top + 1)
    starts = (bases.take(runs) + left).take(strips) + spans(top, bottom - top + 1) * width.take(strips)
    lengths = filled.take(starts + (right - left + 1).take(strips))
    starts = filled.take(starts)
    lengths -= starts
    sums = totals(lengths)
    starts -= sums[:-1]

    areas, is_crowd = first.box_areas.take(rows), first.kinds.take(rows) >= Kind.CROWD
    for batch in cuts(sums, _BATCH_PAIRS):
        strip = np.repeat(np.arange(batch.start, batch.stop), lengths[batch])
        a, b = strips.take(strip), starts.take(strip) + np.arange(sums[batch.start], sums[batch.stop])
        shared, across = (
            np.minimum(corners[axis + 2].take(a), theirs[axis + 2].take(b))
            - np.maximum(corners[axis].take(a), theirs[axis].take(b))
            for axis in (0, 1)
        )
        shared *= np.maximum(across, 0, out=across)
        own = their_areas.take(b)
        near = np.flatnonzero(shared > own * (least * (1 - 1e-9)))
        a, b, shared, own = a.take(near), b.take(near), shared.take(near), own.take(near)
        ious = shared / np.where(is_crowd.take(a), own, own + areas.take(a) - shared)
        near = np.flatnonzero(ious >= least)
        yield Pairs(rows.take(a.take(near)), others.take(b.take(near)), ious.take(near))


def _mask_pairs(first: Objects, rows: Ints, runs: Ints, second: Objects, bounds: Ints, least: float) -> Iterator[Pairs]:
    from lowhawk.masks import mask_ious

    assert first.masks is not None
    assert second.masks is not None
    order = ranked(runs)
    starts = run_starts(runs[order])
    for run, own in zip(runs[order[starts]], np.split(rows[order], starts[1:]), strict=True):
        step = max(1, _BATCH_PAIRS // len(own))
        for start in range(bounds[run], bounds[run + 1], step):
            others = second.masks[start : min(start + step, bounds[run + 1])]
            ious = mask_ious(first.masks[own], first.kinds[own] >= Kind.CROWD, others)
            a, b = np.nonzero(ious >= least)
            yield Pairs(own[a], start + b, ious[a, b])
