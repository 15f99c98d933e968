from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import lowhawk
from lowhawk.cli.options import DATA_HELP, MODEL_HELP, AsJson, Backend, Threads
from lowhawk.cli.output import finish, tell
from lowhawk.cli.progress import ConsoleProgress

if TYPE_CHECKING:
    from lowhawk.measure.bench import BenchRun


def bench(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    data: Annotated[list[Path], Argument(help=DATA_HELP)],
    out: Annotated[Path | None, Option(help="A JSON file to record the run in.")] = None,
    backend: Backend = "auto",
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model's accuracy, speed and memory in one run."""
    with ConsoleProgress() as progress:
        run = lowhawk.bench(model, data, out=out, backend=backend, threads=threads, progress=progress)
    if run.trained_frames:
        tell(
            f"{run.trained_frames:,} of these {run.frames:,} frames are in files that the model trained on, "
            "so this IoU flatters it. Use other frames to judge it."
        )
    finish(run, as_json, bench_rows(run))


def bench_rows(run: BenchRun) -> dict[str, str]:
    return {
        "Mean IoU": f"{run.iou:.4f} ({run.protocol} protocol, continuous pixels)",
        "Hit rate": f"{run.hit_rate:.1%} of frames at IoU 0.5 or more",
        "Frames": f"{run.frames:,}" + (f", of which {run.missed:,} had no box and count as 0" * (run.missed > 0)),
        "Speed": f"{run.fps:,.0f} FPS from file to box ({run.backend}, threads: {run.threads})",
        "Latency": f"p50 {run.latency_p50_ms:.2f} ms, p99 {run.latency_p99_ms:.2f} ms",
        "Peak memory": "not measured" if run.peak_memory_mb is None else f"{run.peak_memory_mb:,.0f} MB",
        "Energy": "not measured",
    }
