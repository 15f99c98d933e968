"""Objects sorted into bins by each of the four traits."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lowhawk.analysis.traits import Traits
from lowhawk.boxes import Floats
from lowhawk.objects import Ints

_MOST_CATEGORIES = 40
_EDGES = {
    "size_ratio": (0, 0.1, 0.25, 0.5, 1, 2, 5, 10, 100),
    "brightness": (0, 40, 60, 80, 100, 120, 140, 160, 180, 200, 255),
    "information": tuple(step / 10 for step in range(11)),
}


class Bins(NamedTuple):
    """The bins that hold anything, and each object's. That is -1 where the trait could not be measured."""

    labels: list[str]
    of_objects: Ints

    def totals(self, values: Floats | None = None, rows: slice = slice(None)) -> np.ndarray:
        """In each bin: the sum of the values, or else the number of objects."""
        return np.bincount(self.of_objects[rows] + 1, values, len(self.labels) + 1)[1:]


def slices(parts: Sequence[Traits]) -> dict[str, Bins]:
    """For the objects of all parts, end to end."""
    categories = [name for part in parts for name in part.categories]
    common = [name for name, _ in Counter(categories).most_common()]
    places = {name: min(at, _MOST_CATEGORIES) for at, name in enumerate(common)}
    labels = common[:_MOST_CATEGORIES] + [f"({len(common) - _MOST_CATEGORIES:,} others)"] * (
        len(common) > _MOST_CATEGORIES
    )
    return {
        "category": Bins(labels, np.array([places[name] for name in categories], np.int64)),
        "size_ratio": _binned(100 * np.concatenate([part.size_ratios for part in parts]), _EDGES["size_ratio"], "%"),
        "brightness": _binned(np.concatenate([part.brightness for part in parts]), _EDGES["brightness"]),
        "information": _binned(np.concatenate([part.information for part in parts]), _EDGES["information"]),
    }


def _binned(values: Floats, edges: Sequence[float], unit: str = "") -> Bins:
    labels, is_known = [f"{low:g} to {high:g}{unit}" for low, high in itertools.pairwise(edges)], ~np.isnan(values)
    used, places = np.unique(np.searchsorted(edges[1:-1], values[is_known], "right"), return_inverse=True)
    of_objects = np.full(len(values), -1)
    of_objects[is_known] = places
    return Bins([labels[at] for at in used.tolist()], of_objects)
