"""`fpga`: from a model file to a folder with a circuit, its driver and its report."""

from __future__ import annotations

import math
import time
from dataclasses import astuple, replace
from pathlib import Path

import msgspec

from lowhawk.errors import LowhawkError, check_choice, require_extra
from lowhawk.files import PathLike, check_new_folder, check_output_folder, write_bytes, writing
from lowhawk.fpga.boards import Board, Resources, find_board, total
from lowhawk.fpga.circuit import ENGINES, Circuit, Plan, choose_plan, generate
from lowhawk.fpga.integer import IntegerNetwork
from lowhawk.fpga.interface import answer_bytes
from lowhawk.fpga.lowering import check_design, lower
from lowhawk.fpga.manifest import MANIFEST, MEMORY, MODEL, VERILOG, read_folder
from lowhawk.fpga.program import Program
from lowhawk.fpga.report import write_report
from lowhawk.fpga.summary import FpgaSummary, part_estimates, part_rows
from lowhawk.fpga.synthesis import synthesise
from lowhawk.fpga.texts import filled
from lowhawk.fpga.tools import require_tool
from lowhawk.fpga.verify import Verification, read_samples, verify_folder
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.model_file import read_model
from lowhawk.skips import Skips

_MARGIN, _ATTEMPTS = 0.96, 3
_MOST_FRAMES, _MOST_MHZ = 10_000, 500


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
        engine: "streaming", "shared", or "auto" for the former if it fits.
        min_fps: Make the smallest circuit that reaches this at `mhz`, the assumed clock.
        estimate: Give the solver's estimate of the resources, and don't run Yosys.
    """
    started, out, skips, target = time.monotonic(), Path(out), Skips(progress), find_board(board)
    check_choice("--engine", engine, ENGINES)
    _check_numbers(frames, seed)
    if mhz is not None and not 1 <= mhz <= _MOST_MHZ:
        raise LowhawkError(f"--mhz is {mhz:g}. Give a clock from 1 to {_MOST_MHZ}.")
    if min_fps is not None and not 0 < min_fps < math.inf:
        raise LowhawkError(f"--min-fps is {min_fps:g}. Give a number above 0.")
    file, target = read_model(model), replace(target, mhz=mhz or target.mhz)
    design = check_design(file.card.design, model)
    require_extra("fpga")
    if not estimate:
        require_tool("yosys", "Counting resources, unless --estimate is given,")
    if verify is not None:
        require_tool("verilator", "--verify")
    if not (out / MANIFEST).is_file():
        check_new_folder(out)
    samples = [] if verify is None else read_samples(verify, design.network, frames, skips)
    network, room = lower(design, *file.all_weights().values()), target.room
    room = replace(room, lut=int(_MARGIN * room.lut), ff=int(_MARGIN * room.ff))
    for _ in range(_ATTEMPTS):
        progress.update("Choosing the parallelism", 0, None)
        plan = choose_plan(network, target, engine, min_fps and 1e6 * target.mhz / min_fps, room)
        check_output_folder(out)
        progress.update("Generating the Verilog", 0, None)
        circuit = generate(network, plan, target, file.fingerprint, answer_bytes(design))
        parts = part_estimates(plan)
        if not estimate:
            progress.update("Synthesising with Yosys", 0, None)
            parts = synthesise(circuit, target, {name: own.lut for name, own in parts.items()})
        if not (over := (used := total(parts.values())).over(target.room)):
            break
        progress.note(f"That circuit takes {' and '.join(over)}, which is more than was expected.")
        room = _corrected(target.room, plan.estimate, used)
    _write(out, circuit, plan, target, file.content)
    checked = verify_folder(out, samples, seed, progress) if samples else None
    summary = _summary(out, network, plan, target, parts, estimate, checked, time.monotonic() - started, skips)
    write_report(summary.report, Path(model).name, summary)
    return summary


def verify_accelerator(
    folder: PathLike, data: PathLike, *, frames: int = 50, seed: int = 0, progress: Progress = SILENT
) -> Verification:
    """Check the Verilog in a folder that `build_accelerator` wrote, as it is now. Nothing there is changed."""
    _check_numbers(frames, seed)
    *_, design = read_folder(folder := Path(folder))
    skips = Skips(progress)
    checked = verify_folder(folder, read_samples(data, design.network, frames, skips), seed, progress)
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


def _write(out: Path, circuit: Circuit, plan: Plan, board: Board, model: bytes) -> None:
    files = {
        MANIFEST: msgspec.json.encode(circuit.manifest),
        VERILOG: circuit.verilog.encode(),
        MODEL: model,
        "build.tcl": filled("build.tcl", board=board, has_memory=isinstance(plan, Program)),
        "main.py": filled("main.py.txt"),
    }
    with writing(out):  # They would be of the circuit before.
        for name in (MEMORY, "report.html"):
            (out / name).unlink(missing_ok=True)
    for name, content in (files | ({MEMORY: plan.parameters} if isinstance(plan, Program) else {})).items():
        write_bytes(out / name, content)


def _summary(
    out: Path,
    network: IntegerNetwork,
    plan: Plan,
    board: Board,
    parts: dict[str, Resources],
    is_estimate: bool,
    checked: Verification | None,
    seconds: float,
    skips: Skips,
) -> FpgaSummary:
    simulated, used = checked.cycles_per_frame if checked else None, total(parts.values())
    return FpgaSummary(
        folder=out,
        report=out / "report.html",
        board=board.name,
        engine="shared" if isinstance(plan, Program) else "streaming",
        cycles_per_frame=simulated or plan.cycles,
        cycles_source="simulated" if simulated else "predicted",
        predicted_cycles=plan.cycles,
        latency_cycles=checked.latency_cycles if checked else None,
        assumed_mhz=board.mhz,
        fabric_fps=1e6 * board.mhz / (simulated or plan.cycles),
        bit_exact=checked.bit_exact if checked else None,
        verification=checked,
        fits=not used.over(board.room),
        resources=used,
        resources_source="estimated" if is_estimate else "yosys",
        room=board.room,
        layers=part_rows(network, plan, parts),
        seconds=seconds,
        skipped=skips.messages,
    )
