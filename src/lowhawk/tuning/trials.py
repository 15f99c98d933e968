"""Trying one design: is it cheap enough, does it learn, and how good is it?"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import optuna
from msgspec import structs

from lowhawk.cluster.workers import Crew, Workers
from lowhawk.data.labels import counted
from lowhawk.errors import LowhawkError
from lowhawk.files import write_bytes
from lowhawk.measure.rules import ContestRules
from lowhawk.networks.modules import NetworkModule
from lowhawk.networks.outlines import Outline
from lowhawk.networks.packing import pack
from lowhawk.networks.recipes import DenseRecipe, Recipe
from lowhawk.networks.shrinking import expected_design
from lowhawk.runtime.architecture import FindZoom
from lowhawk.runtime.model_file import ModelCard, ModelFile, TrainingRecord, read_model
from lowhawk.training import planning
from lowhawk.training.budget import Budget
from lowhawk.tuning.gauge import Gauge
from lowhawk.tuning.lessons import Learnt, Lesson, crew_for
from lowhawk.tuning.limits import Limits, Measurement
from lowhawk.tuning.space import Space
from lowhawk.tuning.study import Study, Trial
from lowhawk.tuning.workshop import Workshop

_ASKED_FOR_EACH = 4
_MISSED = 0.1
_FINAL_VALIDATION, _FINAL_CHANCES = 0.25, 3


@dataclass(frozen=True)
class Trials:
    study: Study
    outline: Outline
    space: Space
    workshop: Workshop
    gauge: Gauge
    limits: Limits
    rules: ContestRules | None
    workers: Workers

    @functools.cached_property
    def _crew(self) -> Crew[Lesson, Learnt]:
        return crew_for(self.workshop, self.workers)

    def try_some(self, budget: Budget, most: float) -> None:
        """As many as the workers can train at once. Speed is measured here, and only while none of them trains."""
        ready: list[tuple[optuna.Trial, Trial, Lesson]] = []
        for _ in range(int(min(most, _ASKED_FOR_EACH * self._crew.size))):
            if len(ready) < self._crew.size and (candidate := self._affordable(budget)):
                ready.append(candidate)
        if ready and self.workers.is_remote:
            self.workshop.progress.update(f"Training {counted(len(ready), 'candidate')} on the cluster", 0, None)
        for (asked, trial, lesson), learnt in zip(ready, list(self._crew.map(own[2] for own in ready)), strict=True):
            trial, value = replace(trial, outcome=learnt.outcome), None
            if learnt.halfway is not None:
                asked.report(learnt.halfway, 1)
            if learnt.model:
                write_bytes(lesson.out, learnt.model.content)
                trial = self._judged(trial, learnt.model, self.workshop)
                assert trial.measured
                penalty = 0 if trial.meets else _MISSED + math.log(self.limits.excess(trial.measured))
                value = (trial.score or 0) * (1 - min(penalty, 1))
            self.study.record(asked, trial, value)

    def _affordable(self, budget: Budget) -> tuple[optuna.Trial, Trial, Lesson] | None:
        """Candidates that miss a limit steer the search too: the further off, the lower their value."""
        asked = self.study.optuna.ask()
        trial = Trial(number=asked.number, keys=self.space.keys(asked), outcome="unbuildable")
        try:
            recipe = self._recipe(trial.keys)
        except LowhawkError:
            self.study.record(asked, trial, None)
            return None
        if self.limits:
            self.workshop.progress.update(f"Candidate {trial.number}: measuring", 0, None)
            untrained = self.gauge(_untrained(recipe, self.workshop.classes), self.workshop.validation_clips)
            # Only what is sure to miss is dropped, so here the mean counts and not the interval's bad end.
            excess = self.limits.excess(replace(untrained, sure_fps=untrained.fps, sure_joules=untrained.joules))
            if excess > 1:
                self.study.record(asked, replace(trial, outcome="too costly", measured=untrained), -math.log(excess))
                return None
        bar = None if self.rules else self.study.halfway_bar()  # Under a contest's rules, speed may redeem it.
        path = self.study.model_path(trial)
        return asked, trial, Lesson(f"Candidate {trial.number}", self.outline.name, recipe, budget, path, bar=bar)

    def train_further(self, best: Trial, number: int, budget: Budget) -> Trial:
        """From the candidate's weights, at its full learning rate, and on most of the validation frames too."""
        start, recipe = read_model(self.study.model_path(best)), self._recipe(best.keys)
        again = planning.continued(recipe, start)
        again = structs.replace(again, learning_rate=recipe.learning_rate, gentle_share=recipe.gentle_share)
        final = replace(best, number=number, outcome="final", parent=best.number)
        workshop, path = self.workshop.with_validation(_FINAL_VALIDATION), self.study.model_path(final)
        if not path.exists():
            workshop.progress.update("Training the best further", 0, None)
            (learnt,) = crew_for(workshop, self.workers).map(
                [Lesson("The best", self.outline.name, again, budget, path, start)]
            )
            if not learnt.model:
                return Trial(number=number, keys=best.keys, outcome="diverged")
            write_bytes(path, learnt.model.content)
        # Its layers met the limits before, so a miss may be a slow spell. That mustn't cost the whole training.
        for _ in range(_FINAL_CHANCES):
            if (final := self._judged(final, read_model(path), workshop)).meets:
                return final
        # A spell can be long. Timed in turns with the candidate, both feel it alike.
        assert best.measured
        assert final.measured
        ratio = self.gauge.speedup(read_model(path), start, workshop.validation_clips)
        measured = replace(final.measured, fps=ratio * best.measured.fps, sure_fps=ratio * best.measured.sure_fps)
        if self.limits.excess(measured) > 1:
            return final
        return replace(final, measured=measured, score=self.score(measured), meets=True)

    def _recipe(self, keys: Mapping[str, Any]) -> Recipe:
        recipe = self.outline.changed(keys).recipe
        return recipe.with_classes(len(self.workshop.classes)) if isinstance(recipe, DenseRecipe) else recipe

    def _judged(self, trial: Trial, model: ModelFile, workshop: Workshop) -> Trial:
        measured = self.gauge(model, self.workshop.validation_clips, workshop.split(model.card.design).validation)
        return replace(trial, measured=measured, score=self.score(measured), meets=self.limits.excess(measured) <= 1)

    def score(self, measured: Measurement) -> float:
        """Where a contest weighs energy against the other entries', the first candidate stands for those."""
        rules, iou = self.rules, measured.accuracy or 0.0
        if not rules:
            return iou
        if rules.energy == "none" or not measured.joules:
            return rules.real_iou(iou, measured.fps)
        if not self.study.recall("joules"):
            self.study.remember("joules", measured.joules)
        joules, first = (max(own * rules.frames, 2.0) for own in (measured.joules, self.study.recall("joules")))
        return rules.total_score(iou, measured.fps, joules, first)


def _untrained(recipe: Recipe, classes: tuple[str, ...]) -> ModelFile:
    """With random weights, and as fast as training could make it: a zoom network looks only once."""
    design = expected_design(recipe)
    if isinstance(design, FindZoom):
        design = structs.replace(design, candidates=1, settled=1e9)
    record = TrainingRecord(
        recipe="", settings={}, seed=0, steps=0, seconds=0, frames=0, validation_frames=0, credits=(), fingerprints=()
    )
    weights = {name: NetworkModule(network).eval().weights() for name, network in design.networks.items()}
    return pack(ModelCard(classes=classes, design=design, training=record), weights)
