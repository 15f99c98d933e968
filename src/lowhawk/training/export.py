"""From trained networks to a measured model file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from lowhawk.boxes import Boxes
from lowhawk.errors import DivergedError, LowhawkError
from lowhawk.metrics.ap import ApScoring
from lowhawk.metrics.dac import score_dac
from lowhawk.metrics.matching import match
from lowhawk.metrics.operating import Goal, ratios
from lowhawk.metrics.rules import Rules
from lowhawk.networks.packing import pack
from lowhawk.objects import Kind, Objects
from lowhawk.runtime.architecture import Dense, Design
from lowhawk.runtime.detector import Detector
from lowhawk.runtime.model_file import ModelCard, ModelFile, Weights
from lowhawk.runtime.pipelines import Pipeline
from lowhawk.runtime.suppress import AP_FLOOR
from lowhawk.training.examples import Example
from lowhawk.training.learner import Learner

_CHECKED_FRAMES = 9
_EXPORT_TOLERANCE_PIXELS = 0.1
_COLLAPSE = 0.15
_ANY_SCORE = 1e-30
_USUAL_THRESHOLD, _THRESHOLDS, _NEARLY_BEST = 0.3, np.arange(2, 96) / 100, 0.01


def export(learner: Learner, card: ModelCard, validation: Sequence[Example]) -> ModelFile:
    """Quantise the networks, and record in the card what the result scores on `validation`.

    Refuses if the float graph departs from the networks, or if quantising ruins them.
    """
    weights, design = learner.weights(), card.design
    exact = _as_it_is(pack(card, weights, quantised=False), "onnxruntime")
    for module in learner.modules.values():  # One value that rounds the other way would change all that follow it.
        module.cpu().steps = {}
    exact.using(lambda exported: _check_agreement(learner.pipeline(), exported, validation[:_CHECKED_FRAMES]))
    model = measured(card, weights, validation)
    if design.is_coarse or design.precision == "float":  # The networks have no other form to compare with.
        return model
    record, before = model.card.training, accuracy(_found(exact, validation), validation, design, card.classes)
    name, after = ("AP50", record.ap50) if isinstance(design, Dense) else ("IoU", record.iou)
    # One object that flips is chance, not a collapse.
    if before and after is not None and after < before - _COLLAPSE - 1 / sum(len(own.objects) for own in validation):
        raise DivergedError(
            f"Quantising cut the validation {name} from {before:.3f} to {after:.3f}, so "
            "no model was written. Go on with --resume and a larger budget, or start again with another --seed."
        )
    return pack(replace(model.card, training=replace(record, **{f"float_{name.lower()}": before})), weights)


def measured(card: ModelCard, weights: Mapping[str, Weights], validation: Sequence[Example]) -> ModelFile:
    """The model in the card's number formats, with its figure on `validation` and any threshold in the card."""
    found = found_by(pack(card, weights), validation)
    record = replace(card.training, validation_frames=len(validation), float_iou=None, float_ap50=None)
    if isinstance(card.design, Dense):
        scoring = _scoring(found, validation, card.classes)
        card = replace(card, training=replace(record, ap50=scoring.score().ap50), min_score=_threshold(scoring))
    else:
        card = replace(card, training=replace(record, iou=accuracy(found, validation, card.design, card.classes)))
    return pack(card, weights)


def accuracy(
    found: Sequence[Boxes], examples: Sequence[Example], design: Design, classes: tuple[str, ...]
) -> float | None:
    """Mean IoU for one target, and AP50 for many objects. That is None if the examples hold none."""
    if isinstance(design, Dense):
        return _scoring(found, examples, classes).score().ap50
    best = {index: boxes.xyxy[0] for index, boxes in enumerate(found) if boxes}
    return score_dac({index: example.box for index, example in enumerate(examples)}, best).iou


def found_by(model: ModelFile, examples: Sequence[Example]) -> list[Boxes]:
    return _found(_as_it_is(model, "auto"), examples)


def least_score(design: Design) -> float:
    return AP_FLOOR if isinstance(design, Dense) else 0.0


def _as_it_is(model: ModelFile, backend: str) -> Detector:
    design = model.card.design
    return Detector(model, backend=backend, precision=design.precision, min_score=least_score(design))


def _found(detector: Detector, examples: Sequence[Example]) -> list[Boxes]:
    return [result.boxes for result in detector.stream(example.pixels() for example in examples)]


def _scoring(found: Sequence[Boxes], examples: Sequence[Example], classes: tuple[str, ...]) -> ApScoring:
    truth = Objects.stack([*(own.objects for own in examples), *(Boxes(own.ignored) for own in examples)])
    is_region = truth.pictures >= len(examples)
    truth = truth.replace(pictures=truth.pictures % len(examples), kinds=(is_region * Kind.REGION).astype(np.uint8))
    rules = Rules.of("coco", 0.5, None, None, None)
    return ApScoring(match(truth, Objects.stack(found), rules, len(examples), len(classes)), classes, Goal())


def _threshold(scoring: ApScoring) -> float:
    """The middle of those whose F1 is all but the best. The best itself lies just under one object's score."""
    if not scoring.operation or not len((sweep := scoring.operation.sweep).true):
        return _USUAL_THRESHOLD
    f1 = np.nan_to_num(ratios(*sweep.counts(_THRESHOLDS), sweep.truths)[2])
    return round(float(np.median(_THRESHOLDS[f1 >= f1.max() - _NEARLY_BEST])), 3)


def _check_agreement(trained: Pipeline, exported: Pipeline, examples: Sequence[Example]) -> None:
    pairs = ([run(own.pixels(), _ANY_SCORE).best().xyxy for run in (trained, exported)] for own in examples)
    gaps = [np.abs(first - second).max(initial=0) for first, second in pairs]
    # The median, since rounding can tip a frame where two cells tie.
    if not (gap := np.median(gaps)) <= _EXPORT_TOLERANCE_PIXELS:
        raise LowhawkError(
            f"The exported graph's boxes are {gap:.2f} pixels from the trained networks', so no model was written. "
            "This is a fault in lowhawk: please report it, and keep the checkpoint."
        )
