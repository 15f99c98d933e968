"""The adapters that come with lowhawk."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import msgspec
import numpy as np

from lowhawk.runtime.foreign.adapter import Adapter, corners
from lowhawk.runtime.runners import Array

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_END_TO_END_COLUMNS = (6, 6 + 32, 6 + 3 * 17)  # Plain, with masks, and with poses.
_LARGEST_FRACTION = 4
_LARGEST_LOG_SIZE = 20


def _cell_counts(width: int, height: int) -> list[int]:
    """How many cells each usual feature pyramid has."""
    return [sum(-(-width // stride) * -(-height // stride) for stride in strides) for strides in _STRIDES]


def _misfit(output: Array, expected: str) -> ValueError:
    return ValueError(f"its output has shape {output.shape}, where {expected} was expected")


def _table(outputs: Sequence[Array]) -> Array:
    """The output with three axes, without the first. Models of masks have another."""
    if (table := next((output for output in outputs if output.ndim == 3), None)) is None:
        raise _misfit(outputs[0], "one of three axes")
    return np.asarray(table[0], np.float32)


def _in_pixels(xyxy: Array, width: int, height: int) -> Array:
    """Ultralytics' TFLite exports give fractions of the input, and its others give pixels."""
    return xyxy * np.array((width, height) * 2, np.float32) if xyxy.max(initial=0) <= _LARGEST_FRACTION else xyxy


class YoloV8(Adapter):
    """Also v9, 11, 12, and v5 as the `ultralytics` package exports it."""

    def decode(self, outputs: Sequence[Array], width: int, height: int) -> tuple[Array, Array]:
        table = _table(outputs)
        if table.shape[1] not in _cell_counts(width, height) or len(table) < 5:
            raise _misfit(table[None], f"(1, 4 + classes, {_cell_counts(width, height)[0]})")
        xyxy = _in_pixels(corners(table[:2].T, table[2:4].T), width, height)
        return xyxy, table[4:][: len(self.classes) or None].T


class YoloV5(Adapter):
    def decode(self, outputs: Sequence[Array], width: int, height: int) -> tuple[Array, Array]:
        table = _table(outputs)
        if len(table) / 3 not in _cell_counts(width, height) or table.shape[1] < 6:
            raise _misfit(table[None], f"(1, {3 * _cell_counts(width, height)[0]}, 5 + classes)")
        xyxy = _in_pixels(corners(table[:, :2], table[:, 2:4]), width, height)
        return xyxy, table[:, 4:5] * table[:, 5:][:, : len(self.classes) or None]


class Yolo26(Adapter):
    """End to end: also v10, and any Ultralytics export with `nms=True`."""

    overlap = None

    def decode(self, outputs: Sequence[Array], width: int, height: int) -> tuple[Array, Array]:
        table = _table(outputs)
        labels = table[:, 5].round().astype(np.intp) if table.shape[1] in _END_TO_END_COLUMNS else None
        if labels is None or labels.min(initial=0) < 0 or abs(table[:, 5] - labels).max(initial=0) > 0.45:
            raise _misfit(table[None], "(1, boxes, 6) with a class number last")
        if labels.max(initial=0) >= len(self.classes):
            raise ValueError(f"it gives class {labels.max(initial=0)}, and has {len(self.classes)} names. See --names")
        scores = np.zeros((len(table), len(self.classes)), np.float32)
        scores[np.arange(len(table)), labels] = table[:, 4]
        return _in_pixels(table[:, :4], width, height), scores


class YoloX(Adapter):
    """As Megvii's `export_onnx.py` writes it, from version 0.1.1: raw pixels in, and undecoded cells out."""

    fit, colour, scale = "corner", "bgr", 1.0

    def decode(self, outputs: Sequence[Array], width: int, height: int) -> tuple[Array, Array]:
        table, counts = _table(outputs), _cell_counts(width, height)
        if len(table) not in counts or table.shape[1] < 6:
            raise _misfit(table[None], f"(1, {counts[0]}, 5 + classes)")
        cells, strides = _pyramid(width, height, _STRIDES[counts.index(len(table))])
        if table[:, 0].max() > width / 2:  # It was exported with --decode_in_inference.
            xyxy = corners(table[:, :2], table[:, 2:4])
        else:
            sides = np.exp(np.minimum(table[:, 2:4], _LARGEST_LOG_SIZE))
            xyxy = corners((table[:, :2] + cells) * strides, sides * strides)
        return xyxy, table[:, 4:5] * table[:, 5:]


class FastestDet(Adapter):
    """Its score is the geometric blend of objectness and class that its own code uses, as is its threshold."""

    fit, colour, min_score = "stretch", "bgr", 0.65

    def decode(self, outputs: Sequence[Array], width: int, height: int) -> tuple[Array, Array]:
        if (maps := outputs[0]).ndim != 4 or maps.shape[1] < 6 or maps.shape[2:] != (height // 16, width // 16):
            raise _misfit(maps, f"(1, 5 + classes, {height // 16}, {width // 16})")
        table = maps.reshape(maps.shape[1], -1).T
        cells, strides = _pyramid(width, height, (16,))
        sides = (0.5 + 0.5 * np.tanh(table[:, 3:5] / 2)) * (width, height)
        return corners((np.tanh(table[:, 1:3]) + cells) * strides, sides), table[:, :1] ** 0.6 * table[:, 5:] ** 0.4


class HubCard(msgspec.Struct, frozen=True):
    """What a converted hub model says of itself. It takes frames with a short side of `short`, within `long`."""

    source: str
    classes: tuple[str, ...]
    short: int
    long: int
    min_score: float


HUB_KEY = "lowhawk.hub"


class Hub(Adapter):
    """A hub model as `lowhawk.hub` converts it: bytes in, and each query's centre, sides and scores out."""

    fit, antialias, overlap = "stretch", True, None

    def __init__(self, card: HubCard) -> None:
        self._card, self.classes, self.min_score = card, card.classes, card.min_score

    def input_size(self, frame_width: int, frame_height: int) -> tuple[int, int]:
        sides = frame_width, frame_height
        ratio = min(self._card.short / min(sides), self._card.long / max(sides))
        width, height = (16 * max(2, round(side * ratio / 16)) for side in sides)  # Some models need whole patches.
        return width, height

    def decode(self, outputs: Sequence[Array], width: int, height: int) -> tuple[Array, Array]:
        table = _table(outputs)
        return corners(table[:, :2], table[:, 2:4]) * ((width, height) * 2), table[:, 4:]


@functools.lru_cache(16)
def _pyramid(width: int, height: int, strides: tuple[int, ...]) -> tuple[Array, Array]:
    """Each cell's (column, row), and its (1,) stride, level by level."""
    levels = [np.indices((-(-height // stride), -(-width // stride))).reshape(2, -1)[::-1].T for stride in strides]
    each = np.repeat(strides, [len(level) for level in levels])[:, None]
    return np.concatenate(levels).astype(np.float32), each.astype(np.float32)


FAMILIES: dict[str, type[Adapter]] = {
    "yolov5": YoloV5,
    "yolov8": YoloV8,
    "yolo11": YoloV8,
    "yolo26": Yolo26,
    "yolox": YoloX,
    "fastestdet": FastestDet,
}
