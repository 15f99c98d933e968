"""Instance masks as COCO's run lengths. pycocotools draws and overlaps them, and trusts what this module checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from lowhawk.boxes import Floats

Rle = dict[str, Any]

UNFILLED = "has run lengths that don't fill its picture. Encode the mask again"
_AT_ONCE, _MOST_DIGITS = 250, 7
MAX_MASK_PIXELS = 500_000_000
_MOST_OUTLINE_PIXELS = 5_000_000


def encode(outline: object, size: tuple[int, int] | None) -> Rle:
    """A mask from COCO's polygons or either kind of run lengths. Raises ValueError with the cause.

    Run lengths in text are passed on as they are, and must go through `are_whole` before any other use.
    """
    if isinstance(outline, dict):
        return _from_runs(outline, size)
    if not isinstance(outline, list) or not outline:
        raise ValueError("has no mask. Give it a polygon or run lengths, or score boxes")
    if size is None:
        raise ValueError("has a polygon, but its picture's size is unknown. Give --images or --image-size")
    _check_size(*size)
    try:
        parts = outline if isinstance(outline[0], list) else [outline]
        polygons = [np.array(part, np.float64).reshape(-1, 2) for part in parts]
    except (ValueError, TypeError, OverflowError):
        raise ValueError("has a broken polygon. Give lists of x, y, x, y and so on") from None
    # pycocotools visits every pixel of an outline, and takes two points for a box.
    length = sum(2 * abs(polygon[:1]).sum() + 2 * abs(polygon[1:] - polygon[:-1]).sum() for polygon in polygons)
    if not length <= _MOST_OUTLINE_PIXELS:
        raise ValueError(f"has a polygon that is not finite, or over {_MOST_OUTLINE_PIXELS:,} pixels long. Correct it")
    if not (drawn := [polygon.ravel().tolist() for polygon in polygons if len(polygon) > 2]):
        return _from_runs({"size": size[::-1], "counts": [size[0] * size[1]]}, size)
    masks = coco_mask.frPyObjects(drawn, size[1], size[0])
    return dict(coco_mask.merge(masks) if masks[1:] else masks[0])


def _from_runs(outline: Rle, size: tuple[int, int] | None) -> Rle:
    try:
        height, width = map(int, outline["size"])
        counts = outline["counts"]
        runs = counts.encode("ascii") if isinstance(counts, str) else np.array(counts, np.int64).ravel()
    except (KeyError, ValueError, TypeError, OverflowError):
        raise ValueError("has broken run lengths. Give size as [height, width], and counts as COCO writes") from None
    _check_size(width, height)
    if size not in (None, (width, height)):
        raise ValueError("has a {}x{} mask in a {}x{} picture. Scale it".format(width, height, *size or ()))
    if isinstance(runs, bytes):
        return {"size": [height, width], "counts": runs}
    if runs.min(initial=0) < 0 or runs.max(initial=0) > width * height or runs.sum() != width * height:
        raise ValueError(UNFILLED)
    return dict(coco_mask.frPyObjects({"size": [height, width], "counts": runs.tolist()}, height, width))


def are_whole(masks: Sequence[Rle]) -> NDArray[np.bool_]:
    """Whether each one's runs fill its picture exactly."""
    return _in_batches(_are_whole, masks).astype(bool)


def _are_whole(masks: Sequence[Rle]) -> NDArray[np.bool_]:
    """COCO's text has signed numbers in 5-bit digits, each from the fourth on relative to the last but one."""
    texts = [mask["counts"] or b"\x7f" for mask in masks]
    ends = np.cumsum(list(map(len, texts))) - 1
    digits = np.frombuffer(b"".join(texts), np.uint8) - np.uint8(48)
    is_last = digits < 32
    is_whole = is_last[ends]
    is_whole[ends.searchsorted(np.flatnonzero(digits > 63))] = False
    is_last[ends] = True
    lasts = np.flatnonzero(is_last)
    lengths, bounds = np.diff(lasts, prepend=-1), np.append(0, lasts.searchsorted(ends) + 1)
    runs = (digits[lasts].astype(np.int64) & 15) - (digits[lasts] & 16)
    longer = np.flatnonzero(lengths > 1)
    for place in range(1, _MOST_DIGITS):
        runs[longer] = runs[longer] * 32 + (digits[lasts[longer] - place] & 31)
        longer = longer[lengths[longer] > place + 1]
    runs[longer] = -MAX_MASK_PIXELS - 1
    # Within a mask, the runs at odd places add up, as do those at even places but the first.
    firsts, sums = runs[bounds[:-1]], np.zeros(len(runs) + 2, np.int64)
    runs[bounds[:-1]] = 0
    sums[2::2], sums[3::2] = runs[::2].cumsum(), runs[1::2].cumsum()
    starts = np.repeat(bounds[:-1], np.diff(bounds))
    runs = sums[2:] - sums[starts + (np.arange(len(runs)) - starts) % 2]
    runs[bounds[:-1]] = firsts
    pixels = [mask["size"][0] * mask["size"][1] for mask in masks]
    is_whole &= np.maximum.reduceat(runs.view(np.uint64), bounds[:-1]) <= MAX_MASK_PIXELS  # Negative ones are huge.
    return np.asarray(is_whole & (np.add.reduceat(runs, bounds[:-1]) == pixels))


def _in_batches(work: Callable[[list[Rle]], Any], masks: Sequence[Rle]) -> NDArray[Any]:
    return np.concatenate([work(list(masks[start : start + _AT_ONCE])) for start in range(0, len(masks), _AT_ONCE)])


def _check_size(width: int, height: int) -> None:
    if min(width, height) < 1 or width * height > MAX_MASK_PIXELS:
        raise ValueError(f"has a {width}x{height} mask. Give one of 1 to {MAX_MASK_PIXELS:,} pixels")


def mask_areas(masks: Sequence[Rle]) -> Floats:
    return _in_batches(coco_mask.area, masks).astype(np.float64)


def mask_corners(masks: Sequence[Rle]) -> Floats:
    boxes = _in_batches(coco_mask.toBbox, masks)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def mask_ious(first: NDArray[Any], is_crowd: Sequence[bool] | NDArray[Any], second: NDArray[Any]) -> Floats:
    """(first, second) IoUs. Against a crowd, it is the share of the second mask that lies in it."""
    return np.asarray(coco_mask.iou(list(second), list(first), [int(flag) for flag in is_crowd])).T
