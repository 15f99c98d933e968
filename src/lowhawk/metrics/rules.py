"""What each protocol means."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.errors import LowhawkError, check_choice

AP_PROTOCOLS = ("coco", "voc", "voc07")
COCO_CAP = 100
SIZES = {"small": (0.0, 32.0**2), "medium": (32.0**2, 96.0**2), "large": (96.0**2, 1e10)}
"""COCO's size classes, in square pixels. Both ends belong to a class."""


@dataclass(frozen=True, slots=True)
class Rules:
    """A protocol with the user's changes to it.

    Attributes:
        averaged: The IoU thresholds that AP is averaged over. The first is the one for counts and curves.
        max_detections: For each picture and class. None leaves it to `cap`.
    """

    protocol: str
    averaged: tuple[float, ...]
    pixels: str
    counts_difficult: bool
    max_detections: int | None

    @classmethod
    def of(
        cls, protocol: str, iou: float | None, pixels: str | None, difficult: str | None, max_detections: int | None
    ) -> Rules:
        is_coco = check_choice("protocol", protocol, AP_PROTOCOLS) == "coco"
        if iou is not None and not 0 < iou <= 1:
            raise LowhawkError(f"--iou is {iou:g}. Give a threshold above 0 and at most 1, such as 0.5.")
        if max_detections is not None and max_detections < 1:
            raise LowhawkError(f"--max-detections is {max_detections}. Give 1 or more.")
        usual = tuple(np.linspace(0.5, 0.95, 10).tolist()) if is_coco else (0.5,)
        return cls(
            protocol,
            usual if iou is None else (iou,),
            pixel_rule(pixels, "continuous" if is_coco else "inclusive"),
            check_choice("--difficult", difficult or ("count" if is_coco else "ignore"), ("count", "ignore"))
            == "count",
            max_detections,
        )

    @property
    def is_coco(self) -> bool:
        return self.protocol == "coco"

    @property
    def thresholds(self) -> list[float]:
        """Every threshold to match at, rising."""
        return sorted({*self.averaged, 0.5, 0.75} if self.is_coco else self.averaged)

    @property
    def sizes(self) -> list[tuple[float, float]]:
        """The ranges of area to match for. The first takes every box."""
        return [(0.0, np.inf), *(SIZES.values() if self.is_coco else ())]

    def cap(self, most_truths: int) -> int | None:
        """How many detections count in a picture and class, given the most truths that one of those holds.

        Where COCO's cap would make full recall impossible, it rises to leave room for as many false boxes as true.
        """
        if self.max_detections is not None or not self.is_coco:
            return self.max_detections
        return COCO_CAP if most_truths <= COCO_CAP else -(-2 * most_truths // COCO_CAP) * COCO_CAP


def pixel_rule(pixels: str | None, usual: str) -> str:
    return check_choice("--pixels", pixels or usual, ("continuous", "inclusive"))


def extended(xyxy: Floats, pixels: str) -> Floats:
    """Continuous corners. Under inclusive pixels, a box covers the whole of its last row and column."""
    return xyxy + np.array([0, 0, 1, 1]) if pixels == "inclusive" else xyxy
