"""How a frame becomes network input, and network output becomes a box.

Training, export and every back end use these definitions and no others. They are part of
the model file's format: stored weights give wrong boxes under any change. For one target, a frame is first
brought to the *working size*: the largest that fits twice the finder's input. The finder sees that at half
size, centred on grey. The zoom network sees windows of it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from lowhawk.media.pictures import Pixels, resize
from lowhawk.runtime.architecture import Anchored, Design, FindZoom, Network

Number = TypeVar("Number", bound=Any)
"""A float, an array or a tensor: the box formulas use operators alone, so that they serve all three."""

Affine = Sequence[Sequence[float]]
"""A 2x3 map between continuous pixels."""

GREY = 114
WORKING_SCALE = 2
LARGEST_VALUE = 30.0
"""No offset or log size from a network counts for more, so that 2 to its power stays finite."""
LARGEST_LOG_SIZE = 6.0
"""The same for a finder's boxes."""
_LINEAR_FROM_CANVAS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def input_scale(design: Design) -> int:
    """How many times its main network's input a frame is held at."""
    return WORKING_SCALE if isinstance(design, FindZoom) else 1


def to_working_size(frame: Pixels, finder: Network) -> Pixels:
    """Scale a frame, keeping its shape, to sides that halve exactly. One that fits already is not copied."""
    height, width = frame.shape[:2]
    ratio = min(finder.width / width, finder.height / height)
    return resize(frame, WORKING_SCALE * (round(width * ratio) or 1), WORKING_SCALE * (round(height * ratio) or 1))


def finder_margins(working: Pixels, finder: Network) -> tuple[int, int]:
    """The grey columns to the left of a working frame in the finder's input, and the rows above it."""
    height, width = working.shape[:2]
    return (finder.width - width // WORKING_SCALE) // 2, (finder.height - height // WORKING_SCALE) // 2


def draw_finder_view(working: Pixels, canvas: Pixels, left: int, top: int) -> None:
    """Write a working frame at half size into `canvas`, leaving the margins as they are."""
    height, width = working.shape[0] // WORKING_SCALE, working.shape[1] // WORKING_SCALE
    cv2.resize(working, (width, height), canvas[top : top + height, left : left + width], interpolation=cv2.INTER_AREA)


def cell_stride(finder: Network) -> float:
    """The side of one cell of the finder's output, in working pixels."""
    return WORKING_SCALE * finder.width / finder.output.width


def dense_cells(rows: int, columns: int, split: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The column and row, in a grid `split` times finer, of each place in a dense network's flattened maps."""
    down, across, row, column = np.indices((split, split, rows, columns), np.float32).reshape(4, -1)
    return column * split + across, row * split + down


def cell_box(
    column: Number, row: Number, stride: float, dx: Number, dy: Number, log_w: Number, log_h: Number
) -> tuple[Number, Number, Number, Number]:
    """The corners that one cell of a network's output stands for. `stride` is a cell's side in pixels."""
    x, y = (column + 0.5 + dx) * stride, (row + 0.5 + dy) * stride
    half_w, half_h = 2.0**log_w * stride, 2.0**log_h * stride
    return x - half_w, y - half_h, x + half_w, y + half_h


def anchor_slots(design: Anchored) -> NDArray[np.float32]:
    """For each guess of the network, its anchor's centre, width and height and its cell's side: (5, guesses) pixels."""
    network, grids = design.network, []
    shapes, strides = network.shapes(), network.strides()
    for name, anchors in zip(network.layers[-1].sources, design.anchors, strict=True):
        anchor, row, column = np.indices((len(anchors), *shapes[name][1:])).reshape(3, -1)
        stride = np.full(len(anchor), strides[name])
        grids.append([(column + 0.5) * stride, (row + 0.5) * stride, *np.array(anchors)[anchor].T, stride])
    return np.concatenate(grids, 1, dtype=np.float32)


def anchor_box(coding: str, slot: Sequence[Number], codes: Sequence[Number]) -> tuple[Number, Number, Number, Number]:
    """The corners that four numbers stand for at one of `anchor_slots`.

    YOLO's centre stays within a cell's side of its cell's, and SSD's moves by shares of its anchor.
    """
    (x, y, width, height, stride), (dx, dy, log_w, log_h) = slot, codes
    if coding == "yolo":
        x, y = x + (2 / (1 + math.e**-dx) - 1) * stride, y + (2 / (1 + math.e**-dy) - 1) * stride
    else:
        x, y = x + dx * width / 2, y + dy * height / 2
    half_w, half_h = 2.0**log_w * width / 2, 2.0**log_h * height / 2
    return x - half_w, y - half_h, x + half_w, y + half_h


def zoom_window(x1: Number, y1: Number, x2: Number, y2: Number) -> tuple[Number, Number, Number, Number]:
    """The centre and half sides of the window that the zoom network gets for a box, in working pixels.

    It is about 1.8 times the box. Thin and tiny boxes get more, as their first guess is off by more.
    """
    width, height = x2 - x1, y2 - y1
    margin = 0.1 * (width + height) + 4
    return (x1 + x2) / 2, (y1 + y2) / 2, 0.6 * width + margin, 0.6 * height + margin


def window_box(
    window: Sequence[Number], x1: Number, y1: Number, x2: Number, y2: Number
) -> tuple[Number, Number, Number, Number]:
    """Corners in working pixels, from the zoom network's, which run from -1 to 1 across its window."""
    x, y, half_w, half_h = window
    return x + x1 * half_w, y + y1 * half_h, x + x2 * half_w, y + y2 * half_h


def window_transform(window: Sequence[Number], zoom: Network) -> Sequence[Sequence[Any]]:
    """The map from a point in the zoom network's input to the frame, for `sample`."""
    x, y, half_w, half_h = window
    return (2 * half_w / zoom.width, 0 * x, x - half_w), (0 * y, 2 * half_h / zoom.height, y - half_h)


def sample(frame: Pixels, transform: Affine, canvas: Pixels) -> None:
    """Fill `canvas` from `frame`, with grey beyond its edges. `transform` leads from canvas to frame."""
    (a, b, x), (c, d, y) = transform
    height, width = canvas.shape[:2]
    # OpenCV puts whole numbers at pixel centres, and lowhawk puts them at pixel edges.
    centred = np.array(((a, b, x + (a + b - 1) / 2), (c, d, y + (c + d - 1) / 2)))
    # OpenCV is twice as fast when it replicates the edge, which changes nothing if the edge isn't reached.
    is_inside = b == c == 0 and 1 < x < x + a * width < frame.shape[1] - 1 and 1 < y < y + d * height < len(frame) - 1
    border = cv2.BORDER_REPLICATE if is_inside else cv2.BORDER_CONSTANT
    cv2.warpAffine(frame, centred, (width, height), canvas, _LINEAR_FROM_CANVAS, border, (GREY, GREY, GREY))
