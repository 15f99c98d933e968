"""Trying one design: is it cheap enough, does it learn, and how good is it?"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import optuna
from msgspec import structs

from lowhawk.errors import DivergedError, LowhawkError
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
from lowhawk.training.checkpoint import checkpoint_path
from lowhawk.training.export import accuracy, least_score
from lowhawk.training.learner import Learner
from lowhawk.tuning.gauge import Gauge
from lowhawk.tuning.limits import Limits, Measurement
from lowhawk.tuning.space import Space
from lowhawk.tuning.study import Study, Trial
from lowhawk.tuning.workshop import Workshop

_CHECK_AT, _CHECKED_FRAMES = 0.5, 100
_MISSED = 0.1
_FINAL_VALIDATION, _FINAL_CHANCES = 0.25, 3


@dataclass(frozen=True, slots=True)
class Trials:
    study: Study
    outline: Outline
    space: Space
    workshop: Workshop
    gauge: Gauge
    limits: Limits
    rules: ContestRules | None

    def try_one(self, budget: Budget) -> None:
        """Candidates that miss a limit steer the search too: the further off, the lower their value."""
        asked = self.study.optuna.ask()
        trial = Trial(number=asked.number, keys=self.space.keys(asked), outcome="unbuildable")
        try:
            recipe = self._recipe(trial.keys)
        except LowhawkError:
            return self.study.record(asked, trial, None)
        if self.limits:
            self.workshop.progress.update(f"Candidate {trial.number}: measuring", 0, None)
            untrained = self.gauge(_untrained(recipe, self.workshop.classes), self.workshop.validation_clips)
            # Only what is sure to miss is dropped, so here the mean counts and not the interval's bad end.
            excess = self.limits.excess(replace(untrained, sure_fps=untrained.fps, sure_joules=untrained.joules))
            if excess > 1:
                trial = replace(trial, outcome="too costly", measured=untrained)
                return self.study.record(asked, trial, -math.log(excess))
        stage, path, checks = f"Candidate {trial.number}", self.study.model_path(trial), [_CHECK_AT]

        def on_step(learner: Learner, progress: float) -> None:
            if checks and checks[0] <= progress < 1 and not self.rules:  # Under a contest's rules, speed may redeem it.
                checks.clear()
                asked.report(self._accuracy_so_far(learner), 1)
                if asked.should_prune() and any(own.meets for own in self.study.trials()):
                    raise optuna.TrialPruned

        try:
            model = self.workshop.train(stage, self.outline.name, recipe, path, budget, on_step=on_step)
        except (optuna.TrialPruned, DivergedError) as error:
            checkpoint_path(path).unlink(missing_ok=True)
            trial = replace(trial, outcome="diverged" if isinstance(error, DivergedError) else "stopped early")
            return self.study.record(asked, trial, None)
        trial = self._judged(replace(trial, outcome="trained"), model, self.workshop)
        assert trial.measured
        penalty = 0 if trial.meets else _MISSED + math.log(self.limits.excess(trial.measured))
        return self.study.record(asked, trial, (trial.score or 0) * (1 - min(penalty, 1)))

    def train_further(self, best: Trial, number: int, budget: Budget) -> Trial:
        """From the candidate's weights, at its full learning rate, and on most of the validation frames too."""
        start, recipe = read_model(self.study.model_path(best)), self._recipe(best.keys)
        again = planning.continued(recipe, start)
        again = structs.replace(again, learning_rate=recipe.learning_rate, gentle_share=recipe.gentle_share)
        final = replace(best, number=number, outcome="final", parent=best.number)
        workshop, path = self.workshop.with_validation(_FINAL_VALIDATION), self.study.model_path(final)
        try:
            if not path.exists():
                workshop.train("The best", self.outline.name, again, path, budget, start=start)
        except DivergedError:
            return Trial(number=number, keys=best.keys, outcome="diverged")
        # Its layers met the limits before, so a miss may be a slow spell. That mustn't cost the whole training.
        for _ in range(_FINAL_CHANCES):
            if (final := self._judged(final, read_model(path), workshop)).meets:
                break
        return final

    def _recipe(self, keys: Mapping[str, Any]) -> Recipe:
        recipe = self.outline.changed(keys).recipe
        return recipe.with_classes(len(self.workshop.classes)) if isinstance(recipe, DenseRecipe) else recipe

    def _accuracy_so_far(self, learner: Learner) -> float:
        design, pipeline = learner.design, learner.pipeline()
        examples = self.workshop.split(design).validation
        examples = examples[:: -(-len(examples) // _CHECKED_FRAMES)]
        found = [pipeline(own.pixels(), least_score(design)) for own in examples]
        return accuracy(found, examples, design, self.workshop.classes) or 0.0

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
