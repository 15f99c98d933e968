"""Random views of labelled frames."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from lowhawk.boxes import Corners, Floats
from lowhawk.media.pictures import Pixels
from lowhawk.networks.recipes import Augmentation
from lowhawk.runtime import views
from lowhawk.runtime.architecture import Network
from lowhawk.training.cutouts import Cutout, paste, repaint
from lowhawk.training.examples import Example

_LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True, slots=True)
class View:
    """A frame as another camera might have seen it. Pixels are made only for the parts asked for.

    Attributes:
        transform: 3x3, from the view to `frame`. Both are in working pixels.
        colours: The 3x4 colour map.
        boxes: (n, 4) targets in the view: the frame's own, then the pasted ones.
    """

    frame: Pixels
    transform: Floats
    colours: Floats
    boxes: Floats

    def draw_whole(self, canvas: Pixels) -> None:
        """Draw the view as the finder sees it."""
        self._draw(((views.WORKING_SCALE, 0, 0), (0, views.WORKING_SCALE, 0)), canvas)

    def draw_window(self, window: Corners, zoom: Network, canvas: Pixels) -> None:
        self._draw(views.window_transform(window, zoom), canvas)

    def _draw(self, to_view: views.Affine, canvas: Pixels) -> None:
        to_frame = self.transform[:2, :2] @ np.array(to_view)
        to_frame[:, 2] += self.transform[:2, 2]
        views.sample(self.frame, to_frame.tolist(), canvas)
        cv2.transform(canvas, self.colours, canvas)


def random_view(
    example: Example, cutouts: Sequence[Cutout], size: tuple[int, int], settings: Augmentation, rng: Generator
) -> View:
    """A view of `size` (width, height in working pixels) that holds the example's target."""
    frame = example.pixels()
    to_view = random_camera(example.box, frame.shape[1::-1], size, settings, rng)
    transform = np.linalg.inv(to_view).astype(np.float64)
    boxes = [example.box]
    if cutouts and (count := int(rng.integers(settings.pasted + 1))):
        frame = frame.copy()
        for _ in range(count):
            cutout = _varied(cutouts[int(rng.integers(len(cutouts)))], settings, rng)
            centre = (transform @ (*(rng.uniform(0.1, 0.9, 2) * size), 1))[:2]
            if box := _free_place(cutout, centre, frame, boxes, rng):
                paste(cutout, frame, box)
                boxes.append(np.array(box, float))
    moved = move_boxes(np.array(boxes), to_view).clip(0, size * 2)
    return View(frame, transform, random_colours(settings, rng), moved)


def random_camera(
    box: Floats, frame_size: tuple[int, ...], size: tuple[int, int], settings: Augmentation, rng: Generator
) -> Floats:
    """A 3x3 map from frame to view, which fills the view as far as it can while it keeps `box` inside."""
    scale, stretch, turn = rng.triangular(-1, 0, 1, 3).tolist()
    scale, stretch = 2 ** (scale * settings.octaves), 2 ** (stretch * settings.stretch_octaves)
    cos, sin = math.cos(angle := math.radians(turn * settings.degrees)), math.sin(angle)
    across, down = scale * stretch * (-1 if rng.random() < 0.5 else 1), scale / stretch
    camera = np.array(((cos * across, -sin * across, 0), (sin * down, cos * down, 0), (0, 0, 1)))
    target, whole = move_boxes(np.array((box, (0, 0, *frame_size))), camera).tolist()
    for axis, side in enumerate(size):
        least, most = sorted((-target[axis], side - target[axis + 2]))
        low, high = sorted((-whole[axis], side - whole[axis + 2]))
        slack = 0.05 * side
        low, high = (min(max(shift, least), most) for shift in (low - slack, high + slack))
        camera[axis, 2] = rng.uniform(low, high)
    return camera


def move_boxes(boxes: Floats, transform: Floats) -> Floats:
    """Move each box as the ellipse inside it: rotating its corners would make it too large."""
    linear = transform[:2, :2]
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ linear.T + transform[:2, 2]
    halves = np.sqrt(((boxes[:, 2:] - boxes[:, :2]) / 2) ** 2 @ (linear**2).T)
    return np.concatenate((centres - halves, centres + halves), 1)


def _varied(cutout: Cutout, settings: Augmentation, rng: Generator) -> Cutout:
    if rng.random() < settings.repainting:
        cutout = repaint(cutout, rng)
    turns = rng.integers(1, 4) if rng.random() < settings.repainting / 3 else 0
    columns = slice(None, None, -1 if rng.random() < 0.5 else 1)
    pixels, matte = (np.rot90(part[:, columns], int(turns)).copy() for part in (cutout.pixels, cutout.matte))
    return Cutout(np.asarray(cv2.transform(pixels, random_colours(settings, rng)), np.uint8), matte)


def _free_place(
    cutout: Cutout, centre: Floats, frame: Pixels, taken: Sequence[Floats], rng: Generator
) -> tuple[int, int, int, int] | None:
    """A box of random size for the cutout at `centre`, unless it leaves the frame or covers a target."""
    height, width = cutout.matte.shape
    scale = 2 ** rng.uniform(-0.8, 0.7) * min(1.0, math.sqrt(50 / math.sqrt(width * height)))
    width, height = max(4, round(width * scale)), max(4, round(height * scale))
    x1, y1 = round(centre[0] - width / 2), round(centre[1] - height / 2)
    x2, y2 = x1 + width, y1 + height
    if x1 < 0 or y1 < 0 or x2 > frame.shape[1] or y2 > frame.shape[0]:
        return None
    gap = 16
    if any(x1 - gap < c and a < x2 + gap and y1 - gap < d and b < y2 + gap for a, b, c, d in taken):
        return None
    return x1, y1, x2, y2


def random_colours(settings: Augmentation, rng: Generator) -> Floats:
    """A 3x4 map of RGB values: a matrix and an offset."""
    saturation, contrast, brightness = (rng.triangular(-1, 0, 1, 3) * settings.colour).tolist()
    matrix = _LUMA + 2**saturation * (np.eye(3) - _LUMA)
    if rng.random() < settings.mixing:
        mixer = np.eye(3)[rng.permutation(3)] + rng.normal(0, 0.2, (3, 3))
        matrix = (mixer + (1 - mixer.sum(1, keepdims=True)) / 3) @ matrix
    gain = 2 ** (0.7 * contrast + rng.normal(0, 0.07 * settings.colour, (3, 1)))
    return np.concatenate((matrix * gain, np.full((3, 1), 100 * (1 - 2 ** (0.7 * contrast)) + 45 * brightness)), 1)
