"""A video's frame between its decoder and RGB, and its time."""

from __future__ import annotations

import threading

import av
import numpy as np
from av.sidedata.sidedata import Type
from av.video.reformatter import VideoReformatter

from lowhawk.media.pictures import Pixels, reduction, resize

_PLANAR_8_BIT = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p")
_LONGEST_GAP_SECONDS = 3600
_own = threading.local()


class Decoded:
    """Turning a frame into RGB can cost as much as detecting in it, so that is left to a worker thread."""

    __slots__ = ("_frame",)

    def __init__(self, frame: av.VideoFrame) -> None:
        self._frame = frame

    def rgb(self) -> Pixels:
        """Upright, as a player shows it, but without stretching pixels that are not square."""
        return self._upright(self._frame)

    def reduced(self, fit: tuple[int, int] | None) -> tuple[Pixels, int]:
        """The same, and its `reduction`. Halving the stored planes is several times as fast as halving RGB."""
        frame = self._frame
        factor = reduction(frame.width, frame.height, fit) if frame.format.name in _PLANAR_8_BIT else 1
        if factor == 1:
            return self.rgb(), 1
        small = av.VideoFrame(frame.width // factor, frame.height // factor, frame.format.name)
        small.colorspace, small.color_range = frame.colorspace, frame.color_range
        for plane, place in zip(_planes(frame), _planes(small), strict=True):
            resize(plane, place.shape[1], len(place), place)
        return self._upright(small), factor

    def _upright(self, frame: av.VideoFrame) -> Pixels:
        if not hasattr(_own, "converter"):
            _own.converter = VideoReformatter()
        pixels = _own.converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
        if (shown := self._frame.side_data.get(Type.DISPLAYMATRIX)) is not None:
            # It leads from stored (x, y) to shown (a x + c y, b x + d y), and may mirror as well as turn.
            a, b, _, c, d = np.frombuffer(bytes(shown), np.int32)[:5].tolist()
            if abs(b) > abs(a):
                pixels, a, d = pixels.swapaxes(0, 1), c, b
            pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
        return np.ascontiguousarray(pixels, np.uint8)

    def planes(self) -> list[Pixels]:
        """Its brightness and colour as they are stored, which costs nothing for the usual formats."""
        return _planes(self._frame) if self._frame.format.name in _PLANAR_8_BIT else [self.rgb()]


def _planes(frame: av.VideoFrame) -> list[Pixels]:
    return [
        np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]  # type: ignore[call-overload]
        for plane in frame.planes
    ]


class Clock:
    """Seconds from the first frame, by the container's timestamps. They never run backward.

    A recorder's clock may start again or wrap in mid-file. The next frame then comes one step later.
    """

    def __init__(self) -> None:
        self._origin: float | None = None
        self._last, self._step = 0.0, 0.04

    def time_of(self, stamp: float | None) -> float | None:
        if self._origin is None:
            self._origin = stamp
            return None if stamp is None else 0.0
        if stamp is not None and 0 <= (step := stamp - self._origin - self._last) < _LONGEST_GAP_SECONDS:
            self._last, self._step = stamp - self._origin, step or self._step
        else:
            self._last += self._step
            self._origin = self._origin if stamp is None else stamp - self._last
        return self._last
