"""What the analytics see in a frame, and what they make of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import NamedTuple, Protocol

from lowhawk.boxes import Boxes

EDGE = 0.1
"""How far past a line or a zone's edge someone must go to be clearly there, in heights of their box."""


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened.

    Attributes:
        time: Seconds since 1970, or from the first frame of a recording that has no date.
        kind: in, out, visit, intrusion, loitering, congestion, distancing, fall, camera_lost or camera_back.
        name: The line's or the zone's.
        track: The person. For distancing, `other` is the second.
        seconds: How long a visit lasted, or how long the cause of an alert had held.
        value: The people in a congested zone, or the metres between two who are close.
    """

    time: float
    camera: str
    kind: str
    name: str | None = None
    track: int | None = None
    other: int | None = None
    seconds: float | None = None
    value: float | None = None


class Person(NamedTuple):
    """`key` is the same for as long as this camera follows them. `track` is who they are on the whole site."""

    key: object
    track: int
    x: float
    y: float
    height: float
    corners: Sequence[float]
    score: float


class Moment(NamedTuple):
    """One frame. Its coordinates are the scene's.

    Attributes:
        step: How long the frame lasts.
        gone: The keys of those who were in the last frame, and won't be back.
        boxes: As the detector gave them, down to faint ones.
        size: The picture's, if it is known.
    """

    time: float
    step: float
    people: Sequence[Person]
    gone: Sequence[object]
    boxes: Boxes
    size: tuple[int, int] | None


class Rule(Protocol):
    def see(self, moment: Moment) -> list[Event]: ...


def iso_time(seconds: float, time_zone: tzinfo | None) -> str:
    return datetime.fromtimestamp(seconds, time_zone).astimezone(time_zone).isoformat(timespec="milliseconds")
