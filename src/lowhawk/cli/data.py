from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.output import finish
from lowhawk.cli.progress import ConsoleProgress


def convert(
    source: Annotated[Path, Argument(help=f"{options.LABELS_HELP} Results too.")],
    to: Annotated[str, Option(help="coco, voc, yolo, mot, or dac for the contest's result XML.")],
    out: Annotated[Path, Option(help="A .json file for coco, an .xml file for dac, and else a new folder.")],
    names: options.Names = None,
    classes: options.Classes = None,
    rename: options.Rename = None,
    box_format: options.BoxFormat = None,
    score_column: options.ScoreColumn = None,
    images: options.Images = None,
    image_size: options.ImageSize = None,
    split: options.Split = None,
    as_json: options.AsJson = False,
) -> None:
    """Write labels or results in another format."""
    with ConsoleProgress() as progress:
        summary = lowhawk.convert(
            source,
            out,
            to,
            names=names,
            classes=classes or (),
            rename=options.renames(rename),
            box_format=box_format,
            score_column=score_column,
            images=images,
            image_size=options.size(image_size),
            split=split,
            progress=progress,
        )
    rows = {
        "Read": f"{source} ({summary.source_format})",
        "Wrote": f"{summary.out} ({summary.format})",
        "Pictures": f"{summary.pictures:,}",
        "Boxes": f"{summary.boxes:,}",
        "Classes": f"{len(summary.classes):,}",
    }
    finish(summary, as_json, rows)
