from __future__ import annotations

from typing import Any

from click import argument, group, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import FORMATS, PATH
from lowhawk.cli.output import exit_if_skipped, finish, print_json, print_tables, written
from lowhawk.cli.progress import ConsoleProgress

_FAULTS_SHOWN = 20


@group()
def data() -> None:
    """Profile, split and convert data sets."""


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


@data.command()
@argument("train", type=PATH)
@argument("test", type=PATH, required=False)
@options.categories
@options.report
@options.as_json
def profile(as_json: bool, **given: Any) -> None:
    """Compare training and test data, and find near twins and label faults."""
    from lowhawk.analysis.tables import slice_tables, summary_table, twin_remark

    with ConsoleProgress() as progress:
        found = lowhawk.profile(**given, progress=progress)
    if as_json:
        print_json(found)
    else:
        remarks = [twin_remark(found)] if found.test else []
        remarks += [f"Label faults: {len(found.faults):,}", *(f"  {fault}" for fault in found.faults[:_FAULTS_SHOWN])]
        remarks += ["  --json lists them all."] * (len(found.faults) > _FAULTS_SHOWN)
        print_tables("", [summary_table(found), *slice_tables(found)], *remarks, *written(given["report"]))
    exit_if_skipped(found)


@data.command()
@argument("data", type=PATH)
@option("--out", type=PATH, required=True, help="A new folder for train/ and test/.")
@option("--test-share", default=0.3, help="The test part's share of each sub-category.")
@options.categories
@options.whole_groups
@option("--part-twins", is_flag=True, help="Let near twins fall on different sides, as a plain random split does.")
@option("--seed", default=0, help="The same seed gives the same split.")
@options.as_json
def split(as_json: bool, **given: Any) -> None:
    """Copy a data set into a training and a test part."""
    with ConsoleProgress() as progress:
        own = lowhawk.split(**given, progress=progress)
    rows = {
        "Train": f"{own.train} ({own.train_frames:,} frames)",
        "Test": f"{own.test} ({own.test_frames:,} frames)",
        "Sub-categories": f"{len(own.sub_categories):,}",
    }
    finish(own, as_json, rows)
