"""Semantic IoU: how well the pixels of each class agree."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowhawk.boxes import Floats
from lowhawk.metrics.scores import Score, Weights, defined, mean, share
from lowhawk.objects import Ints


@dataclass(frozen=True, kw_only=True)
class SemanticScore(Score):
    """Agreement over the pixels of all pictures together.

    Attributes:
        iou: The mean over the classes that either side has, the background included.
        classes: Each one's IoU, by name.
    """

    iou: float | None
    pixel_accuracy: float | None
    pictures: int
    classes: Mapping[str, float | None]


def pixel_pairs(truth: NDArray[Any], found: NDArray[Any]) -> Ints:
    """(n, 3) rows of a true value, a found value, and how many pixels have both. Values are below 65,536."""
    base = int(found.max()) + 1
    keys = truth.astype(np.int64).ravel() * base + found.ravel()
    if (int(truth.max()) + 1) * base <= 1 << 16:
        counts = np.bincount(keys)
        keys = np.flatnonzero(counts)
        return np.stack([*divmod(keys, base), counts[keys]], 1)
    keys, counts = np.unique(keys, return_counts=True)
    return np.stack([*divmod(keys, base), counts], 1)


class SemanticScoring:
    """From each picture's `pixel_pairs`. Values that `names` lacks are void: truth there doesn't count."""

    figure_names = ("iou", "pixel_accuracy")

    def __init__(self, pairs: Sequence[Ints], names: Mapping[int, str]) -> None:
        self.class_names, self._count = list(names.values()), len(pairs)
        labels = np.full(1 << 16, len(names))
        labels[list(names)] = np.arange(len(names))
        rows, pictures = np.concatenate(pairs), np.repeat(np.arange(len(pairs)), [len(part) for part in pairs])
        counts = labels[rows[:, 0]] < len(names)
        self._truth, self._found = labels[rows[counts, 0]], labels[rows[counts, 1]]
        self._pixels, self._pictures = rows[counts, 2], pictures[counts]

    def figures(self, weights: Weights) -> Floats:
        pixels, classes = self._pixels * weights[self._pictures], len(self.class_names)
        true, found = (np.bincount(side, pixels, classes + 1)[:classes] for side in (self._truth, self._found))
        shared = np.bincount(self._truth, pixels * (self._truth == self._found), classes)
        ious = share(shared, true + found - shared)
        return np.concatenate([[mean(ious), float(share(shared.sum(), true.sum()))], ious])

    def score(self, **shared: Any) -> SemanticScore:
        iou, accuracy, *ious = map(defined, self.figures(np.ones(self._count, np.int64)))
        classes = dict(zip(self.class_names, ious, strict=True))
        return SemanticScore(
            protocol="semantic", iou=iou, pixel_accuracy=accuracy, pictures=self._count, classes=classes, **shared
        )
