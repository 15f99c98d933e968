"""From settled frames to the database and the outbox."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Sequence

from lowhawk.errors import LowhawkError
from lowhawk.people.copies import Copies
from lowhawk.people.events import Event, iso_time
from lowhawk.people.outbox import Sender
from lowhawk.people.scene import Scene, find_time_zone
from lowhawk.people.site import Settled, Site
from lowhawk.people.store import EVENT_FIELDS, Store

_COMMIT_SECONDS, _PRUNE_SECONDS, _DAY_SECONDS = 1.0, 3600.0, 86_400


class Recorder:
    """`frames` and `dropped` are counts for each camera."""

    def __init__(
        self,
        scene: Scene,
        site: Site,
        store: Store,
        senders: Sequence[Sender],
        copies: Copies,
        on_event: Callable[[Event], None] | None,
        *,
        is_live: bool,
    ) -> None:
        self._scene, self._site, self._store, self._senders, self._copies = scene, site, store, senders, copies
        self._on_event, self._is_live, self._time_zone = on_event, is_live, find_time_zone(scene.time_zone)
        self._receivers = list(scene.alerts.urls)
        self.frames, self.dropped = dict.fromkeys(scene.views, 0), dict.fromkeys(scene.views, 0)
        self._limits = {name: math.inf if is_live else store.next_watched(name) for name in scene.views}
        self._starts: dict[str, float] = {}
        self._commit_at, self._prune_at, self._has_alerts = time.monotonic() + _COMMIT_SECONDS, -math.inf, False

    def take(self, frames: Iterable[Settled]) -> None:
        for settled in frames:
            sight, analytics = settled.sight, self._site.analytics[settled.sight.camera]
            if sight.time >= self._limits[sight.camera]:
                raise LowhawkError(
                    f"{self._store.path}: holds {sight.camera} at {iso_time(sight.time, self._time_zone)} already, and "
                    "would count its people twice. Check --start, name the camera in the scene, or give another --db."
                )
            self.frames[sight.camera] += 1
            self.dropped[sight.camera] += sight.dropped
            self._copies.add(settled, analytics)
            start = self._starts.setdefault(sight.camera, sight.time)
            if settled.is_last:
                del self._starts[sight.camera]
            if sight.frame > self._store.stored_frames.get(sight.camera, 0):
                self._store.cover(sight.camera, start, sight.time + settled.frame.step, sight.frame)
                self.add(settled.events)
            else:
                analytics.heat.clear()

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            receivers = self._receivers if event.kind in self._scene.alerts.kinds else []
            self._store.add(event, dict.fromkeys(receivers, self._message(event) if receivers else {}))
            self._has_alerts = self._has_alerts or bool(receivers)
            if self._on_event:
                self._on_event(event)

    def commit_if_due(self) -> None:
        if time.monotonic() >= self._commit_at or (self._has_alerts and self._is_live):
            self.commit()

    def commit(self) -> None:
        self._store.commit({name: own.heat for name, own in self._site.analytics.items()})
        for sender in self._senders if self._has_alerts else ():
            sender.wake()
        self._commit_at, self._has_alerts = time.monotonic() + _COMMIT_SECONDS, False
        if self._scene.keep_days and time.monotonic() >= self._prune_at:
            self._store.prune(time.time() - _DAY_SECONDS * self._scene.keep_days, spares_own=not self._is_live)
            self._prune_at = time.monotonic() + _PRUNE_SECONDS

    def _message(self, event: Event) -> dict[str, object]:
        fields = {name: value for name in EVENT_FIELDS if (value := getattr(event, name)) is not None}
        return fields | {"date": None if self._store.start is None else iso_time(event.time, self._time_zone)}
