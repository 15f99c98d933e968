"""From a plan to Verilog."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

from lowhawk.fpga.boards import Board
from lowhawk.fpga.integer import IntegerNetwork
from lowhawk.fpga.interface import module_name
from lowhawk.fpga.manifest import Core
from lowhawk.fpga.planning import Plan
from lowhawk.fpga.program import Program


@dataclass(frozen=True, slots=True)
class Circuit:
    """One network's. `parts` maps the name of each layer, or "engine", to that of its module under `top`."""

    verilog: str
    top: str
    parts: dict[str, str]
    core: Core


def generate(network: IntegerNetwork, plan: Plan, board: Board, model: str) -> Circuit:
    """`model` is its file's fingerprint."""
    from lowhawk.fpga.rtl.shared import build_engine
    from lowhawk.fpga.rtl.shell import Shell
    from lowhawk.fpga.rtl.streaming import build_pipeline

    memory_bytes, parameters = (plan.memory_bytes, plan.parameters) if isinstance(plan, Program) else (0, b"")
    choices = (plan.on_dsps, plan.instructions) if isinstance(plan, Program) else plan.units
    identity, top = zlib.crc32(f"{model} {network.name} {board} {choices}".encode()), module_name(network.name)
    shell = Shell(top, identity, has_memory=bool(memory_bytes))
    if isinstance(plan, Program):
        answers = build_engine(shell, network, plan, board)
    else:
        answers = build_pipeline(shell, network, plan, board)
    shell.send(answers, network.answer_bytes)
    core = Core(identity=identity, memory_bytes=memory_bytes, memory_crc=zlib.crc32(parameters), taps=tuple(shell.taps))
    return Circuit(shell.verilog(), top, shell.parts, core)
