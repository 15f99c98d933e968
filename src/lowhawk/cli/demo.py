from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

import lowhawk
from lowhawk.cli.bench import bench_rows
from lowhawk.cli.options import AsJson
from lowhawk.cli.output import finish
from lowhawk.cli.progress import ConsoleProgress

_NEXT_STEPS = """\
The footage is synthetic: lowhawk drew two flights, trained on one and measured on the other.
These figures show that the tool works, not how a model does on real frames. To do the same
on yours (pictures with XML labels, or videos with MOT labels):

  lowhawk train my-frames --out model.onnx --minutes 25
  lowhawk detect my-test-frames --model model.onnx --out results.json --draw pictures
  lowhawk evaluate my-test-frames results.json --protocol dac
  lowhawk bench model.onnx my-test-frames"""


def demo(
    out: Annotated[Path, Option(help="The folder to work in.")] = Path("lowhawk-demo"),
    minutes: Annotated[float, Option(help="Time for training.")] = 1.0,
    as_json: AsJson = False,
) -> None:
    """Draw a synthetic flight, then train, detect and score on it."""
    with ConsoleProgress() as progress:
        summary = lowhawk.demo(out, minutes=minutes, progress=progress)
    rows = bench_rows(summary.bench) | {"Model": str(summary.training.model), "Pictures": str(summary.pictures)}
    del rows["Peak memory"]  # Training set it.
    finish(summary, as_json, rows, *_NEXT_STEPS.splitlines())
