"""What every back end offers: networks that run on one frame, and perhaps whole batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lowhawk.boxes import Boxes

Array = NDArray[Any]
FULL_REMEDY = "Stop what else runs on it, or give --device cpu."
BATCH_PIXELS = 64_000_000
BATCH_GROWTH = 4
"""A device prepares for batches of 1, and of each size this many times the last."""
_ANY_SIDE = 320


class Input(NamedTuple):
    """What a network takes. A side that may be any size is None."""

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]


class Engine(NamedTuple):
    """`precision` is None for other makers' models, if they run as they are."""

    backend: str
    precision: str | None


class Runner(Protocol):
    """A network with one input, ready to run on one thread at a time."""

    @property
    def input(self) -> Input: ...

    def __call__(self, batch: Array) -> Sequence[Array]:
        """The outputs, which are the caller's until the next call. Refilling one `batch` is fastest."""


class Batches(Protocol):
    """A device that takes many frames at once, from JPEG to boxes. Threads may share it."""

    @property
    def size(self) -> int:
        """The most frames that it takes at once. More are taken in parts."""

    def decode(self, jpegs: Sequence[bytearray]) -> Sequence[Any] | None:
        """Pictures on the device, or None if it refuses any."""

    def find(self, pictures: Sequence[Any], min_score: float) -> list[Boxes]:
        """In its own pictures or RGB arrays, of any sizes."""

    def pixels(self, picture: Any) -> Array:
        """Either kind of picture as an RGB array."""


class Runners(ABC):
    """Where a model's networks run.

    Attributes:
        is_shared: The model is large, so one runner on all the threads serves every frame. That is
            nearly as fast as one for each thread, in a fraction of the memory.
        int8_speedup: How many times as fast as float int8 was here, if both were timed.
        description: The back end, and any other that runs the last layers.
        has_all_cells: A finder's whole map comes back, and not only its best cell.
        engine: What was chosen, which is None for an accelerator.
        gpu: None on the CPU. Else the GPU's UUID, or "" if that is unknown.
    """

    description: str
    precision: str | None
    is_shared: bool = False
    int8_speedup: float | None = None
    has_all_cells: bool = True
    gpu: str | None = None
    engine: Engine | None = None
    batches: Batches | None = None

    @abstractmethod
    def runners(self) -> Mapping[str, Runner]:
        """A runner for each network, for one more thread."""


def blank_input(runner: Runner) -> Array:
    sides = [side or (_ANY_SIDE if at else 1) for at, side in enumerate(runner.input.shape)]
    return np.zeros(sides, runner.input.dtype)
