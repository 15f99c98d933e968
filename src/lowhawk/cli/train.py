from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from click import argument, command, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import FORMATS, PLACE
from lowhawk.cli.output import finish, tell
from lowhawk.cli.progress import ConsoleProgress
from lowhawk.pages.table import figure

if TYPE_CHECKING:
    from lowhawk.training.job import TrainSummary

Summary = TypeVar("Summary")


@command(
    help=f"Train a detector on labelled frames, as one ONNX file.\n\nDATA is pictures or videos, labelled in {FORMATS}."
)
@argument("data", type=PLACE, nargs=-1, required=True)
@options.recipe
@option("--teacher", help="A larger lowhawk model with the same head, to imitate beside the labels.")
@options.training
@options.selection
@options.label_names
@options.as_json
def train(as_json: bool, **given: Any) -> None:
    from lowhawk.training.launch import launched

    if launched().rank:
        lowhawk.train(**given)
        return
    summary = resumably(lowhawk.train, given)
    frames = f"on {summary.validation_frames:,} validation frames"
    if (before := summary.float_ap50 if summary.iou is None else summary.float_iou) is not None:
        frames += f" ({before:.3f} before quantising)"
    rows = (
        {"AP50": f"{figure(summary.ap50)} {frames}"}
        if summary.iou is None
        else {"Mean IoU": f"{summary.iou:.3f} {frames}"}
    )
    remark = "Those frames come from the footage it trained on. For new places, run `lowhawk bench` on other footage."
    finish(summary, as_json, training_rows(summary) | rows, remark)


def resumably(job: Callable[..., Summary], given: Mapping[str, Any]) -> Summary:
    try:
        with ConsoleProgress() as progress:
            return job(**given, progress=progress)
    except KeyboardInterrupt:
        tell("Interrupted. Run the same command with --resume to go on.")
        raise


def training_rows(summary: TrainSummary) -> dict[str, str]:
    rows = {
        "Model": "{} ({:.1f} MB, {}, {}x{})".format(
            summary.model, summary.size_bytes / 1e6, summary.precision, *summary.input_size
        ),
        "Training": f"{summary.frames:,} frames, {summary.steps:,} steps, {summary.seconds:.0f} s on {summary.device}",
    }
    if summary.iou is None:
        rows |= {"Classes": ", ".join(summary.classes), "Threshold": f"{summary.min_score:g}, stored in the file"}
    return rows
