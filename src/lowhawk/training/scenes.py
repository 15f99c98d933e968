"""Random views of frames that hold any number of objects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lowhawk.boxes import Floats, box_areas, shared_areas
from lowhawk.media.pictures import Pixels
from lowhawk.networks.recipes import Augmentation
from lowhawk.objects import Ints
from lowhawk.training.augment import Patches, Stock, Views, move_boxes, random_cameras, random_colours
from lowhawk.training.cutouts import Cutout
from lowhawk.training.examples import Example
from lowhawk.training.extras import find_extras, find_horizon

_LEAST_VISIBLE = 0.4
_MOST_COVERED = 0.7
_HIDDEN_SHARE = 0.2
_GREY_SAMPLES = 20
_PLACE_MARGIN = 24
_PASTED_AREA = 128**2
_LEVEL_OCTAVES, _DEPTH_OCTAVES = 0.2, 0.7
_BLOTCHES, _BLOTCH_SHADE = 64, 128
_Place = tuple[int, int, int, int]
Draw = tuple[int, Floats | None]
"""An example, and the place of a mistake in it if that is why it was drawn."""


class Scene(NamedTuple):
    """What a view holds: (n, 4) boxes with their (n,) classes, and (m, 4) regions in which nothing counts.

    `to_frame` is the 2x3 map from the view back to its frame.
    """

    boxes: Floats
    labels: Ints
    ignored: Floats
    to_frame: Floats


class Scenes:
    """Plans views of `examples`. It keeps no state between views, so threads may share it.

    Attributes:
        stock: The extras' cutouts, and then blotches that stand for what hides an object.
    """

    def __init__(self, examples: Sequence[Example], focus: float, rng: Generator) -> None:
        self._examples, self._focus = examples, focus
        self._is_grey = all(_is_grey(own.pixels()) for own in examples[:: -(-len(examples) // _GREY_SAMPLES)])
        self._extras, self._horizon = find_extras(examples, rng), find_horizon(examples)
        shades = rng.normal(_BLOTCH_SHADE, 25, (_BLOTCHES, 4, 4, 1)).clip(0, 255).astype(np.uint8).repeat(3, 3)
        blotches = [Cutout(own, np.full((4, 4), 255, np.uint8)) for own in shades]
        self.stock = Stock([*(own.cutout for own in self._extras), *blotches])

    def draw(
        self, draws: Sequence[Draw], size: tuple[int, int], settings: Augmentation, rng: Generator
    ) -> tuple[Views, list[Scene]]:
        frames = np.array([index for index, _ in draws])
        frame_sizes = np.array([self._examples[index].size for index, _ in draws])
        cameras = random_cameras(np.array([self._aim(*own, rng) for own in draws]), frame_sizes, size, settings, rng)
        to_frame, scenes, laid = np.linalg.inv(cameras).astype(float), [], list[tuple[int, ...]]()
        for at, ((index, _), camera) in enumerate(zip(draws, cameras, strict=True)):
            example = self._examples[index]
            boxes, labels = move_boxes(example.objects.xyxy, camera), example.objects.labels
            for box, extra in self._crowd(camera, size, settings, rng):
                if _is_in_front(box, boxes):
                    laid.append((at, extra, *box))
                    boxes, labels = np.concatenate((boxes, [box])), np.append(labels, self._extras[extra].label)
            for box in boxes[rng.random(len(boxes)) < _HIDDEN_SHARE].tolist() if self._extras else ():
                if place := _hidden_part(box, size, rng):
                    laid.append((at, len(self._extras) + int(rng.integers(_BLOTCHES)), *place))
            inside = boxes.clip(0, size * 2)
            visible = box_areas(inside) / box_areas(boxes)
            is_kept = visible >= _LEAST_VISIBLE
            ignored = np.concatenate((inside[~is_kept & (visible > 0)], move_boxes(example.ignored, camera)))
            scenes.append(Scene(inside[is_kept], labels[is_kept], ignored, to_frame[at, :2]))
        colours = random_colours(len(draws), settings, rng)
        colours = colours.mean(1, keepdims=True).repeat(3, 1) if self._is_grey else colours
        return Views(frames, to_frame, colours, self._patches(laid, settings, rng), is_in_frame=False), scenes

    def _aim(self, index: int, place: Floats | None, rng: Generator) -> Floats:
        """The corners of what the view must hold."""
        example = self._examples[index]
        if place is not None:
            return np.concatenate((place - _PLACE_MARGIN, place + _PLACE_MARGIN))
        if len(example.objects) and rng.random() < self._focus:
            return np.asarray(example.objects.xyxy[rng.integers(len(example.objects))])
        return np.tile(rng.uniform(0, example.size), 2)

    def _patches(self, laid: Sequence[Sequence[int]], settings: Augmentation, rng: Generator) -> Patches:
        rows = np.array(laid, np.int64).reshape(-1, 6)
        patches = self.stock.patches(
            rows[:, 0], rows[:, 1], rows[:, 2:], settings.repainting * (not self._is_grey), rng
        )
        count = int((is_blotch := patches.cutouts >= len(self._extras)).sum())
        shades = rng.uniform(0, 255, (count, 1)) + rng.normal(0, 30, (count, 3)) - _BLOTCH_SHADE
        patches.colours[is_blotch] = np.eye(3, 4) + shades[:, None, :, None] * (0, 0, 0, 1)
        return patches

    def _crowd(
        self, camera: Floats, size: tuple[int, int], settings: Augmentation, rng: Generator
    ) -> list[tuple[_Place, int]]:
        """Places in the view with their extras' numbers, from far to near. A larger one stands nearer, as it would."""
        crowd, most = [], round(settings.pasted * size[0] * size[1] / _PASTED_AREA)
        (a, b, shift_x), (c, d, shift_y) = camera[:2].tolist()
        for _ in range(rng.integers(most + 1) if self._extras else 0):
            extra = self._extras[number := int(rng.integers(len(self._extras)))]
            scale, stretch = (
                2
                ** (
                    rng.uniform(-1, 1, 2)
                    * (_LEVEL_OCTAVES if self._horizon is None else _DEPTH_OCTAVES, _LEVEL_OCTAVES)
                )
            ).tolist()
            height, width = extra.cutout.matte.shape
            width, height = max(2, round(width * abs(a) * scale * stretch)), max(2, round(height * d * scale))
            row = extra.bottom if self._horizon is None else self._horizon + scale * (extra.bottom - self._horizon)
            x = rng.uniform(0, size[0])
            y = round(c * (x - b * row - shift_x) / a + d * row + shift_y + rng.normal(0, 0.1 * height))
            if 0.4 * height < y < size[1] + 0.6 * height:
                crowd.append(((left := round(x - width / 2), y - height, left + width, y), number))
        return sorted(crowd, key=lambda own: own[0][3])


