"""A frame fitted into a network's input, and boxes mapped back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.media.pictures import Pixels, resize
from lowhawk.runtime.runners import Array
from lowhawk.runtime.views import GREY

Fit = Literal["centred", "corner", "stretch"]
"""Keep the frame's shape and pad all round, keep it and pad to the right and below, or fill the input."""


class Placement(NamedTuple):
    """Where a frame of `frame_width` by `frame_height` lies in an input."""

    left: int
    top: int
    width: int
    height: int
    frame_width: int
    frame_height: int

    @classmethod
    def of(cls, frame_size: Sequence[int], width: int, height: int, fit: Fit = "centred") -> Placement:
        frame_width, frame_height = frame_size
        ratio = min(width / frame_width, height / frame_height)
        own = (
            (width, height) if fit == "stretch" else (round(frame_width * ratio) or 1, round(frame_height * ratio) or 1)
        )
        margins = ((width - own[0]) // 2, (height - own[1]) // 2) if fit == "centred" else (0, 0)
        return cls(*margins, *own, frame_width, frame_height)


class Canvas:
    """The input that frames are drawn into. Its margins are painted only when the frames' size changes.

    Attributes:
        frame_shape: The last frame's height and width.
    """

    def __init__(self, width: int, height: int, fit: Fit = "centred", padding: int = GREY) -> None:
        self.batch = np.empty((1, height, width, 3), np.uint8)
        self._fit, self._padding, self.frame_shape = fit, padding, (0, 0)

    def place_for(self, frame: Pixels) -> Pixels:
        """The part of the input that this frame is to be scaled into."""
        if frame.shape[:2] != self.frame_shape:
            self.frame_shape = frame.shape[:2]
            self.batch.fill(self._padding)
            left, top, width, height, *sides = Placement.of(frame.shape[1::-1], *self.batch.shape[2:0:-1], self._fit)
            self._place = self.batch[0, top : top + height, left : left + width]
            self._corner, self._limits = np.array((left, top) * 2, float), np.array(sides * 2, float)
            self._scales = self._limits / ((width, height) * 2)
        return self._place

    def draw(self, frame: Pixels) -> Pixels:
        """The input, with this frame in it."""
        place = self.place_for(frame)
        resize(frame, place.shape[1], len(place), place)
        return self.batch

    def to_frame(self, xyxy: Array) -> Floats:
        """(n, 4) corners in the input, as corners inside the last frame."""
        corners: Floats = np.minimum(np.maximum((xyxy - self._corner) * self._scales, 0), self._limits)
        return corners
