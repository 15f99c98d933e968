"""One candidate's training, here or on a cluster's worker."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from lowhawk.cluster.workers import Crew, Needs, Workers
from lowhawk.data.dataset import Clip
from lowhawk.errors import DivergedError
from lowhawk.media.listing import NamedFile
from lowhawk.networks.recipes import Recipe
from lowhawk.progress import SILENT
from lowhawk.runtime.devices import gpu_index
from lowhawk.runtime.model_file import ModelFile
from lowhawk.skips import Skips
from lowhawk.training.budget import Budget
from lowhawk.training.checkpoint import checkpoint_path
from lowhawk.training.export import accuracy, least_score
from lowhawk.training.learner import Learner
from lowhawk.tuning.workshop import Workshop
from lowhawk.workers import usable_cores

_CHECK_AT, _CHECKED_FRAMES = 0.5, 100
_CORES = 2
"""Training runs on two threads, and at these sizes gains little from more cores."""


@dataclass(frozen=True, slots=True)
class Lesson:
    """A training here goes on from any checkpoint beside `out`. It stops if its accuracy halfway is under `bar`."""

    stage: str
    name: str
    recipe: Recipe
    budget: Budget
    out: Path
    start: ModelFile | None = None
    bar: float | None = None


class Learnt(NamedTuple):
    """`halfway` is its accuracy then, if it had a bar."""

    outcome: Literal["trained", "stopped early", "diverged"]
    model: ModelFile | None
    halfway: float | None


class _BehindError(Exception):
    pass


def crew_for(workshop: Workshop, workers: Workers) -> Crew[Lesson, Learnt]:
    """A cluster's workers are sent any of the files that they lack."""
    if not workers.is_remote:
        return workers.crew(lambda: functools.partial(_teach, workshop), Needs())
    gpu = bool(workers.has_gpus()) if workshop.device == "auto" else gpu_index(workshop.device) is not None
    bare = replace(workshop, device="cuda" if gpu else "cpu", skips=Skips(SILENT), progress=SILENT, _loaded={})
    files = [workers.parcel(clip.file.path) for clip in workshop.clips]
    return workers.crew(functools.partial(_move_in, bare, files), Needs(_CORES, gpu))


def _move_in(workshop: Workshop, files: Sequence[Callable[[], Path]]) -> Callable[[Lesson], Learnt]:
    torch.set_num_threads(usable_cores())
    paths = zip((own() for own in files), workshop.clips, strict=True)
    workshop.clips = [Clip(NamedFile(path.parent, path.name), clip.frames) for path, clip in paths]

    def teach(lesson: Lesson) -> Learnt:
        with tempfile.TemporaryDirectory(prefix="lowhawk-") as folder:
            return _teach(workshop, replace(lesson, out=Path(folder, lesson.out.name)))

    return teach


def _teach(workshop: Workshop, lesson: Lesson) -> Learnt:
    halfway: float | None = None

    def on_step(learner: Learner, progress: float) -> None:
        nonlocal halfway
        if lesson.bar is not None and halfway is None and _CHECK_AT <= progress < 1:
            halfway = _accuracy_so_far(workshop, learner)
            if halfway < lesson.bar:
                raise _BehindError

    try:
        model = workshop.train(
            lesson.stage, lesson.name, lesson.recipe, lesson.out, lesson.budget, start=lesson.start, on_step=on_step
        )
    except (_BehindError, DivergedError) as error:
        checkpoint_path(lesson.out).unlink(missing_ok=True)
        return Learnt("diverged" if isinstance(error, DivergedError) else "stopped early", None, halfway)
    return Learnt("trained", model, halfway)


def _accuracy_so_far(workshop: Workshop, learner: Learner) -> float:
    design, pipeline = learner.design, learner.pipeline()
    examples = workshop.split(design).validation
    examples = examples[:: -(-len(examples) // _CHECKED_FRAMES)]
    found = [pipeline(own.pixels(), least_score(design)) for own in examples]
    return accuracy(found, examples, design, workshop.classes) or 0.0
