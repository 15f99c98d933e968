"""The adapter for another maker's file."""

from __future__ import annotations

import copy
import runpy
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from lowhawk.data.coco_names import COCO_NAMES
from lowhawk.errors import LowhawkError, check_choice
from lowhawk.progress import Progress
from lowhawk.runtime.fitting import Fit
from lowhawk.runtime.foreign.adapter import Adapter, ForeignPipeline
from lowhawk.runtime.foreign.families import FAMILIES, Hub
from lowhawk.runtime.foreign.signs import Signs
from lowhawk.runtime.runners import Runner

Family = str | Adapter
"""A name in `FAMILIES`, `FILE.py:Class`, or an adapter."""


def candidates(origin: str, signs: Signs, family: Family | None) -> list[Adapter]:
    """The adapters to try. Refuses to guess."""
    if isinstance(family, Adapter):
        return [copy.copy(family)]
    if family and ".py:" in family:
        return [_from_file(*family.rsplit(":", 1))]
    if family:
        return [FAMILIES[check_choice("--family", family, FAMILIES)]()]
    if signs.hub:
        return [Hub(signs.hub)]
    if not signs.families:
        raise LowhawkError(
            f"{origin}: is a model from another tool, and nothing in it tells its family. "
            f"Give --family as one of {', '.join(FAMILIES)}, or as FILE.py:Class for an adapter of your own."
        )
    return [FAMILIES[name]() for name in signs.families]


def fitted(
    origin: str, adapters: Sequence[Adapter], signs: Signs, names: Sequence[str], runner: Runner, progress: Progress
) -> Adapter:
    """The first adapter that can read the network's output, with its classes named."""
    faults, blank = [], np.full((64, 64, 3), 114, np.uint8)
    for adapter in adapters:
        family = type(adapter).__name__
        check_choice(f"{family}.fit", adapter.fit, get_args(Fit))
        check_choice(f"{family}.colour", adapter.colour, ("rgb", "bgr"))
        adapter.classes = own = signs.classes or adapter.classes
        if not own and isinstance(adapter, FAMILIES["yolo26"]):  # Its output doesn't show how many there are.
            adapter.classes = names
        if size := signs.size:
            adapter.input_size = lambda *_, size=size: size  # type: ignore[method-assign]
        try:
            outputs, sides = ForeignPipeline(adapter, runner).run(blank)
            count = _checked_count(*adapter.decode(outputs, *sides))
        except Exception as error:  # The runtimes' errors share no narrower base, and an adapter may raise any.
            faults.append(f"{family}: {_cause(error, adapter)}")
            continue
        _check_scores_survive(origin, outputs)
        if not (names or own) and count == len(COCO_NAMES):
            progress.note(f"{origin}: has 80 classes and no names, so they are called as COCO's are. See --names.")
            own = COCO_NAMES
        adapter.classes = tuple(names or own or map(str, range(count)))
        if len(adapter.classes) != count:
            remedy = "Correct --names" if names else f"Correct {family}.classes, or give --names"
            raise LowhawkError(f"{origin}: has {count} classes, but {len(adapter.classes)} names. {remedy}.")
        return adapter
    raise LowhawkError(f"{origin}: can't be read as {faults[0]}. Give another --family, or export it again.")


def _cause(error: Exception, adapter: Adapter) -> str:
    """With its line, if that is in the user's own adapter."""
    file = type(adapter).decode.__code__.co_filename
    lines = [own.lineno for own in traceback.extract_tb(error.__traceback__) if own.filename == file]
    is_own = lines and not type(adapter).__module__.startswith("lowhawk.")
    return " ".join(str(error).split())[-300:] + (f" ({file}, line {lines[-1]})" if is_own else "")


def _check_scores_survive(origin: str, outputs: Sequence[np.ndarray]) -> None:
    """An 8-bit output that reaches to 640.0 has steps of 2.5, so every score in it rounds to 0."""
    values = np.unique(outputs[0])
    if len(outputs) == 1 and len(values) <= 256 and values.max(initial=0) > 4 and values[values > 0].min() > 0.5:
        raise LowhawkError(
            f"{origin}: has pixels and scores in one 8-bit output, whose steps are too coarse to hold any score. "
            "Export it again with boxes as fractions of the input, or with its last layers in float."
        )


def _checked_count(xyxy: np.ndarray, scores: np.ndarray) -> int:
    if scores.ndim != 2 or xyxy.shape != (len(scores), 4):
        raise ValueError(f"decode gave shapes {xyxy.shape} and {scores.shape}, not (n, 4) and (n, classes)")
    if not -0.05 <= scores.min(initial=0) <= scores.max(initial=0) <= 1.05:
        raise ValueError(f"its scores run from {scores.min():g} to {scores.max():g}, not from 0 to 1")
    return int(scores.shape[1])


def _from_file(path: str, name: str) -> Adapter:
    if not Path(path).is_file():
        raise LowhawkError(f"{path}: there is no such file. Give --family the Python file that holds your adapter.")
    found = runpy.run_path(path).get(name)
    if not (isinstance(found, type) and issubclass(found, Adapter)) or found.__abstractmethods__:
        raise LowhawkError(f"{path}: has no class {name} that extends lowhawk.Adapter and defines decode. Add it.")
    adapter: Adapter = found()
    return adapter
