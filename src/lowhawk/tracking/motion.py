"""Following boxes from one frame to the next, with a Kalman filter for each. Lengths are in longer sides of the box."""

from __future__ import annotations

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.objects import Bools, Ints
from lowhawk.tracking.assignment import pair_up

_JITTER = 0.12
_FIRST_SPEED = 0.8
_AGILITY = 0.075
"""How much the velocity's variance grows in a second."""
_TAILS = 3.0
"""Errors are taken to follow Student's t with these degrees of freedom: boxes jump when people meet."""
_SIZE_JITTER = np.array((0.15, 0.075))
_SIZE_SECONDS = 0.2
_GATE = 2.0
_SPRINT, _LONGEST_STRIDE = 8.0, 1.3
_DOUBT = 4.5
_MISS_COST = 2.0
_LOOK_COST, _LOOK_SECONDS = 10.0, 1.0
_CENTRES_AND_SIDES = np.array(((0.5, 0, -1, 0), (0, 0.5, 0, -1), (0.5, 0, 1, 0), (0, 0.5, 0, 1)))

# The rows of the state. A position or velocity is one complex number, and a size is its logarithm.
_PLACE, _VELOCITY = range(2)
_WIDTH, _HEIGHT, _PLACE_VARIANCE, _COVARIANCE, _SPEED_VARIANCE, _UNSEEN = range(6)


class Motions:
    """The boxes being followed, as columns of arrays."""

    def __init__(self) -> None:
        self._motion, self._rest = np.zeros((2, 0), complex), np.zeros((6, 0))
        self._looks: Floats | None = None

    @property
    def unseen_seconds(self) -> Floats:
        seconds: Floats = self._rest[_UNSEEN]
        return seconds

    def follow(self, xyxy: Floats, is_sure: Bools, looks: Floats | None, seconds: float) -> tuple[Ints, Ints, Ints]:
        """Move on by `seconds`, and take in a frame's boxes.

        Returns:
            The followed ones that were found, the box of each, and the sure boxes that are followed from now on.
        """
        measured = xyxy @ _CENTRES_AND_SIDES
        places, sizes = measured.view(complex)[:, 0], np.log(measured[:, 2:]).T
        missed = _MISS_COST * self._rest[_UNSEEN]
        self._predict(seconds)
        rows = columns = np.zeros(0, np.int64)
        is_new = is_sure.copy()
        if len(places) and self._rest.size:
            costs = self._costs(places, sizes, missed) + _DOUBT * ~is_sure
            if looks is not None and self._looks is not None:
                costs += _LOOK_COST * (0.85 - self._looks @ looks.T)
            rows, columns = pair_up(costs)
            is_new[columns] = False
            if len(rows) < len(missed) and is_new.any():
                is_left = missed == 0
                is_left[rows] = False
                more = self._swerves(is_left.nonzero()[0], is_new.nonzero()[0], places, sizes, seconds)
                rows, columns = np.concatenate(((rows, columns), more), 1)
                is_new[columns] = False
            self._correct(rows, places[columns], sizes[:, columns])
            if looks is not None and self._looks is not None:
                mixed = self._looks[rows] + seconds / _LOOK_SECONDS * looks[columns]
                self._looks[rows] = mixed / np.linalg.norm(mixed, axis=1, keepdims=True)
        if len(new := is_new.nonzero()[0]):
            self._add(places[new], sizes[:, new], None if looks is None else looks[new])
        return rows, columns, new

    def keep(self, is_kept: list[bool]) -> None:
        self._motion, self._rest = self._motion[:, is_kept], self._rest[:, is_kept]
        self._looks = None if self._looks is None else self._looks[is_kept]

    def _predict(self, t: float) -> None:
        self._motion[_PLACE] += t * self._motion[_VELOCITY]
        step = (1, 2 * t, t * t, 0), (0, 1, t, 0), (0, 0, 1, 0), (0, 0, 0, 1)
        growth = (_AGILITY * t**3 / 3,), (_AGILITY * t * t / 2,), (_AGILITY * t,), (t,)
        self._rest[_PLACE_VARIANCE:] = np.array(step) @ self._rest[_PLACE_VARIANCE:] + growth

    def _costs(self, places: np.ndarray, sizes: Floats, missed: Floats) -> Floats:
        """How much less likely each pair is than a miss and a new box, as a logarithm."""
        rest, spreads = self._rest, self._rest[_PLACE_VARIANCE] + _JITTER**2
        scales = np.exp(-np.maximum(rest[_WIDTH], rest[_HEIGHT])) / np.sqrt(spreads)
        errors = np.abs(self._motion[_PLACE, :, None] - places) * scales[:, None]
        errors *= errors
        for own, seen, jitter in zip(rest, sizes, _SIZE_JITTER, strict=False):
            errors += np.square(np.subtract.outer(own / jitter, seen / jitter))
        costs: Floats = (_TAILS / 2 + 2) * np.log1p(errors / _TAILS)
        costs += (np.log(spreads) + missed - _GATE)[:, None]
        return costs

    def _swerves(self, rows: Ints, columns: Ints, places: np.ndarray, sizes: Floats, t: float) -> tuple[Ints, Ints]:
        """Pairs left over that only a sprint or a sudden turn explains, where neither has a rival.

        Their velocity is then in doubt again.
        """
        own = self._rest[:, rows]
        before = self._motion[_PLACE, rows] - t * self._motion[_VELOCITY, rows]
        distances = np.abs(before[:, None] - places[columns]) * np.exp(-own[: _HEIGHT + 1].max(0))[:, None]
        changes = np.abs(own[: _HEIGHT + 1, :, None] - sizes[:, None, columns]) / _SIZE_JITTER[:, None, None]
        is_near = distances < min(_SPRINT * t + _JITTER, _LONGEST_STRIDE)
        is_lone = is_near & (is_near.sum(0) == 1) & (is_near.sum(1) == 1)[:, None]
        left, right = (is_lone & (changes < 1).all(0)).nonzero()
        self._rest[_PLACE_VARIANCE:_UNSEEN, rows[left]] += _SPRINT**2 * np.array(((t * t,), (t,), (1,)))
        return rows[left], columns[right]

    def _correct(self, rows: Ints, places: np.ndarray, sizes: Floats) -> None:
        own = self._rest[:, rows]
        gains = own[_PLACE_VARIANCE : _COVARIANCE + 1] / (own[_PLACE_VARIANCE] + _JITTER**2)
        self._motion[:, rows] += gains * (places - self._motion[_PLACE, rows])
        own[: _HEIGHT + 1] += (sizes - own[: _HEIGHT + 1]) * (own[_UNSEEN] / (own[_UNSEEN] + _SIZE_SECONDS))
        own[_SPEED_VARIANCE] -= gains[1] * own[_COVARIANCE]
        own[_PLACE_VARIANCE : _COVARIANCE + 1] = gains * _JITTER**2
        own[_UNSEEN] = 0
        self._rest[:, rows] = own

    def _add(self, places: np.ndarray, sizes: Floats, looks: Floats | None) -> None:
        doubts = np.repeat(((_JITTER**2,), (0,), (_FIRST_SPEED**2,), (0,)), len(places), 1)
        self._motion = np.concatenate((self._motion, (places, 0 * places)), 1)
        self._rest = np.concatenate((self._rest, np.concatenate((sizes, doubts))), 1)
        self._looks = looks if self._looks is None or looks is None else np.concatenate((self._looks, looks))
