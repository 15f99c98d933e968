"""The program that runs a submitted model file, so that models and programs meet the same clock and limits."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from lowhawk.media.listing import NamedFile
from lowhawk.media.sources import Frame
from lowhawk.runtime.detector import Detector


def _frame(given: dict[str, Any]) -> Frame:
    if given["format"] == "rgb":
        return Frame(None, np.fromfile(given["path"], np.uint8).reshape(given["height"], given["width"], 3))
    return Frame(NamedFile(Path(), given["path"]))


def main() -> None:
    detector = Detector(sys.argv[1], min_score=0)  # A weak box can only do better than none.
    print(json.dumps({"ready": True}), flush=True)
    for line in sys.stdin:
        results = detector.stream(map(_frame, json.loads(line)["frames"]))
        print(
            json.dumps({"boxes": [own.boxes.best().xyxy[0].tolist() if own.boxes else None for own in results]}),
            flush=True,
        )


if __name__ == "__main__":
    main()
