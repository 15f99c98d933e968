"""An accelerator's cores, for `Detector` to run on. On a board this needs neither a runtime nor Amaranth."""

from __future__ import annotations

import functools
import importlib
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lowhawk.errors import LowhawkError, check_choice
from lowhawk.fpga.device import Device
from lowhawk.fpga.integer import IntegerNetwork
from lowhawk.fpga.lowering import lower, picks
from lowhawk.fpga.manifest import BITSTREAM, MODEL, Manifest, read_folder
from lowhawk.fpga.runners import Batcher, CoreRunner
from lowhawk.runtime.model_file import ModelFile
from lowhawk.runtime.opening import Opened
from lowhawk.runtime.runners import Runner, Runners

_PLACES = {"board": "the FPGA", "verilator": "a simulation on the CPU", "numpy": "the integer model on the CPU"}
_LARGEST_BATCH = 16


def open_accelerator(folder: Path) -> Opened:
    manifest, model = read_folder(folder)
    start = functools.partial(_Cores, folder, manifest, model)
    return Opened(str(folder), folder / MODEL, {}, card=model.card, circuit=start)


class _Cores(Runners):
    """On the board through PYNQ, in Verilator, or as the integer model in NumPy. All three give the same bits."""

    def __init__(self, folder: Path, manifest: Manifest, model: ModelFile, backend: str, threads: int) -> None:
        on = check_choice("An accelerator's --backend", backend, ["auto", *_PLACES]).replace("auto", "board")
        self.description, self.precision = _PLACES[on], model.card.design.precision
        self.has_all_cells = not picks(model.card.design, "finder")
        board, most = _programmed(folder) if on == "board" else None, min(threads, _LARGEST_BATCH)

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
            f"{folder}: is an accelerator, and there is no pynq package here. Run it on the board as root, or choose "
            "the back end numpy or verilator: by --backend, or for a contest in its main.py."
        ) from error
    for path in (bitstream := folder / BITSTREAM, bitstream.with_suffix(".hwh")):
        if not path.is_file():
            raise LowhawkError(f"{path}: is missing. Run `vivado -mode batch -source build.tcl` in that folder.")
    return pynq.Overlay(str(bitstream.resolve())), pynq.allocate
