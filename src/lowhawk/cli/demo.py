from __future__ import annotations

from typing import Any

from click import command, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import PATH
from lowhawk.cli.output import finish
from lowhawk.cli.progress import ConsoleProgress

_NEXT_STEPS = """\
The footage is synthetic: lowhawk drew two flights, trained on one and measured on the other.
These figures show that the tool works, not how a model does on real frames. To do the same
on yours (pictures or videos, labelled in any common format):

  lowhawk train my-frames --out model.onnx --minutes 25
  lowhawk detect my-test-frames --model model.onnx --out results.json --draw pictures
  lowhawk evaluate my-test-frames results.json --protocol dac
  lowhawk bench model.onnx my-test-frames"""


@command()
@option("--out", type=PATH, default="lowhawk-demo", help="The folder to work in.")
@option("--minutes", default=1.0, help="Time for training.")
@options.as_json
def demo(as_json: bool, **given: Any) -> None:
    """Draw a synthetic flight, then train, detect and score on it."""
    from lowhawk.measure.rows import bench_rows

    with ConsoleProgress() as progress:
        summary = lowhawk.demo(**given, progress=progress)
    rows = bench_rows(summary.bench) | {"Model": str(summary.training.model), "Pictures": str(summary.pictures)}
    del rows["Peak memory"]  # Training set it.
    finish(summary, as_json, rows, *_NEXT_STEPS.splitlines())
