"""Tiny detectors for drones and small cameras: train, quantise, run and score them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lowhawk.analysis.profile import profile
    from lowhawk.analysis.split import split
    from lowhawk.boxes import Boxes
    from lowhawk.checkup import doctor
    from lowhawk.contest.check import check_entry
    from lowhawk.contest.host import Contest
    from lowhawk.contest.rank import rank
    from lowhawk.data.convert import convert
    from lowhawk.distilling.run import distill
    from lowhawk.energy.meter import EnergyMeter
    from lowhawk.errors import LimitError, LowhawkError
    from lowhawk.evaluation.arrays import average_precision
    from lowhawk.evaluation.evaluate import evaluate
    from lowhawk.fpga.job import build_accelerator, verify_accelerator
    from lowhawk.measure.bench import bench
    from lowhawk.measure.record import read_run
    from lowhawk.networks.listing import recipes
    from lowhawk.objects import Objects
    from lowhawk.people.totals import events
    from lowhawk.people.watch import watch
    from lowhawk.progress import Progress
    from lowhawk.runtime.detect import detect
    from lowhawk.runtime.detector import Detector
    from lowhawk.runtime.foreign.adapter import Adapter
    from lowhawk.runtime.model_file import read_model
    from lowhawk.runtime.streaming import Result
    from lowhawk.tour import demo
    from lowhawk.tracking.tracker import Tracker
    from lowhawk.training.run import train
    from lowhawk.tuning.compress import compress
    from lowhawk.tuning.search import search

__version__ = "0.1.0"
__all__ = [
    "Adapter",
    "Boxes",
    "Contest",
    "Detector",
    "EnergyMeter",
    "LimitError",
    "LowhawkError",
    "Objects",
    "Progress",
    "Result",
    "Tracker",
    "average_precision",
    "bench",
    "build_accelerator",
    "check_entry",
    "compress",
    "convert",
    "demo",
    "detect",
    "distill",
    "doctor",
    "evaluate",
    "events",
    "profile",
    "rank",
    "read_model",
    "read_run",
    "recipes",
    "search",
    "split",
    "train",
    "verify_accelerator",
    "watch",
]

# Each name is imported on first use, so that a command pays only for the libraries that it needs.
_HOMES = {
    "Adapter": "runtime.foreign.adapter",
    "Boxes": "boxes",
    "Contest": "contest.host",
    "Detector": "runtime.detector",
    "EnergyMeter": "energy.meter",
    "LimitError": "errors",
    "LowhawkError": "errors",
    "Objects": "objects",
    "Progress": "progress",
    "Result": "runtime.streaming",
    "Tracker": "tracking.tracker",
    "average_precision": "evaluation.arrays",
    "bench": "measure.bench",
    "build_accelerator": "fpga.job",
    "check_entry": "contest.check",
    "compress": "tuning.compress",
    "convert": "data.convert",
    "demo": "tour",
    "detect": "runtime.detect",
    "distill": "distilling.run",
    "doctor": "checkup",
    "evaluate": "evaluation.evaluate",
    "events": "people.totals",
    "profile": "analysis.profile",
    "rank": "contest.rank",
    "read_model": "runtime.model_file",
    "read_run": "measure.record",
    "recipes": "networks.listing",
    "search": "tuning.search",
    "split": "analysis.split",
    "train": "training.run",
    "verify_accelerator": "fpga.job",
    "watch": "people.watch",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'lowhawk' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lowhawk.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
