from __future__ import annotations

from typing import Any

from click import argument, command, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import MODEL_HELP, PLACE
from lowhawk.cli.output import finish
from lowhawk.cli.train import resumably, training_rows


@command()
@argument("footage", type=PLACE, nargs=-1, required=True)
@option("--teacher", default="people", help=f"The model that labels: {MODEL_HELP}")
@option("--frames", type=int, help="How many to label.  [default: as many as 30% of --minutes allows, up to 600]")
@option("--sure", type=float, help="The least score of a box that is taught.  [default: by the teacher's threshold]")
@option("--labels", type=PLACE, help="A new folder for the frames and their labels, to correct.")
@options.training
@options.cluster
@options.only
@options.model
@options.as_json
def distill(as_json: bool, **given: Any) -> None:
    """Train a tiny detector on footage that has no labels, taught by a large one.

    FOOTAGE is videos, pictures, or folders of them, from the camera that the detector is for.
    """
    summary = resumably(lowhawk.distill, given)
    from lowhawk.data.labels import counted

    later = counted(summary.validation_frames, "later frame")
    rows = training_rows(summary) | {
        "Teacher": f"{summary.teacher}: {summary.boxes:,} sure boxes, and {summary.unsure_boxes:,} unsure ones ignored",
        "Agreement": f"unknown, as the teacher found nothing in the {later}"
        if summary.ap50 is None
        else f"AP50 {summary.ap50:.3f} against the teacher's boxes on {later}",
    }
    if summary.labels:
        rows["Labels"] = f"{summary.labels} (model-labelled)"
    finish(summary, as_json, rows, "Agreement is not accuracy: it leaves out what the teacher missed or doubted.")
