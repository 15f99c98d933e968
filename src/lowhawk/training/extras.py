"""Objects cut out of their frames, to paste into views as more of the crowd."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from lowhawk.boxes import Floats, box_areas, shared_areas
from lowhawk.media.pictures import Pixels
from lowhawk.training.cutouts import Cutout, cut_from_background, cut_out
from lowhawk.training.examples import Example
from lowhawk.workers import ordered_map, usable_cores

_MOST, _FEWEST = 600, 30
_LEAST_YIELD = 0.2
_BACKGROUND_FRAMES = 41
_SAME_LEVELS, _SAME_SHARE = 15, 0.8
_MOST_SHARED = 0.12
_PERSPECTIVE_FIT = 0.7


class Extra(NamedTuple):
    """An object to paste, and the row of its frame on which it stood."""

    cutout: Cutout
    label: int
    bottom: float


def find_extras(examples: Sequence[Example], rng: Generator) -> list[Extra]:
    """Of objects that stand clear of all others.

    If few can be cut out it gives none: those would be learnt by heart, and be unlike the rest.
    """
    background = _background(examples)
    places = [(own, row) for own in examples for row in _clear_rows(own.objects.xyxy)]

    def extra(place: tuple[Example, int]) -> Extra | None:
        example, row = place
        frame, box = example.pixels(), example.objects.xyxy[row]
        is_fixed = frame.shape == background.shape and _is_mostly_alike(frame, background)
        cutout = cut_from_background(frame, box, background) if is_fixed else cut_out(frame, box)
        return Extra(cutout, int(example.objects.labels[row]), float(box[3])) if cutout else None

    drawn = [places[at] for at in rng.permutation(len(places))[:_MOST]]
    extras = [own for own in ordered_map(extra, drawn, usable_cores()) if own]
    return extras if len(extras) >= max(_FEWEST, _LEAST_YIELD * len(drawn)) else []


def find_horizon(examples: Sequence[Example]) -> float | None:
    """The row at which objects would shrink to nothing, if their height follows the row that they stand on."""
    boxes = np.concatenate([example.objects.xyxy for example in examples])
    bottoms, heights = boxes[:, 3], boxes[:, 3] - boxes[:, 1]
    if len(boxes) < _FEWEST or not (np.ptp(bottoms) and np.ptp(heights)):
        return None
    slope, offset = np.polyfit(bottoms, heights, 1)
    return float(-offset / slope) if np.corrcoef(bottoms, heights)[0, 1] > _PERSPECTIVE_FIT else None


def _clear_rows(boxes: Floats) -> list[int]:
    shares = shared_areas(boxes[:, None], boxes).sum(1) / box_areas(boxes) - 1
    rows: list[int] = np.flatnonzero(shares <= _MOST_SHARED).tolist()
    return rows


def _background(examples: Sequence[Example]) -> Pixels:
    """The median of some frames outside their objects. For a fixed camera that is the empty scene."""
    frames: list[Pixels] = []
    shape = examples[len(examples) // 2].pixels().shape
    for example in examples[:: -(-len(examples) // _BACKGROUND_FRAMES)]:
        if (frame := example.pixels().copy()).shape == shape:
            for x1, y1, x2, y2 in example.objects.xyxy.round().astype(int).tolist():
                frame[y1:y2, x1:x2] = 255 * (len(frames) % 2)  # As many high as low, which moves no median.
            frames.append(frame)
    median: Pixels = np.sort(frames, 0, kind="stable")[len(frames) // 2] if frames else np.zeros(shape, np.uint8)
    return median


def _is_mostly_alike(frame: Pixels, background: Pixels) -> bool:
    return bool(np.mean(cv2.absdiff(frame[::4, ::4], background[::4, ::4]) < _SAME_LEVELS) > _SAME_SHARE)
