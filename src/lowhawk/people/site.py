"""From every camera's boxes to events: tracking, then identities across cameras, then each camera's rules."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lowhawk.people.analytics import Analytics
from lowhawk.people.events import Event, Person
from lowhawk.people.identities import Identities
from lowhawk.people.scene import Scene, find_time_zone
from lowhawk.people.sights import Sight
from lowhawk.tracking.tracker import Tracked, Tracker

BREAK_SECONDS = 5.0
"""A camera that gives no frame for this long, and for three of its usual steps, has stopped."""
_SAME_TIME_SECONDS = 0.02


class Settled(NamedTuple):
    """A frame that is done with. `is_last` marks the one before a break."""

    sight: Sight
    frame: Tracked
    people: Sequence[Person]
    events: list[Event]
    is_last: bool


class _Queue(deque[Tracked]):
    """A camera's tracked frames that wait for the other cameras', and the last one before each break."""

    time: float | None = None
    step = 0.0

    def __init__(self) -> None:
        super().__init__()
        self.lasts: deque[Tracked] = deque()


class Site:
    """It only computes, so the same boxes always give the same events."""

    def __init__(self, scene: Scene, min_score: float, first_id: int = 1) -> None:
        ids, time_zone = itertools.count(first_id), find_time_zone(scene.time_zone)
        self.analytics = {name: Analytics(name, view, time_zone, min_score) for name, view in scene.views.items()}
        self._identities = Identities(scene, self.analytics, ids)
        routed = self._identities.routed
        self.trackers = {name: Tracker(min_score, ids=ids, is_patient=name in routed) for name in scene.views}
        self._queues = {name: _Queue() for name in scene.views}

    def patience(self, camera: str) -> float:
        """How long it may give no frame before that is a break."""
        return max(BREAK_SECONDS, 3 * self._queues[camera].step)

    def see(self, sight: Sight) -> Iterator[Settled]:
        queue = self._queues[sight.camera]
        if queue.time is not None:
            step = sight.time - queue.time
            if step <= 0 or (queue.step and step > self.patience(sight.camera)):
                yield from self.stop(sight.camera)
            queue.step = (
                max(step, 0.0) if not queue.step else queue.step + 0.1 * (min(abs(step), 3 * queue.step) - queue.step)
            )
        queue.time = sight.time
        queue += self.trackers[sight.camera].update(
            sight.boxes, sight.time, ids=sight.ids, looks=sight.looks, tag=sight
        )
        if sight.jpeg or sight.pixels is not None:
            sight.private = [*sight.boxes.xyxy.tolist(), *self.trackers[sight.camera].whereabouts()]
        yield from self._release(sight.camera)

    def stop(self, camera: str) -> Iterator[Settled]:
        """The camera has ended or is lost. The others no longer wait for it."""
        queue = self._queues[camera]
        if queue.time is not None:
            queue += self.trackers[camera].flush()
            queue.lasts.append(queue[-1])
            queue.time = None
        yield from self._release(camera)

    def _release(self, camera: str) -> Iterator[Settled]:
        is_linked = camera in self._identities.cameras
        queues = (
            [own for name, own in self._queues.items() if name in self._identities.cameras]
            if is_linked
            else [self._queues[camera]]
        )
        while any(queues) and all(own.time is None or own for own in queues):
            latest = min(own[0].time for own in queues if own) + _SAME_TIME_SECONDS
            frames = [own.popleft() for own in queues if own and own[0].time <= latest]
            people = [self.analytics[frame.tag.camera].people(frame) for frame in frames]
            for frame, own in zip(frames, self._identities.name(frames, people) if is_linked else people, strict=True):
                analytics, lasts = self.analytics[frame.tag.camera], self._queues[frame.tag.camera].lasts
                events = analytics.see(frame, own)
                if is_last := bool(lasts) and lasts[0] is frame:
                    lasts.popleft()
                    events += analytics.end()
                yield Settled(frame.tag, frame, own, events, is_last)
