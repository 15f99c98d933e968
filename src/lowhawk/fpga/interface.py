"""What the circuit and its driver agree on: registers, and the answer to a frame. See docs/fpga-hardware.md."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowhawk.runtime.architecture import Anchored, Dense

TOP = "lowhawk"
BEAT_BYTES = 8
HEAD_BITS, HEAD_STEP = 16, 1 / 512
HEAD_LOW = -(1 << HEAD_BITS - 1)
GUESS_VALUES = 5
"""A logit, and four numbers for the box."""
BEAT_VALUES = 8 * BEAT_BYTES // HEAD_BITS
BEST = np.dtype([("guess", "<u4"), ("logit", "<i4"), ("box", "<u2", 4)])
"""The answer for one target. Guesses count by head, row, column and then anchor."""


class Register(enum.IntEnum):
    IDENTITY = 0x00
    BATCH = 0x04
    FRAMES = 0x08
    MEMORY = 0x0C
    FAULT = 0x10


def answer_bytes(design: Anchored | Dense) -> int:
    if isinstance(design, Anchored):
        return BEST.itemsize
    channels, rows, columns = design.network.output
    return rows * columns * -(-channels // BEAT_VALUES) * BEAT_BYTES


class Answers:
    """Turns the accelerator's answer into the output that the model's graph would give.

    For one target that is right at the best guess alone, and every other logit is lower.
    """

    def __init__(self, design: Anchored | Dense) -> None:
        self._design, network, places = design, design.network, list[NDArray[Any]]()
        self._shape = network.output
        for name in network.layers[-1].sources if isinstance(design, Anchored) else ():
            channels, rows, columns = network.shapes()[name]
            own = np.arange(channels // GUESS_VALUES * rows * columns).reshape(-1, rows * columns)
            places.append(sum(map(len, places)) + own.T.ravel())
        self._places = np.concatenate(places or [np.empty(0)])

    def __call__(self, answer: NDArray[np.uint8]) -> NDArray[np.float32]:
        channels, rows, columns = self._shape
        if isinstance(self._design, Dense):
            codes = answer.view("<u2").reshape(1, rows, columns, -1)[..., :channels]
            return (codes.astype(np.float32) + HEAD_LOW) * np.float32(HEAD_STEP)
        best, output = answer.view(BEST)[0], np.full((1, *self._shape), -np.inf, np.float32)
        values = np.array([best["logit"], *best["box"]], np.float32)
        output[0, :, 0, self._places[best["guess"]]] = (values + HEAD_LOW) * HEAD_STEP
        return output
