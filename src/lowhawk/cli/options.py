"""Options that several commands share."""

from __future__ import annotations

from typing import Annotated

import typer

MODEL_HELP = "A model file, or a bundled model's name: aerial."

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Backend = Annotated[str, typer.Option(help="openvino, onnxruntime, or auto for the faster on this machine.")]
Threads = Annotated[int | None, typer.Option(help="Worker threads.  [default: one for each core]")]
