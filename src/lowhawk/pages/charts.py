"""The geometry of charts, which the macros of charts.html draw as SVG."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Axis:
    """Maps values to 0 to 1."""

    label: str
    low: float
    high: float
    is_log: bool = False

    @classmethod
    def around(cls, label: str, values: Sequence[float]) -> Axis:
        """Logarithmic if the values span more than ten times."""
        low, high = min(values), max(values)
        if low > 0 and high > 10 * low:
            return cls(label, low / 1.4, high * 1.4, is_log=True)
        margin = max(0.1 * (high - low or abs(high) or 1), 1e-6 * high, 1e-12)
        return cls(label, max(0, low - margin), high + margin)

    def at(self, value: float) -> float:
        scale = math.log if self.is_log else float
        return round((scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low)), 4)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values, each with its place."""
        if self.is_log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            firsts = (1, 3) if len(powers) < 6 else (1,)
            values = [first * 10.0**power for power in powers[:: len(powers) // 9 + 1] for first in firsts]
        else:
            rough = (self.high - self.low) / 6
            step = next(
                step for first in (1, 2, 5, 10) if (step := first * 10 ** math.floor(math.log10(rough))) >= rough
            )
            values = [step * count for count in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)]
        return [(self.at(value), f"{value:,.8g}") for value in values if self.low <= value <= self.high]


class Point(NamedTuple):
    """`mark` is written beside it, and `title` shown on hovering."""

    x: float
    y: float
    mark: str
    title: str
    is_on_front: bool


class Scatter(NamedTuple):
    """Points, and the steps of their Pareto front."""

    across: Axis
    up: Axis
    points: Sequence[Point]
    front: Sequence[tuple[float, float]]

    @classmethod
    def of(
        cls, across: str, up: str, points: Sequence[tuple[float, float, str, str]], *, more_is_better: bool
    ) -> Scatter:
        """Up is better, and to the right too if `more_is_better`."""
        sign = 1 if more_is_better else -1
        flags = pareto_front([(sign * x, y) for x, y, *_ in points])
        best = sorted(
            (point[:2] for point, flag in zip(points, flags, strict=True) if flag), key=lambda own: sign * own[0]
        )
        front = [corner for at, (x, y) in enumerate(best) for corner in ((best[max(at - 1, 0)][0], y), (x, y))]
        axes = (Axis.around(label, [point[side] for point in points]) for side, label in ((0, across), (1, up)))  # type: ignore[misc]
        return cls(
            next(axes), next(axes), [Point(*point, flag) for point, flag in zip(points, flags, strict=True)], front
        )


def pareto_front(points: Sequence[Sequence[float]]) -> list[bool]:
    """Whether no other point is as high in every value, and higher in one."""
    front: set[tuple[float, ...]] = set()
    for point in sorted(set(map(tuple, points)), reverse=True):
        if not any(all(a >= b for a, b in zip(other, point, strict=True)) for other in front):
            front.add(point)
    return [tuple(point) in front for point in points]


class Bars(NamedTuple):
    """For each label, a bar for each series. Values are shares, from 0 to 1."""

    title: str
    labels: Sequence[str]
    series: Sequence[Sequence[float]]
    remark: str


class Ranges(NamedTuple):
    """For each name, a value and its interval."""

    axis: Axis
    rows: Sequence[tuple[str, float, float, float]]


class Heat(NamedTuple):
    """A table whose cells are shaded by their value, from 0 to 1. None is blank. `counts` is under the headings."""

    title: str
    headings: Sequence[str]
    counts: Sequence[int]
    rows: Sequence[tuple[str, Sequence[float | None]]]


class Timeline(NamedTuple):
    """Bars side by side for each step of time. None is a gap. A tick is at a step's start."""

    title: str
    series: Mapping[str, Sequence[float | None]]
    ticks: Sequence[tuple[int, str]]
    top: int

    @classmethod
    def of(cls, title: str, series: Mapping[str, Iterable[float]], ticks: Sequence[tuple[int, str]]) -> Timeline:
        """NaN is a gap."""
        known = {
            name: [None if math.isnan(own) else round(float(own), 2) for own in values]
            for name, values in series.items()
        }
        most = max(own or 0 for values in known.values() for own in values)
        return cls(title, known, ticks, 2 * max(1, math.ceil(most / 2)))
