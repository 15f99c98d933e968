"""Writing a video that browsers play: H.264 in MP4."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter

from lowhawk.files import atomic_writer, growing_file
from lowhawk.media.pictures import Pixels

_TICK = Fraction(1, 90_000)
_UNTIMED_STEP = 3600
_BT601 = 6
_IN_PIECES = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}


@contextmanager
def film_writer(path: Path, *, is_live: bool) -> Iterator[Callable[[Pixels, float | None], None]]:
    """A function that adds a frame at a time in seconds, or 1/25 s after the last.

    A live film is written in pieces, so that a kill costs only the last of them.
    """
    tick, step, converter = -_UNTIMED_STEP, _UNTIMED_STEP, VideoReformatter()

    def add(pixels: Pixels, time: float | None) -> None:
        nonlocal tick, step
        if tick < 0:  # Browsers need even sides. Later frames of another size are scaled to these.
            stream.height, stream.width = (side + side % 2 for side in pixels.shape[:2])
        given = av.VideoFrame.from_numpy_buffer(pixels, "rgb24")
        frame = converter.reformat(given, stream.width, stream.height, "yuv420p", threads=1)
        following = tick + _UNTIMED_STEP if time is None else max(round(time / _TICK), tick + 1)
        tick, step = following, following - tick
        frame.pts, frame.time_base = tick, _TICK
        mux(stream.encode(frame))

    def mux(packets: list[av.Packet]) -> None:  # type: ignore[type-arg]
        for packet in packets:
            packet.duration = step  # Only the last one's counts, and without it players drop that frame.
        container.mux(packets)

    with (
        growing_file(path, keep_earlier=True) if is_live else atomic_writer(path, durable=False) as file,
        _with_the_files_own_error(),
        av.open(file, "w", "mp4", container_options=_IN_PIECES if is_live else {}) as container,
    ):
        stream = container.add_stream("h264", options={"preset": "superfast", "crf": "22", "g": "60", "bf": "0"})
        stream.pix_fmt, stream.time_base = "yuv420p", _TICK
        stream.codec_context.time_base, stream.codec_context.colorspace = _TICK, _BT601
        try:
            yield add
        finally:
            if tick >= 0:
                mux(stream.encode())


@contextmanager
def _with_the_files_own_error() -> Iterator[None]:
    """Once a write has failed, PyAV raises an error of its own for the next."""
    try:
        yield
    except av.error.PyAVCallbackError as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, OSError):
            cause = cause.__context__
        raise cause or OSError(errno.EIO, "a write failed, as on a full disk") from None
