"""Counting the people who cross a line."""

from __future__ import annotations

import math
from dataclasses import dataclass

from lowhawk.people.events import EDGE, Event, Moment
from lowhawk.people.scene import Line

_LAST_EDGE = EDGE / 3


@dataclass(slots=True)
class _Walk:
    """One person's last place, in the line's own axes. `net` is their crossings since they were last clear of it."""

    along: float
    across: float
    time: float
    net: int = 0
    crossed_at: float = 0.0
    track: int = 0
    height: float = 0.0


class LineCounter:
    """A crossing counts once the person is clearly beyond the line, so swaying on it counts for nothing."""

    def __init__(self, camera: str, name: str, line: Line) -> None:
        self._camera, self._name = camera, name
        (x1, y1), (x2, y2) = line.points
        self._length = math.dist(*line.points)
        self._axes = x1, y1, (x2 - x1) / self._length, (y2 - y1) / self._length
        self._walks: dict[object, _Walk] = {}

    def see(self, moment: Moment) -> list[Event]:
        events: list[Event] = []
        for key in moment.gone:  # A line near the picture's edge leaves little room to get clear of it.
            if (walk := self._walks.pop(key, None)) and walk.net * walk.across > _LAST_EDGE * walk.height:
                events.append(self._crossing(walk))
        (x1, y1, cos, sin), walks, time = self._axes, self._walks, moment.time
        for key, track, x, y, height, _, _ in moment.people:
            along, across = (x - x1) * cos + (y - y1) * sin, (y - y1) * cos - (x - x1) * sin
            if (walk := walks.get(key)) is None:
                if across:  # Someone who starts right on it comes from neither side.
                    walks[key] = _Walk(along, across, time)
                continue
            if (across > 0) != (walk.across > 0):
                share = walk.across / (walk.across - across)
                if 0 <= walk.along + share * (along - walk.along) <= self._length:
                    walk.net += 1 if across > 0 else -1
                    walk.crossed_at = walk.time + share * (time - walk.time)
            walk.along, walk.across, walk.time = along, across, time
            if walk.net:
                walk.track, walk.height = track, height
                if abs(across) > EDGE * height:
                    events += [self._crossing(walk)] * (walk.net * across > 0)
                    walk.net = 0
        return events

    def _crossing(self, walk: _Walk) -> Event:
        return Event(walk.crossed_at, self._camera, "in" if walk.net > 0 else "out", self._name, walk.track)
