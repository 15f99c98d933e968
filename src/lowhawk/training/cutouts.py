"""Targets cut out of their frames, to paste into other scenes."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from lowhawk.boxes import Floats
from lowhawk.media.pictures import Pixels

_SMALLEST_SIDE = 10
_MATTE_SIDE = 56
_DIFFERENT_LEVELS = 26


@dataclass(frozen=True, slots=True)
class Cutout:
    """The pixels inside a target's box, and how far each belongs to the target (0 to 255)."""

    pixels: Pixels
    matte: Pixels


def cut_out(frame: Pixels, box: Floats) -> Cutout | None:
    """Separate a target from its ground with GrabCut. None if it is tiny or doesn't come away whole."""
    x1, y1, x2, y2 = box.round().astype(int).tolist()
    width, height = x2 - x1, y2 - y1
    if min(width, height) < _SMALLEST_SIDE:
        return None
    scale = min(1.0, _MATTE_SIDE / max(width, height))
    w, h, rim = max(4, round(width * scale)), max(4, round(height * scale)), 6
    reach = round(rim / scale)
    padded = cv2.getRectSubPix(frame, (width + 2 * reach, height + 2 * reach), ((x1 + x2 - 1) / 2, (y1 + y2 - 1) / 2))
    patch = cv2.resize(padded, (w + 2 * rim, h + 2 * rim), interpolation=cv2.INTER_AREA)
    kinds = np.zeros(patch.shape[:2], np.uint8)
    cv2.setRNGSeed(0)
    cv2.grabCut(patch, kinds, (rim, rim, w, h), np.zeros((1, 65)), np.zeros((1, 65)), 2, cv2.GC_INIT_WITH_RECT)
    return _if_whole(frame[y1:y2, x1:x2], kinds[rim:-rim, rim:-rim] & 1)


def cut_from_background(frame: Pixels, box: Floats, background: Pixels) -> Cutout | None:
    """The same for a fixed camera, where the target is what differs from the empty scene."""
    x1, y1, x2, y2 = box.round().astype(int).tolist()
    is_cut = min(x1, y1) <= 1 or x2 >= frame.shape[1] - 1 or y2 >= len(frame) - 1
    if is_cut or min(x2 - x1, y2 - y1) < _SMALLEST_SIDE:
        return None
    differs = cv2.absdiff(frame[y1:y2, x1:x2], background[y1:y2, x1:x2]).max(2) > _DIFFERENT_LEVELS
    found = cv2.medianBlur(differs.astype(np.uint8), 3)
    return _if_whole(frame[y1:y2, x1:x2], cv2.morphologyEx(found, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)))


def _if_whole(pixels: Pixels, found: np.ndarray) -> Cutout | None:
    if found.mean() < 0.2 or found.any(1).mean() < 0.8 or found.any(0).mean() < 0.65:
        return None
    matte = cv2.GaussianBlur(cv2.resize(found * 255, pixels.shape[1::-1]), (3, 3), 0.7)
    return Cutout(pixels.copy(), np.asarray(matte, np.uint8))
