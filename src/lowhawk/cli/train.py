from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lowhawk
from lowhawk.cli.options import DATA_HELP, AsJson
from lowhawk.cli.output import finish, tell
from lowhawk.cli.progress import ConsoleProgress


def train(
    data: Annotated[list[Path], Argument(help=DATA_HELP)],
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    recipe: Annotated[str, Option(help="The design to train.")] = "aerial",
    minutes: Annotated[
        float | None, Option(help="Time for the whole job.  [default: 25, or none with --steps]")
    ] = None,
    steps: Annotated[int | None, Option(help="A number of steps, for a run that can be repeated exactly.")] = None,
    seed: Annotated[int | None, Option(help="Sets the split, weights and augmentation.  [default: 0]")] = None,
    validation: Annotated[float | None, Option(help="The share of frames kept to measure on.  [default: 0.1]")] = None,
    device: Annotated[str, Option(help="cpu, cuda, cuda:N, or auto for CUDA where there is one.")] = "auto",
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint beside --out.")] = False,
    credit: Annotated[list[str] | None, Option(help="A data source and its terms, to store. May be repeated.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train a detector on labelled frames, as one int8 ONNX file."""
    try:
        with ConsoleProgress() as progress:
            summary = lowhawk.train(
                data,
                out,
                recipe=recipe,
                minutes=minutes,
                steps=steps,
                seed=seed,
                validation=validation,
                device=device,
                resume=resume,
                credits=credit or (),
                progress=progress,
            )
    except KeyboardInterrupt:
        tell("Interrupted. Run the same command with --resume to go on.")
        raise
    rows = {
        "Model": f"{summary.model} ({summary.size_bytes / 1e6:.1f} MB, int8)",
        "Training": f"{summary.frames:,} frames, {summary.steps:,} steps, {summary.seconds:.0f} s on {summary.device}",
        "Mean IoU": f"{summary.iou:.3f} on {summary.validation_frames:,} validation frames "
        f"({summary.float_iou:.3f} before quantising)",
    }
    remark = "Those frames come from the flights it trained on. For new places, run `lowhawk bench` on another flight."
    finish(summary, as_json, rows, remark)
