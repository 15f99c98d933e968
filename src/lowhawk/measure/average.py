"""AP of a benchmark run, scored as `evaluate` would score its boxes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lowhawk.boxes import Boxes
from lowhawk.data.dataset import Clip
from lowhawk.data.labels import Category, Labels, join, some
from lowhawk.data.same_classes import matching_numbers
from lowhawk.errors import LowhawkError
from lowhawk.evaluation.inputs import Inputs
from lowhawk.measure.record import FrameKey
from lowhawk.metrics.ap import ApScoring
from lowhawk.metrics.matching import match
from lowhawk.metrics.operating import Goal
from lowhawk.metrics.rules import Rules
from lowhawk.objects import Objects
from lowhawk.progress import Progress


class AverageScoring:
    """Joins a model's classes to the truth's by name. It refuses, before any run, what would score a silent 0."""

    def __init__(self, parts: Sequence[Labels], classes: Sequence[str], model: str, progress: Progress) -> None:
        truth, self._model = join(parts[0].path, parts), model
        if not truth.has_classes:
            if len(classes) > 1 and matching_numbers(["person"], classes)[0] < 0:
                raise LowhawkError(f"{truth.path}: has no classes, and {model} has {some(classes)}. Choose by --class.")
            if len(classes) > 1:
                progress.note(f"{truth.path}: has no classes, so its boxes are taken as people. See --class.")
            truth = truth.replace(classes=[Category("person" if len(classes) > 1 else classes[0])])
        self._truth, self._names = (
            truth.replace(objects=truth.objects.replace(masks=None)),
            list(map(str, truth.classes)),
        )
        self._numbers = matching_numbers(classes, self._names)
        if self._numbers.max() < 0:
            raise LowhawkError(
                f"{model}: none of its classes ({some(classes)}) is in {truth.path} ({some(self._names)}). "
                "Give --rename OLD=NEW for the labels that agree."
            )
        if unknown := [name for at, name in enumerate(self._names) if at not in self._numbers]:
            progress.note(
                f"{model}: has no class {some(unknown)}, which then scores 0. See --class and --ignore-class."
            )

    def fields(self, clips: Sequence[Clip], found: Mapping[FrameKey, Boxes], threshold: float) -> dict[str, Any]:
        """`BenchRun`'s fields of accuracy. `threshold` is the one that the model is used with."""
        truth, places = self._truth, {clip.file.path: at for at, clip in enumerate(clips)}
        files = [(own.file, own.frame) for own in truth.pictures if own.file]
        keys = [(places.get(file.path, -1), frame if file.is_video else None) for file, frame in files]
        objects = Objects.stack([found.get(key) or Boxes() for key in keys])
        results = truth.replace(path=Path(self._model), objects=objects, has_scores=True, notes=())
        results = results.with_classes(truth.classes, self._numbers)
        rules = Rules.of("coco", None, None, None, None)
        matches = match(truth.objects, results.objects, rules, len(keys), len(self._names))
        self.inputs, self.scoring = Inputs(truth, [results]), ApScoring(matches, self._names, Goal(threshold))
        score = self.scoring.score()
        return {
            "protocol": score.protocol,
            "frames": len(keys),
            "ap": score.ap,
            "ap50": score.ap50,
            "class_ap50": {own.name: own.ap50 for own in score.classes},
        }
