from __future__ import annotations

from typing import Any

from click import argument, group, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import FORMATS, PATH
from lowhawk.cli.output import finish
from lowhawk.cli.progress import ConsoleProgress


@group()
def data() -> None:
    """Work on label files."""


@data.command(help=f"Write labels or results in another format.\n\nSOURCE is a file or folder of {FORMATS}.")
@argument("source", type=PATH)
@option("--to", required=True, help="coco, voc, yolo, mot, or dac for the contest's result XML.")
@option("--out", type=PATH, required=True, help="A .json file for coco, an .xml file for dac, and else a new folder.")
@options.reading
@options.as_json
def convert(as_json: bool, **given: Any) -> None:
    with ConsoleProgress() as progress:
        summary = lowhawk.convert(**given, progress=progress)
    rows = {
        "Read": f"{given['source']} ({summary.source_format})",
        "Wrote": f"{summary.out} ({summary.format})",
        "Pictures": f"{summary.pictures:,}",
        "Boxes read": f"{summary.boxes:,}",
        "Classes": f"{len(summary.classes):,}",
    }
    finish(summary, as_json, rows)
