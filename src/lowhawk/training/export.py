"""From trained networks to a measured int8 model file."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from lowhawk.boxes import Boxes
from lowhawk.errors import LowhawkError
from lowhawk.media.pictures import Pixels
from lowhawk.metrics.dac import score_dac
from lowhawk.networks.graph import build_graph
from lowhawk.networks.packing import pack
from lowhawk.runtime.detector import Detector
from lowhawk.runtime.model_file import ModelCard, ModelFile
from lowhawk.training.examples import Example
from lowhawk.training.learner import Learner

_CHECKED_FRAMES = 9
_EXPORT_TOLERANCE_PIXELS = 0.1
_COLLAPSE_IOU = 0.15


def export(learner: Learner, card: ModelCard, validation: Sequence[Example]) -> ModelFile:
    """Quantise the networks, and record in the card what the result scores on `validation`.

    Refuses if the float graph departs from the networks, or if quantising ruins them.
    """
    networks = card.design.networks
    weights = {name: module.eval().weights() for name, module in learner.modules.items()}
    floats = {name: build_graph(network, weights[name]) for name, network in networks.items()}
    integers = {name: build_graph(network, weights[name], quantised=True) for name, network in networks.items()}

    exact = Detector(pack(card, floats, weights), backend="onnxruntime")
    _check_agreement(learner.pipeline(), exact, validation[:_CHECKED_FRAMES])
    float_iou = mean_iou(exact, validation)
    iou = mean_iou(Detector(pack(card, integers, weights)), validation)
    # One frame that flips between look-alikes is chance, not a collapse.
    if iou < float_iou - _COLLAPSE_IOU - 1 / len(validation):
        raise LowhawkError(
            f"Quantising cut the validation IoU from {float_iou:.3f} to {iou:.3f}, so no model was written. "
            "Go on with --resume and a larger budget, or start again with another --seed."
        )
    measured = replace(card, training=replace(card.training, iou=iou, float_iou=float_iou))
    return pack(measured, integers, weights)


def mean_iou(detector: Detector, examples: Sequence[Example]) -> float:
    results = detector.stream(example.pixels() for example in examples)
    found = {index: result.boxes.xyxy[0] for index, result in enumerate(results)}
    return score_dac({index: example.box for index, example in enumerate(examples)}, found).iou


def _check_agreement(trained: Callable[[Pixels], Boxes], exported: Detector, examples: Sequence[Example]) -> None:
    gaps = [np.abs(trained(pixels).xyxy - exported(pixels).xyxy).max() for pixels in map(Example.pixels, examples)]
    # The median, since rounding can tip a frame where two cells tie.
    if not (gap := np.median(gaps)) <= _EXPORT_TOLERANCE_PIXELS:
        raise LowhawkError(
            f"The exported graph's boxes are {gap:.2f} pixels from the trained networks', so no model was written. "
            "This is a fault in lowhawk: please report it, and keep the checkpoint."
        )
