"""What the main loop and the page's server hand to each other."""

from __future__ import annotations

import queue
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from lowhawk.media.pictures import Pixels
from lowhawk.people.events import Event
from lowhawk.people.recorder import Recorder
from lowhawk.people.scene import View
from lowhawk.people.sights import Sight
from lowhawk.people.site import Site

_RATE_SECONDS, _SHOWN_SECONDS = 5.0, 0.2
_CHANGE_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A camera's newest frame. Its picture is in memory only, until the next.

    Attributes:
        people: Each one's id, if it is settled, and corners in the picture's pixels.
        private: The corners of all that might be a person.
        visits: Those still under way, so far.
    """

    heard: float = 0.0
    fps: float = 0.0
    pixels: Pixels | None = None
    people: Sequence[tuple[int | None, Sequence[float]]] = ()
    private: Sequence[Sequence[float]] = ()
    occupancy: dict[str, int] = field(default_factory=dict)
    visits: Sequence[Event] = ()


class Restart(threading.Event):
    """Ends one pass over a recording: by the caller's `stop`, by a signal, or because the page wants another."""

    def __init__(self, stop: threading.Event | None) -> None:
        super().__init__()
        self._stop, self.is_wanted = stop, False

    def is_set(self) -> bool:
        return super().is_set() or self.is_wanted or bool(self._stop and self._stop.is_set())

    def wait(self, timeout: float | None = None) -> bool:
        return super().wait(timeout) or self.is_set()


class Board:
    """The server reads whole snapshots, and asks the main loop for any change.

    `reach` is how far right and down each camera's boxes have gone, where it has no picture.
    """

    def __init__(self, site: Site, recorder: Recorder, restart: Restart | None = None) -> None:
        self.site, self.recorder, self.restart = site, recorder, restart
        self.snapshots = dict.fromkeys(site.analytics, Snapshot())
        self.has_ended = False
        self.reach = dict.fromkeys(site.analytics, (0.0, 0.0))
        self._arrivals = {camera: deque[float]() for camera in site.analytics}
        self._changes: queue.SimpleQueue[tuple[str, View, Future[None]]] = queue.SimpleQueue()

    def is_up(self, camera: str) -> bool:
        return not self.has_ended and time.monotonic() - self.snapshots[camera].heard < self.site.patience(camera)

    def show(self, sight: Sight) -> None:
        arrivals, now = self._arrivals[sight.camera], time.monotonic()
        arrivals.append(now)
        while len(arrivals) > 2 and now - arrivals[0] > _RATE_SECONDS:
            arrivals.popleft()
        tracker, analytics = self.site.trackers[sight.camera], self.site.analytics[sight.camera]
        pixels, sight.pixels = sight.pixels, None
        if pixels is None and sight.boxes:
            self.reach[sight.camera] = tuple(map(max, self.reach[sight.camera], sight.boxes.xyxy[:, 2:].max(0)))  # type: ignore[assignment]
        self.snapshots[sight.camera] = Snapshot(
            now,
            (len(arrivals) - 1) / (now - arrivals[0] or 1),
            pixels,
            people := tracker.latest(_SHOWN_SECONDS),
            sight.private,
            analytics.occupancy([corners for _, corners in people], sight.size),
            [visit for zone in analytics.zones.values() for visit in zone.open_visits()],
        )

    def change(self, camera: str, view: View) -> None:
        """From any thread. It returns once the camera is watched by this view."""
        self._changes.put((camera, view, done := Future[None]()))
        done.result(_CHANGE_SECONDS)

    def apply_changes(self) -> None:
        while not self._changes.empty():
            camera, view, done = self._changes.get()
            self.recorder.add(self.site.analytics[camera].redraw(view))
            done.set_result(None)
