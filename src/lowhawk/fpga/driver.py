"""An accelerator as a detector. On a board this needs neither a runtime nor Amaranth."""

from __future__ import annotations

import importlib
import itertools
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowhawk.boxes import Boxes
from lowhawk.errors import DamagedInputError, LowhawkError, check_choice
from lowhawk.files import PathLike
from lowhawk.fpga.device import Device
from lowhawk.fpga.interface import Answers
from lowhawk.fpga.lowering import lower
from lowhawk.fpga.manifest import BITSTREAM, read_folder
from lowhawk.media.pictures import Pixels, as_rgb
from lowhawk.media.sources import Frame, Source, frames
from lowhawk.runtime.fitting import Canvas
from lowhawk.runtime.pipelines import decoder_for
from lowhawk.runtime.streaming import Result
from lowhawk.runtime.suppress import check_min_score
from lowhawk.workers import ordered_map, usable_cores

_BATCH_BYTES = 4_000_000
"""Contiguous memory is scarce on a PYNQ-Z1. A larger batch would hardly fill the pipeline better."""


class Accelerator:
    """Runs a folder that `lowhawk fpga` wrote, and gives boxes as `Detector` does. Threads may share one.

    Args:
        on: "board" for the bitstream through PYNQ, "verilator" for the Verilog in simulation, or "numpy" for the
            integer model. All three give the same bits.
        min_score: Boxes that score less are dropped. The default is the model's own.
    """

    def __init__(self, folder: PathLike, *, on: str = "board", min_score: float | None = None) -> None:
        check_choice("on", on, ("board", "verilator", "numpy"))
        check_min_score(min_score)
        manifest, model, design = read_folder(folder := Path(folder))
        self.classes, self.min_score = model.card.classes, model.card.min_score if min_score is None else min_score
        self._design = design
        self._decode, self._answers, self._turn = decoder_for(design), Answers(design), threading.Lock()
        self._most = max(1, _BATCH_BYTES // (3 * design.network.width * design.network.height))
        self._run: Callable[[Sequence[Pixels]], Sequence[NDArray[np.uint8]] | NDArray[np.uint8]]
        if on == "numpy":
            network = lower(design, *model.all_weights().values())
            self._run = lambda pictures: [network.answer(network.outputs(own)) for own in pictures]
        elif on == "verilator":
            from lowhawk.fpga.simulation import SimulatedBoard, Simulator

            weakref.finalize(self, (board := SimulatedBoard(Simulator(folder, manifest))).close)
            self._run = Device(board, folder, manifest, design, self._most)
        else:
            self._run = Device(_pynq(folder), folder, manifest, design, self._most)

    def __call__(self, picture: NDArray[Any]) -> Boxes:
        """The boxes in one (height, width, 3) RGB or (height, width) grey array, best first."""
        return next(self.stream([as_rgb(picture)])).boxes

    def stream(self, source: Source) -> Iterator[Result]:
        """A result for each frame of a folder, a video, or an iterable of files and arrays. They go in batches."""
        prepared = ordered_map(self._prepared, frames(source), usable_cores())
        while batch := list(itertools.islice(prepared, self._most)):
            pictures = [canvas.batch[0] for result, canvas, _ in batch if not result.error]
            with self._turn:
                answers = iter(self._run(pictures) if pictures else ())
            for result, canvas, started in batch:
                if not result.error:
                    result.boxes = self._decode(self._answers(next(answers)), canvas, self.min_score)
                    result.latency_seconds = time.perf_counter() - started
                yield result

    def _prepared(self, frame: Frame) -> tuple[Result, Canvas, float]:
        result, started = Result(Boxes(), frame.file, frame.number, frame.time), time.perf_counter()
        canvas = Canvas(self._design.network.width, self._design.network.height)
        try:
            canvas.draw(frame.load())
        except DamagedInputError as error:
            result.error = str(error)
        return result, canvas, started


def _pynq(folder: Path) -> Any:
    try:
        pynq = importlib.import_module("pynq")
    except ModuleNotFoundError as error:
        raise LowhawkError(
            'There is no pynq package here. Run this on the board as root, or give on="numpy" or on="verilator".'
        ) from error
    for path in (folder / BITSTREAM, (folder / BITSTREAM).with_suffix(".hwh")):
        if not path.is_file():
            raise LowhawkError(f"{path}: is missing. Run `vivado -mode batch -source build.tcl` in that folder.")
    return pynq
