"""Running frames through the Verilog, and comparing every layer's values with the integer model's."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lowhawk.errors import DamagedInputError, LowhawkError
from lowhawk.files import PathLike
from lowhawk.fpga.device import Device
from lowhawk.fpga.integer import IntegerNetwork, Integers, interval
from lowhawk.fpga.interface import GUESS_VALUES
from lowhawk.fpga.lowering import lower
from lowhawk.fpga.manifest import REMAKE, Manifest, Stretch, Tap, read_folder
from lowhawk.fpga.runners import Answer, CoreRunner
from lowhawk.fpga.simulation import CircuitError, SimulatedBoard, Simulator
from lowhawk.media.pictures import Pixels
from lowhawk.media.sources import frames
from lowhawk.progress import Progress
from lowhawk.runtime.model_file import ModelFile
from lowhawk.runtime.opening import MANIFEST
from lowhawk.runtime.pipelines import own_pipeline
from lowhawk.skips import Skips
from lowhawk.workers import usable_cores

_BATCH, _MOST_RUNS, _TOP_SCORE = 3, 8, 1.0
Sample = tuple[str, Pixels]
"""A frame's name, and an input that it gave a network."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Verification:
    """What the simulation showed. After a `mismatch`, which is the first difference, it has no figures.

    Attributes:
        frames: How many ran with random stalls, and `values` is how many those had in all their layers.
        cycles_per_frame: The steady interval without stalls, if each frame takes the most runs of every network.
        latency_cycles: Those runs' times from first word to answer, added up.
    """

    bit_exact: bool
    mismatch: str | None = None
    frames: int | None = None
    values: int | None = None
    cycles_per_frame: int | None = None
    latency_cycles: int | None = None
    skipped: tuple[str, ...] = ()


def read_samples(data: PathLike, model: ModelFile, most: int, skips: Skips) -> dict[str, list[Sample]]:
    """What each network is given when the integer model runs on the first frames."""
    samples: dict[str, list[Sample]] = {name: [] for name in model.card.design.networks}

    def noting(network: IntegerNetwork) -> CoreRunner:
        def ask(picture: Pixels) -> Answer:
            samples[network.name].append((name, picture.copy()))
            return network.answer(network.outputs(picture))

        return CoreRunner(model, network, ask)

    design, first = model.card.design, next(iter(samples.values()))
    pipeline = own_pipeline(design, {own.name: noting(own) for own in lower(design, model.all_weights())})
    for frame in frames(data):
        name = (frame.file.name if frame.file else "a frame") + (f", frame {frame.number}" if frame.number else "")
        try:
            pipeline(frame.load(), _TOP_SCORE)
        except DamagedInputError as error:
            skips.add(str(error))
        if len(first) == most:
            break
    skips.refuse_if(not first, data)
    return samples


def verify_folder(folder: Path, samples: Mapping[str, Sequence[Sample]], seed: int, progress: Progress) -> Verification:
    manifest, model = read_folder(folder)
    networks = lower(model.card.design, model.all_weights())
    for network in networks:
        stretches = [own for tap in manifest.cores[network.name].taps for own in tap.stretches]
        if not stretches or not all(_is_of(own, network) for own in stretches):
            raise LowhawkError(f"{folder / MANIFEST}: is damaged (its taps are not this model's). {REMAKE}")
    try:
        checks = [_verify_core(folder, manifest, own, samples[own.name], seed, progress) for own in networks]
    except CircuitError as error:
        return Verification(bit_exact=False, mismatch=str(error))
    return Verification(
        bit_exact=True,
        frames=len(samples[networks[0].name]),
        values=sum(values for values, _ in checks),
        cycles_per_frame=interval(networks, [times[-1] - times[-2] for _, times in checks]),
        latency_cycles=sum(own.runs * times[0] for own, (_, times) in zip(networks, checks, strict=True)),
    )


def _is_of(stretch: Stretch, network: IntegerNetwork) -> bool:
    if not stretch.channels:
        return bool(network.priors) and stretch.layer in network.heads
    step = network.steps.get(stretch.layer)
    return step is not None and all(-1 <= own < step.shape.channels for own in stretch.channels)


def _verify_core(
    folder: Path, manifest: Manifest, network: IntegerNetwork, samples: Sequence[Sample], seed: int, progress: Progress
) -> tuple[int, list[int]]:
    """Through the driver that runs on the board. Gives the values compared, and when a batch without stalls ended."""
    progress.update(f"Compiling the {network.name} network's Verilog", 0, None)
    simulator, timed = (
        Simulator(folder, manifest, network.name),
        list(itertools.islice(itertools.cycle(samples), _BATCH)),
    )
    batches = [samples[first : first + _BATCH] for first in range(0, len(samples), _BATCH)]
    done, runs, stage = (
        itertools.count(1),
        min(usable_cores(), _MOST_RUNS, len(batches) + 1),
        f"Simulating the {network.name} network",
    )
    times, sizes, faults = list[int](), list[int](), dict[int, CircuitError]()

    def run(at: int) -> None:
        board = boards[at]
        board.on_frame = lambda: progress.update(stage, next(done), len(samples) + len(timed))
        try:
            device = Device(board.overlay(), board.allocate, folder, simulator.core, network, _BATCH)
            if not at:
                _compare(timed, board, device, network, simulator.core.taps)
                times.extend(board.answered)
            board.stall(seed + at)
            for batch in itertools.takewhile(lambda _: not faults, batches[runs - 1 - at :: runs]):
                sizes.extend(_compare(batch, board, device, network, simulator.core.taps))
        except CircuitError as error:
            faults[at] = error

    # The boards close first, so that an interruption doesn't wait for their threads.
    with ThreadPoolExecutor(runs, "lowhawk") as pool, contextlib.ExitStack() as stack:
        boards = [stack.enter_context(contextlib.closing(SimulatedBoard(simulator))) for _ in range(runs)]
        list(pool.map(run, range(runs)))
    if faults:
        raise faults[min(faults)]
    return sum(sizes), times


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
            raise CircuitError(
                f"For {name}, every layer of the {network.name} network is right, but the answer on m_axis is not."
            )
        sizes.append(before - sum(map(len, seen)))
    return sizes


def _matched(seen: Integers, tap: Tap, network: IntegerNetwork, outputs: Mapping[str, Integers], name: str) -> Integers:
    """What is left of `seen` after one frame's values."""
    for stretch in tap.stretches:
        layer = f"the {network.name} network's layer {stretch.layer}"
        if stretch.channels:
            low, channels = network.steps[stretch.layer].span.low, np.array(stretch.channels)
            wanted = np.where(channels < 0, low, outputs[stretch.layer][..., channels])
        else:
            logits = network.logits(outputs, stretch.layer)
            low, channels, wanted = 0, GUESS_VALUES * np.arange(logits.shape[2]), logits % (1 << tap.bits)
            layer += " with its prior"
        if len(seen) < wanted.size:
            raise CircuitError(f"For {name}, {layer} gave {len(seen):,} of {wanted.size:,} values.")
        found, seen = seen[: wanted.size].reshape(wanted.shape) + low, seen[wanted.size :]
        if (found != wanted).any():
            row, column, lane = place = tuple(np.argwhere(found != wanted)[0])
            raise CircuitError(
                f"For {name}, {layer} gave {found[place]} at row {row}, column {column}, channel "
                f"{channels[lane]}, where the integer model has {wanted[place]}."
            )
    return seen
