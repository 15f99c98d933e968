"""An accelerator as a detector. On a board this needs neither a runtime nor Amaranth."""

from __future__ import annotations

import importlib
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lowhawk.errors import LowhawkError, check_choice
from lowhawk.files import PathLike
from lowhawk.fpga.device import Device
from lowhawk.fpga.integer import IntegerNetwork
from lowhawk.fpga.lowering import lower, picks
from lowhawk.fpga.manifest import BITSTREAM, Manifest, read_folder
from lowhawk.fpga.runners import Batcher, CoreRunner
from lowhawk.runtime.backends import Runner
from lowhawk.runtime.detector import Detector
from lowhawk.runtime.engines import Runners
from lowhawk.runtime.model_file import ModelFile
from lowhawk.workers import usable_cores

_THREADS_FOR_A_CORE = 2
"""One can decode while the other waits for the fabric."""
_LARGEST_BATCH = 16


class Accelerator(Detector):
    """A `Detector` whose networks run on the circuit in a folder that `lowhawk fpga` wrote.

    Args:
        on: "board" for the bitstream through PYNQ, "verilator" for the Verilog in simulation, or "numpy" for the
            integer model. All three give the same bits.
        threads: Also the most pictures in a batch, up to 16.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        on: str = "board",
        min_score: float | None = None,
        classes: Sequence[str] = (),
        tile: int | str | None = None,
        threads: int | None = None,
    ) -> None:
        self._on, self._folder = check_choice("on", on, ("board", "verilator", "numpy")), Path(folder)
        self._manifest, self._model = read_folder(self._folder)
        threads = usable_cores() * (1 if on == "numpy" else _THREADS_FOR_A_CORE) if threads is None else threads
        super().__init__(self._model, min_score=min_score, classes=classes, tile=tile, threads=threads)
        if self.can_lock and picks(self._model.card.design, "finder"):
            self.can_lock, self._lock_needs = False, "every cell's score, and this circuit gives only the best"

    def _start(self, *_: object) -> Runners:
        return _Cores(self._folder, self._manifest, self._model, self._on, min(self.threads, _LARGEST_BATCH))


class _Cores(Runners):
    def __init__(self, folder: Path, manifest: Manifest, model: ModelFile, on: str, most: int) -> None:
        self.description, self.precision = f"fpga ({on})", model.card.design.precision
        board = _programmed(folder) if on == "board" else None

        def batcher(network: IntegerNetwork) -> Batcher:
            overlay, allocate = board or self._simulated(folder, manifest, network.name)
            return Batcher(Device(overlay, allocate, folder, manifest.cores[network.name], network, most))

        networks = lower(model.card.design, model.all_weights())
        self._runners = {own.name: CoreRunner(model, own, None if on == "numpy" else batcher(own)) for own in networks}

    def runners(self) -> Mapping[str, Runner]:
        return self._runners

    def _simulated(self, folder: Path, manifest: Manifest, network: str) -> tuple[Any, Any]:
        from lowhawk.fpga.simulation import SimulatedBoard, Simulator

        weakref.finalize(self, (board := SimulatedBoard(Simulator(folder, manifest, network))).close)
        return board.overlay(), board.allocate


def _programmed(folder: Path) -> tuple[Any, Any]:
    """PYNQ's overlay with the bitstream loaded, and its `allocate`."""
    try:
        pynq = importlib.import_module("pynq")
    except ModuleNotFoundError as error:
        raise LowhawkError(
            'There is no pynq package here. Run this on the board as root, or give on="numpy" or on="verilator".'
        ) from error
    for path in (bitstream := folder / BITSTREAM, bitstream.with_suffix(".hwh")):
        if not path.is_file():
            raise LowhawkError(f"{path}: is missing. Run `vivado -mode batch -source build.tcl` in that folder.")
    return pynq.Overlay(str(bitstream.resolve())), pynq.allocate
