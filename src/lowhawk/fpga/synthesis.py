"""Counting a circuit's resources with Yosys."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lowhawk.files import write_bytes
from lowhawk.fpga.boards import Board, Resources
from lowhawk.fpga.circuit import Circuit
from lowhawk.fpga.tools import run_tool
from lowhawk.workers import map_parts, usable_cores

SHELL = "ports and answer"
_MOST_AT_ONCE = 4
"""Each takes up to 2 GB."""
_LUTS = {
    r"LUT\d|INV|SRLC?(16|32)E|RAM(32|64)X1S": 1,
    r"RAM(32|64)X1D|RAM128X1S": 2,
    r"RAM(32|64)M|RAM128X1D|RAM256X1S": 4,
    r"RAM32M16|RAM64M8|RAM256X1D|RAM512X1S|RAM32X16DR8|RAM64X8SW": 8,
}
"""How many LUTs each primitive takes."""


def synthesise(circuit: Circuit, board: Board, sizes: Mapping[str, float]) -> dict[str, Resources]:
    """For each part, and for the `SHELL` around them. Their expected `sizes` share them among the cores."""
    shares: list[dict[str, str]] = [{} for _ in range(min(usable_cores(), _MOST_AT_ONCE, len(circuit.parts)))]
    for name in sorted(circuit.parts, key=lambda own: -sizes[own]):
        min(shares, key=lambda share: sum(sizes[own] for own in share))[name] = circuit.parts[name]

    def count(at: int) -> dict[str, Resources]:
        own, others = shares[at], [module for name, module in circuit.parts.items() if name not in shares[at]]
        script = [
            f"read_verilog -defer core.v; hierarchy -top {circuit.top}",
            *(f"blackbox {module}" for module in others),
            f"setattr -mod -set keep_hierarchy 1 {' '.join(own.values())}",
            f"synth_xilinx -family {board.family} -top {circuit.top} -flatten -noiopad -noclkbuf",
            f"tee -q -o {at}.json stat -json",
        ]
        run_tool(["yosys", "-q", "-p", "; ".join(script)], folder)
        modules = json.loads((folder / f"{at}.json").read_text())["modules"]
        return {name: _counted(modules["\\" + module]) for name, module in (own | {SHELL: circuit.top}).items()}

    with tempfile.TemporaryDirectory(prefix="lowhawk-") as scratch:
        write_bytes((folder := Path(scratch)) / "core.v", circuit.verilog.encode(), durable=False)
        return {name: own for share in map_parts(count, range(len(shares))) for name, own in share.items()}


def _counted(module: Mapping[str, Any]) -> Resources:
    def number(pattern: str) -> int:
        return sum(count for kind, count in module["num_cells_by_type"].items() if re.fullmatch(pattern, kind))

    luts = sum(size * number(pattern) for pattern, size in _LUTS.items())
    return Resources(luts, number(r"FD\w+"), number(r"DSP48E\d"), number(r"RAMB36E\d") + number(r"RAMB18E\d") / 2)
