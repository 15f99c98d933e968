"""The one matching of detections to truths, which every figure but the contest's is read from.

COCO matches 40 times over: at each IoU threshold, for each size class. Here each of those is a lane, one bit
of an integer, so that one pass over the overlapping pairs settles them all.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lowhawk.allocator import keep_freed_arrays
from lowhawk.boxes import Floats
from lowhawk.errors import LowhawkError
from lowhawk.metrics.ordering import ranked, run_starts, spans
from lowhawk.metrics.overlaps import Pairs, overlaps, shards
from lowhawk.metrics.rules import Rules, extended
from lowhawk.objects import Bools, Ints, Kind, Objects
from lowhawk.workers import run_all

MAX_CLASSES = 25_000
_FEW_PAIRS = 100
_LEAST_PROGRESS = 0.05
_HIGHEST_THRESHOLD = 1 - 1e-10  # Rounding can keep the IoU of equal boxes just under 1.


@dataclass(frozen=True, slots=True, eq=False)
class Matches:
    """What became of each detection. Both tables are in the order of their pictures.

    Attributes:
        truth_sizes: For each truth, a bit for each of the rules' sizes in which it has to be found.
        found_sizes: For each detection, a bit for each size in which it is false unless matched. 0 past the cap.
        order: The detections of all pictures, by class and then by falling score.
        ranks: Each detection's place by score in its picture and class, from 0.
        hits: The lanes in which a detection is true. Lane `size * thresholds + threshold` is that bit.
        excused: The lanes in which it matched a truth that doesn't count, and is neither true nor false.
        partners: The truth that it found at the rules' first threshold, or -1.
    """

    rules: Rules
    cap: int | None
    pictures: int
    classes: int
    truth: Objects
    found: Objects
    truth_sizes: NDArray[np.uint8]
    found_sizes: NDArray[np.uint8]
    order: Ints
    ranks: NDArray[np.int32]
    hits: Ints
    excused: Ints
    partners: NDArray[np.int32]

    @property
    def counted(self) -> Bools:
        """The truths that have to be found."""
        return self.truth_sizes > 0

    @property
    def false(self) -> Bools:
        """The detections that are false at the rules' first threshold."""
        is_false: Bools = (self.found_sizes > 0) & (self.partners < 0) & (self.excused & _main_lane(self.rules) == 0)
        return is_false


def match(truth: Objects, found: Objects, rules: Rules, pictures: int, classes: int) -> Matches:
    """Match in order of falling score, within each picture and class. Both are numbered from 0."""
    if classes > MAX_CLASSES:
        raise LowhawkError(f"There are {classes:,} classes, over the limit of {MAX_CLASSES:,}. Check the class column.")
    keep_freed_arrays()
    truth, found = (_prepared(side, rules) for side in (_with_regions_for_each_class(truth, classes), found))
    counts = truth.kinds <= (Kind.DIFFICULT if rules.counts_difficult else Kind.PLAIN)
    groups = np.sort((truth.pictures * classes + truth.labels)[counts])
    cap = rules.cap(int(np.diff(run_starts(groups), append=len(groups)).max(initial=0)))
    count = len(found)
    matches = Matches(
        *(rules, cap, pictures, classes, truth, found),
        truth_sizes=_size_bits(truth.areas, rules) * counts,
        found_sizes=np.zeros(count, np.uint8),
        order=np.empty(count, np.int64),
        ranks=np.zeros(count, np.int32),
        hits=np.zeros(count, np.int64),
        excused=np.zeros(count, np.int64),
        partners=np.full(count, -1, np.int32),
    )
    jobs: list[Callable[[], None]] = [functools.partial(_match_rows, matches, *rows) for rows in shards(truth, found)]
    run_all([lambda: np.copyto(matches.order, ranked(found.labels, found.scores)), *jobs])
    return matches


def _with_regions_for_each_class(truth: Objects, classes: int) -> Objects:
    if not (is_region := truth.kinds == Kind.REGION).any():
        return truth
    copies = np.where(is_region, classes, 1)
    labels = spans(np.where(is_region, 0, truth.labels), copies)
    return truth[np.repeat(np.arange(len(truth)), copies)].replace(labels=labels)


def _prepared(objects: Objects, rules: Rules) -> Objects:
    if (objects.pictures[1:] < objects.pictures[:-1]).any():
        objects = objects[ranked(objects.pictures)]
    if rules.pixels == "inclusive":
        return objects.with_corners(extended(objects.xyxy, rules.pixels)).replace(areas=objects.areas)
    return objects


def _size_bits(areas: Floats, rules: Rules) -> NDArray[np.uint8]:
    bits = np.zeros(len(areas), np.uint8)
    for size, (low, high) in enumerate(rules.sizes):
        bits += ((areas >= low) & (areas <= high)).view(np.uint8) * np.uint8(1 << size)
    return bits


def _main_lane(rules: Rules) -> int:
    return 1 << rules.thresholds.index(rules.averaged[0])


