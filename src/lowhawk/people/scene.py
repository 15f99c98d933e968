"""The scene file: what to count and watch for, on which cameras. See docs/scene.md."""

from __future__ import annotations

import difflib
import re
import zoneinfo
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from lowhawk.data.documents import read_toml
from lowhawk.errors import LowhawkError
from lowhawk.people.ground import Ground
from lowhawk.people.hours import Hours
from lowhawk.people.receivers import RECEIVERS
from lowhawk.people.scene_keys import Table, converted, quoted
from lowhawk.people.shapes import area, crosses_itself

LONE_CAMERA = "camera"
MOST_CAMERAS, MOST_SHAPES = 64, 200
ALERT_KINDS = ("intrusion", "loitering", "congestion", "distancing", "fall", "camera_lost", "camera_back")

_Number = Annotated[float, Meta(ge=-1e8, le=1e8)]
_Positive = Annotated[float, Meta(gt=0, le=1e8)]
_Seconds = Annotated[float, Meta(ge=0, le=1e8)]
Point = tuple[_Number, _Number]
_Points = Annotated[tuple[Point, ...], Meta(max_length=1000)]


class Line(Table, frozen=True):
    """Crossing from its left to its right, as one looks from the first point to the second, is `in`."""

    points: tuple[Point, Point]

    def faults(self) -> Iterator[tuple[str, str]]:
        if self.points[0] == self.points[1]:
            yield "points", "are the same point. Give the line's two ends."
        elif max(map(abs, sum(self.points, ()))) <= 1:
            yield "points", _FRACTIONS


class Congestion(Table, frozen=True):
    people: Annotated[int, Meta(ge=1)] | None = None
    density: _Positive | None = None
    seconds: _Seconds = 10.0

    def faults(self) -> Iterator[tuple[str, str]]:
        if (self.people is None) == (self.density is None):
            yield "", "needs one limit. Give people, or density in people to a square metre."


class Zone(Table, frozen=True):
    polygon: _Points
    intrusion: bool | None = None
    hours: tuple[str, ...] | str = ()
    loitering_seconds: _Positive | None = None
    congestion: Congestion | None = None

    def faults(self) -> Iterator[tuple[str, str]]:
        if len(set(self.polygon)) < 3:
            yield "polygon", f"has {len(set(self.polygon))} corners. Give 3 or more, like [[0, 0], [90, 0], [90, 60]]."
        elif crosses_itself(self.polygon):
            yield "polygon", "crosses itself. List the corners in order around the zone."
        elif not area(self.polygon):
            yield "polygon", "has all its corners on one line. Move one off it."
        elif max(map(abs, sum(self.polygon, ()))) <= 1:
            yield "polygon", _FRACTIONS
        try:
            Hours(self.hours)
        except ValueError as cause:
            yield "hours", str(cause)
        if self.hours and self.intrusion is None:
            yield "hours", "are those of the intrusion alert. Add intrusion = true, or remove them."


class GroundPoints(Table, frozen=True):
    """The same places in the picture and on the ground. Cameras that name one `plane` share its metres."""

    pixels: _Points
    metres: _Points
    plane: str | None = None

    def faults(self) -> Iterator[tuple[str, str]]:
        try:
            Ground(self.pixels, self.metres)
        except ValueError as cause:
            yield "", str(cause)


class Distancing(Table, frozen=True):
    metres: _Positive
    seconds: _Seconds = 2.0


class Falls(Table, frozen=True):
    seconds: Annotated[float, Meta(ge=0.5, le=3600)] = 2.0


class View(Table, frozen=True, kw_only=True):
    """What one camera watches for. `size` is that of the picture on which the pixels were read."""

    size: tuple[Annotated[int, Meta(ge=16, le=10**5)], Annotated[int, Meta(ge=16, le=10**5)]] | None = None
    position: Literal["feet", "centre", "center"] = "feet"
    lines: dict[str, Line] = field(default_factory=dict)
    zones: dict[str, Zone] = field(default_factory=dict)
    ground: GroundPoints | None = None
    distancing: Distancing | None = None
    falls: Falls | None = None

    def outside(self, size: tuple[int, int]) -> list[str]:
        """The keys of the shapes that lie wholly beyond a picture of this size, and so would count nobody."""
        shapes = {f"lines.{quoted(name)}": list(own.points) for name, own in self.lines.items()}
        shapes |= {f"zones.{quoted(name)}": list(own.polygon) for name, own in self.zones.items()}
        return [
            key for key, points in shapes.items() if any(min(own[at] for own in points) > size[at] for at in (0, 1))
        ]

    def faults(self) -> Iterator[tuple[str, str]]:
        remedy = "needs metres, and pixels are no measure of them. Add four or more points under ground."
        for key in self.outside(self.size) if self.size else ():
            yield key, "lies outside the picture, going by size. Correct one of them."
        if self.distancing and not self.ground:
            yield "distancing", remedy
        if self.falls and self.position != "feet":
            yield "falls", "can't be seen from overhead, which position says this camera is. Remove one of them."
        if len(self.lines) + len(self.zones) > MOST_SHAPES:
            yield "zones", f"and lines are more than {MOST_SHAPES} together. Remove some."
        for name, zone in self.zones.items():
            if zone.congestion and zone.congestion.density:
                if not self.ground:
                    yield f"zones.{quoted(name)}.congestion.density", remedy
                elif not Ground(self.ground.pixels, self.ground.metres).area(zone.polygon):
                    yield f"zones.{quoted(name)}.polygon", "reaches the horizon, so it has no area. Draw it lower."


