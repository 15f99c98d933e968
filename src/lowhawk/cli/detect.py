from __future__ import annotations

from typing import Any

from click import argument, command, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import MODEL_HELP, PATH
from lowhawk.cli.output import finish
from lowhawk.cli.progress import ConsoleProgress


@command()
@argument("source", type=PATH)
@option("--model", help=MODEL_HELP.capitalize())
@option("--out", type=PATH, default="results.json", help="The COCO results list to write.")
@option("--draw", type=PATH, help="A folder for copies of the frames with their boxes.")
@option("--min-score", default=0.0, help="Drop boxes that score less, from 0 to 1.")
@options.backend
@options.threads
@options.as_json
def detect(as_json: bool, **given: Any) -> None:
    """Find the target in pictures and videos.

    SOURCE is a picture, a video, or a folder of them.
    """
    with ConsoleProgress() as progress:
        summary = lowhawk.detect(**given, progress=progress)
    rows = {
        "Results": str(summary.out),
        "Frames": f"{summary.frames:,}, in {summary.seconds:.2f} s on {summary.backend}",
        "Boxes": f"{summary.boxes:,}",
    }
    finish(summary, as_json, rows | ({"Pictures": str(given["draw"])} if given["draw"] else {}))
