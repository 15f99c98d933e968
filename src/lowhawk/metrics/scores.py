"""What the scores of all protocols share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.objects import Ints

Weights = Ints
"""How many times each picture is in a resample."""
Interval = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Uncertainty:
    """Bootstrap intervals. One is None where its figure is undefined, or rests on too few units to resample.

    Attributes:
        units: How many pictures or groups were resampled, and `unit` says which.
        intervals: By the figure's name.
        classes: For each class's AP or IoU, by the class's name.
    """

    rounds: int
    confidence: float
    units: int
    unit: str
    intervals: Mapping[str, Interval | None]
    classes: Mapping[str, Interval | None]


@dataclass(frozen=True, slots=True)
class Difference:
    """A figure of the first results, that of the second, and the interval of first minus second."""

    first: float | None
    second: float | None
    interval: Interval | None


@dataclass(frozen=True, slots=True)
class Comparison:
    """Two sets of results on the same resamples.

    Attributes:
        better: "first" or "second" if the interval of the difference in `figure` leaves out 0, and else None.
    """

    figure: str
    better: str | None
    differences: Mapping[str, Difference]


@dataclass(frozen=True, kw_only=True)
class Score:
    """The fields of every protocol's score. `notes` tells of everything that was left out or assumed."""

    protocol: str
    uncertainty: Uncertainty | None = None
    comparison: Comparison | None = None
    notes: tuple[str, ...] = ()


class Scoring(Protocol):
    """Figures that can be resampled. The first name is the headline."""

    @property
    def figure_names(self) -> Sequence[str]: ...

    @property
    def class_names(self) -> Sequence[str]: ...

    def figures(self, weights: Weights) -> Floats:
        """The named figures and then each class's, with NaN for the undefined."""


def share(parts: np.ndarray | float, wholes: np.ndarray | float) -> Floats:
    """`parts / wholes`, and NaN where the whole is 0."""
    shares: Floats = np.divide(parts, wholes, out=np.full(np.shape(parts), np.nan), where=np.greater(wholes, 0))
    return shares


def mean(values: Floats) -> float:
    """The mean of the defined values, or NaN if there are none."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else math.nan


def defined(value: float | Floats) -> float | None:
    return None if math.isnan(value) else float(value)
