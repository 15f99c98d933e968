"""`fpga`: from a model file to a folder with a circuit, its driver and its report."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from lowhawk.errors import LowhawkError, check_choice, require_extra
from lowhawk.files import PathLike, check_new_folder, check_output_folder, write_bytes, writing
from lowhawk.fpga.boards import Board, Resources, find_board, total
from lowhawk.fpga.circuit import Circuit, generate
from lowhawk.fpga.integer import IntegerNetwork, interval
from lowhawk.fpga.lowering import check_design, lower
from lowhawk.fpga.manifest import MODEL, MOST_MHZ, Manifest, memory_path, read_folder, read_manifest, verilog_path
from lowhawk.fpga.planning import ENGINES, Plan, choose_plans
from lowhawk.fpga.program import Program
from lowhawk.fpga.report import write_report
from lowhawk.fpga.summary import FpgaSummary, part_estimates, part_rows
from lowhawk.fpga.synthesis import synthesise
from lowhawk.fpga.texts import filled
from lowhawk.fpga.tools import require_tool
from lowhawk.fpga.verify import Verification, read_samples, verify_folder
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.model_file import ModelFile, read_model
from lowhawk.runtime.opening import MANIFEST
from lowhawk.skips import Skips

_MARGIN, _ATTEMPTS, _MOST_FRAMES = 0.96, 3, 2000
_NETWORKS, _REPORT = ("anchored", "dense", "finder", "zoom"), "report.html"


class _Built(NamedTuple):
    network: IntegerNetwork
    plan: Plan
    circuit: Circuit
    parts: dict[str, Resources]


def build_accelerator(
    model: PathLike,
    out: PathLike,
    *,
    board: str,
    verify: PathLike | None = None,
    frames: int = 50,
    engine: str = "auto",
    min_fps: float | None = None,
    mhz: float | None = None,
    estimate: bool = False,
    seed: int = 0,
    progress: Progress = SILENT,
) -> FpgaSummary:
    """Write the fastest accelerator for `model` that fits `board` to the folder `out`.

    A circuit that fails its check or is too large is still written: see `bit_exact` and `fits`.

    Args:
        verify: Pictures or video to simulate, of which it takes the first `frames`. `seed` sets the stalls.
        engine: "streaming", "shared", or "auto" for the faster that fits.
        min_fps: Make the smallest circuit that reaches this at `mhz`, the assumed clock.
        estimate: Give the solver's estimate of the resources, and don't run Yosys.
    """
    started, out, skips, target = time.monotonic(), Path(out), Skips(progress), find_board(board)
    check_choice("--engine", engine, ENGINES)
    _check_numbers(frames, seed)
    if mhz is not None and not 1 <= mhz <= MOST_MHZ:
        raise LowhawkError(f"--mhz is {mhz:g}. Give a clock from 1 to {MOST_MHZ}.")
    if min_fps is not None and not 0 < min_fps < math.inf:
        raise LowhawkError(f"--min-fps is {min_fps:g}. Give a number above 0.")
    file, target = read_model(model), replace(target, mhz=mhz or target.mhz)
    check_design(file.card.design, model)
    require_extra("fpga")
    if not estimate:
        require_tool("yosys", "Counting resources, unless --estimate is given,")
    if verify is not None:
        require_tool("verilator", "--verify")
    try:
        read_manifest(out)
    except LowhawkError:  # Only a folder of lowhawk's own may have its files replaced.
        check_new_folder(out)
    samples = None if verify is None else read_samples(verify, file, frames, skips)
    networks, cycles = lower(file.card.design, file.all_weights()), min_fps and 1e6 * target.mhz / min_fps
    room = replace(target.room, lut=int(_MARGIN * target.room.lut), ff=int(_MARGIN * target.room.ff))
    for _ in range(_ATTEMPTS):
        progress.update("Choosing the parallelism", 0, None)
        plans = choose_plans(networks, target, engine, cycles, room)
        check_output_folder(out)
        cores = [_build(*own, target, file, estimate, progress) for own in zip(networks, plans, strict=True)]
        if not (over := (used := total(part for own in cores for part in own.parts.values())).over(target.room)):
            break
        progress.note(f"That circuit takes {' and '.join(over)}, which is more than was expected.")
        room = _corrected(target.room, total(own.estimate for own in plans), used)
    _write(out, cores, target, file)
    checked = verify_folder(out, samples, seed, progress) if samples else None
    predicted, simulated = (
        interval(networks, [own.cycles for own in plans]),
        checked.cycles_per_frame if checked else None,
    )
    summary = FpgaSummary(
        folder=out,
        report=out / _REPORT,
        board=target.name,
        engine="shared" if isinstance(plans[0], Program) else "streaming",
        cycles_per_frame=simulated or predicted,
        cycles_source="simulated" if simulated else "predicted",
        predicted_cycles=predicted,
        latency_cycles=checked.latency_cycles if checked else None,
        assumed_mhz=target.mhz,
        fabric_fps=1e6 * target.mhz / (simulated or predicted),
        bit_exact=checked.bit_exact if checked else None,
        verification=checked,
        fits=not over,
        resources=used,
        resources_source="estimated" if estimate else "yosys",
        room=target.room,
        layers=tuple(row for own in cores for row in part_rows(own.network, own.plan, own.parts)),
        seconds=time.monotonic() - started,
        skipped=skips.messages,
    )
    write_report(summary.report, Path(model).name, summary)
    return summary


def verify_accelerator(
    folder: PathLike, data: PathLike, *, frames: int = 50, seed: int = 0, progress: Progress = SILENT
) -> Verification:
    """Check the Verilog in a folder that `build_accelerator` wrote, as it is now. Nothing there is changed."""
    _check_numbers(frames, seed)
    _, model = read_folder(folder := Path(folder))
    skips = Skips(progress)
    checked = verify_folder(folder, read_samples(data, model, frames, skips), seed, progress)
    return replace(checked, skipped=skips.messages)


def _check_numbers(frames: int, seed: int) -> None:
    for name, value, least, most in ("--frames", frames, 1, _MOST_FRAMES), ("--seed", seed, 0, 2**31):
        if not least <= value <= most:
            raise LowhawkError(f"{name} is {value}. Give a number from {least} to {most:,}.")


def _corrected(room: Resources, expected: Resources, used: Resources) -> Resources:
    """The room to plan for, now that what was `expected` has turned out as `used`."""
    kinds = zip(astuple(room), astuple(expected), astuple(used), strict=True)
    return Resources(
        *(int(most * _MARGIN * own / real if real > _MARGIN * most else most) for most, own, real in kinds)
    )


def _build(
    network: IntegerNetwork, plan: Plan, board: Board, model: ModelFile, estimate: bool, progress: Progress
) -> _Built:
    progress.update(f"Generating the {network.name} network's Verilog", 0, None)
    circuit, parts = generate(network, plan, board, model.fingerprint), part_estimates(plan)
    if not estimate:
        progress.update(f"Synthesising the {network.name} network", 0, None)
        parts = synthesise(circuit, board, {name: own.lut for name, own in parts.items()})
    return _Built(network, plan, circuit, parts)


def _write(out: Path, cores: Sequence[_Built], board: Board, model: ModelFile) -> None:
    """The manifest goes first, so that a folder that was cut short is still known as one to replace."""
    described = {own.network.name: own.circuit.core for own in cores}
    manifest = Manifest(model=model.fingerprint, board=board.name, mhz=board.mhz, cores=described)
    tops, has_memory = {own.network.name: own.circuit.top for own in cores}, isinstance(cores[0].plan, Program)
    files = {
        out / MANIFEST: msgspec.json.encode(manifest),
        out / MODEL: model.content,
        out / "build.tcl": filled("build.tcl", board=board, cores=tops, has_memory=has_memory),
        out / "main.py": filled("main.py.txt"),
    }
    for network, plan, circuit, _ in cores:
        files[verilog_path(out, network.name)] = circuit.verilog.encode()
        if isinstance(plan, Program):
            files[memory_path(out, network.name)] = plan.parameters
    with writing(out):  # They would be of the circuit before.
        for path in (out / _REPORT, *(place(out, name) for place in (verilog_path, memory_path) for name in _NETWORKS)):
            path.unlink(missing_ok=True)
    for path, content in files.items():
        write_bytes(path, content)