def _match_rows(out: Matches, truths: slice, founds: slice) -> None:
    """Fill in the rows of some whole pictures."""
    truth, found, rules = out.truth[truths], out.found[founds], out.rules
    if not len(found):
        return
    truth_groups, groups = ((side.pictures - found.pictures[0]) * out.classes + side.labels for side in (truth, found))
    order = ranked(groups, found.scores)
    groups = groups.take(order)
    starts = run_starts(groups)
    ranks = spans(np.zeros_like(starts), np.diff(starts, append=len(order)))
    out.ranks[founds][order] = ranks
    out.found_sizes[founds] = _size_bits(found.areas, rules)
    if out.cap is not None and ranks.max() >= out.cap:
        out.found_sizes[founds][order[ranks >= out.cap]] = 0
        order, groups = order[ranks < out.cap], groups[ranks < out.cap]

    thresholds = np.minimum(rules.thresholds, _HIGHEST_THRESHOLD)
    pairs = _by_preference(overlaps(truth, truth_groups, found[order], groups, thresholds[0]), truth, rules)
    size_lanes = [((1 << len(thresholds)) - 1) << (size * len(thresholds)) for size in range(len(rules.sizes))]
    each_size = sum(lanes & -lanes for lanes in size_lanes)
    passed = sum((pairs.ious >= threshold).view(np.uint8) for threshold in thresholds)
    lanes = np.array([((1 << count) - 1) * each_size for count in range(len(thresholds) + 1)]).take(passed)
    lanes_of_sizes = [
        sum(lanes for size, lanes in enumerate(size_lanes) if bits >> size & 1) for bits in range(1 << len(size_lanes))
    ]
    counting = np.array(lanes_of_sizes).take(out.truth_sizes[truths].take(pairs.first))

    # A detection prefers any truth that counts to one that doesn't, so those are settled first.
    hits = np.zeros(len(order), np.int64)
    won = claim(pairs, lanes & counting, hits, np.ones(len(truth), bool))
    matched = hits.copy()
    is_single = truth.kinds < Kind.CROWD if rules.is_coco else np.zeros(len(truth), bool)
    claim(pairs, lanes & ~counting & ~hits.take(pairs.second), matched, is_single)
    some = np.flatnonzero(matched != 0)
    rows, hits = order.take(some), hits.take(some)
    out.hits[founds][rows], out.excused[founds][rows] = hits, matched.take(some) ^ hits
    main = np.flatnonzero(won & _main_lane(rules) != 0)
    out.partners[founds][order.take(pairs.second.take(main))] = pairs.first.take(main) + truths.start


def _by_preference(pairs: Pairs, truth: Objects, rules: Rules) -> Pairs:
    """The pairs in the order of detections, and for each from its best truth to its worst."""
    if rules.is_coco:  # Of equal IoUs, COCO takes the last truth, and VOC the first.
        return pairs.take(len(pairs.ious) - 1 - ranked(pairs.second[::-1], pairs.ious[::-1]))
    # In VOC a detection has one try, at its best truth, even if that is taken.
    pairs = pairs.take(ranked(pairs.second, pairs.ious))
    is_tried = truth.kinds.take(pairs.first) >= Kind.CROWD
    singles = np.flatnonzero(~is_tried)
    is_tried[singles[run_starts(pairs.second[singles])]] = True
    return pairs.take(np.flatnonzero(is_tried))


def claim(pairs: Pairs, wanted: Ints, matched: Ints, is_single: Bools) -> Ints:
    """Go through pairs, which are grouped by `second`, and give each the wanted lanes that both its ends have free.

    Args:
        matched: The lanes that each `second` has used, which this adds to.
        is_single: For each `first`, whether a match uses up its lane.

    Returns:
        The lanes that each pair won.
    """
    won, taken = np.zeros(len(wanted), np.int64), np.zeros(len(is_single), np.int64)
    rows = np.flatnonzero(wanted != 0)
    first, second, wanted = pairs.first.take(rows), pairs.second.take(rows), wanted.take(rows)
    earliest = np.empty(len(is_single), np.int64)
    # A pair that no earlier one shares an end with can be settled at once, and most are after a few rounds.
    while len(rows) > _FEW_PAIRS:
        earliest[first[::-1]] = rows[::-1]
        ready = run_starts(second)
        ends = first.take(ready)
        ready = ready[(earliest.take(ends) == rows.take(ready)) | ~is_single.take(ends)]
        ends, lanes = first.take(ready), wanted.take(ready)
        won[rows.take(ready)] = lanes
        matched[second.take(ready)] |= lanes
        taken[ends] |= lanes * is_single.take(ends)
        wanted &= ~(taken.take(first) | matched.take(second))
        left = np.flatnonzero(wanted != 0)
        is_slow = len(left) > (1 - _LEAST_PROGRESS) * len(rows)
        rows, first, second, wanted = (column.take(left) for column in (rows, first, second, wanted))
        if is_slow:  # In a long chain, rounds would take quadratic time.
            break
    wins, takens, matcheds, singles = won.data, taken.data, matched.data, is_single.data
    for row, a, b, want in zip(rows.data, first.data, second.data, wanted.data, strict=True):
        if free := want & ~(takens[a] | matcheds[b]):
            wins[row] = free
            matcheds[b] |= free
            takens[a] |= free * singles[a]
    return won
