"""One frame through the find-then-zoom detector."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lowhawk.boxes import Boxes, Corners
from lowhawk.media.pictures import Pixels
from lowhawk.runtime import views
from lowhawk.runtime.architecture import FindZoom
from lowhawk.runtime.runners import Array, Runner


class Survey(NamedTuple):
    """The finder's view of a frame.

    Attributes:
        places: Its best, as (logit, box in working pixels), best first.
        logits: Of every cell, if they were asked for. The working frame starts at `origin` in their pixels.
    """

    frame_shape: tuple[int, ...]
    working: Pixels
    places: list[tuple[float, Corners]]
    logits: Array | None
    origin: tuple[int, int]

    def boxes(self, box: Corners, score: float) -> Boxes:
        """A box in working pixels, in those of the frame."""
        across, down = self.frame_shape[1] / self.working.shape[1], self.frame_shape[0] / len(self.working)
        return Boxes(((box[0] * across, box[1] * down, box[2] * across, box[3] * down),), (score,), (0,))


class FindZoomPipeline:
    """Turns RGB frames into boxes. It owns its runners' buffers, so each thread needs its own.

    Boxes are plain floats until the end: at this size a NumPy call costs more than its arithmetic.
    """

    def __init__(self, design: FindZoom, runners: Mapping[str, Runner]) -> None:
        self.design, self.stride = design, views.cell_stride(design.finder)
        self._finder, self._zoom = runners["finder"], runners["zoom"]
        self._view, self._window = (
            np.zeros((1, own.height, own.width, 3), np.uint8) for own in design.networks.values()
        )
        self._drawn_shape: tuple[int, ...] = ()

    def __call__(self, frame: Pixels, min_score: float) -> Boxes:
        survey, best = self.survey(frame), -math.inf
        for finder_logit, guess in survey.places:
            zoom_logit, refined = self.look_closer(survey.working, guess)
            if (merit := finder_logit + self.design.zoom_weight * zoom_logit) > best:
                best, logit, first, box = merit, zoom_logit, guess, refined
        logit, box = self.settle(survey.working, first, logit, box)
        return survey.boxes(box, score) if (score := sigmoid(logit)) >= min_score else Boxes()

    def survey(self, frame: Pixels, *, keep: bool = False) -> Survey:
        """`keep` asks for the logits of every cell too."""
        working = views.to_working_size(frame, self.design.finder)
        left, top = views.finder_margins(working, self.design.finder)
        if working.shape != self._drawn_shape:
            self._view.fill(views.GREY)
            self._drawn_shape = working.shape
        views.draw_finder_view(working, self._view[0], left, top)
        maps = self._finder(self._view)[0][0]
        logits, stride, kept = maps[0], self.stride, maps[0].copy() if keep else None
        left, top = left * views.WORKING_SCALE, top * views.WORKING_SCALE
        places: list[tuple[float, Corners]] = []
        for _ in range(self.design.candidates):
            row, column = divmod(int(logits.argmax()), logits.shape[1])
            logit, dx, dy, log_w, log_h = maps[:, row, column].tolist()
            if places and logit < places[0][0] - self.design.margin:
                break
            log_w, log_h = min(log_w, views.LARGEST_LOG_SIZE), min(log_h, views.LARGEST_LOG_SIZE)
            x1, y1, x2, y2 = views.cell_box(column, row, stride, dx, dy, log_w, log_h)
            places.append((logit, inside(working.shape, (x1 - left, y1 - top, x2 - left, y2 - top))))
            # Cells under this box would only propose it again.
            across, down = max(1, int((x2 - x1) / 2 / stride)), max(1, int((y2 - y1) / 2 / stride))
            logits[max(0, row - down) : row + down + 1, max(0, column - across) : column + across + 1] = -math.inf
        return Survey(frame.shape, working, places, kept, (left, top))

    def look_closer(self, working: Pixels, guess: Corners) -> tuple[float, Corners]:
        """The zoom network's logit and box."""
        window = views.zoom_window(*guess)
        views.sample(working, views.window_transform(window, self.design.zoom), self._window[0])
        logit, *corners = self._zoom(self._window)[0].ravel().tolist()
        return logit, inside(working.shape, views.window_box(window, *corners))

    def settle(self, working: Pixels, guess: Corners, logit: float, box: Corners) -> tuple[float, Corners]:
        """Look again if the last look moved the box far from `guess`."""
        return self.look_closer(working, box) if _movement(guess, box) > self.design.settled else (logit, box)


def sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


def inside(frame_shape: tuple[int, ...], box: Corners) -> Corners:
    """The box cut to the frame, and at least a pixel on each side."""
    height, width = frame_shape[:2]
    x1, y1 = min(max(box[0], 0.0), width - 1.0), min(max(box[1], 0.0), height - 1.0)
    return x1, y1, min(max(box[2], x1 + 1), width), min(max(box[3], y1 + 1), height)


def _movement(before: Corners, after: Corners) -> float:
    """How far the edge that moved most went, as a share of the box's side."""
    x1, y1, x2, y2 = after
    return max(
        max(abs(before[0] - x1), abs(before[2] - x2)) / (x2 - x1),
        max(abs(before[1] - y1), abs(before[3] - y2)) / (y2 - y1),
    )
