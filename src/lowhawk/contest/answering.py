"""An entry's side of the contest's protocol."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from lowhawk.media.listing import NamedFile
from lowhawk.media.sources import Frame
from lowhawk.runtime.streaming import Result


def answer_batches(stream: Callable[[Iterable[Frame]], Iterable[Result]]) -> None:
    """Give each frame's best box, until the host has no more."""
    print(json.dumps({"ready": True}), flush=True)
    for line in sys.stdin:
        results = stream(map(_frame, json.loads(line)["frames"]))
        boxes = [own.boxes.best().xyxy[0].tolist() if own.boxes else None for own in results]
        print(json.dumps({"boxes": boxes}), flush=True)


def _frame(given: dict[str, Any]) -> Frame:
    if given["format"] == "rgb":
        return Frame(None, np.fromfile(given["path"], np.uint8).reshape(given["height"], given["width"], 3))
    return Frame(NamedFile(Path(), given["path"]))
