"""What the circuit and its driver agree on: registers, and the answer to a frame. See docs/fpga-hardware.md."""

from __future__ import annotations

import enum

import numpy as np

BEAT_BYTES = 8
HEAD_BITS, HEAD_STEP = 16, 1 / 512
HEAD_LOW = -(1 << HEAD_BITS - 1)
GUESS_VALUES = 5
"""A logit, and four numbers for the box."""
BEAT_VALUES = 8 * BEAT_BYTES // HEAD_BITS
BEST = np.dtype([("guess", "<u4"), ("logit", "<i4"), ("box", "<u2", 4)])
"""The answer of a core that picks. Guesses count by head, row, column and then anchor."""


class Register(enum.IntEnum):
    IDENTITY = 0x00
    BATCH = 0x04
    FRAMES = 0x08
    MEMORY = 0x0C
    FAULT = 0x10


def module_name(network: str) -> str:
    """Each of a model's networks is a core of its own, with its own ports."""
    return f"lowhawk_{network}"
