"""Choosing each layer's parallelism, for the fastest streaming pipeline that fits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import Bounds, LinearConstraint, milp

from lowhawk.fpga import costs
from lowhawk.fpga.boards import Board, Resources, total
from lowhawk.fpga.integer import IntegerNetwork, interval
from lowhawk.fpga.interface import BEAT_BYTES
from lowhawk.fpga.units import Choices, Unit, slacks
from lowhawk.runtime.architecture import INPUT

_CLOSE_ENOUGH = 1.02
_WORTH = np.array([1, 0, 0.3, 0.3])
"""Of a board's whole LUTs, flip-flops, DSPs and BRAM. Hard blocks are faster and take less power than LUTs."""


@dataclass(frozen=True, slots=True)
class Pipeline:
    """A circuit for each layer, all working at once. The slowest sets `cycles`, the interval between pictures."""

    units: tuple[Unit, ...]
    cycles: int

    @property
    def estimate(self) -> Resources:
        return costs.SHELL + total(unit.estimate for unit in self.units)


class Solver:
    """For a model's networks together, which gives a pipeline for each.

    For a given interval between frames this is a knapsack with one choice for each layer. Bisection finds the shortest.
    """

    def __init__(self, networks: Sequence[IntegerNetwork], board: Board) -> None:
        self._networks, self._has = networks, np.array(astuple(board.has))
        self._layers = [
            (network, Choices(network, network.steps[name], board, slack))
            for network in networks
            for name, slack in slacks(network).items()
        ]
        self._least = max(network.runs * _input_cycles(network) for network in networks)

    def smallest(self) -> list[Pipeline]:
        """Whether they fit or not, for saying what is lacking."""
        return self._pipelines([min(own.within(math.inf), key=self._price) for _, own in self._layers])

    def fastest(self, room: Resources) -> list[Pipeline] | None:
        best, low = self.within(math.inf, room), float(self._least)
        while best and (high := interval(self._networks, [own.cycles for own in best])) > _CLOSE_ENOUGH * low:
            if faster := self.within(middle := math.sqrt(low * high), room):
                best = faster
            else:
                low = middle
        return best

    def within(self, cycles: float, room: Resources) -> list[Pipeline] | None:
        """The cheapest that are this fast."""
        ranked = (sorted(own.within(cycles / network.runs), key=self._price) for network, own in self._layers)
        if cycles < self._least or not all(options := list(map(_undominated, ranked))):
            return None
        units, shells = [unit for own in options for unit in own], total(costs.SHELL for _ in self._networks)
        taken = np.array([astuple(unit.estimate) for unit in units]).T
        rules = [
            LinearConstraint(block_diag(*(np.ones(len(own)) for own in options)), 1, 1),
            LinearConstraint(taken, ub=np.subtract(astuple(room), astuple(shells))),
        ]
        prices = [self._price(unit) for unit in units]
        found = milp(prices, integrality=1, bounds=Bounds(0, 1), constraints=rules, options={"mip_rel_gap": 0.01})
        return None if found.x is None else self._pipelines([units[at] for at in np.flatnonzero(found.x > 0.5)])

    def _price(self, unit: Unit) -> float:
        own = unit.estimate
        return float(_WORTH / self._has @ (own.lut, own.ff, own.dsp, own.bram36))

    def _pipelines(self, units: Sequence[Unit]) -> list[Pipeline]:
        rest, pipelines = iter(units), []
        for network in self._networks:
            own = tuple(itertools.islice(rest, len(network.working)))
            pipelines.append(Pipeline(own, max(_input_cycles(network), *(unit.cycles for unit in own))))
        return pipelines


def _input_cycles(network: IntegerNetwork) -> int:
    return math.prod(network.steps[INPUT].shape) // BEAT_BYTES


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
