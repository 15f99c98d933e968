"""Training windows for the zoom network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lowhawk.boxes import Floats, paired_iou
from lowhawk.runtime import views
from lowhawk.runtime.architecture import Network
from lowhawk.training.augment import View


class Crops(NamedTuple):
    """(n, height, width, 3) windows, with what `losses.zoom_loss` needs of each."""

    pixels: NDArray[np.uint8]
    truth: Floats
    is_target: NDArray[np.bool_]


def draw_crops(
    batch: Sequence[View], count: int, any_target: float, decoys: Floats, zoom: Network, rng: Generator
) -> Crops:
    """From each view, `count` windows around its targets and one around each of its (views, k, 4) `decoys`.

    A share `any_target` of the former are of any of its targets, and the rest are of its own.
    """
    is_free = rng.random((len(batch), count)) < any_target
    picks = np.array(
        [
            view.boxes[rng.integers(len(view.boxes), size=count) * free]
            for view, free in zip(batch, is_free, strict=True)
        ]
    )
    nearest = [
        view.boxes[paired_iou(found[:, None], view.boxes).argmax(1)] for view, found in zip(batch, decoys, strict=True)
    ]
    guesses = np.concatenate((_jitter(picks, rng), decoys), 1)
    windows = np.stack(views.zoom_window(*np.moveaxis(guesses, -1, 0)), -1)
    canvases = np.empty((*windows.shape[:2], zoom.height, zoom.width, 3), np.uint8)
    for view, its_windows, its_canvases in zip(batch, windows.tolist(), canvases, strict=True):
        for window, canvas in zip(its_windows, its_canvases, strict=True):
            view.draw_window(window, zoom, canvas)
    truth = (np.concatenate((picks, nearest), 1) - np.tile(windows[..., :2], 2)) / np.tile(windows[..., 2:], 2)
    is_target = np.tile(np.arange(windows.shape[1]) < count, len(batch))
    return Crops(canvases.reshape(-1, *canvases.shape[2:]), truth.reshape(-1, 4), is_target)


def _jitter(boxes: Floats, rng: Generator) -> Floats:
    """(..., 4) boxes as a finder might guess them: mostly near, and at times well off."""
    centres, sides = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2] + 1
    error = rng.uniform(0.3, 1.5, (*boxes.shape[:-1], 1))
    centres = centres + (0.1 * sides + 1.5) * error * rng.normal(size=sides.shape)
    sides = sides * np.exp(error * (0.16 * rng.normal(size=sides.shape) + 0.16 * rng.normal(size=error.shape)))
    return np.concatenate((centres - sides / 2, centres + sides / 2), -1)
