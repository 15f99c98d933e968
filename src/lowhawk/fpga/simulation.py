"""The Verilog in Verilator, behind as much of the `pynq` package as the driver uses."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowhawk.errors import LowhawkError
from lowhawk.files import read_bytes, write_bytes
from lowhawk.fpga.boards import find_board
from lowhawk.fpga.coding import unpacked
from lowhawk.fpga.integer import Integers
from lowhawk.fpga.interface import Register, module_name
from lowhawk.fpga.manifest import Manifest, verilog_path
from lowhawk.fpga.program import OPEN_BURSTS
from lowhawk.fpga.texts import filled
from lowhawk.fpga.tools import require_tool, run_tool
from lowhawk.workers import usable_cores

_MEMORY_ADDRESS = 0x1000_0000
_OPTIONS = "--cc --exe --build --prefix Vtop -O3 --no-timing -Wno-fatal -Wno-lint -Wno-style"
_COMPILING = "--output-split-cfuncs 1000 -CFLAGS -std=c++17 -MAKEFLAGS OPT_FAST=-O1"


class CircuitError(LowhawkError):
    """The simulated circuit hung, broke a bus's rules, or gave a wrong value."""


class Simulator:
    """One core's Verilog, compiled as it stands. The program lasts as long as this object."""

    def __init__(self, folder: Path, manifest: Manifest, network: str) -> None:
        require_tool("verilator", "Simulating")
        self.network, self.core, top = network, manifest.cores[network], module_name(network)
        self._scratch = tempfile.TemporaryDirectory(prefix="lowhawk-")
        board, scratch = replace(find_board(manifest.board), mhz=manifest.mhz), Path(self._scratch.name)
        bench = filled("bench.cpp", top=top, core=self.core, board=board, address=_MEMORY_ADDRESS, bursts=OPEN_BURSTS)
        files = {
            "taps.vlt": f'`verilator_config\npublic_flat_rd -module "{top}" -var "tap*"\n'.encode(),
            f"{top}.v": read_bytes(verilog_path(folder, network), 1000),
            "bench.cpp": bench,
        }
        for name, content in files.items():
            write_bytes(scratch / name, content, durable=False)
        options = f"{_OPTIONS} {_COMPILING} -j {usable_cores()} --top-module {top}"
        run_tool(["verilator", *options.split(), *files], scratch)
        self.program = scratch / "obj_dir" / "Vtop"


class _Buffer(np.ndarray):
    physical_address = _MEMORY_ADDRESS
    flush: Callable[[], object]


class SimulatedBoard:
    """One run of a simulator, from reset. Close it when done.

    Attributes:
        answered: The cycle at which each frame of the last batch was answered, from the batch's first word.
        on_frame: Called as each is.
    """

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._scratch = simulator, tempfile.TemporaryDirectory(prefix="lowhawk-")
        self._folder, self.answered, self._batch = Path(self._scratch.name), list[int](), 1
        self.on_frame: Callable[[], object] = lambda: None
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self._process = subprocess.Popen([simulator.program], cwd=self._folder, **pipes)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                pipe.close()  # type: ignore[union-attr]
        self._scratch.cleanup()

    def stall(self, seed: int) -> None:
        """From now on, every port is held up at random."""
        self._ask("stall", 1, seed)

    def tapped(self, number: int) -> Integers:
        """All the values that passed one of the core's taps in the last batch."""
        tap = self._simulator.core.taps[number]
        bits = tap.lanes * tap.bits
        size = next((own for own in (1, 2, 4, 8) if bits <= 8 * own), 4 * -(-bits // 32))  # Verilator's types.
        return unpacked(
            np.fromfile(self._folder / f"tap{number}", np.uint8).reshape(-1, size), tap.lanes, tap.bits
        ).ravel()

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> _Buffer:
        buffer = np.zeros(shape, dtype).view(_Buffer)

        def flush() -> None:
            self._give(buffer)
            self._ask("load")

        buffer.flush = flush
        return buffer

    def overlay(self) -> SimpleNamespace:
        wanted: list[NDArray[np.uint8]] = []

        def receive() -> None:
            self.answered, into = [], wanted.pop()
            self._ask("transfer", self._batch, len(into) // self._batch)
            into[:] = np.fromfile(self._folder / "out.bin", np.uint8)

        send = SimpleNamespace(transfer=lambda array, nbytes: self._give(array.ravel()[:nbytes]), wait=lambda: None)
        take = SimpleNamespace(transfer=lambda array, nbytes: wanted.append(array.ravel()[:nbytes]), wait=receive)
        registers = SimpleNamespace(read=lambda offset: self._ask("read", offset), write=self._write)
        name, dma = self._simulator.network, SimpleNamespace(sendchannel=send, recvchannel=take)
        return SimpleNamespace(**{name: registers, f"{name}_dma": dma})

    def _write(self, offset: int, value: int) -> None:
        self._batch = value if offset == Register.BATCH else self._batch
        self._ask("write", offset, value)

    def _give(self, array: NDArray[np.uint8]) -> None:
        write_bytes(self._folder / "in.bin", array.tobytes(), durable=False)

    def _ask(self, command: str, first: int = 0, second: int = 0) -> int:
        assert self._process.stdin
        assert self._process.stdout
        print(command, int(first), second, file=self._process.stdin)
        for line in self._process.stdout:
            kind, _, rest = line.strip().partition(" ")
            if kind == "ok":
                return int(rest)
            if kind == "error":
                raise CircuitError(f"In simulation, {rest}.")
            if kind == "frame":
                self.answered.append(int(rest))
                self.on_frame()
        raise LowhawkError(
            f"The simulation ended early, with status {self._process.wait()}. Check memory and disk space."
        )
