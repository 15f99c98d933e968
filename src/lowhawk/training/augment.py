"""Random views of labelled frames, as numbers. A painter makes their pixels, on the CPU or on a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from lowhawk.boxes import Floats
from lowhawk.networks.recipes import Augmentation
from lowhawk.objects import Bools, Ints
from lowhawk.training.cutouts import Cutout

_LUMA = np.array([0.299, 0.587, 0.114])
BANDS, SLICES = 3, 20
"""A patch has colours of its own in each of a few bands, which begin at whole slices of its height."""


class Patches(NamedTuple):
    """Cutouts to lay over views, in order. Each field has a row for each.

    Attributes:
        boxes: Whole corners. The cutout is coloured, mirrored, turned left by quarters, and scaled to fill its box.
        edges: The slices at which its second and third band begin.
        colours: A 3x4 map of RGB values for each band.
    """

    views: Ints
    cutouts: Ints
    boxes: Ints
    is_mirrored: Bools
    turns: Ints
    edges: Ints
    colours: Floats


class Views(NamedTuple):
    """Frames as other cameras might have seen them. Each field but the last two has a row for each.

    Attributes:
        frames: The examples' numbers.
        to_frame: The 3x3 map from the view to its frame, in working pixels.
        colours: A 3x4 map of RGB values, which is the last step.
        is_in_frame: The patches' boxes are in the frames' pixels, and not in the views'.
    """

    frames: Ints
    to_frame: Floats
    colours: Floats
    patches: Patches
    is_in_frame: bool


class Stock:
    """The cutouts that patches are made of. `sizes` holds the width and height of each."""

    def __init__(self, cutouts: Sequence[Cutout]) -> None:
        self.cutouts, self.sizes = cutouts, np.array([own.matte.shape[::-1] for own in cutouts]).reshape(-1, 2)
        self._sums = np.zeros((len(cutouts), SLICES + 1, 4))  # Of colours and of pixels, above each slice.
        for sums, own in zip(self._sums, cutouts, strict=True):
            weighted = np.dstack((own.pixels, np.ones_like(own.matte))) * (own.matte[..., None] >> 7)
            sums[1:] = cv2.resize(weighted.mean(1)[:, None], (1, SLICES), interpolation=cv2.INTER_AREA)[:, 0].cumsum(0)

    def patches(self, views: Ints, cutouts: Ints, boxes: Ints, repainting: float, rng: Generator) -> Patches:
        """Upright, and half of them mirrored. A share `repainting` get new colours for head, top and legs.

        A detector that has seen few outfits otherwise boxes only the trousers of a new one.
        """
        count = len(views)
        edges = rng.integers((2, 9), (6, 14), (count, 2))
        sums = np.diff(self._sums[cutouts[:, None], np.c_[edges, np.full(count, SLICES)]], axis=1, prepend=0)
        old = sums[..., :3] / sums[..., 3:].clip(1e-9)
        tints = rng.uniform(0, 60, (count, BANDS, 1)) * rng.normal(size=old.shape)
        new = (255 * rng.beta(0.7, 0.9, (count, BANDS, 1)) + tints).clip(0, 255)
        contrast = rng.uniform(0.6, 1.3, (count, BANDS, 1))
        colours = np.concatenate((contrast[..., None] * np.eye(3), (new - contrast * old)[..., None]), 3)
        colours[rng.random(count) >= repainting] = np.eye(3, 4)
        return Patches(views, cutouts, boxes, rng.random(count) < 0.5, np.zeros(count, np.int64), edges, colours)


def random_cameras(
    boxes: Floats, frame_sizes: Ints, size: tuple[int, int], settings: Augmentation, rng: Generator
) -> Floats:
    """(n, 3, 3) maps from frame to view. Each fills its view as far as it can while it keeps its box inside."""
    count, sides = len(boxes), np.array(size)
    scale, stretch, turn = rng.triangular(-1, 0, 1, (3, count))
    scale, stretch = 2 ** (scale * settings.octaves), 2 ** (stretch * settings.stretch_octaves)
    cos, sin = np.cos(angle := np.radians(turn * settings.degrees)), np.sin(angle)
    across, down = scale * stretch * np.where(rng.random(count) < 0.5, -1, 1), scale / stretch
    cameras = np.tile(np.eye(3), (count, 1, 1))
    cameras[:, :2, :2] = np.array(((cos * across, -sin * across), (sin * down, cos * down))).transpose(2, 0, 1)
    moved = move_boxes(np.stack((boxes, np.c_[0 * frame_sizes, frame_sizes]), 1), cameras)
    ends = -moved[..., :2], sides - moved[..., 2:]
    (least, low), (most, high) = np.minimum(*ends).swapaxes(0, 1), np.maximum(*ends).swapaxes(0, 1)
    cameras[:, :2, 2] = rng.uniform((low - 0.05 * sides).clip(least, most), (high + 0.05 * sides).clip(least, most))
    return cameras


def move_boxes(boxes: Floats, transform: Floats) -> Floats:
    """(..., n, 4) boxes by (..., 3, 3) maps, each as the ellipse inside it: its turned corners would be too far out."""
    linear = transform[..., :2, :2].swapaxes(-1, -2)
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2 @ linear + transform[..., None, :2, 2]
    halves = np.sqrt(((boxes[..., 2:] - boxes[..., :2]) / 2) ** 2 @ linear**2)
    return np.concatenate((centres - halves, centres + halves), -1)


def random_colours(count: int, settings: Augmentation, rng: Generator) -> Floats:
    """(count, 3, 4) maps of RGB values: a matrix and an offset."""
    saturation, contrast, brightness = rng.triangular(-1, 0, 1, (3, count, 1, 1)) * settings.colour
    matrix = _LUMA + 2**saturation * (np.eye(3) - _LUMA)
    mixer = np.eye(3)[rng.random((count, 3)).argsort()] + rng.normal(0, 0.2, (count, 3, 3))
    mixed = (mixer + (1 - mixer.sum(2, keepdims=True)) / 3) @ matrix
    matrix = np.where(rng.random((count, 1, 1)) < settings.mixing, mixed, matrix)
    gain = 2 ** (0.7 * contrast + rng.normal(0, 0.07 * settings.colour, (count, 3, 1)))
    return np.concatenate((matrix * gain, (100 * (1 - 2 ** (0.7 * contrast)) + 45 * brightness).repeat(3, 1)), 2)
