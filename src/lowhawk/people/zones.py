"""Visits to a zone, and the alerts that follow from them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import datetime, tzinfo

import cv2
import numpy as np

from lowhawk.people.events import EDGE, Event, Moment
from lowhawk.people.ground import Ground
from lowhawk.people.hours import Hours
from lowhawk.people.scene import Zone

_COMING_SECONDS, _LEAVING_SECONDS = 1.0, 5.0
"""Someone who stays this long just inside the edge has come, and just outside it has left."""
_DEEP_ENOUGH = 0.3
_LULL_SECONDS = 2.0
_ROUNDING = 1e-4


@dataclass(slots=True)
class _Visit:
    start: float
    end: float = 0.0
    track: int = 0
    is_real: bool = False
    has_intruded: bool = False
    has_loitered: bool = False


def in_picture(x: float, y: float, size: tuple[int, int] | None) -> tuple[float, float]:
    """Feet beyond the picture's edge are moved onto it, so that a zone drawn to the edge holds them."""
    if not size or (0 <= x < size[0] - 1 and y < size[1] - 1):
        return x, y
    return min(max(x, 0), size[0] - 1), min(y, size[1] - 1)


class ZoneWatch:
    """`count` is how many are in the zone now."""

    def __init__(self, camera: str, name: str, zone: Zone, ground: Ground | None, time_zone: tzinfo | None) -> None:
        self._camera, self._name, self._zone, self._time_zone = camera, name, zone, time_zone
        self._outline, self._hours = np.array(zone.polygon, np.float32), Hours(zone.hours)
        self._bounds = *self._outline.min(0).tolist(), *self._outline.max(0).tolist()
        # Nobody can get far inside a narrow strip. Area over outline is about half its width.
        self._deep = _DEEP_ENOUGH * cv2.contourArea(self._outline) / cv2.arcLength(self._outline, True)
        self._visits: dict[object, _Visit] = {}
        self.count = 0
        self._crowd = math.inf
        if own := zone.congestion:
            self._crowd = own.people or (own.density or 0) * ((ground and ground.area(zone.polygon)) or 0)
        self._crowded_since: float | None = None
        self._last_crowded, self._has_warned = 0.0, False

    def see(self, moment: Moment) -> list[Event]:
        events = [event for key in moment.gone for event in self._leave(key)]
        (left, top, right, bottom), visits, time, self.count = self._bounds, self._visits, moment.time, 0
        for key, track, x, y, height, _, _ in moment.people:
            x, y = in_picture(x, y, moment.size)
            if not (left <= x <= right and top <= y <= bottom) and key not in visits:
                continue
            depth, visit = self.depth(x, y), visits.get(key)
            if depth < 0:
                if visit and (not visit.is_real or depth < -EDGE * height or time - visit.end > _LEAVING_SECONDS):
                    events += self._leave(key)
                continue
            if visit is None:
                visit = visits[key] = _Visit(time)
            visit.end, visit.track = time + moment.step, track
            visit.is_real = (
                visit.is_real or depth > min(EDGE * height, self._deep) or time - visit.start >= _COMING_SECONDS
            )
            if visit.is_real:
                self.count += 1
                if self._zone.intrusion or self._zone.loitering_seconds:
                    events += self._alerts(visit, time)
        return events + self._congestion(time) if self._zone.congestion else events

    def depth(self, x: float, y: float) -> float:
        """How far inside the edge a point is. Outside, it is below 0."""
        return cv2.pointPolygonTest(self._outline, (x, y), True)

    def open_visits(self) -> list[Event]:
        return [self._as_event(visit) for visit in self._visits.values() if visit.is_real]

    def _leave(self, key: object) -> list[Event]:
        visit = self._visits.pop(key, None)
        return [self._as_event(visit)] if visit and visit.is_real else []

    def _as_event(self, visit: _Visit) -> Event:
        return self._event(visit.start, "visit", visit.track, visit.end - visit.start)

    def _alerts(self, visit: _Visit, time: float) -> list[Event]:
        """Each comes once for a visit."""
        events, stayed = [], time - visit.start
        if self._zone.intrusion and not visit.has_intruded and self._is_closed(time):
            visit.has_intruded = True
            events.append(self._event(time, "intrusion", visit.track))
        if not visit.has_loitered and stayed + _ROUNDING >= (self._zone.loitering_seconds or math.inf):
            visit.has_loitered = True
            events.append(self._event(time, "loitering", visit.track, stayed))
        return events

    def _is_closed(self, time: float) -> bool:
        return not self._hours or datetime.fromtimestamp(time, self._time_zone) in self._hours

    def _congestion(self, time: float) -> list[Event]:
        """Once for each spell. A dip under the limit that lasts a moment doesn't end the spell."""
        assert self._zone.congestion is not None
        if self.count + _ROUNDING < self._crowd:
            if time - self._last_crowded > _LULL_SECONDS:
                self._crowded_since, self._has_warned = None, False
            return []
        self._last_crowded, self._crowded_since = time, time if self._crowded_since is None else self._crowded_since
        if self._has_warned or (held := time - self._crowded_since) + _ROUNDING < self._zone.congestion.seconds:
            return []
        self._has_warned = True
        return [self._event(time, "congestion", None, held, self.count)]

    def _event(
        self, time: float, kind: str, track: int | None, seconds: float | None = None, value: float | None = None
    ) -> Event:
        return Event(time, self._camera, kind, self._name, track, None, seconds and round(seconds, 4), value)
