"""What someone's clothes look like: their colours from top to bottom. It holds nothing of a face."""

from __future__ import annotations

import functools

import cv2
import numpy as np
from numpy.typing import NDArray

from lowhawk.boxes import Floats
from lowhawk.media.pictures import Pixels

_WIDTH, _HEIGHT, _BANDS = 12, 36, 6
_INSET = 0.12, 0.12, -0.12, -0.05
_LEVELS, _HUES = 6, 8
_GREY, _VIVID = 4.0, 60.0
_BINS = _LEVELS + 2 * _HUES
_CENTRED = np.tile(np.exp(-0.5 * (np.linspace(-0.5, 0.5, _WIDTH, dtype=np.float32) / 0.3) ** 2), _HEIGHT // _BANDS)


def describe(pixels: Pixels, xyxy: Floats) -> Floats:
    """A unit vector for each box. The product of two is near 1 for clothes that look alike."""
    crops = np.empty((len(xyxy), _HEIGHT, _WIDTH, 3), np.uint8)
    sides = (xyxy[:, 2:] - xyxy[:, :2])[:, (0, 1, 0, 1)]
    inner = (xyxy + sides * _INSET + 0.5).clip(0, (pixels.shape[1] - 1, len(pixels) - 1) * 2)
    for crop, (x1, y1, x2, y2) in zip(crops, inner.astype(int).tolist(), strict=True):
        cv2.resize(pixels[y1 : max(y1, y2) + 1, x1 : max(x1, x2) + 1], (_WIDTH, _HEIGHT), crop)
    coarse = (crops >> 3).reshape(-1, len(_CENTRED), 3).astype(np.uint16)
    shares = _shares().take(coarse[..., 0] << 10 | coarse[..., 1] << 5 | coarse[..., 2], 0)
    counts = (_CENTRED @ shares).reshape(len(crops), _BANDS * _BINS).astype(float)
    unit: Floats = np.sqrt(counts / counts.sum(1, keepdims=True))
    return unit


@functools.cache
def _shares() -> NDArray[np.float32]:
    """How each 15-bit colour is shared among the nearest greys, and the nearest hues in dark and in light."""
    red, green, blue = 8 * np.indices((32, 32, 32)).reshape(3, -1, 1) + 3.5
    light = (red + green + blue) / 765
    colour = ((red - green) + 0.577j * (red + green - 2 * blue)) / (light + 0.5)
    vivid = ((np.abs(colour) - _GREY) / (_VIVID - _GREY)).clip(0, 1)
    greys = (1 - np.abs(light * (_LEVELS - 1) - np.arange(_LEVELS))).clip(0)
    turns = np.angle(colour) / (2 * np.pi) - np.arange(_HUES) / _HUES
    hues = vivid * (1 - _HUES * np.abs(turns - turns.round())).clip(0)
    return np.hstack(((1 - 0.7 * vivid) * greys, hues * (1 - light), hues * light), dtype=np.float32)
