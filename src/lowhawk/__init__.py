"""Tiny detectors for drones and small cameras: train, quantise, run and score them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lowhawk.boxes import Boxes
    from lowhawk.data.convert import convert
    from lowhawk.errors import LowhawkError
    from lowhawk.evaluation.arrays import average_precision
    from lowhawk.evaluation.evaluate import evaluate
    from lowhawk.measure.bench import bench
    from lowhawk.objects import Objects
    from lowhawk.progress import Progress
    from lowhawk.runtime.detect import detect
    from lowhawk.runtime.detector import Detector, Result
    from lowhawk.runtime.model_file import read_model
    from lowhawk.tour import demo
    from lowhawk.training.run import train

__version__ = "0.1.0"
__all__ = [
    "Boxes",
    "Detector",
    "LowhawkError",
    "Objects",
    "Progress",
    "Result",
    "average_precision",
    "bench",
    "convert",
    "demo",
    "detect",
    "evaluate",
    "read_model",
    "train",
]

# Each name is imported on first use, so that a command pays only for the libraries that it needs.
_HOMES = {
    "Boxes": "boxes",
    "Detector": "runtime.detector",
    "LowhawkError": "errors",
    "Objects": "objects",
    "Progress": "progress",
    "Result": "runtime.detector",
    "average_precision": "evaluation.arrays",
    "bench": "measure.bench",
    "convert": "data.convert",
    "demo": "tour",
    "detect": "runtime.detect",
    "evaluate": "evaluation.evaluate",
    "read_model": "runtime.model_file",
    "train": "training.run",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'lowhawk' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lowhawk.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
