"""The geometry of polygons."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike


def area(polygon: ArrayLike) -> float:
    corners = _corners(polygon)
    return float(abs((corners.conj() * np.roll(corners, -1)).imag.sum()) / 2)


def crosses_itself(polygon: ArrayLike) -> bool:
    starts = _corners(polygon)
    ends = np.roll(starts, -1)
    sides = [
        (((points - starts[:, None]) * (ends - starts).conj()[:, None]).imag.round(6)) for points in (starts, ends)
    ]
    straddles = sides[0] * sides[1] < 0
    return bool((straddles & straddles.T).any())


def _corners(polygon: ArrayLike) -> np.ndarray:
    corners: np.ndarray = (points := np.asarray(polygon, float) @ (1, 1j)) - points[0]
    return corners
