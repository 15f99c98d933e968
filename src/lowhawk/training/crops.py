"""Training windows for the zoom network."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lowhawk.boxes import Floats, paired_iou
from lowhawk.objects import Bools
from lowhawk.runtime import views
from lowhawk.runtime.architecture import Network
from lowhawk.training.targets import Targets


class Crops(NamedTuple):
    """(views, windows, 2, 3) maps into the views, with what `losses.zoom_loss` needs of each."""

    windows: Floats
    truth: Floats
    is_target: Bools


def random_crops(
    targets: Targets, count: int, any_target: float, decoys: Floats, zoom: Network, rng: Generator
) -> Crops:
    """From each view, `count` windows around its targets and one around each of its (views, k, 4) `decoys`.

    A share `any_target` of the former are of any of its targets, and the rest are of its own.
    """
    boxes, shape = targets.boxes, (len(decoys), count)
    picks = rng.integers(targets.is_present.sum(1, keepdims=True), size=shape) * (rng.random(shape) < any_target)
    nearest = paired_iou(decoys[:, :, None], boxes[:, None]).argmax(2)
    truth = np.take_along_axis(boxes, np.c_[picks, nearest][..., None], 1)
    guesses = np.concatenate((_jitter(truth[:, :count], rng), decoys), 1)
    windows = np.stack(window := views.zoom_window(*np.moveaxis(guesses, -1, 0)), -1)
    truth = (truth - np.tile(windows[..., :2], 2)) / np.tile(windows[..., 2:], 2)
    is_target = np.tile(np.arange(windows.shape[1]) < count, len(boxes))
    return Crops(np.array(views.window_transform(window, zoom)).transpose(2, 3, 0, 1), truth.reshape(-1, 4), is_target)


def _jitter(boxes: Floats, rng: Generator) -> Floats:
    """(..., 4) boxes as a finder might guess them: mostly near, and at times well off."""
    centres, sides = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2] + 1
    error = rng.uniform(0.3, 1.5, (*boxes.shape[:-1], 1))
    centres = centres + (0.1 * sides + 1.5) * error * rng.normal(size=sides.shape)
    sides = sides * np.exp(error * (0.16 * rng.normal(size=sides.shape) + 0.16 * rng.normal(size=error.shape)))
    return np.concatenate((centres - sides / 2, centres + sides / 2), -1)
