"""Whether a new track is an earlier one, come out of hiding. Lengths are in longer sides of the box."""

from __future__ import annotations

import bisect
import operator
from collections.abc import Sequence

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.tracking.track import SCORE, TIME, Track

HIDDEN_SECONDS = 3.0
"""The longest that someone can be out of sight and stay the same person."""
STRETCH_SECONDS = 1.0
"""How much of each track tells its place and velocity at the gap."""
_ERROR_SECONDS = 0.1
"""A detector's error lasts about this long, so frames that come closer together each tell less."""
_JITTER, _SPEED = 0.075, 0.6
_PLACE_JITTER, _SPEED_JITTER = 0.3, 0.15
_AGILITY = 0.085
_SIZE_JITTER, _GROWTH = 0.067, 0.056
_TAILS = 6.0
_GATE = 2.0
_GAP_COST = 0.9
_LOOK_COST = 15.0

End = tuple[float, complex, complex, float, float]
"""A track's start or end: the time, place, velocity, that velocity's variance, and the box's side in pixels."""


def end_of(track: Track, *, is_start: bool) -> End:
    """By a straight line through its nearest boxes. From few of them, the velocity stays near zero."""
    points, time_of = track.points, operator.itemgetter(TIME)
    time = points[0 if is_start else -1][TIME]
    at = bisect.bisect(points, time + (STRETCH_SECONDS if is_start else -STRETCH_SECONDS), key=time_of)
    seen = [own for own in (points[:at] if is_start else points[at:]) if own[SCORE]]
    times, places = [own[TIME] - time for own in seen], [complex(a + c, b + d) / 2 for a, b, c, d, _, _ in seen]
    middle, centre = sum(times) / len(seen), sum(places) / len(seen)
    weight = min(1.0, (1 + abs(times[-1] - times[0]) / _ERROR_SECONDS) / len(seen))
    spread = weight * sum((own - middle) ** 2 for own in times) + (_JITTER / _SPEED) ** 2
    velocity = weight * sum((own - middle) * place for own, place in zip(times, places, strict=True)) / spread
    side = sorted(max(c - a, d - b) for a, b, c, d, _, _ in seen)[len(seen) // 2]
    return time, centre - middle * velocity, velocity, _JITTER**2 / spread, side


def joining_costs(earlier: Sequence[Track], later: Sequence[Track]) -> Floats:
    """Below 0 where the two are likelier one person than two. The path between them is that of a random velocity."""
    before = [np.array(own)[:, None] for own in zip(*(end_of(own, is_start=False) for own in earlier), strict=True)]
    after = [np.array(own) for own in zip(*(end_of(own, is_start=True) for own in later), strict=True)]
    gaps, moves, turns = (after[at] - before[at] for at in range(3))
    is_possible, gaps = (gaps > 0) & (gaps <= HIDDEN_SECONDS), np.abs(gaps)
    doubts, areas = before[3] + after[3], before[4] * after[4]
    place_spreads = _PLACE_JITTER**2 + _AGILITY * gaps**3 / 12 + doubts * gaps**2 / 4
    speed_spreads = _SPEED_JITTER**2 + _AGILITY * gaps + doubts
    errors = np.abs(moves - (before[2] + after[2]) / 2 * gaps) ** 2 / place_spreads + np.abs(turns) ** 2 / speed_spreads
    errors = errors / areas + np.log(after[4] / before[4]) ** 2 / (_SIZE_JITTER**2 + (_GROWTH * gaps) ** 2)
    costs = (_TAILS + 5) / 2 * np.log1p(errors / _TAILS) + np.log(place_spreads * speed_spreads)
    costs += _GAP_COST * gaps - _GATE
    if earlier[0].look is not None:
        first, second = (np.array([own.unit_look() for own in side]) for side in (earlier, later))
        costs += _LOOK_COST * (0.85 - first @ second.T)
    possible: Floats = np.where(is_possible, costs, np.inf)
    return possible
