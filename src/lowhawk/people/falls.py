"""A quick drop, and then staying down.

It reads the detector's own boxes, faint ones too, and chains them by overlap alone. A falling body changes shape too
fast for the tracker, and detectors are unsure of people who lie on the floor.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from lowhawk.boxes import paired_iou
from lowhawk.people.events import Event, Moment
from lowhawk.people.scene import Falls
from lowhawk.tracking.assignment import pair_up

_QUICK_SECONDS = 1.5
_DROP, _RISEN = 0.45, 0.3
"""How far the top of the box is below where it was, in heights of the body before it fell."""
_LOW, _WIDE = 0.62, 0.8
_SAME_BODY = 0.2
_SEEN_SECONDS, _UPRIGHT_MEMORY_SECONDS, _DOWN_MEMORY_SECONDS = 1.0, 1.0, 20.0
_BORDER = 0.02


@dataclass(slots=True)
class _Body:
    """`recent` has its times and corners. `upright` is its last tall box, once it is down."""

    recent: deque[tuple[float, Sequence[float]]] = field(default_factory=deque)
    upright: Sequence[float] | None = None
    fell_at: float = 0.0
    track: int | None = None
    has_warned: bool = False


class FallWatch:
    def __init__(self, camera: str, rule: Falls, min_score: float) -> None:
        self._camera, self._rule, self._min_score = camera, rule, min_score
        self._bodies: list[_Body] = []

    def see(self, moment: Moment) -> list[Event]:
        boxes, time, found = moment.boxes, moment.time, {}
        self._bodies = [own for own in self._bodies if time - own.recent[-1][0] <= self._memory(own) + moment.step]
        if self._bodies and boxes:
            overlaps = paired_iou([[own.recent[-1][1]] for own in self._bodies], boxes.xyxy)
            rows, columns = pair_up((_SAME_BODY - overlaps) * boxes.scores**0.5)
            found = {column: self._bodies[row] for row, column in zip(rows.tolist(), columns.tolist(), strict=True)}
        for at, (corners, score) in enumerate(zip(boxes.xyxy.tolist(), boxes.scores.tolist(), strict=True)):
            if at not in found and score >= self._min_score:
                self._bodies.append(found.setdefault(at, _Body()))
            if at in found:
                self._move(found[at], corners, score, moment)
        fallen = [own for own in self._bodies if own.upright and not own.has_warned and self._stays_down(own, moment)]
        for body in fallen:
            body.has_warned = True
        return [
            Event(own.fell_at, self._camera, "fall", None, own.track, None, round(time - own.fell_at, 4))
            for own in fallen
        ]

    def _memory(self, body: _Body) -> float:
        if not body.upright:
            return _UPRIGHT_MEMORY_SECONDS
        return _DOWN_MEMORY_SECONDS if body.has_warned else self._rule.seconds + _SEEN_SECONDS

    def _move(self, body: _Body, corners: Sequence[float], score: float, moment: Moment) -> None:
        x1, y1, x2, y2 = corners
        if body.upright and y1 - body.upright[1] < _RISEN * (body.upright[3] - body.upright[1]):
            if score < self._min_score:
                return
            body.upright, body.has_warned = None, False
        body.recent.append((moment.time, corners))
        while moment.time - body.recent[0][0] > _QUICK_SECONDS:
            body.recent.popleft()
        if body.upright:
            return
        if body.track is None and moment.people:
            overlaps = paired_iou(corners, [person.corners for person in moment.people])
            body.track = moment.people[int(overlaps.argmax())].track if overlaps.max() > 0.5 else None
        if x2 - x1 >= _WIDE * (y2 - y1):
            tall = min((own for _, own in body.recent), key=lambda own: own[1])
            if y1 - tall[1] >= _DROP * (height := tall[3] - tall[1]) and y2 - y1 <= _LOW * height:
                body.upright, body.fell_at = tall, moment.time

    def _stays_down(self, body: _Body, moment: Moment) -> bool:
        """Someone who walks out at the bottom of the picture drops and shrinks too, and is then never seen again."""
        if moment.time - body.fell_at < self._rule.seconds:
            return False
        seen_at, (x1, _, x2, y2) = body.recent[-1]
        if moment.time - seen_at <= 0.2 * self._rule.seconds + moment.step:
            return True
        if not moment.size:
            return False
        return min(x1 / moment.size[0], 1 - x2 / moment.size[0], 1 - y2 / moment.size[1]) > _BORDER
