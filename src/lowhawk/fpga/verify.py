"""Running frames through the Verilog, and comparing every layer's values with the integer model's."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lowhawk.errors import DamagedInputError
from lowhawk.files import PathLike
from lowhawk.fpga.device import Device
from lowhawk.fpga.integer import IntegerNetwork, Integers
from lowhawk.fpga.lowering import lower
from lowhawk.fpga.manifest import Tap, read_folder
from lowhawk.fpga.simulation import CircuitError, SimulatedBoard, Simulator
from lowhawk.media.pictures import Pixels
from lowhawk.media.sources import frames
from lowhawk.progress import Progress
from lowhawk.runtime.architecture import Network
from lowhawk.runtime.fitting import Canvas
from lowhawk.skips import Skips
from lowhawk.workers import map_parts, usable_cores

_BATCH, _MOST_RUNS = 3, 8
Sample = tuple[str, Pixels]
"""A frame's name, and the network's input for it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Verification:
    """What the simulation showed.

    Attributes:
        frames: How many ran with random stalls and matched in every bit, and `values` is how many that compared.
        mismatch: The first difference, if there was one.
        cycles_per_frame: Between two answers, without stalls.
        latency_cycles: From a frame's first word to its answer.
    """

    bit_exact: bool
    frames: int
    values: int
    mismatch: str | None
    cycles_per_frame: int | None
    latency_cycles: int | None
    skipped: tuple[str, ...] = ()


def read_samples(data: PathLike, network: Network, most: int, skips: Skips) -> list[Sample]:
    samples: list[Sample] = []
    for frame in frames(data):
        name = (frame.file.name if frame.file else "a frame") + (f", frame {frame.number}" if frame.number else "")
        try:
            samples.append((name, Canvas(network.width, network.height).draw(frame.load())[0]))
        except DamagedInputError as error:
            skips.add(str(error))
        if len(samples) == most:
            break
    skips.refuse_if(not samples, data)
    return samples


def verify_folder(folder: Path, samples: Sequence[Sample], seed: int, progress: Progress) -> Verification:
    """Through the driver that runs on the board. A few frames go first without stalls, to be timed."""
    manifest, model, design = read_folder(folder)
    progress.update("Compiling the Verilog", 0, None)
    network, simulator = lower(design, *model.all_weights().values()), Simulator(folder, manifest)
    timed = list(itertools.islice(itertools.cycle(samples), _BATCH))
    batches = [samples[first : first + _BATCH] for first in range(0, len(samples), _BATCH)]
    done, runs = itertools.count(1), min(usable_cores(), _MOST_RUNS, len(batches) + 1)
    times, sizes, faults = list[int](), list[int](), list[str]()

    def run(at: int) -> None:
        with contextlib.closing(SimulatedBoard(simulator)) as board:
            board.on_frame = lambda: progress.update("Simulating", next(done), len(samples) + len(timed))
            try:
                device = Device(board, folder, manifest, design, _BATCH)
                if not at:
                    _compare(timed, board, device, network, manifest.taps)
                    times.extend(board.answered)
                board.stall(seed + at)
                for batch in itertools.takewhile(lambda _: not faults, batches[runs - 1 - at :: runs]):
                    sizes.extend(_compare(batch, board, device, network, manifest.taps))
            except CircuitError as error:
                faults.append(str(error))

    map_parts(run, range(runs))
    return Verification(
        bit_exact=not faults,
        frames=len(sizes),
        values=sum(sizes),
        mismatch=faults[0] if faults else None,
        cycles_per_frame=times[-1] - times[-2] if times else None,
        latency_cycles=times[0] if times else None,
    )


def _compare(
    batch: Sequence[Sample], board: SimulatedBoard, device: Device, network: IntegerNetwork, taps: Sequence[Tap]
) -> list[int]:
    """How many values each frame had. The first that differs raises."""
    answers, sizes = device([picture for _, picture in batch]), []
    seen = [board.tapped(at) for at in range(len(taps))]
    for (name, picture), answer in zip(batch, answers, strict=True):
        outputs, before = network.outputs(picture), sum(map(len, seen))
        seen = [_matched(own, tap, network, outputs, name) for own, tap in zip(seen, taps, strict=True)]
        if not np.array_equal(answer, network.answer(outputs)):
            raise CircuitError(f"For {name}, every layer is right, but the answer on m_axis is not.")
        sizes.append(before - sum(map(len, seen)))
    return sizes


def _matched(seen: Integers, tap: Tap, network: IntegerNetwork, outputs: Mapping[str, Integers], name: str) -> Integers:
    """What is left of `seen` after one frame's values."""
    for stretch in tap.stretches:
        low, channels = network.steps[stretch.layer].span.low, np.array(stretch.channels)
        wanted = np.where(channels < 0, low, outputs[stretch.layer][..., channels])
        if len(seen) < wanted.size:
            raise CircuitError(f"For {name}, the layer {stretch.layer} gave {len(seen):,} of {wanted.size:,} values.")
        found, seen = seen[: wanted.size].reshape(wanted.shape) + low, seen[wanted.size :]
        if (found != wanted).any():
            row, column, lane = place = tuple(np.argwhere(found != wanted)[0])
            raise CircuitError(
                f"For {name}, the layer {stretch.layer} gave {found[place]} at row {row}, column {column}, channel "
                f"{channels[lane]}, where the integer model has {wanted[place]}."
            )
    return seen
