"""One frame through the find-then-zoom detector."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from lowhawk.boxes import Boxes, Corners
from lowhawk.media.pictures import Pixels
from lowhawk.runtime import views
from lowhawk.runtime.architecture import FindZoom

_LARGEST_LOG_SIZE = 6.0


class Runner(Protocol):
    """One network, ready to run on one thread."""

    @property
    def canvas(self) -> Pixels:
        """The (height, width, 3) input. Callers draw straight into it, which saves a copy."""

    def __call__(self) -> NDArray[np.float32]:
        """Run on the canvas. The (channels, rows, columns) result is the caller's until the next call."""


class FindZoomPipeline:
    """Turns RGB frames into boxes. It owns its runners' buffers, so each thread needs its own.

    Boxes are plain floats until the end: at this size a NumPy call costs more than its arithmetic.
    """

    def __init__(self, design: FindZoom, runners: Mapping[str, Runner]) -> None:
        self._design = design
        self._finder, self._zoom = runners["finder"], runners["zoom"]
        self._stride = views.cell_stride(design.finder)
        self._drawn_shape: tuple[int, ...] = ()

    def __call__(self, frame: Pixels) -> Boxes:
        working = views.to_working_size(frame, self._design.finder)
        best = -math.inf
        for finder_logit, guess in self._find(working):
            zoom_logit, refined = self._look_closer(working, guess)
            if (merit := finder_logit + self._design.zoom_weight * zoom_logit) > best:
                best, logit, first, box = merit, zoom_logit, guess, refined
        if _movement(first, box) > self._design.settled:
            logit, box = self._look_closer(working, box)
        across, down = frame.shape[1] / working.shape[1], frame.shape[0] / working.shape[0]
        corners = box[0] * across, box[1] * down, box[2] * across, box[3] * down
        return Boxes((corners,), (0.5 + 0.5 * math.tanh(logit / 2),), (0,))

    def _find(self, working: Pixels) -> list[tuple[float, Corners]]:
        """The finder's best places as (logit, box in working pixels), best first."""
        left, top = views.finder_margins(working, self._design.finder)
        if working.shape != self._drawn_shape:
            self._finder.canvas.fill(views.GREY)
            self._drawn_shape = working.shape
        views.draw_finder_view(working, self._finder.canvas, left, top)
        maps = self._finder()
        logits, stride = maps[0], self._stride
        left, top = left * views.WORKING_SCALE, top * views.WORKING_SCALE
        places: list[tuple[float, Corners]] = []
        for _ in range(self._design.candidates):
            row, column = divmod(int(logits.argmax()), logits.shape[1])
            logit, dx, dy, log_w, log_h = maps[:, row, column].tolist()
            if places and logit < places[0][0] - self._design.margin:
                break
            log_w, log_h = min(log_w, _LARGEST_LOG_SIZE), min(log_h, _LARGEST_LOG_SIZE)
            x1, y1, x2, y2 = views.cell_box(column, row, stride, dx, dy, log_w, log_h)
            places.append((logit, _inside(working, (x1 - left, y1 - top, x2 - left, y2 - top))))
            # Cells under this box would only propose it again.
            across, down = max(1, int((x2 - x1) / 2 / stride)), max(1, int((y2 - y1) / 2 / stride))
            logits[max(0, row - down) : row + down + 1, max(0, column - across) : column + across + 1] = -math.inf
        return places

    def _look_closer(self, working: Pixels, guess: Corners) -> tuple[float, Corners]:
        window = views.zoom_window(*guess)
        views.sample(working, views.window_transform(window, self._design.zoom), self._zoom.canvas)
        logit, *corners = self._zoom().ravel().tolist()
        return logit, _inside(working, views.window_box(window, *corners))


def _inside(frame: Pixels, box: Corners) -> Corners:
    """The box cut to the frame, and at least a pixel on each side."""
    height, width = frame.shape[:2]
    x1, y1 = min(max(box[0], 0.0), width - 1.0), min(max(box[1], 0.0), height - 1.0)
    return x1, y1, min(max(box[2], x1 + 1), width), min(max(box[3], y1 + 1), height)


def _movement(before: Corners, after: Corners) -> float:
    """How far the edge that moved most went, as a share of the box's side."""
    x1, y1, x2, y2 = after
    return max(
        max(abs(before[0] - x1), abs(before[2] - x2)) / (x2 - x1),
        max(abs(before[1] - y1), abs(before[3] - y2)) / (y2 - y1),
    )
