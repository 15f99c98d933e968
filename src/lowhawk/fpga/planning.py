"""Choosing between a streaming pipeline and a shared engine, or saying why neither fits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple

from lowhawk.errors import LowhawkError
from lowhawk.fpga.boards import Board, Resources, total
from lowhawk.fpga.integer import IntegerNetwork, interval
from lowhawk.fpga.program import LANES, Program, program_for
from lowhawk.fpga.solver import Pipeline, Solver

Plan = Pipeline | Program
ENGINES = "auto", "streaming", "shared"


def choose_plans(
    networks: Sequence[IntegerNetwork], board: Board, engine: str, cycles: float | None, room: Resources
) -> Sequence[Plan]:
    """One for each network: the fastest within `room`, or the smallest that take no more than `cycles` for a frame."""
    fitting: list[Sequence[Plan]] = []
    lacks = []

    def needs(plans: Sequence[Plan]) -> str:
        return " and ".join(total(own.estimate for own in plans).over(room))

    def time(plans: Sequence[Plan]) -> int:
        return interval(networks, [own.cycles for own in plans])

    if engine != "shared":
        solver = Solver(networks, board)
        if pipelines := (cycles and solver.within(cycles, room)) or solver.fastest(room):
            fitting.append(pipelines)
        else:
            smallest = solver.smallest()
            units = [unit for own in smallest for unit in own.units]
            worst = max(units, key=lambda own: own.estimate.bram36 / room.bram36 + own.estimate.lut / room.lut).name
            lacks.append(f"The smallest pipeline needs {needs(smallest)}, the most for the layer {worst}.")
    # A pipeline that only just fits may be slower than one engine.
    if engine != "streaming" and not (fitting and cycles and time(fitting[0]) <= cycles):
        share = Resources(*(own // len(networks) for own in astuple(room)))
        sizes = [[program_for(network, board, lanes, share) for network in networks] for lanes in LANES]
        fitting += [programs for programs in sizes if not needs(programs)]
        passes = [own for program in sizes[-1] for own in program.passes]
        widest = max(passes, key=lambda own: own.scan.ring_words).stretch.layer
        lacks.append(f"The smallest shared engine needs {needs(sizes[-1])}. The layer {widest} has the longest rows.")
    if not fitting:
        other = "--engine shared, " * (engine == "streaming") + "--board ultra96, " * (board.name != "ultra96")
        raise LowhawkError(
            f"The network doesn't fit the {board.name}. {' '.join(lacks)} Try {other}a smaller --size in training, "
            "fewer bits, or `lowhawk compress`."
        )
    if time(fastest := min(fitting, key=time)) > (cycles or math.inf):
        raise LowhawkError(
            f"The fastest circuit that fits the {board.name} would give {1e6 * board.mhz / time(fastest):,.1f} FPS "
            f"at {board.mhz:g} MHz, by prediction. Lower --min-fps, or train a smaller model."
        )
    return [own for own in fitting if time(own) <= cycles][-1] if cycles else fastest
