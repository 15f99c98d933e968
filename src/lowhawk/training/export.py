"""From trained networks to a measured int8 model file."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from lowhawk.boxes import Boxes
from lowhawk.errors import LowhawkError
from lowhawk.metrics.ap import ApScoring
from lowhawk.metrics.dac import score_dac
from lowhawk.metrics.matching import match
from lowhawk.metrics.operating import Goal, ratios
from lowhawk.metrics.rules import Rules
from lowhawk.networks.graph import build_graph
from lowhawk.networks.packing import pack
from lowhawk.objects import Kind, Objects
from lowhawk.runtime.architecture import FindZoom
from lowhawk.runtime.detector import Detector
from lowhawk.runtime.model_file import ModelCard, ModelFile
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
    networks, is_one_target = card.design.networks, isinstance(card.design, FindZoom)
    weights = {name: module.eval().weights() for name, module in learner.modules.items()}
    floats = {name: build_graph(network, weights[name]) for name, network in networks.items()}
    integers = {name: build_graph(network, weights[name], quantised=True) for name, network in networks.items()}

    least = 0.0 if is_one_target else AP_FLOOR
    exact = Detector(pack(card, floats, weights), backend="onnxruntime", precision="int8", min_score=least)  # As it is.
    exact.using(lambda exported: _check_agreement(learner.pipeline(), exported, validation[:_CHECKED_FRAMES]))
    rounded = Detector(pack(card, integers, weights), precision="int8", min_score=least)
    before: float | None
    after: float | None
    if is_one_target:
        before, after = mean_iou(exact, validation), mean_iou(rounded, validation)
        card = replace(card, training=replace(card.training, iou=after, float_iou=before))
    else:
        scoring = _scoring(rounded, validation)
        before, after = _scoring(exact, validation).score().ap50, scoring.score().ap50
        record = replace(card.training, ap50=after, float_ap50=before)
        card = replace(card, training=record, min_score=_threshold(scoring))
    # One object that flips is chance, not a collapse.
    if before and after is not None and after < before - _COLLAPSE - 1 / sum(len(own.objects) for own in validation):
        raise LowhawkError(
            f"Quantising cut the validation {'IoU' if is_one_target else 'AP50'} from {before:.3f} to {after:.3f}, so "
            "no model was written. Go on with --resume and a larger budget, or start again with another --seed."
        )
    return pack(card, integers, weights)


def mean_iou(detector: Detector, examples: Sequence[Example]) -> float:
    found = {index: boxes.xyxy[0] for index, boxes in enumerate(_found(detector, examples))}
    return score_dac({index: example.box for index, example in enumerate(examples)}, found).iou


def _found(detector: Detector, examples: Sequence[Example]) -> list[Boxes]:
    return [result.boxes for result in detector.stream(example.pixels() for example in examples)]


def _scoring(detector: Detector, examples: Sequence[Example]) -> ApScoring:
    truth = Objects.stack([*(own.objects for own in examples), *(Boxes(own.ignored) for own in examples)])
    is_region = truth.pictures >= len(examples)
    truth = truth.replace(pictures=truth.pictures % len(examples), kinds=(is_region * Kind.REGION).astype(np.uint8))
    found, rules = Objects.stack(_found(detector, examples)), Rules.of("coco", 0.5, None, None, None)
    return ApScoring(match(truth, found, rules, len(examples), len(detector.classes)), detector.classes, Goal())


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
