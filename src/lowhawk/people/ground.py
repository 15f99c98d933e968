"""From pixels to metres on flat ground."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from lowhawk.boxes import Floats
from lowhawk.people import shapes

_THINNEST = 0.02
_MOST_MISFIT = 0.05
_FARTHEST = 30
_MOST_POINTS = 40


class Ground:
    """A homography, fitted to points. Raises ValueError, with the cause and remedy, if they can't be of one plane."""

    def __init__(self, pixels: Sequence[Sequence[float]], metres: Sequence[Sequence[float]]) -> None:
        if len(pixels) != len(metres) or not 4 <= len(pixels) <= _MOST_POINTS:
            raise ValueError(
                f"has {len(pixels)} points in pixels and {len(metres)} in metres. "
                f"Give the same 4 to {_MOST_POINTS} in both."
            )
        seen, true = np.array(pixels, float), np.array(metres, float)
        for key, points in (("pixels", seen), ("metres", true)):
            if not _spans_a_plane(points):
                raise ValueError(f"has {key} that lie nearly on one line. Give four of which no three do.")
        # OpenCV fits in single precision, which would lose the last digits of map coordinates.
        self._origin = true.mean(0)
        matrix = cv2.findHomography(seen, true - self._origin)[0]
        depths = np.zeros(1) if matrix is None else seen @ matrix[2, :2] + matrix[2, 2]
        if not depths.min() * depths.max() > 0:
            raise ValueError("has points that no camera could see like this. List pixels and metres in the same order.")
        self._matrix = matrix / depths[abs(depths).argmin()]
        misfits = np.linalg.norm(self.metres(seen) - true, axis=1)
        if misfits.max() > _MOST_MISFIT * np.ptp(true, axis=0).max():
            raise ValueError(
                f"has points that fit no flat ground: number {misfits.argmax() + 1} is {misfits.max():.2g} m off. "
                "Check their measures and their order."
            )

    def metres(self, pixels: ArrayLike) -> Floats:
        """Of (n, 2) pixels. Those at the horizon or above it give NaN."""
        mapped = np.reshape(pixels, (-1, 2)) @ self._matrix[:, :2].T + self._matrix[:, 2]
        places: Floats = mapped[:, :2] / np.where(mapped[:, 2:] > 1 / _FARTHEST, mapped[:, 2:], np.nan) + self._origin
        return places

    def spread(self, pixels: Floats, jitters: Floats) -> Floats:
        """The (n, 2, 2) covariances in metres of pixels whose x and y have these (n, 2) standard deviations."""
        here = self.metres(pixels)
        steps = np.stack([self.metres(pixels + step) - here for step in ((1, 0), (0, 1))], 2) * jitters[:, None]
        covariances: Floats = steps @ steps.transpose(0, 2, 1)
        return covariances

    def area(self, polygon: Sequence[Sequence[float]]) -> float | None:
        corners = self.metres(polygon)
        return None if np.isnan(corners).any() else shapes.area(corners)


def _spans_a_plane(points: Floats) -> bool:
    """Whether some four have no three on a line. A corridor is long and thin, so each axis is scaled alone."""
    _, sizes, axes = np.linalg.svd(centred := points - points.mean(0))
    if sizes[1] <= 1e-3 * sizes[0]:
        return False
    even = centred @ axes.T
    even = (even / np.ptp(even, axis=0)) @ (1, 1j)
    sides = even[:, None] - even
    is_open = (abs((sides[:, :, None].conj() * sides[:, None]).imag) > _THINNEST).tolist()
    return any(
        all(is_open[a][b][c] for a, b, c in itertools.combinations(four, 3))
        for four in itertools.combinations(range(len(points)), 4)
    )
