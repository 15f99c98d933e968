"""Live cameras, each on a thread of its own, so that a dead one holds up no other."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Sequence

from lowhawk.errors import LowhawkError
from lowhawk.media.live import Feed
from lowhawk.people.looking import Looking
from lowhawk.people.sights import Sight
from lowhawk.people.site import BREAK_SECONDS
from lowhawk.people.sources import Source
from lowhawk.progress import Progress

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 1.0, 30.0
_DRIFT = 1e-3


class WallClock:
    """Dates a stream's frames. The steps between them stay the camera's, which the network's delays don't touch.

    The offset follows the frames that came quickest, so the camera's own clock may drift.
    """

    def __init__(self) -> None:
        self._offset: float | None = None
        self._last = 0.0

    def date(self, own_time: float, now: float) -> float:
        step, self._last, offset = max(own_time - self._last, 1e-3), own_time, now - own_time
        if self._offset is not None and abs(offset - self._offset) < BREAK_SECONDS:
            offset = max(min(offset, self._offset + _DRIFT * step), self._offset - 0.2 * step)
        self._offset = offset
        return own_time + offset


class LiveCameras:
    """A context manager. A camera that is down at the start is tried again, unless all of them are."""

    def __init__(self, sources: Sequence[Source], looking: Looking, progress: Progress) -> None:
        self._sources, self._looking, self._progress = sources, looking, progress
        self._sights: queue.Queue[Sight | Exception] = queue.Queue(4 * len(sources))
        self._ended, self._feeds, self._failed = threading.Event(), dict[str, Feed](), set[str]()
        self._threads = [
            threading.Thread(target=self._watch, args=(own,), name="lowhawk-camera", daemon=True) for own in sources
        ]

    def __enter__(self) -> LiveCameras:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        for feed in list(self._feeds.values()):
            feed.end()
        deadline = time.monotonic() + 3
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def next_sight(self, seconds: float) -> Sight | None:
        try:
            own = self._sights.get(timeout=seconds)
        except queue.Empty:
            return None
        if isinstance(own, Exception):
            raise own
        return own

    def _watch(self, source: Source) -> None:
        try:
            if not (feed := self._connect(source)):
                return
            with feed:
                if not feed.is_live:
                    raise LowhawkError(
                        f"{source.address and source.address.name}: is a file. Download it, and watch that."
                    )
                clock = WallClock()
                for sight in () if self._ended.is_set() else self._looking.detected(source, feed):
                    sight.time = clock.date(sight.time, time.time())
                    self._put(sight)
        except Exception as error:
            self._put(error)

    def _connect(self, source: Source) -> Feed | None:
        assert source.address is not None
        wait = _FIRST_WAIT_SECONDS
        while not self._ended.is_set():
            try:
                feed = self._feeds[source.camera] = Feed(source.address, self._progress, source.fps)
                return feed
            except LowhawkError as error:
                is_first = source.camera not in self._failed
                self._failed.add(source.camera)
                if not self._feeds and len(self._failed) == len(self._sources):
                    raise
                if is_first:
                    self._progress.note(f"{error} It will be tried again.")
            self._ended.wait(wait)
            wait = min(2 * wait, _LONGEST_WAIT_SECONDS)
        return None

    def _put(self, item: Sight | Exception) -> None:
        while not self._ended.is_set():
            with contextlib.suppress(queue.Full):
                return self._sights.put(item, timeout=0.2)
        return None
