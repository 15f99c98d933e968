"""What an operator gets at one score threshold, and how to choose it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.errors import LowhawkError
from lowhawk.metrics.matching import Matches
from lowhawk.metrics.mistakes import Confusion, Errors, Mistakes
from lowhawk.metrics.scores import Weights, defined, share
from lowhawk.objects import Ints

_MISS_RATE_ALARMS = np.logspace(-2, 0, 9)  # False alarms for each picture, as in the Caltech benchmark.
_LOWEST_MISS_RATE = 1e-10


@dataclass(frozen=True, slots=True)
class Goal:
    """How to choose the threshold: as given, for a wanted precision or recall, or else for the best F1."""

    threshold: float | None = None
    precision: float | None = None
    recall: float | None = None

    def __post_init__(self) -> None:
        if [self.threshold, self.precision, self.recall].count(None) < 2:
            raise LowhawkError("--threshold, --want-precision and --want-recall each set the threshold. Give one.")
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise LowhawkError(f"The score threshold is {self.threshold}. Give a number, such as 0.5.")
        for name, wanted in (("precision", self.precision), ("recall", self.recall)):
            if wanted is not None and not 0 < wanted <= 1:
                raise LowhawkError(f"--want-{name} is {wanted:g}. Give a share above 0 and at most 1, such as 0.9.")

    def __str__(self) -> str:
        if self.precision is not None:
            return f"most recall at precision {self.precision:g}"
        if self.recall is not None:
            return f"most precision at recall {self.recall:g}"
        return "best F1" if self.threshold is None else "given"


@dataclass(frozen=True, kw_only=True)
class Counts:
    """True and false detections and missed truths, and the ratios of those. An undefined ratio is None."""

    tp: int
    fp: int
    fn: int
    precision: float | None
    recall: float | None
    f1: float | None

    @classmethod
    def of(cls, tp: int, fp: int, truths: int) -> Counts:
        precision, recall, f1 = map(defined, ratios(tp, fp, truths))
        return cls(tp=int(tp), fp=int(fp), fn=int(truths - tp), precision=precision, recall=recall, f1=f1)


@dataclass(frozen=True, kw_only=True)
class OperatingPoint(Counts):
    """All classes together, counting the detections that score at least `threshold`.

    Attributes:
        goal: How the threshold was chosen. If no threshold meets it, `reached` is False and this is the nearest.
        count_error: The mean absolute difference between detections and truths in a picture.
        count_bias: The mean of that difference with its sign. Above 0, the detector counts too many.
    """

    iou: float
    threshold: float
    goal: str
    reached: bool
    false_alarms_per_frame: float
    count_error: float
    count_bias: float
    errors: Errors
    confusion: Confusion | None


def ratios(tp: np.ndarray | int, fp: np.ndarray | int, truths: int) -> tuple[Floats, Floats, Floats]:
    """Precision, recall and F1."""
    return share(tp, tp + fp), share(tp, truths), share(2 * tp, tp + fp + truths)


@dataclass(frozen=True, slots=True, eq=False)
class Sweep:
    """The rising scores of true and of false detections, which give the counts at any threshold."""

    true: Floats
    false: Floats
    truths: int

    def counts(self, thresholds: Floats | float) -> tuple[Ints, Ints]:
        return tuple(len(side) - side.searchsorted(thresholds) for side in (self.true, self.false))  # type: ignore[return-value]

    def choose(self, goal: Goal) -> tuple[float, bool]:
        """The best threshold (of equals, the one that finds most), and whether it meets the goal."""
        if goal.threshold is not None:
            return float(goal.threshold), True
        if not len(self.true):
            return float(self.false.min(initial=0)), goal == Goal()
        precision, recall, f1 = ratios(*self.counts(self.true), self.truths)
        bound, wanted, gain = (
            (precision, goal.precision, recall) if goal.precision else (recall, goal.recall, precision)
        )
        merit = np.where(bound >= min(wanted, bound.max()), gain, -1) if wanted else f1
        return float(self.true[merit.argmax()]), not wanted or bool(bound.max() >= wanted)

    def log_average_miss_rate(self, pictures: int) -> float:
        """The geometric mean of the miss rates at 9 rates of false alarms, from 0.01 to 1 for each picture."""
        if not self.truths:
            return math.nan
        allowed = np.floor(_MISS_RATE_ALARMS * pictures + 1e-9).astype(np.int64)
        one_too_many = np.append(self.false[::-1][: allowed[-1] + 1], -np.inf).take(allowed, mode="clip")
        found = len(self.true) - self.true.searchsorted(one_too_many, "right")
        return float(np.exp(np.log(np.maximum(1 - found / self.truths, _LOWEST_MISS_RATE)).mean()))


class Operation:
    """The matches at the threshold that a goal leads to."""

    def __init__(self, matches: Matches, goal: Goal) -> None:
        found, true, false = matches.found, matches.partners >= 0, matches.false
        self.sweep = Sweep(np.sort(found.scores[true]), np.sort(found.scores[false]), int(matches.counted.sum()))
        self.threshold, self._reached = self.sweep.choose(goal)
        passes = found.scores >= self.threshold
        self.true, self.false = np.flatnonzero(true & passes), np.flatnonzero(false & passes)
        rows = found.pictures[self.true], found.pictures[self.false], matches.truth.pictures[matches.counted]
        self.by_picture = np.array([np.bincount(pictures, minlength=matches.pictures) for pictures in rows])
        """(3, pictures): TP, FP and truths."""
        self._matches, self._goal = matches, goal

    def figures(self, weights: Weights) -> Floats:
        """Precision, recall and F1, at the same threshold."""
        return np.array(ratios(*(self.by_picture @ weights)))

    def point(self, names: list[str]) -> OperatingPoint:
        tp, fp, truths = self.by_picture
        surplus, mistakes = tp + fp - truths, Mistakes(self._matches, self.true, self.false)
        return OperatingPoint(
            **vars(Counts.of(tp.sum(), fp.sum(), truths.sum())),
            iou=self._matches.rules.averaged[0],
            threshold=self.threshold,
            goal=str(self._goal),
            reached=self._reached,
            false_alarms_per_frame=float(fp.mean()),
            count_error=float(abs(surplus).mean()),
            count_bias=float(surplus.mean()),
            errors=mistakes.errors(),
            confusion=mistakes.confusion(names),
        )
