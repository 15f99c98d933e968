"""The main loop of `watch`, for recordings and for live cameras."""

from __future__ import annotations

import heapq
import math
import operator
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from lowhawk.media.sources import rough_count
from lowhawk.people.events import Event
from lowhawk.people.looking import Looking
from lowhawk.people.page.board import Board
from lowhawk.people.recorder import Recorder
from lowhawk.people.replay import Replay
from lowhawk.people.sights import Sight
from lowhawk.people.site import Site
from lowhawk.people.sources import Source
from lowhawk.progress import Progress

_TICK_SECONDS = 0.1
_CONNECTING_SECONDS, _STALL_SECONDS = 10.0, 2.0


@dataclass(frozen=True, slots=True)
class Loop:
    """Everything that changes the site or the database happens on the thread that runs this."""

    site: Site
    recorder: Recorder
    looking: Looking
    board: Board | None
    seconds: float | None
    stop: threading.Event
    progress: Progress

    def recordings(self, sources: Sequence[Source], replays: Mapping[str, Replay], start: float) -> None:
        """All are taken to begin together. With a page to show them on, they play at their own pace."""
        runs = [self._until_its_end(own, replays.get(own.camera), start) for own in sources]
        lengths = [rough_count(own.files) if own.files else replays[own.camera].last_frame for own in sources]
        total = sum(lengths) if all(lengths) else None
        began = time.monotonic()
        with self._stopping_gently(is_wanted=bool(self.board)):
            for count, sight in enumerate(heapq.merge(*runs, key=operator.attrgetter("time")), 1):
                while (
                    self.board
                    and (early := began + sight.time - start - time.monotonic()) > 0
                    and not self.stop.is_set()
                ):
                    self.stop.wait(min(early, _TICK_SECONDS))
                    self._tick()
                if self.stop.is_set():
                    break
                self._see(sight)
                self._tick()
                self.progress.update("Watching", count, total)
        self.recorder.commit()

    def live(self, sources: Sequence[Source]) -> float:
        """Returns the time at which it ended."""
        from lowhawk.people.live import LiveCameras

        began, lost = (turned := time.monotonic()), set[str]()
        heard = {own.camera: began + _CONNECTING_SECONDS for own in sources}
        try:
            with self._stopping_gently(is_wanted=True), LiveCameras(sources, self.looking, self.progress) as cameras:
                while not self.stop.is_set() and time.monotonic() < began + (self.seconds or math.inf):
                    self._hear(cameras.next_sight(_TICK_SECONDS), heard, lost)
                    if time.monotonic() - turned > _STALL_SECONDS:  # A slow disk is not the cameras' silence.
                        heard = {camera: max(last, time.monotonic() - _STALL_SECONDS) for camera, last in heard.items()}
                    turned = time.monotonic()
                    self._miss(heard, lost)
                    self._tick()
                ended = time.time()
            for camera in heard:
                self.recorder.take(self.site.stop(camera))
        finally:
            self.recorder.commit()
        return ended

    def linger(self) -> None:
        """Keep the page up, so that a scene can be drawn on a recording that has ended."""
        assert self.board is not None
        self.board.has_ended = True
        if not self.stop.is_set():
            self.progress.note("The recording has ended. The page stays up until Ctrl-C.")
        with self._stopping_gently(is_wanted=True):
            while not self.stop.wait(_TICK_SECONDS):
                self._tick()

    def _hear(self, sight: Sight | None, heard: dict[str, float], lost: set[str]) -> None:
        if sight:
            heard[sight.camera] = time.monotonic()
            if sight.camera in lost:
                lost.remove(sight.camera)
                self.recorder.add([Event(sight.time, sight.camera, "camera_back")])
            self._see(sight)

    def _miss(self, heard: Mapping[str, float], lost: set[str]) -> None:
        for camera, last in heard.items():
            if camera not in lost and (silent := time.monotonic() - last) > self.site.patience(camera):
                lost.add(camera)
                self.recorder.take(self.site.stop(camera))
                self.recorder.add([Event(time.time() - silent, camera, "camera_lost")])

    def _until_its_end(self, source: Source, replay: Replay | None, start: float) -> Iterator[Sight]:
        for sight in self.looking.recording(source, replay, start):
            if self.seconds and sight.time - start >= self.seconds:
                break
            yield sight
        self.recorder.take(self.site.stop(source.camera))

    def _see(self, sight: Sight) -> None:
        self.recorder.take(self.site.see(sight))
        if self.board:
            self.board.show(sight)

    def _tick(self) -> None:
        if self.board:
            self.board.apply_changes()
        self.recorder.commit_if_due()

    @contextmanager
    def _stopping_gently(self, *, is_wanted: bool) -> Iterator[None]:
        """Ctrl-C and a service manager's stop end the loop between two frames, so that open visits are stored."""
        is_main = is_wanted and threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        earlier = {
            number: signal.signal(number, lambda *_: threading.Thread(target=self.stop.set).start())
            for number in numbers
        }
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