class Camera(View, frozen=True, kw_only=True):
    source: str | int | None = None
    detections: str | None = None
    fps: _Positive | None = None

    def faults(self) -> Iterator[tuple[str, str]]:
        yield from super().faults()
        if self.source is None and self.detections is None:
            yield "source", "is missing. Give a video, URL or camera, or else detections."


class Route(Table, frozen=True):
    """A way between two views, and the least and most time from leaving one to showing in the other."""

    between: tuple[str, str]
    seconds: tuple[_Number, Annotated[float, Meta(gt=0, le=3600)]]

    def faults(self) -> Iterator[tuple[str, str]]:
        if not 0 <= self.seconds[0] < self.seconds[1]:
            yield "seconds", "are not the least and then the most. Write them like [2, 30]."


class Alerts(Table, frozen=True):
    webhook: str | None = None
    mqtt: str | None = None
    kinds: tuple[str, ...] = ALERT_KINDS

    @property
    def urls(self) -> dict[str, str]:
        """Of the receivers that are set, by their keys."""
        return {key: url for key in RECEIVERS if (url := getattr(self, key))}

    def faults(self) -> Iterator[tuple[str, str]]:
        for key, receiver in RECEIVERS.items():
            try:
                if (url := getattr(self, key)) is not None:
                    receiver(url)
            except ValueError:  # Its own text may quote a password.
                yield (
                    key,
                    f"is no such address. Write it like {receiver.EXAMPLE}, with a / or # in a password as %2F or %23.",
                )
        for kind in set(self.kinds) - set(known := (*ALERT_KINDS, "in", "out", "visit")):
            yield "kinds", f"holds {kind[:40]!r}. Choose from: {', '.join(known)}."


class Scene(View, frozen=True, kw_only=True):
    """With one camera it is that camera's view too."""

    time_zone: str | None = None
    keep_days: _Positive | None = None
    alerts: Alerts = Alerts()
    cameras: dict[str, Camera] = field(default_factory=dict)
    routes: tuple[Route, ...] = ()

    @property
    def views(self) -> Mapping[str, View]:
        return self.cameras or {LONE_CAMERA: self}

    def faults(self) -> Iterator[tuple[str, str]]:
        for key in View.__struct_fields__ if self.cameras else ():
            if getattr(self, key) != getattr(View(), key):
                yield key, f"belongs to no camera. Move it to cameras.{quoted(next(iter(self.cameras)))}.{key}."
        yield from super().faults()
        if len(self.cameras) > MOST_CAMERAS:
            yield "cameras", f"are more than {MOST_CAMERAS}. Share them among several scenes."
        for name in (name for name in self.cameras if re.search(r"[^\w -]", name)):
            yield f"cameras.{quoted(name)}", "can't be a file's name. Use letters, digits, spaces, - and _."
        for at, route in enumerate(self.routes):
            for name in set(route.between) - set(self.cameras):
                yield f"routes[{at + 1}].between", f"names {name[:40]!r}, which is not under cameras. Correct it."
            for name in (name for name in route.between if self.cameras[name].source is None):
                yield (
                    f"routes[{at + 1}].between",
                    f"names {name!r}, which has no pictures to know people by. Give its source.",
                )
        try:
            find_time_zone(self.time_zone)
        except ValueError as cause:
            yield "time_zone", str(cause)


_FRACTIONS = "seem to be fractions of the picture. Give pixels."


def read_scene(path: Path) -> Scene:
    return scene_from(read_toml(path), path)


def scene_from(table: Mapping[str, Any], path: Path) -> Scene:
    """Refuses the first mistake, by its key."""
    try:
        return converted(Scene, table, "")
    except ValueError as error:
        raise LowhawkError(f"{path}: {error}") from None


def find_time_zone(name: str | None) -> zoneinfo.ZoneInfo | None:
    """None stands for this machine's."""
    try:
        return None if name is None else zoneinfo.ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        near = difflib.get_close_matches(str(name).title(), zoneinfo.available_timezones(), 1)
        raise ValueError(
            f"is {name!r:.60}, which is no time zone. Give one like {[*near, 'Europe/Paris'][0]!r}."
        ) from None
