"""The DAC-SDC contest's accuracy: the mean IoU of one box in each frame."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from numpy.typing import ArrayLike

from lowhawk.boxes import paired_iou

Key = TypeVar("Key", bound=Hashable)
_HIT_IOU = 0.5


@dataclass(frozen=True, slots=True)
class DacScore:
    """Accuracy on frames with one target each.

    Attributes:
        iou: The mean over all frames, in continuous pixels. A frame without a box counts as 0.
        hit_rate: The share of frames whose IoU is at least 0.5.
        missed: The number of frames without a box.
    """

    iou: float
    hit_rate: float
    frames: int
    missed: int
    protocol: str = "dac"


def score_dac(truth: Mapping[Key, ArrayLike], found: Mapping[Key, ArrayLike]) -> DacScore:
    """Score corners against corners, frame by frame. Boxes in frames without truth don't count."""
    ious = paired_iou(list(truth.values()), [found.get(key, (0, 0, 0, 0)) for key in truth])  # type: ignore[arg-type]
    missed = sum(key not in found for key in truth)
    return DacScore(float(ious.mean()), float((ious >= _HIT_IOU).mean()), len(truth), missed)
