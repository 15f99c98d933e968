"""Remembering where the network goes most wrong in each frame, so as to show it those places again."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from lowhawk.boxes import Floats

_FADING = 0.9
_POWER = 1.5


class Mistakes:
    """`table` has a row for each example: the loss of its worst cell so far, and that cell's x and y."""

    def __init__(self, count: int) -> None:
        self.table = np.zeros((count, 3))

    def draw(self, count: int, rng: Generator) -> list[tuple[int, Floats]]:
        """Examples with their worst places, the worse the likelier. None are given before any is known."""
        totals = (self.table[:, 0] ** _POWER).cumsum()
        drawn = totals.searchsorted(rng.random(count if totals[-1] else 0) * totals[-1])
        return [(index, self.table[index, 1:].copy()) for index in drawn.tolist()]

    def blend(self, index: int, loss: float, memory: float) -> None:
        """Keep a running mean for the example as a whole, of which `memory` is the past's share."""
        known = self.table[index, 0]
        self.table[index, 0] = memory * known + (1 - memory) * loss if known else loss

    def note(self, index: int, loss: float, place: Floats, *, is_revisit: bool) -> None:
        """The worst of a view. One that held the known place replaces it, and any other has to be worse."""
        if is_revisit or loss > _FADING * self.table[index, 0]:
            self.table[index] = loss, *place
