"""Instance masks as COCO's run lengths. pycocotools draws and overlaps them, and trusts what this module checks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from lowhawk.boxes import Floats

Rle = dict[str, Any]

MAX_MASK_PIXELS = 500_000_000
_MOST_OUTLINE_PIXELS = 5_000_000


def encode(outline: object, size: tuple[int, int] | None) -> Rle:
    """A checked mask from COCO's polygons or either kind of run lengths. Raises ValueError with the cause."""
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
    length = sum(abs(np.diff(polygon, axis=0, prepend=0, append=0)).sum() for polygon in polygons)
    if not length <= _MOST_OUTLINE_PIXELS:
        raise ValueError(f"has a polygon that is not finite, or over {_MOST_OUTLINE_PIXELS:,} pixels long. Correct it")
    if not (drawn := [polygon.ravel().tolist() for polygon in polygons if len(polygon) > 2]):
        return _from_runs({"size": size[::-1], "counts": [size[0] * size[1]]}, size)
    return dict(coco_mask.merge(coco_mask.frPyObjects(drawn, size[1], size[0])))


def _from_runs(outline: Rle, size: tuple[int, int] | None) -> Rle:
    try:
        height, width = map(int, outline["size"])
        counts = outline["counts"]
        runs = _unpacked(counts) if isinstance(counts, str) else np.array(counts, np.int64).ravel()
    except (KeyError, ValueError, TypeError, OverflowError):
        raise ValueError("has broken run lengths. Give size as [height, width], and counts as COCO writes") from None
    _check_size(width, height)
    if size not in (None, (width, height)):
        raise ValueError("has a {}x{} mask in a {}x{} picture. Scale it".format(width, height, *size or ()))
    if runs.min(initial=0) < 0 or runs.max(initial=0) > width * height or runs.sum() != width * height:
        raise ValueError(f"has run lengths that don't fill its {width}x{height} picture. Encode the mask again")
    return dict(coco_mask.frPyObjects({"size": [height, width], "counts": runs.tolist()}, height, width))


def _unpacked(text: str) -> NDArray[np.int64]:
    """COCO's text form: signed numbers in 5-bit digits, each from the fourth on relative to the last but one."""
    digits = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - 48
    lasts = np.flatnonzero(digits < 32)
    lengths = np.diff(lasts, prepend=-1)
    if lengths.max() > 7 or lengths.sum() != len(digits) or digits.min() < 0 or digits.max() > 63:
        raise ValueError
    firsts = lasts - lengths + 1
    runs = np.add.reduceat((digits & 31) << 5 * (np.arange(len(digits)) - np.repeat(firsts, lengths)), firsts)
    runs -= (digits[lasts] >> 4) << 5 * lengths
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return np.asarray(runs)


def _check_size(width: int, height: int) -> None:
    if min(width, height) < 1 or width * height > MAX_MASK_PIXELS:
        raise ValueError(f"has a {width}x{height} mask. Give one of 1 to {MAX_MASK_PIXELS:,} pixels")


def mask_area(mask: Rle) -> float:
    return float(coco_mask.area(mask))


def mask_corners(mask: Rle) -> tuple[float, float, float, float]:
    x, y, width, height = coco_mask.toBbox(mask).tolist()
    return x, y, x + width, y + height


def mask_ious(first: NDArray[Any], is_crowd: Sequence[bool] | NDArray[Any], second: NDArray[Any]) -> Floats:
    """(first, second) IoUs. Against a crowd, it is the share of the second mask that lies in it."""
    return np.asarray(coco_mask.iou(list(second), list(first), [int(flag) for flag in is_crowd])).T
