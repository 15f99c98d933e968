from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lowhawk
from lowhawk.cli.options import MODEL_HELP, AsJson, Backend, Threads
from lowhawk.cli.output import finish
from lowhawk.cli.progress import ConsoleProgress


def detect(
    source: Annotated[Path, Argument(help="A picture, a video, or a folder of them.")],
    model: Annotated[str | None, Option(help=MODEL_HELP)] = None,
    out: Annotated[Path, Option(help="The COCO results list to write.")] = Path("results.json"),
    draw: Annotated[Path | None, Option(help="A folder for copies of the frames with their boxes.")] = None,
    min_score: Annotated[float, Option(help="Drop boxes that score less, from 0 to 1.")] = 0.0,
    backend: Backend = "auto",
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Find the target in pictures and videos."""
    with ConsoleProgress() as progress:
        summary = lowhawk.detect(
            source, model, out, draw=draw, min_score=min_score, backend=backend, threads=threads, progress=progress
        )
    rows = {
        "Results": str(summary.out),
        "Frames": f"{summary.frames:,}, in {summary.seconds:.2f} s on {summary.backend}",
        "Boxes": f"{summary.boxes:,}",
    }
    finish(summary, as_json, rows | ({"Pictures": str(draw)} if draw else {}))