def _hidden_part(box: Sequence[float], size: tuple[int, int], rng: Generator) -> _Place | None:
    """Where to put something in front of it, as a sign or a post would be. Its box stays whole."""
    x1, y1, x2, y2 = box
    half_w, half_h = (x2 - x1) * rng.uniform(0.15, 0.7), (y2 - y1) * rng.uniform(0.075, 0.275)
    x, y = rng.uniform(x1, x2), rng.uniform(0.7 * y1 + 0.3 * y2, y2)
    edges = x - half_w, y - half_h, x + half_w, y + half_h
    left, top, right, bottom = (min(max(0, int(edge)), side) for edge, side in zip(edges, size * 2, strict=True))
    return (left, top, right, bottom) if left < right and top < bottom else None


def _is_grey(frame: Pixels) -> bool:
    return bool(np.ptp(frame[::8, ::8], axis=2).max() <= 4)


def _is_in_front(place: _Place, taken: Floats) -> bool:
    """Whether an object here would be nearer than all that it meets, and hide none of them."""
    covered = shared_areas(np.array(place), taken) / box_areas(taken)
    is_nearer = taken[:, 3] > place[3] + 0.05 * (place[3] - place[1])
    return not ((covered > _MOST_COVERED) | ((covered > 0.1) & is_nearer)).any()
