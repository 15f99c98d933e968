"""The DAC-SDC contest's accuracy: the mean IoU of one box in each frame."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from lowhawk.boxes import Floats, paired_iou
from lowhawk.metrics.ordering import ranked, run_starts
from lowhawk.metrics.rules import extended, pixel_rule
from lowhawk.metrics.scores import Score, Weights, share
from lowhawk.objects import Objects

Key = TypeVar("Key", bound=Hashable)
HIT_IOU = 0.5


@dataclass(frozen=True, kw_only=True)
class DacScore(Score):
    """Accuracy on frames with one target each.

    Attributes:
        iou: The mean over all frames. A frame without a box counts as 0.
        hit_rate: The share of frames whose IoU is at least 0.5.
        missed: The number of frames without a box.
    """

    iou: float
    hit_rate: float
    frames: int
    missed: int
    pixels: str


class DacScoring:
    """Scores each frame's best box against its one target. Boxes in frames without truth don't count.

    Attributes:
        ious: For each row of `truth`.
        best: For each row of `truth`, the row of `found` that it was scored against, or -1.
    """

    figure_names = ("iou", "hit_rate")
    class_names = ()

    def __init__(self, truth: Objects, found: Objects, pictures: int, pixels: str | None = None) -> None:
        self.truth, self.found, self._pixels = truth, found, pixel_rule(pixels, "continuous")
        order = ranked(found.pictures, found.scores)
        firsts = order[run_starts(found.pictures[order])]
        best = np.full(pictures, -1)
        best[found.pictures[firsts]] = firsts
        self.best = best[truth.pictures]
        boxes = np.concatenate([extended(found.xyxy, self._pixels), np.zeros((1, 4))])[self.best]
        self.ious = paired_iou(extended(truth.xyxy, self._pixels), boxes)

    def figures(self, weights: Weights) -> Floats:
        counts = weights[self.truth.pictures]
        return share(np.array([(self.ious * counts).sum(), counts[self.ious >= HIT_IOU].sum()]), counts.sum())

    def score(self, **shared: Any) -> DacScore:
        return DacScore(
            protocol="dac",
            iou=float(self.ious.mean()),
            hit_rate=float((self.ious >= HIT_IOU).mean()),
            frames=len(self.ious),
            missed=int((self.best < 0).sum()),
            pixels=self._pixels,
            **shared,
        )


def score_dac(truth: Mapping[Key, Any], found: Mapping[Key, Any]) -> DacScore:
    """Score four corners against four corners, frame by frame."""
    boxes = {at: found[key] for at, key in enumerate(truth) if key in found}
    targets = Objects.of(xyxy=[*truth.values()], pictures=range(len(truth)))
    return DacScoring(targets, Objects.of(xyxy=[*boxes.values()], pictures=[*boxes]), len(truth)).score()
