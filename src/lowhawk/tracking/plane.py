"""People on a floor that several cameras see at once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.tracking.assignment import pair_up

_MISFIT_METRES = 0.1
"""What two cameras disagree by, beyond the jitter of their boxes."""
_FIRST_SPEED, _AGILITY = 0.8, 0.15
_GATE, _LOYALTY = 4.0, 0.5
_TAILS = 12.0
_VAGUE_METRES = 30.0
_UNSEEN_SECONDS, _SLOW_STEP_SECONDS, _QUICK_STEP_SECONDS = 1.2, 0.5, 0.05
_SAME, _SAME_SECONDS = 20.0, 1.0


class Sighting(NamedTuple):
    """One camera's people: its own key for each, their (n, 2) places in metres, and (n, 2, 2) covariances.

    `step` is the seconds between its frames.
    """

    camera: str
    step: float
    keys: Sequence[Hashable]
    places: Floats
    spreads: Floats


@dataclass(eq=False, slots=True)
class Walker:
    """`seen` has the last time for each camera. `heir` is the walker that this one turned out to be."""

    seen: dict[str, float] = field(default_factory=dict)
    id: int | None = None
    heir: Walker | None = None


class Plane:
    """A Kalman filter for each person on the ground, which every camera's sightings correct.

    A camera knows the direction of someone's feet far better than their distance, and the covariances say so. Each
    camera's people are matched against what the other cameras see at that moment.
    """

    def __init__(self) -> None:
        self._walkers: list[Walker] = []
        self._states, self._spreads = np.zeros((0, 4)), np.zeros((0, 4, 4))
        self._bound: dict[str, dict[Hashable, Walker]] = {}
        self._time = 0.0

    def see(self, sightings: Sequence[Sighting], time: float) -> list[list[Walker]]:
        """The walker for each person of each camera, all at one time."""
        self._predict(time)
        noises = [own.spreads + _MISFIT_METRES**2 * np.eye(2) for own in sightings]
        weights = [np.linalg.inv(own) for own in noises]
        rows = [np.full(len(own.keys), -1) for own in sightings]
        order = sorted(range(len(sightings)), key=lambda at: -len(rows[at]))
        for at in order * min(len(order), 2):
            own = sightings[at]
            rows[at][:] = -1
            states, spreads = self._corrected(sightings, weights, rows)
            costs = _costs(states[:, :2], spreads[:, :2, :2], own.places, noises[at]) - _GATE
            numbers, bound = {walker: row for row, walker in enumerate(self._walkers)}, self._bound.get(own.camera, {})
            # A camera's own tracks are the more reliable, the closer its frames.
            loyalty = _LOYALTY * _SLOW_STEP_SECONDS / max(own.step, _QUICK_STEP_SECONDS)
            for column, key in enumerate(own.keys):
                if (walker := bound.get(key)) and (row := numbers.get(walker.heir or walker)) is not None:
                    costs[row, column] -= loyalty
            found, columns = pair_up(costs)
            rows[at][columns] = found
            if len(new := np.flatnonzero(rows[at] < 0)):
                rows[at][new] = self._add(own.places[new])
        self._states, self._spreads = self._corrected(sightings, weights, rows)
        walkers = [[self._walkers[row] for row in own.tolist()] for own in rows]
        for own, found_ in zip(sightings, walkers, strict=True):
            self._bound[own.camera] = dict(zip(own.keys, found_, strict=True))
            for walker in found_:
                walker.seen[own.camera] = time
        self._merge(time)
        return [[walker.heir or walker for walker in own] for own in walkers]

    def _predict(self, time: float) -> None:
        t, self._time = max(time - self._time, 0.0), time
        self._keep(
            [
                bool(own.seen) and not own.heir and time - max(own.seen.values()) <= _UNSEEN_SECONDS
                for own in self._walkers
            ]
        )
        step, growth = (np.kron(own, np.eye(2)) for own in (((1, t), (0, 1)), ((t**3 / 3, t * t / 2), (t * t / 2, t))))
        self._states, self._spreads = self._states @ step.T, step @ self._spreads @ step.T + _AGILITY * growth

    def _corrected(
        self, sightings: Sequence[Sighting], weights: Sequence[np.ndarray], rows: Sequence[np.ndarray]
    ) -> tuple[Floats, Floats]:
        """The states and covariances, given the sightings that have a walker."""
        knowledge, pulls = np.linalg.inv(self._spreads), np.zeros_like(self._states)
        for own, weight, row in zip(sightings, weights, rows, strict=True):
            if len(row) and row[0] >= 0:
                knowledge[row, :2, :2] += weight
                pulls[row, :2] += (weight @ (own.places - self._states[row, :2])[..., None])[..., 0]
        spreads = np.linalg.inv(knowledge).astype(float, copy=False)
        return self._states + (spreads @ pulls[..., None])[..., 0], spreads

    def _add(self, places: Floats) -> range:
        vague = np.diag((_VAGUE_METRES, _VAGUE_METRES, _FIRST_SPEED, _FIRST_SPEED)) ** 2
        self._states = np.concatenate((self._states, np.hstack((places, 0 * places))))
        self._spreads = np.concatenate((self._spreads, np.tile(vague, (len(places), 1, 1))))
        self._walkers += [Walker() for _ in places]
        return range(len(self._walkers) - len(places), len(self._walkers))

    def _merge(self, time: float) -> None:
        """Two who stand in one place, and whom no camera has seen apart, are one. The elder stays."""
        places, spreads = self._states[:, :2], self._spreads[:, :2, :2]
        errors = _errors(places, spreads, places, spreads + _MISFIT_METRES**2 * np.eye(2))[0]
        for first, second in np.argwhere(np.triu(errors < _SAME, 1)).tolist():
            elder, younger = self._walkers[first], self._walkers[second]
            cameras = [
                {name for name, at in own.seen.items() if time - at <= _SAME_SECONDS} for own in (elder, younger)
            ]
            if not (elder.heir or younger.heir) and all(cameras) and cameras[0].isdisjoint(cameras[1]):
                younger.heir = elder
                elder.seen |= {name: younger.seen[name] for name in cameras[1]}
                for other in self._walkers:
                    other.heir = elder if other.heir is younger else other.heir

    def _keep(self, is_kept: list[bool]) -> None:
        self._walkers = [own for own, kept in zip(self._walkers, is_kept, strict=True) if kept]
        self._states, self._spreads = self._states[is_kept], self._spreads[is_kept]


def _errors(first: Floats, first_spreads: Floats, second: Floats, second_spreads: Floats) -> tuple[Floats, Floats]:
    """For each pair, the squared Mahalanobis distance, and the determinant of its covariance."""
    dx, dy = (first[:, None, at] - second[:, at] for at in (0, 1))
    xx, xy, yy = (first_spreads[:, None, a, b] + second_spreads[:, a, b] for a, b in ((0, 0), (0, 1), (1, 1)))
    sizes = xx * yy - xy * xy
    return (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / sizes, sizes


def _costs(first: Floats, first_spreads: Floats, second: Floats, second_spreads: Floats) -> Floats:
    errors, sizes = _errors(first, first_spreads, second, second_spreads)
    costs: Floats = (_TAILS / 2 + 1) * np.log1p(errors / _TAILS) + 0.5 * np.log(sizes)
    return costs
