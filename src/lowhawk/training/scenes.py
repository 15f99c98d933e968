"""Random views of frames that hold any number of objects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from lowhawk.boxes import Floats, box_areas, shared_areas
from lowhawk.media.pictures import Pixels
from lowhawk.networks.recipes import Augmentation
from lowhawk.objects import Ints
from lowhawk.runtime import views
from lowhawk.training.augment import move_boxes, random_camera, random_colours
from lowhawk.training.cutouts import Cutout, paste, repaint
from lowhawk.training.examples import Example
from lowhawk.training.extras import Extra, find_extras, find_horizon

_LEAST_VISIBLE = 0.4
_MOST_COVERED = 0.7
_HIDDEN_SHARE = 0.2
_GREY_SAMPLES = 20
_PLACE_MARGIN = 24
_PASTED_AREA = 128**2
_LEVEL_OCTAVES, _DEPTH_OCTAVES = 0.2, 0.7
_Place = tuple[int, int, int, int]


class Scene(NamedTuple):
    """What a view holds: (n, 4) boxes with their (n,) classes, and (m, 4) regions in which nothing counts.

    `to_frame` is the 2x3 map from the view back to its frame.
    """

    boxes: Floats
    labels: Ints
    ignored: Floats
    to_frame: Floats


class Scenes:
    """Draws views of `examples`. It keeps no state between views, so threads may share it."""

    def __init__(self, examples: Sequence[Example], focus: float, rng: Generator) -> None:
        self._examples, self._focus = examples, focus
        self._is_grey = all(_is_grey(own.pixels()) for own in examples[:: -(-len(examples) // _GREY_SAMPLES)])
        self._extras, self._horizon = find_extras(examples, rng), find_horizon(examples)

    def draw(self, index: int, place: Floats | None, canvas: Pixels, settings: Augmentation, rng: Generator) -> Scene:
        """Fill `canvas` with a view of an example that holds the point `place`, or else any."""
        example, size = self._examples[index], (canvas.shape[1], len(canvas))
        frame, objects = example.pixels(), example.objects
        if place is not None:
            focus = np.concatenate((place - _PLACE_MARGIN, place + _PLACE_MARGIN))
        elif len(objects) and rng.random() < self._focus:
            focus = objects.xyxy[rng.integers(len(objects))]
        else:
            focus = np.tile(rng.uniform(0, frame.shape[1::-1]), 2)
        camera = random_camera(focus, frame.shape[1::-1], size, settings, rng)
        views.sample(frame, (to_frame := np.linalg.inv(camera)[:2].astype(float)).tolist(), canvas)
        boxes, labels = move_boxes(objects.xyxy, camera), objects.labels
        for box, extra in self._crowd(camera, size, settings, rng):
            if _is_in_front(box, boxes):
                paste(self._varied(extra.cutout, settings, rng), canvas, box)
                boxes, labels = np.concatenate((boxes, [box])), np.append(labels, extra.label)
        for box in boxes[rng.random(len(boxes)) < _HIDDEN_SHARE].tolist() if self._extras else ():
            _hide_part(canvas, box, rng)
        colours = random_colours(settings, rng)
        cv2.transform(canvas, np.tile(colours.mean(0), (3, 1)) if self._is_grey else colours, canvas)

        inside = boxes.clip(0, size * 2)
        visible = box_areas(inside) / box_areas(boxes)
        is_kept = visible >= _LEAST_VISIBLE
        ignored = np.concatenate((inside[~is_kept & (visible > 0)], move_boxes(example.ignored, camera)))
        return Scene(inside[is_kept], labels[is_kept], ignored, to_frame)

    def _crowd(
        self, camera: Floats, size: tuple[int, int], settings: Augmentation, rng: Generator
    ) -> list[tuple[_Place, Extra]]:
        """Extras with their places in the view, from far to near. A larger one stands nearer, as it would."""
        crowd, most = [], round(settings.pasted * size[0] * size[1] / _PASTED_AREA)
        (a, b, shift_x), (c, d, shift_y) = camera[:2].tolist()
        for _ in range(rng.integers(most + 1) if self._extras else 0):
            extra = self._extras[rng.integers(len(self._extras))]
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
                crowd.append(((left := round(x - width / 2), y - height, left + width, y), extra))
        return sorted(crowd, key=lambda own: own[0][3])

    def _varied(self, cutout: Cutout, settings: Augmentation, rng: Generator) -> Cutout:
        if not self._is_grey and rng.random() < settings.repainting:
            cutout = repaint(cutout, rng)
        return Cutout(cutout.pixels[:, ::-1], cutout.matte[:, ::-1]) if rng.random() < 0.5 else cutout


def _hide_part(canvas: Pixels, box: Sequence[float], rng: Generator) -> None:
    """Put something in front of it, as a sign or a post would be. Its box stays whole."""
    x1, y1, x2, y2 = box
    half_w, half_h = (x2 - x1) * rng.uniform(0.15, 0.7), (y2 - y1) * rng.uniform(0.075, 0.275)
    x, y = rng.uniform(x1, x2), rng.uniform(0.7 * y1 + 0.3 * y2, y2)
    left, top, right, bottom = (max(0, int(edge)) for edge in (x - half_w, y - half_h, x + half_w, y + half_h))
    if (place := canvas[top:bottom, left:right]).size:
        shades = rng.uniform(0, 255) + rng.normal(0, 30, 3) + rng.normal(0, 25, (4, 4, 1))
        place[:] = cv2.resize(shades.clip(0, 255).astype(np.uint8), place.shape[1::-1])


def _is_grey(frame: Pixels) -> bool:
    return bool(np.ptp(frame[::8, ::8], axis=2).max() <= 4)


def _is_in_front(place: _Place, taken: Floats) -> bool:
    """Whether an object here would be nearer than all that it meets, and hide none of them."""
    covered = shared_areas(np.array(place), taken) / box_areas(taken)
    is_nearer = taken[:, 3] > place[3] + 0.05 * (place[3] - place[1])
    return not ((covered > _MOST_COVERED) | ((covered > 0.1) & is_nearer)).any()
