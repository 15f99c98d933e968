from __future__ import annotations

from typing import Any

from click import argument, command, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import FORMATS, MODEL_HELP, PATH
from lowhawk.cli.output import finish, tell, written
from lowhawk.cli.progress import ConsoleProgress


@command(
    help="Measure a model's accuracy, speed and energy in one run.\n\n"
    f"MODEL is {MODEL_HELP} DATA is pictures or videos, labelled in {FORMATS}."
)
@argument("model")
@argument("data", type=PATH, nargs=-1, required=True)
@option("--out", type=PATH, help="A JSON file to record the run in.")
@options.report
@option("--name", help="The entry's name in rankings.  [default: the record's file name]")
@options.meter
@option("--repeats", type=int, help="How often to measure.  [default: 5, or 3 if those take half a minute]")
@option("--seconds", type=float, help="The least time for a repeat.  [default: 2 with a meter, and else 0.3]")
@option("--battery-wh", type=float, help="A battery's capacity, to estimate its run time.")
@option("--battery-fps", type=float, help="The frame rate for that estimate.  [default: flat out]")
@option("--rules", help=f"Follow a contest's batches and clock: {options.RULES_HELP}")
@option("--xml", type=PATH, help="Where the contest's result XML goes.  [default: beside --out, or results.xml]")
@options.selection
@options.running
@options.as_json
def bench(as_json: bool, **given: Any) -> None:
    from lowhawk.measure.rows import bench_rows

    with ConsoleProgress() as progress:
        run = lowhawk.bench(**given, progress=progress)
    if run.trained_frames:
        tell(
            f"{run.trained_frames:,} of these {run.frames:,} frames are in files that the model trained on, "
            "so its accuracy is flattered. Use other frames to judge it."
        )
    finish(run, as_json, bench_rows(run), *written(given["out"], given["report"]))
