"""Frames from a stream or a camera."""

from __future__ import annotations

import contextlib
import ssl
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer

from lowhawk.errors import LowhawkError
from lowhawk.media.addresses import Address
from lowhawk.media.decoded import Clock, Decoded
from lowhawk.media.listing import NamedFile
from lowhawk.media.sources import Frame, video_frames
from lowhawk.media.video import picture_track, whole_video
from lowhawk.progress import Progress

_OPEN_SECONDS, _READ_SECONDS = 15.0, 5.0
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 30.0
_UNTIMED = ("mpjpeg", "mjpeg", "h264", "hevc")


class Feed:
    """The frames at an address. Use it as a context manager.

    A file on a web server gives every frame, and ends. Anything else `is_live`: a thread decodes it as it
    comes and keeps only the newest frame, and connects again whenever it is lost. `most_fps` limits how many
    of its frames are given.
    """

    def __init__(self, address: Address, progress: Progress, most_fps: float | None = None) -> None:
        self._least_step = 1 / most_fps if most_fps else 0.0
        self._address, self._progress, self._file = address, progress, NamedFile(Path(), address.name)
        try:
            self._container = self._open()
        except (av.FFmpegError, ValueError) as error:  # Its own text quotes the URL, password and all.
            remedy = (
                "that it is plugged in and free" if address.format else "the address, any password, and the network"
            )
            if address.name.startswith(("https:", "rtsps:")):
                remedy += ". If it signs its own certificate, set SSL_CERT_FILE to that"
            raise LowhawkError(f"{address.name}: can't be opened ({_cause(error)}). Check {remedy}.") from None
        is_file = (self._container.size or 0) > 0 and self._container.format.name != "hls"
        self.is_live = bool(address.format) or not (is_file or self._container.duration)
        self._news, self._closed = threading.Condition(), threading.Event()
        self._newest: Frame | None = None
        self._count, self._first_arrival, self._last_time = 0, 0.0, 0.0
        self._failure: BaseException | None = None
        self._reader = threading.Thread(target=self._keep_reading, name="lowhawk-live", daemon=True)

    def __enter__(self) -> Feed:
        if self.is_live:
            self._reader.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.end()
        if self.is_live:
            self._reader.join(1)  # One that waits on a silent peer ends by itself, at its time limit.
        else:
            self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        if not self.is_live:
            yield from video_frames(self._file, whole_video(self._container, self._address.name))
            return
        given, due, passed = 0, 0.0, 0
        while True:
            with self._news:
                self._news.wait_for(lambda: self._newest or self._closed.is_set())
                frame, self._newest = self._newest, None
            if self._failure:
                raise self._failure
            if not frame or not frame.number or self._closed.is_set():
                return
            if (frame.time or 0) < due - 0.1 * self._least_step:
                passed += 1
                continue
            due = max(due, (frame.time or 0) - self._least_step / 2) + self._least_step
            frame.dropped, given, passed = frame.number - given - 1 - passed, frame.number, 0
            yield frame

    def _open(self) -> InputContainer:
        # FFmpeg would otherwise hand the password to whoever answers.
        trust = {"tls_verify": "1", **({"ca_file": own} if (own := ssl.get_default_verify_paths().cafile) else {})}
        return av.open(
            self._address.target,
            format=self._address.format,
            container_options=self._address.options | trust,
            timeout=(_OPEN_SECONDS, _READ_SECONDS),
            metadata_errors="replace",
        )

    def end(self) -> None:
        """Any thread may call this, to end a live feed's frames."""
        with self._news:
            self._closed.set()
            self._news.notify_all()

    def _keep_reading(self) -> None:
        container: InputContainer | None = self._container
        wait, name = _FIRST_WAIT_SECONDS, self._address.name
        try:
            while not self._closed.is_set():
                before, cause = self._count, "it ended"
                try:
                    with container or self._open() as opened:
                        self._read(opened, is_again=container is None)
                except av.FFmpegError as error:
                    cause = _cause(error)
                wait = _FIRST_WAIT_SECONDS if self._count > before else min(2 * wait, _LONGEST_WAIT_SECONDS)
                if not self._closed.is_set():
                    self._progress.note(
                        f"{name}: lost after frame {self._count} ({cause}). Trying again in {wait:g} s."
                    )
                container = None
                self._closed.wait(wait)
        except Exception as error:
            self._failure = error
            self.end()

    def _read(self, container: InputContainer, *, is_again: bool) -> None:
        track, clock, kind = picture_track(container, self._address.name), Clock(), container.format.name
        began, offset = None, 0.0
        for frame in _decodable(container, track):
            now = time.perf_counter()
            if began is None:
                began, self._first_arrival = now, self._first_arrival or now
                offset = max(now - self._first_arrival, self._last_time + 1e-3 * is_again)
                if is_again:
                    self._progress.note(f"{self._address.name}: is back.")
            own = None if kind in _UNTIMED else clock.time_of(frame.time)
            if kind == "hls" and own:  # It comes seconds at a time, nearly all of which would be dropped.
                self._closed.wait(began + own - now)
            self._count, self._last_time = self._count + 1, offset + (now - began if own is None else own)
            with self._news:
                if self._closed.is_set():
                    return
                self._newest = Frame(self._file, Decoded(frame), self._count, self._last_time, time.perf_counter())
                self._news.notify()


def _decodable(container: InputContainer, track: av.VideoStream) -> Iterator[av.VideoFrame]:
    """A stream is joined between key frames, and may lose packets. The frames that this spoils are left out."""
    for packet in container.demux(track):
        frames = []
        with contextlib.suppress(av.InvalidDataError):
            frames = track.decode(packet)
        yield from (frame for frame in frames if not frame.is_corrupt)


def _cause(error: Exception) -> str:
    if isinstance(error, av.ExitError):
        return "no answer in time"
    return (error.strerror or "") if isinstance(error, av.FFmpegError) else "this build of PyAV reads no cameras"
