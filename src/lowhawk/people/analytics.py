"""One camera's rules, run on its settled frames."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import tzinfo
from typing import TypeVar, cast

from lowhawk.boxes import Boxes
from lowhawk.errors import LowhawkError
from lowhawk.people.distancing import DistanceWatch
from lowhawk.people.events import Event, Moment, Person, Rule
from lowhawk.people.falls import FallWatch
from lowhawk.people.ground import Ground
from lowhawk.people.lines import LineCounter
from lowhawk.people.scene import View
from lowhawk.people.zones import ZoneWatch, in_picture
from lowhawk.tracking.track import Track
from lowhawk.tracking.tracker import Tracked

HEAT_CELL_PIXELS = 16
_FIRST_STEP_SECONDS = 0.1
Kept = TypeVar("Kept", bound=Rule)


class Analytics:
    """Turns frames into events.

    Attributes:
        heat: The seconds that people have spent in each (column, row) since it was last emptied.
        peaks: The most people that each zone has held.
        size: The scene's width and height, once that is known.
    """

    def __init__(self, camera: str, view: View, time_zone: tzinfo | None, min_score: float) -> None:
        self._camera, self._time_zone, self._min_score = camera, time_zone, min_score
        self.heat: defaultdict[tuple[int, int], float] = defaultdict(float)
        self.peaks: dict[str, int] = {}
        self.size = view.size
        self._rules: dict[object, Rule] = {}
        self._keys: Sequence[Track] = ()
        self._time: float | None = None
        self.step = _FIRST_STEP_SECONDS
        self.redraw(view)

    def redraw(self, view: View) -> list[Event]:
        """Go on with another view. What hasn't changed carries on, and the visits to other zones end here."""
        self.view, earlier, self._rules = view, self._rules, {}
        ground = self.ground = Ground(view.ground.pixels, view.ground.metres) if view.ground else None

        def kept(key: object, fresh: Kept) -> Kept:
            self._rules[key] = rule = cast(Kept, earlier.pop(key, fresh))
            return rule

        camera = self._camera
        for name, line in view.lines.items():
            kept((name, line), LineCounter(camera, name, line))
        self.zones = {
            name: kept(
                (name, zone, zone.congestion and view.ground), ZoneWatch(camera, name, zone, ground, self._time_zone)
            )
            for name, zone in view.zones.items()
        }
        if view.distancing and ground:
            kept((view.distancing, view.ground), DistanceWatch(camera, view.distancing, ground))
        if view.falls:
            kept(view.falls, FallWatch(camera, view.falls, self._min_score))
        return self._last_events(list(earlier.values()))

    def occupancy(self, corners: Sequence[Sequence[float]], size: tuple[int, int] | None) -> dict[str, int]:
        """How many of these boxes, in a picture of this size, stand in each zone."""
        places = [in_picture(x, y, self.view.size or size) for x, y, _, _ in self._places(corners, size)]
        return {name: sum(zone.depth(x, y) >= 0 for x, y in places) for name, zone in self.zones.items()}

    def scale(self, size: tuple[int, int] | None) -> tuple[float, ...] | None:
        """What takes corners in a picture of this size to the scene's pixels, if they differ."""
        own = self.view.size
        return (own[0] / size[0], own[1] / size[1]) * 2 if own and size and own != size else None

    def people(self, frame: Tracked) -> list[Person]:
        """With this camera's own ids."""
        rows = zip(frame.tracks, frame.ids, self._places(frame.corners, frame.tag.size), frame.scores, strict=True)
        return [Person(key, own, *place, score) for key, own, place, score in rows]

    def _places(
        self, corners: Sequence[Sequence[float]], size: tuple[int, int] | None
    ) -> list[tuple[float, float, float, Sequence[float]]]:
        """Each box's x, y, height and corners in the scene."""
        corners = (Boxes(corners).xyxy * scale).tolist() if (scale := self.scale(size)) else corners
        lift = 0.0 if self.view.position == "feet" else 0.5
        return [((box[0] + box[2]) / 2, box[3] - lift * (height := box[3] - box[1]), height, box) for box in corners]

    def see(self, frame: Tracked, people: Sequence[Person]) -> list[Event]:
        sight, keys = frame.tag, frame.tracks
        if sight.size and not self.size:
            self._check_fit(sight.size)
        step = self.step = frame.step or _FIRST_STEP_SECONDS
        gone = [] if keys == self._keys else [key for key in self._keys if key.last < frame.number]
        self._time, self._keys, boxes = frame.time, keys, sight.boxes
        if self.view.falls and (scale := self.scale(sight.size)):
            boxes = Boxes(boxes.xyxy * scale, boxes.scores)
        for person in people:
            self.heat[int(person.x // HEAT_CELL_PIXELS), int(person.y // HEAT_CELL_PIXELS)] += step
        self.size = self.view.size or sight.size
        moment = Moment(frame.time, step, people, gone, boxes, self.size)
        events = [event for rule in self._rules.values() for event in rule.see(moment)]
        for name, zone in self.zones.items():
            if zone.count > self.peaks.get(name, 0):
                self.peaks[name] = zone.count
        return events

    def end(self) -> list[Event]:
        """The camera has stopped, and nothing that was under way goes on after it."""
        events = self._last_events(list(self._rules.values()))
        self._keys, self._rules = (), {}
        self.redraw(self.view)
        return events

    def _check_fit(self, size: tuple[int, int]) -> None:
        for key in self.view.outside(size):
            raise LowhawkError(
                f"The scene's {key} lies outside the {size[0]}x{size[1]} picture of {self._camera}. "
                "If it was drawn on a larger one, give that one's size in the scene, like size = [1920, 1080]."
            )

    def _last_events(self, rules: Sequence[Rule]) -> list[Event]:
        moment = Moment(self._time or 0, self.step, (), self._keys, Boxes(), None)
        return [event for rule in rules for event in rule.see(moment)]
