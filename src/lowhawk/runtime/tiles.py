"""Large frames in overlapping tiles, so that small objects keep their pixels."""

from __future__ import annotations

import math

import numpy as np

from lowhawk.boxes import Boxes, Floats, paired_iou
from lowhawk.errors import LowhawkError
from lowhawk.media.pictures import Pixels
from lowhawk.objects import Bools, Objects
from lowhawk.runtime.pipelines import Pipeline

SMALLEST_TILE = 64
_OVERLAP = 0.2
_EDGE = 0.01
_SAME = 0.5
_WEAK_SHARE = 0.3


def tile_size(tile: int | str, input_size: tuple[int, int]) -> tuple[int, int]:
    """The (width, height) of tiles in the shape of the model's input, whose longer side is `tile`."""
    if tile == "auto":
        return input_size
    if not str(tile).isdecimal() or int(tile) < SMALLEST_TILE:
        raise LowhawkError(f"--tile is {tile!r}. Give a side of {SMALLEST_TILE} pixels or more, or auto.")
    width, height = (math.ceil(side * int(tile) / max(input_size)) for side in input_size)
    return width, height


def starts(length: int, side: int) -> list[int]:
    """Where each tile begins along one axis. They are spread evenly, and overlap by a fifth or more."""
    count = 1 + max(0, math.ceil((length - side) / (side * (1 - _OVERLAP))))
    return [round(at * (length - side) / max(1, count - 1)) for at in range(count)]


def tiled(pipeline: Pipeline, frame: Pixels, size: tuple[int, int], min_score: float) -> Boxes:
    """Run on each tile, and on the whole frame for what is larger than a tile."""
    height, width = frame.shape[:2]
    if width <= size[0] and height <= size[1]:
        return pipeline(frame, min_score)
    views = [
        (left, top, min(left + size[0], width), min(top + size[1], height))
        for top in starts(height, size[1])
        for left in starts(width, size[0])
    ]
    views.append((0, 0, width, height))
    # A whole box that is too weak by itself must still be there to take the place of a strong sliver.
    found = Objects.stack([pipeline(frame[y1:y2, x1:x2], _WEAK_SHARE * min_score) for x1, y1, x2, y2 in views])
    windows = np.array(views, float)[found.pictures]
    near = abs(found.xyxy - (windows - np.tile(windows[:, :2], 2))) < max(2, _EDGE * max(size))
    is_cut = (near & (windows != (0, 0, width, height))).any(1)
    boxes = Boxes(found.xyxy + np.tile(windows[:, :2], 2), found.scores, found.labels)
    merged = _merged(boxes, found.pictures, windows, is_cut, np.array(views, float))
    return merged[merged.scores >= min_score]


def _merged(boxes: Boxes, views: np.ndarray, windows: Floats, is_cut: Bools, all_windows: Floats) -> Boxes:
    """One box for each object, however many views saw it.

    Two boxes are of one object if they come from different views and agree where both views can see.
    So a sliver joins its whole, and a child in front of an adult stays a box of its own.
    """
    xyxy, scores = boxes.xyxy.copy(), boxes.scores.copy()
    is_free, kept = np.ones(len(boxes), bool), []
    # Whole boxes come first, and those of tiles before the coarser ones of the whole frame.
    order = np.lexsort((-scores * np.where(views == len(all_windows) - 1, 0.7, 1), is_cut))
    by_view = [np.flatnonzero(views == view) for view in range(len(all_windows))]
    for at in order.tolist():
        if not is_free[at]:
            continue
        is_free[at] = False
        kept.append(at)
        meets = (all_windows[:, :2] < xyxy[at, 2:]).all(1) & (all_windows[:, 2:] > xyxy[at, :2]).all(1)
        for view in np.flatnonzero(meets).tolist():
            rows = by_view[view]
            if view == views[at] or not len(rows := rows[is_free[rows] & (boxes.labels[rows] == boxes.labels[at])]):
                continue
            low = np.tile(np.maximum(windows[at, :2], all_windows[view, :2]), 2)
            high = np.tile(np.minimum(windows[at, 2:], all_windows[view, 2:]), 2)
            fits = paired_iou(xyxy[at].clip(low, high), xyxy[rows].clip(low, high))
            if fits.max() > _SAME:
                other = rows[fits.argmax()]
                is_free[other], scores[at] = False, max(scores[at], scores[other])
                if is_cut[at]:  # No view saw it whole, so its parts together are the best box there is.
                    xyxy[at] = *np.minimum(xyxy[at, :2], xyxy[other, :2]), *np.maximum(xyxy[at, 2:], xyxy[other, 2:])
    rows = np.array(kept, np.intp)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    return Boxes(xyxy[rows], scores[rows], boxes.labels[rows])
