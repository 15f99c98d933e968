"""How another maker's network is fed and read."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from lowhawk.boxes import Boxes
from lowhawk.media.pictures import Pixels, resize
from lowhawk.runtime.fitting import Canvas, Fit
from lowhawk.runtime.runners import Array, Runner
from lowhawk.runtime.suppress import best_rows, suppress


class Adapter(ABC):
    """Subclass it for a family of models: set the attributes that differ, and write `decode`.

    The input's size, type and order of axes come from the file.

    Attributes:
        classes: Their names. Without them, they come from the file or from the user.
        scale: A float input is (pixel * scale - mean) / deviation, with channels in the order of `colour`.
        antialias: Shrink large frames smoothly. Otherwise it is one bilinear step, as most makers train with.
        overlap: The IoU for non-maximum suppression, or None if the network needs none.
        min_score: The least score of a box, unless the user gives one.
    """

    classes: Sequence[str] = ()
    fit: Fit = "centred"
    padding: int = 114
    colour: Literal["rgb", "bgr"] = "rgb"
    scale: float = 1 / 255
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    deviation: tuple[float, float, float] = (1.0, 1.0, 1.0)
    antialias: bool = False
    overlap: float | None = 0.45
    min_score: float = 0.25

    def input_size(self, frame_width: int, frame_height: int) -> tuple[int, int]:
        """The width and height to give a network that takes any."""
        return 640, 640

    @abstractmethod
    def decode(self, outputs: Sequence[Array], width: int, height: int) -> tuple[Array, Array]:
        """(n, 4) corners in pixels of the `width` by `height` input, and (n, classes) scores from 0 to 1.

        `outputs` are the network's, each with its batch axis. Raise ValueError if they are not this family's.
        """


def corners(centres: Array, sides: Array) -> Array:
    return np.concatenate((centres - sides / 2, centres + sides / 2), 1)


class ForeignPipeline:
    """Turns RGB frames into boxes. It owns its runner's buffers, so each thread needs its own."""

    def __init__(self, adapter: Adapter, runner: Runner) -> None:
        self._adapter, self._run = adapter, runner
        shape = runner.input.shape
        if len(shape) != 4 or shape[0] not in (1, None) or 3 not in (shape[1], shape[3]):
            raise ValueError(f"its input has shape {shape}, which is not one picture of 3 channels")
        self._is_planar = shape[1] == 3
        self._fixed = shape[3:1:-1] if self._is_planar else shape[2:0:-1]
        self._size = 0, 0
        axes = (3, 1, 1) if self._is_planar else (3,)
        self._gain, self._shift = (
            (np.array(own) / adapter.deviation).astype(np.float32).reshape(axes)
            for own in (adapter.scale, adapter.mean)
        )
        if len(set(adapter.deviation)) == 1:  # One number is several times faster than three.
            self._gain = self._gain.ravel()[0]

    def size_for(self, frame_width: int, frame_height: int) -> tuple[int, int]:
        width, height = self._fixed
        return (width, height) if width and height else self._adapter.input_size(frame_width, frame_height)

    def __call__(self, frame: Pixels, min_score: float) -> Boxes:
        outputs, size = self.run(frame)
        xyxy, by_class = self._adapter.decode(outputs, *size)
        scores = by_class.max(1)
        rows = best_rows(np.flatnonzero(scores >= min_score), scores)
        found = self._canvas.to_frame(xyxy[rows])
        return suppress(found, scores[rows], by_class[rows].argmax(1), self._adapter.overlap)

    def run(self, frame: Pixels) -> tuple[Sequence[Array], tuple[int, int]]:
        """The network's outputs, and the size of its input."""
        adapter = self._adapter
        if (size := self.size_for(frame.shape[1], len(frame))) != self._size:
            self._size, self._canvas = size, Canvas(*size, adapter.fit, adapter.padding)
            shape = (1, 3, *size[::-1]) if self._is_planar else self._canvas.batch.shape
            self._batch = np.empty(shape, self._run.input.dtype)
        place = self._canvas.place_for(frame)
        if adapter.antialias:
            resize(frame, place.shape[1], len(place), place)
        else:
            cv2.resize(frame, place.shape[1::-1], place)
        if adapter.colour == "bgr":
            cv2.cvtColor(place, cv2.COLOR_RGB2BGR, place)
        pixels = self._canvas.batch.transpose(0, 3, 1, 2) if self._is_planar else self._canvas.batch
        if self._batch.dtype == np.uint8:
            self._batch[:] = pixels
        else:
            np.multiply(pixels, self._gain, out=self._batch, dtype=np.float32, casting="same_kind")
            if any(adapter.mean):
                self._batch -= self._shift
        return self._run(self._batch), size
