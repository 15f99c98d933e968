"""How sure the figures are: resampling pictures, or whole groups of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.errors import LowhawkError
from lowhawk.forks import SharedMap
from lowhawk.metrics.scores import Comparison, Difference, Interval, Scoring, Uncertainty, defined
from lowhawk.objects import Ints
from lowhawk.progress import Progress

USUAL_ROUNDS, FEWEST_ROUNDS, MOST_ROUNDS = 1000, 100, 100_000
_ROUNDS_AT_ONCE = 25
_MOST_UNDEFINED = 0.01  # A class in 4 pictures or fewer is absent from more resamples than this.
# AP takes the highest precision to the right, so it runs high on a small sample. Resampling shows only part of
# that: the factor is empirical, from simulations with 1 to 40 classes in which the true ratio varied widely.
_BIAS_FACTOR = 2.5


@dataclass(frozen=True, slots=True)
class Resampling:
    """The bootstrap's settings."""

    rounds: int
    confidence: float
    seed: int

    def __post_init__(self) -> None:
        if self.rounds and not FEWEST_ROUNDS <= self.rounds <= MOST_ROUNDS:
            raise LowhawkError(
                f"--bootstrap is {self.rounds}. Give {FEWEST_ROUNDS} to {MOST_ROUNDS:,} rounds, or 0 for none."
            )
        if not 0.5 <= self.confidence <= 0.9999:
            raise LowhawkError(f"--confidence is {self.confidence:g}. Give a share from 0.5 to 0.9999, such as 0.95.")
        if self.seed < 0:
            raise LowhawkError(f"--seed is {self.seed}. Give 0 or more.")

    @classmethod
    def of(cls, rounds: int | None, confidence: float, seed: int, *, compares: bool, is_usual: bool) -> Resampling:
        """`is_usual` is whether to resample if the user gave no number of rounds."""
        if compares and rounds == 0:
            raise LowhawkError("--compare works by resampling, and --bootstrap is 0. Leave one of them out.")
        return cls((USUAL_ROUNDS if compares or is_usual else 0) if rounds is None else rounds, confidence, seed)

    def run(self, scorings: Sequence[Scoring], groups: Ints, unit: str, progress: Progress) -> dict[str, Any]:
        """The `uncertainty` of the first scoring, and its `comparison` with the second if there is one.

        Args:
            groups: Each picture's group, numbered from 0 without gaps.
            unit: What a group is, in the plural.
        """
        if not self.rounds:
            return {}
        units, names = int(groups.max()) + 1, scorings[0].figure_names
        if units < 2:
            progress.note(f"There is only one of the {unit} to resample, so there are no intervals.")

        def figures(counts: Ints) -> list[Floats]:
            weights = counts.take(groups)
            return [scoring.figures(weights) for scoring in scorings]

        def some_rounds(start: int) -> list[list[Floats]]:
            rng, rounds = np.random.default_rng([self.seed, start]), min(_ROUNDS_AT_ONCE, self.rounds - start)
            return [figures(np.bincount(rng.integers(0, units, units), minlength=units)) for _ in range(rounds)]

        points, starts = figures(np.ones(units, np.int64)), range(0, self.rounds, _ROUNDS_AT_ONCE)
        with SharedMap(some_rounds, starts) as shared:
            batches = shared.outcomes(lambda done: progress.update("Resampling", done, len(starts)))
        rounds = [one for batch in batches for one in batch]
        draws = [np.array(side) for side in zip(*rounds, strict=True)]
        own = intervals(points[0], draws[0], units, self.confidence)
        # A class may be in only a few of the units, so resamples that all agree on it say little.
        of_classes = [span if _spread(column) else None for span, column in zip(own, draws[0].T, strict=True)]
        uncertainty = Uncertainty(
            *(self.rounds, self.confidence, units, unit),
            intervals=dict(zip(names, own, strict=False)),
            classes=dict(zip(scorings[0].class_names, of_classes[len(names) :], strict=True)),
        )
        if len(scorings) == 1:
            return {"uncertainty": uncertainty}
        # A difference lies in -1 to 1. It is moved to 0 to 1, like a share, and back.
        gaps = ((first[..., : len(names)] - second[..., : len(names)] + 1) / 2 for first, second in (points, draws))
        spans = [span and (2 * span[0] - 1, 2 * span[1] - 1) for span in intervals(*gaps, units, self.confidence)]  # type: ignore[call-arg, arg-type]
        differences = {
            name: Difference(defined(first), defined(second), span)
            for name, first, second, span in zip(names, points[0], points[1], spans, strict=False)
        }
        low, high = spans[0] or (0, 0)
        better = "first" if low > 0 else "second" if high < 0 else None
        return {"uncertainty": uncertainty, "comparison": Comparison(names[0], better, differences)}


def intervals(points: Floats, draws: Floats, units: int, confidence: float) -> list[Interval | None]:
    """For figures from 0 to 1, given their (rounds, figures) resampled values.

    Percentiles of the draws would miss the true AP far more often than they claim. This is a Student interval on
    the arcsine scale, where a share's spread is even, lengthened on one side by the figure's bias.
    """
    if units < 2:
        return [None] * len(points)
    spans: list[Interval | None] = []
    reach = student_quantile(confidence, units - 1) * np.sqrt(units / (units - 1))
    unseen = 1 - ((1 - confidence) / 2) ** (1 / units)  # The share of unlike units that a sample may well hold none of.
    for point, column in zip(points.tolist(), draws.T, strict=True):
        angles = np.arcsin(np.sqrt(column[~np.isnan(column)].clip(0, 1)))
        if np.isnan(point) or len(angles) < (1 - _MOST_UNDEFINED) * len(column):
            spans.append(None)
        elif not _spread(column):
            spans.append((point * (1 - unseen), point + (1 - point) * unseen))
        else:
            angle = np.arcsin(np.sqrt(min(point, 1)))
            bias, half = _BIAS_FACTOR * (angles.mean() - angle), reach * angles.std()
            ends = np.array([angle - max(bias, 0) - half, angle - min(bias, 0) + half]).clip(0, np.pi / 2)
            spans.append(tuple((np.sin(ends) ** 2).tolist()))
    return spans


def _spread(draws: Floats) -> bool:
    return bool(np.fmax.reduce(draws) - np.fmin.reduce(draws) > 1e-9)


def student_quantile(confidence: float, freedom: int) -> float:
    """The t that holds `confidence` between -t and t. In the angle atan(t / sqrt(n)), its density is cos^(n - 1)."""
    angles = np.linspace(0, min(np.pi / 2, 12 / freedom**0.5), 20_001)
    mass = np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1))
    return float(freedom**0.5 * np.tan(np.interp(confidence * mass[-1], mass, angles[1:])))
