from __future__ import annotations

from typing import Any

from click import argument, command, option

import lowhawk
from lowhawk.allocator import tune_allocator
from lowhawk.cli import options
from lowhawk.cli.options import FORMATS, PATH
from lowhawk.cli.output import print_json, print_tables, written
from lowhawk.cli.progress import ConsoleProgress


@command(help=f"Score results against labels.\n\nTRUTH and RESULTS are each a file or folder of {FORMATS}.")
@argument("truth", type=PATH)
@argument("results", type=PATH)
@option("--protocol", help="coco, voc, voc07, dac, mot or semantic.  [default: coco, or dac for one-target labels]")
@option("--iou", type=float, help="One IoU threshold in place of the protocol's.")
@option("--min-score", type=float, help="Leave out boxes that score less, from AP too.")
@option("--max-detections", type=int, help="For each picture and class.  [default: coco's 100, or more in crowds]")
@option("--masks", is_flag=True, help="Score masks in place of boxes.")
@option("--pixels", help="continuous, or inclusive (+1).  [default: the protocol's]")
@option("--difficult", help="count or ignore boxes with that flag.  [default: the protocol's]")
@option("--threshold", type=float, help="The score for counts and errors.  [default: --min-score, or the best F1's]")
@option("--want-precision", type=float, help="Find the best threshold with this precision.")
@option("--want-recall", type=float, help="Find the best threshold with this recall.")
@options.reading
@options.ignore
@option("--truth-box-format", help="The truth's, if it differs from the results'.")
@option("--compare", type=PATH, help="Other results: is either really better?")
@option("--bootstrap", type=int, help="Rounds for intervals.  [default: 1000 with --compare, --groups or --report]")
@option("--confidence", default=0.95, help="The intervals' confidence.")
@option("--groups", help="Resample these whole: pictures, folders, videos, or a CSV file of picture and group.")
@option("--seed", default=0, help="For the resampling.")
@options.report
@option("--csv", type=PATH, help="A CSV file for each class's figures.")
@option("--curves", type=PATH, help="A CSV file for each class's precision-recall curve.")
@options.as_json
def evaluate(as_json: bool, **given: Any) -> None:
    tune_allocator()
    with ConsoleProgress() as progress:
        score = lowhawk.evaluate(**given, progress=progress)
    if as_json:
        print_json(score)
        return
    from lowhawk.evaluation.tables import resampling_remark, settings, tables

    sides = f"First: {given['results']}. Second: {given['compare']}. The other tables are of the first."
    remarks = [sides] if given["compare"] else []
    remarks += ["Before you decide, read the notes above the tables."] * bool(remarks and score.notes)
    remarks += [resampling_remark(score)] * (score.protocol != "mot")
    remarks += written(given["report"], given["csv"], given["curves"])
    print_tables(f"Scored by the {settings(score)}.", tables(score), *remarks)
