"""Random views of frames that hold one target, with others pasted in."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lowhawk.boxes import Floats
from lowhawk.networks.recipes import Augmentation
from lowhawk.objects import Bools, Ints
from lowhawk.training.augment import Stock, Views, move_boxes, random_cameras, random_colours

_GAP = 16
_USUAL_SIDE = 50


class Targets(NamedTuple):
    """Each view's (views, slots, 4) targets in working pixels, its own first. Empty slots come last, and repeat it."""

    boxes: Floats
    is_present: Bools


def target_views(
    frames: Ints,
    boxes: Floats,
    frame_sizes: Ints,
    stock: Stock,
    size: tuple[int, int],
    settings: Augmentation,
    rng: Generator,
) -> tuple[Views, Targets]:
    """Views of `size` (width, height in working pixels), each of which holds its frame's box."""
    cameras = random_cameras(boxes, frame_sizes, size, settings, rng)
    to_frame, slots = np.linalg.inv(cameras).astype(float), (len(frames), settings.pasted if stock.cutouts else 0)
    cutouts = rng.integers(len(stock.cutouts) or 1, size=slots)
    turns = rng.integers(1, 4, slots) * (rng.random(slots) < settings.repainting / 3)
    sides = np.where(turns[..., None] % 2, stock.sizes[cutouts, ::-1], stock.sizes[cutouts])
    scales = 2 ** rng.uniform(-0.8, 0.7, slots) * np.sqrt(_USUAL_SIDE / np.sqrt(sides.prod(2))).clip(max=1)
    sides = (sides * scales[..., None]).round().clip(4)
    centres = rng.uniform(0.1, 0.9, (*slots, 2)) * size @ to_frame[:, :2, :2].swapaxes(1, 2) + to_frame[:, None, :2, 2]
    corners = (centres - sides / 2).round()
    places = np.concatenate((boxes[:, None], np.concatenate((corners, corners + sides), 2)), 1)
    is_present = np.arange(1 + slots[1]) <= rng.integers(slots[1] + 1, size=(len(frames), 1))
    is_present[:, 1:] &= ((corners >= 0) & (corners + sides <= frame_sizes[:, None])).all(2)
    for at in range(1, 1 + slots[1]):
        own, others = places[:, at, None], places[:, :at]
        meets = ((own[..., :2] - _GAP < others[..., 2:]) & (others[..., :2] < own[..., 2:] + _GAP)).all(2)
        is_present[:, at] &= ~(meets & is_present[:, :at]).any(1)

    laid = is_present[:, 1:]
    patches = stock.patches(laid.nonzero()[0], cutouts[laid], places[:, 1:][laid].astype(int), settings.repainting, rng)
    light = random_colours(int(laid.sum()), settings, rng)[:, None]
    colours = light[..., :3] @ patches.colours + light * (0, 0, 0, 1)
    patches = patches._replace(turns=turns[laid], colours=colours)
    views = Views(frames, to_frame, random_colours(len(frames), settings, rng), patches, is_in_frame=True)

    order = np.argsort(~is_present, 1, kind="stable")
    is_present = np.take_along_axis(is_present, order, 1)
    places = np.take_along_axis(places, (order * is_present)[..., None], 1)
    return views, Targets(move_boxes(places, cameras).clip(0, size * 2), is_present)
