"""From an integer network to a plan that fits a board, and from that to Verilog."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass

from lowhawk.errors import LowhawkError
from lowhawk.fpga.boards import Board, Resources
from lowhawk.fpga.integer import IntegerNetwork
from lowhawk.fpga.manifest import Manifest
from lowhawk.fpga.program import LANES, Program, program_for
from lowhawk.fpga.solver import Pipeline, Solver

Plan = Pipeline | Program
ENGINES = "auto", "streaming", "shared"


@dataclass(frozen=True, slots=True)
class Circuit:
    """`parts` maps the name of each layer, or "engine", to its module's."""

    verilog: str
    manifest: Manifest
    parts: dict[str, str]


def choose_plan(network: IntegerNetwork, board: Board, engine: str, cycles: float | None, room: Resources) -> Plan:
    """The fastest within `room`, or the smallest that takes no more than `cycles`."""
    fitting: list[Plan] = []
    lacks = []
    if engine != "shared":
        solver = Solver(network, board)
        if pipeline := (cycles and solver.within(cycles, room)) or solver.fastest(room):
            fitting.append(pipeline)
        else:
            smallest = solver.smallest()
            worst = max(smallest.units, key=lambda own: own.estimate.bram36 / room.bram36 + own.estimate.lut / room.lut)
            needs = " and ".join(smallest.estimate.over(room))
            lacks.append(f"The smallest streaming pipeline needs {needs}, the most for the layer {worst.name}.")
    if engine == "shared" or (engine == "auto" and not fitting):
        programs = [program_for(network, board, lanes, room) for lanes in LANES]
        fitting += [own for own in programs if not own.estimate.over(room)]
        widest = max(programs[-1].passes, key=lambda own: own.scan.ring_words).stretch.layer
        needs = " and ".join(programs[-1].estimate.over(room))
        lacks.append(f"The smallest shared engine needs {needs}. The layer {widest} has the longest rows to hold.")
    if not fitting:
        other = "--engine shared, " * (engine == "streaming") + "--board ultra96, " * (board.name != "ultra96")
        raise LowhawkError(
            f"The network doesn't fit the {board.name}. {' '.join(lacks)} Try {other}a smaller --size in training, "
            "fewer bits, or `lowhawk compress`."
        )
    fastest = min(fitting, key=lambda own: own.cycles)
    if fastest.cycles > (cycles or math.inf):
        raise LowhawkError(
            f"The fastest circuit that fits the {board.name} gives {1e6 * board.mhz / fastest.cycles:,.1f} FPS at "
            f"{board.mhz:g} MHz, in {fastest.cycles:,} cycles a frame. Lower --min-fps, or train a smaller model."
        )
    return [own for own in fitting if own.cycles <= cycles][-1] if cycles else fastest


def generate(network: IntegerNetwork, plan: Plan, board: Board, model: str, answer_bytes: int) -> Circuit:
    """`model` is its file's fingerprint."""
    from lowhawk.fpga.rtl.shared import build_engine
    from lowhawk.fpga.rtl.shell import Shell
    from lowhawk.fpga.rtl.streaming import build_pipeline

    is_shared = isinstance(plan, Program)
    identity = zlib.crc32(f"{model} {plan.instructions if isinstance(plan, Program) else 'streaming'}".encode())
    shell = Shell(identity, has_memory=is_shared)
    if isinstance(plan, Program):
        answers, taps = build_engine(shell, network, plan, board)
    else:
        answers, taps = build_pipeline(shell, network, plan, board)
    shell.send(answers, answer_bytes)
    manifest = Manifest(
        identity=identity,
        model=model,
        board=board.name,
        mhz=board.mhz,
        engine="shared" if is_shared else "streaming",
        predicted_cycles=plan.cycles,
        memory_bytes=plan.memory_bytes if isinstance(plan, Program) else 0,
        taps=tuple(taps),
    )
    return Circuit(shell.verilog(), manifest, shell.parts)
