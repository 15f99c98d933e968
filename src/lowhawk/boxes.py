"""The one box type, and its geometry."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Corners = tuple[float, float, float, float]
"""One box as x1, y1, x2, y2, for code where an array for each box would cost too much."""


@dataclass(frozen=True, slots=True, eq=False, init=False)
class Boxes:
    """Zero or more boxes in one picture.

    Attributes:
        xyxy: (n, 4) corners in continuous pixels of the upright source picture.
        scores: (n,) confidences from 0 to 1. Truth has 1.
        labels: (n,) class numbers, which index the class names of the model or data set.
    """

    xyxy: Floats
    scores: Floats
    labels: NDArray[np.int64]

    def __init__(self, xyxy: ArrayLike = (), scores: ArrayLike | None = None, labels: ArrayLike | None = None) -> None:
        corners = np.asarray(xyxy, np.float64)
        if corners.size == 0:
            corners = corners.reshape(0, 4)
        if corners.ndim != 2 or corners.shape[1] != 4:
            raise ValueError(f"xyxy has shape {corners.shape}; expected (n, 4)")
        count = len(corners)
        scores = np.ones(count) if scores is None else np.asarray(scores, np.float64)
        labels = np.zeros(count, np.int64) if labels is None else whole_numbers("labels", labels)
        if not scores.shape == labels.shape == (count,):
            raise ValueError(f"scores {scores.shape} and labels {labels.shape} must both have shape ({count},)")
        object.__setattr__(self, "xyxy", corners)
        object.__setattr__(self, "scores", scores)
        object.__setattr__(self, "labels", labels)

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, which: int | slice | NDArray[np.bool_] | NDArray[np.intp]) -> Boxes:
        """Select by position, slice, mask or index array. The result is always a `Boxes`."""
        rows = np.atleast_1d(np.arange(len(self))[which])
        return Boxes(self.xyxy[rows], self.scores[rows], self.labels[rows])

    def best(self) -> Boxes:
        """The box with the highest score (the first of equals), or none if there is none."""
        return self[int(self.scores.argmax())] if len(self) > 1 else self


def whole_numbers(name: str, values: ArrayLike) -> NDArray[np.int64]:
    array = np.asarray(values)
    if array.dtype.kind not in "iub" and (array.dtype.kind != "f" or (array % 1 != 0).any()):
        raise ValueError(f"{name} holds {array.ravel()[:3].tolist()}; expected whole numbers")
    return array.astype(np.int64, copy=False)


def box_areas(xyxy: Floats) -> Floats:
    """Of (..., 4) corners."""
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def shared_areas(a: Floats, b: Floats) -> Floats:
    """The intersections of (..., 4) corners, row against row."""
    areas: Floats = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    return areas


def paired_iou(first: ArrayLike, second: ArrayLike) -> Floats:
    """Intersection over union of (..., 4) corners, row against row, in continuous pixels."""
    a, b = np.asarray(first, np.float64), np.asarray(second, np.float64)
    shared = shared_areas(a, b)
    union = box_areas(a) + box_areas(b) - shared
    ious: Floats = np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
    return ious
