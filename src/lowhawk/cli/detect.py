from __future__ import annotations

import contextlib
import sys
from typing import Any

from click import argument, command, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import MODEL_HELP, PATH, PLACE
from lowhawk.cli.output import finish
from lowhawk.cli.progress import ConsoleProgress
from lowhawk.errors import LowhawkError
from lowhawk.pages.table import engine_text


@command()
@argument("source")
@option("--model", help=f"It is {MODEL_HELP}")
@option(
    "--out",
    type=PLACE,
    default="results.json",
    help="A COCO results list, a .jsonl file, or - for JSON lines on standard output.",
)
@option("--draw", type=PATH, help="A folder for copies with the boxes drawn on, or an .mp4 file for one video.")
@option("--min-score", type=float, help="Drop boxes that score less, from 0 to 1.  [default: the model's own]")
@option("--seconds", type=float, help="Stop at this time in a video or stream.")
@options.cluster
@option("--shard-size", type=int, help="Pictures in a shard, for a run that can be resumed.  [default: 500 on a CPU]")
@options.only
@options.running
@options.as_json
def detect(as_json: bool, **given: Any) -> None:
    """Find people and objects in pictures, videos and live streams.

    SOURCE is a picture, a video, a folder of them, an rtsp:// or http:// URL, or a camera such as 0.
    It and --out may also be storage URLs, such as s3://bucket/folder.
    """
    if (is_piped := str(given["out"]) == "-") and as_json:
        raise LowhawkError("--json and --out - both write to standard output. Give one of them.")
    with ConsoleProgress() as progress:
        summary = lowhawk.detect(**given, progress=progress)
    rows = {
        "Results": "standard output" if is_piped else str(summary.out),
        "Frames": f"{summary.frames:,}, in {summary.seconds:.2f} s",
        "Shards": summary.shards and f"{summary.shards:,}, of which an earlier run did {summary.earlier_shards:,}",
        "Dropped": summary.dropped and f"{summary.dropped:,} frames that came while the model was busy",
        "Motion gate": given["motion_gate"] and f"passed over {summary.reused:,} of them",
        "Boxes": f"{summary.boxes:,}" + (f", at a score of {summary.min_score:g} or more" if summary.min_score else ""),
        "Drawn": given["draw"] and str(given["draw"]),
        "Run by": engine_text(summary.backend, summary.precision, summary.int8_speedup),
    }
    with contextlib.redirect_stdout(sys.stderr if is_piped else sys.stdout):
        finish(summary, as_json, {label: text for label, text in rows.items() if text})
