"""Telling the frames of a fixed camera in which nothing has moved."""

from __future__ import annotations

import cv2
import numpy as np

from lowhawk.media.pictures import Pixels
from lowhawk.media.sources import Frame

_CELL_PIXELS = 4
_LEVELS, _CELLS = 12, 2
_LONGEST_SECONDS, _LONGEST_FRAMES = 2.0, 60


class MotionGate:
    """Compares each frame with the last that the model saw, so slow change adds up and is not missed.

    `size` is the (width, height) at which the model sees a frame, or None if it sees every pixel.
    """

    def __init__(self, size: tuple[int, int] | None) -> None:
        self._size = size
        self._seen: Pixels = np.empty(0, np.uint8)
        self._time, self._skipped = 0.0, 0

    def is_still(self, frame: Frame, is_new_scene: bool) -> bool:
        cells = frame.thumbnail(self._cell_counts)
        is_due = self._skipped >= _LONGEST_FRAMES or (frame.time or 0) - self._time >= _LONGEST_SECONDS
        is_comparable = not (is_new_scene or is_due) and self._seen.shape == cells.shape
        if is_comparable and np.count_nonzero(cv2.absdiff(cells, self._seen) > _LEVELS) < _CELLS:
            self._skipped += 1
            return True
        self._seen, self._time, self._skipped = cells, frame.time or 0, 0
        return False

    def _cell_counts(self, width: int, height: int) -> tuple[int, int]:
        side = _CELL_PIXELS * (max(1, width / self._size[0], height / self._size[1]) if self._size else 1)
        return max(1, int(width / side)), max(1, int(height / side))
