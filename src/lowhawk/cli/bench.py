from __future__ import annotations

from typing import TYPE_CHECKING, Any

from click import argument, command, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import FORMATS, MODEL_HELP, PATH
from lowhawk.cli.output import finish, tell
from lowhawk.cli.progress import ConsoleProgress

if TYPE_CHECKING:
    from lowhawk.measure.bench import BenchRun


@command(
    help="Measure a model's accuracy, speed and memory in one run.\n\n"
    f"MODEL is {MODEL_HELP} DATA is pictures or videos, labelled in {FORMATS}."
)
@argument("model")
@argument("data", type=PATH, nargs=-1, required=True)
@option("--out", type=PATH, help="A JSON file to record the run in.")
@options.backend
@options.threads
@options.as_json
def bench(as_json: bool, **given: Any) -> None:
    with ConsoleProgress() as progress:
        run = lowhawk.bench(**given, progress=progress)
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
