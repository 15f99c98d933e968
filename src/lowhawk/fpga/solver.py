"""Choosing each layer's parallelism, for the fastest streaming pipeline that fits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import Bounds, LinearConstraint, milp

from lowhawk.fpga import costs
from lowhawk.fpga.boards import Board, Resources, total
from lowhawk.fpga.integer import IntegerNetwork
from lowhawk.fpga.interface import BEAT_BYTES
from lowhawk.fpga.units import Choices, Unit, slacks
from lowhawk.runtime.architecture import INPUT

_CLOSE_ENOUGH = 1.02
_WORTH = np.array([1, 0, 0.3, 0.3])
"""Of a board's whole LUTs, flip-flops, DSPs and BRAM. Hard blocks are faster and take less power than LUTs."""


@dataclass(frozen=True, slots=True)
class Pipeline:
    """A circuit for each layer, all working at once. The slowest sets `cycles`, the interval between frames."""

    units: tuple[Unit, ...]
    cycles: int

    @property
    def estimate(self) -> Resources:
        return costs.SHELL + total(unit.estimate for unit in self.units)


class Solver:
    """For a given interval this is a knapsack with one choice for each layer. Bisection finds the shortest."""

    def __init__(self, network: IntegerNetwork, board: Board) -> None:
        early = slacks(network)
        self._choices = [Choices(network, step, board, early[step.layer.name]) for step in network.working]
        self._has, self._least = np.array(astuple(board.has)), math.prod(network.steps[INPUT].shape) // BEAT_BYTES

    def smallest(self) -> Pipeline:
        """Whether it fits or not, for saying what is lacking."""
        return self._pipeline([min(own.within(math.inf), key=self._price) for own in self._choices])

    def fastest(self, room: Resources) -> Pipeline | None:
        best, low = self.within(math.inf, room), float(self._least)
        while best and best.cycles > _CLOSE_ENOUGH * low:
            if faster := self.within(middle := math.sqrt(low * best.cycles), room):
                best = faster
            else:
                low = middle
        return best

    def within(self, cycles: float, room: Resources) -> Pipeline | None:
        """The cheapest that is this fast."""
        options = [_undominated(sorted(own.within(cycles), key=self._price)) for own in self._choices]
        if cycles < self._least or not all(options):
            return None
        units = [unit for own in options for unit in own]
        taken = np.array([astuple(unit.estimate) for unit in units]).T
        rules = [
            LinearConstraint(block_diag(*(np.ones(len(own)) for own in options)), 1, 1),
            LinearConstraint(taken, ub=np.subtract(astuple(room), astuple(costs.SHELL))),
        ]
        prices = [self._price(unit) for unit in units]
        found = milp(prices, integrality=1, bounds=Bounds(0, 1), constraints=rules, options={"mip_rel_gap": 0.01})
        return None if found.x is None else self._pipeline([units[at] for at in np.flatnonzero(found.x > 0.5)])

    def _price(self, unit: Unit) -> float:
        own = unit.estimate
        return float(_WORTH / self._has @ (own.lut, own.ff, own.dsp, own.bram36))

    def _pipeline(self, units: Sequence[Unit]) -> Pipeline:
        return Pipeline(tuple(units), max(self._least, *(unit.cycles for unit in units)))


def _undominated(units: Sequence[Unit]) -> list[Unit]:
    """Of units in order of price, those that take less of something than each before them."""
    kept: list[Unit] = []
    for unit in units:
        own = unit.estimate
        if not any(
            k.estimate.lut <= own.lut and k.estimate.dsp <= own.dsp and k.estimate.bram36 <= own.bram36 for k in kept
        ):
            kept.append(unit)
    return kept
