"""Knowing someone again who has walked from one camera's view to another's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from lowhawk.boxes import Floats

_GONE_SECONDS = 0.3
ALIKE, MARGIN = 0.945, 0.03
"""The least likeness for a handover, and how far behind every other candidate must be."""


class _Seen(NamedTuple):
    camera: str
    time: float
    look: Floats | None


class Departures:
    """Where everyone was last seen. Their appearance is forgotten as soon as no route could still bring them.

    `routes` has the least and most seconds from one camera to another.
    """

    def __init__(self, routes: Mapping[tuple[str, str], tuple[float, float]]) -> None:
        self._routes, self._longest = routes, max((most for _, most in routes.values()), default=0.0)
        self._seen: dict[int, _Seen] = {}

    def note(self, person: int, camera: str, time: float, look: Floats | None) -> None:
        self._seen.pop(person, None)  # So that the oldest stay in front.
        self._seen[person] = _Seen(camera, time, look)

    def forget(self, now: float) -> None:
        while self._seen and now - self._seen[oldest := next(iter(self._seen))].time > self._longest:
            del self._seen[oldest]

    def claim(self, camera: str, time: float, look: Floats | None) -> int | None:
        """Who has just arrived, or None if that is in doubt."""
        ranked = [(0.0, -1)]
        for person, seen in self._seen.items():
            least, most = self._routes.get((seen.camera, camera), (0, -1))
            if look is not None and seen.look is not None and max(least, _GONE_SECONDS) <= time - seen.time <= most:
                ranked.append((float(seen.look @ look), person))
        (likeness, person), *others = sorted(ranked, reverse=True)
        if likeness < ALIKE or likeness - others[0][0] < MARGIN:
            return None
        del self._seen[person]
        return person
