"""One data set, on which many candidates are trained and compared."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lowhawk.data.dataset import Clip
from lowhawk.networks.recipes import Recipe
from lowhawk.progress import Progress
from lowhawk.runtime.architecture import Design
from lowhawk.runtime.model_file import ModelFile, read_model
from lowhawk.skips import Skips
from lowhawk.training.budget import Budget
from lowhawk.training.job import FEW_STEPS, Course, Job
from lowhawk.training.loading import Split, load_split, validation_frames

if TYPE_CHECKING:
    from lowhawk.training.learner import Learner

Held = Collection[tuple[str, int]]
"""Frames, as (their file's fingerprint, their number or 0)."""


def frames_of(
    clips: Sequence[Clip], prints: Sequence[str], held: Held, *, inside: bool
) -> tuple[list[Clip], list[str]]:
    """The clips, with their fingerprints, cut down to the labelled frames that are inside `held`, or outside it."""
    cut = [
        (Clip(clip.file, {at: own for at, own in clip.frames.items() if ((mark, at or 0) in held) == inside}), mark)
        for clip, mark in zip(clips, prints, strict=True)
    ]
    return [clip for clip, _ in cut if clip.frames], [mark for clip, mark in cut if clip.frames]


class _Within(Progress):
    """Shows a training as a stage of the larger job. Its advice is for `train`'s options, and is dropped."""

    def __init__(self, outer: Progress, stage: str) -> None:
        self._outer, self._stage = outer, stage

    def update(self, stage: str, done: float, total: float | None, detail: str = "") -> None:
        self._outer.update(f"{self._stage}: {stage.lower()}", done, total, detail)


@dataclass(kw_only=True)
class Workshop:
    """`held` are the validation frames."""

    clips: Sequence[Clip]
    prints: Sequence[str]
    held: set[tuple[str, int]]
    classes: tuple[str, ...]
    seed: int
    device: str
    credits: Sequence[str]
    skips: Skips
    progress: Progress
    _loaded: dict[tuple[int, int], Split] = field(default_factory=dict)
    _has_warned: bool = False

    @property
    def validation_clips(self) -> list[Clip]:
        return frames_of(self.clips, self.prints, self.held, inside=True)[0]

    def with_validation(self, share: float) -> Workshop:
        """One that keeps only this share of the validation frames out of training."""
        self._loaded.clear()
        clips, prints = frames_of(self.clips, self.prints, self.held, inside=True)
        return replace(self, held=validation_frames(clips, prints, share, self.seed), _loaded={})

    def split(self, design: Design) -> Split:
        """The frames at the design's size. Only the last size is kept."""
        if (size := (design.main.width, design.main.height)) not in self._loaded:
            self._loaded.clear()
            given = self.clips, self.prints, self.held, design, self.classes, self.skips, self.progress
            self._loaded[size] = load_split(*given)
        return self._loaded[size]

    def train(
        self,
        stage: str,
        name: str,
        recipe: Recipe,
        out: Path,
        budget: Budget,
        *,
        start: ModelFile | None = None,
        imitated: ModelFile | None = None,
        on_step: Callable[[Learner, float], None] | None = None,
    ) -> ModelFile:
        """It goes on from any checkpoint beside `out`."""
        out.unlink(missing_ok=True)
        job = Job(out, budget, self.seed, None, self.device, True, _Within(self.progress, stage))
        course = Course(
            name=name,
            recipe=recipe,
            classes=self.classes,
            identity=None,
            load=lambda: self.split(recipe.design),
            credits=self.credits,
            start=start,
            imitated=imitated,
            on_step=on_step,
        )
        summary = job.run(course)
        if not budget.steps and summary.steps < FEW_STEPS and not self._has_warned:
            self.progress.note(
                f"A candidate had time for only {summary.steps} steps, too few to learn much. Raise --minutes."
            )
            self._has_warned = True
        return read_model(summary.model)
