from __future__ import annotations

from typing import Any

from click import argument, command, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import FORMATS, PATH
from lowhawk.cli.output import finish, tell
from lowhawk.cli.progress import ConsoleProgress


@command(
    help=f"Train a detector on labelled frames, as one int8 ONNX file.\n\n"
    f"DATA is pictures or videos, labelled in {FORMATS}."
)
@argument("data", type=PATH, nargs=-1, required=True)
@option("--out", type=PATH, required=True, help="The .onnx file to write.")
@option("--recipe", default="aerial", help="The design to train.")
@option("--minutes", type=float, help="Time for the whole job.  [default: 25, or none with --steps]")
@option("--steps", type=int, help="A number of steps, for a run that can be repeated exactly.")
@option("--seed", type=int, help="Sets the split, weights and augmentation.  [default: 0]")
@option("--validation", type=float, help="The share of frames kept to measure on.  [default: 0.1]")
@option("--device", default="auto", help="cpu, cuda, cuda:N, or auto for CUDA where there is one.")
@option("--resume", is_flag=True, help="Go on from the checkpoint beside --out.")
@option("--credit", "credits", multiple=True, help="A data source and its terms, to store. May be repeated.")
@options.as_json
def train(as_json: bool, **given: Any) -> None:
    try:
        with ConsoleProgress() as progress:
            summary = lowhawk.train(**given, progress=progress)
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
