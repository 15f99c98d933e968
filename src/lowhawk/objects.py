"""The boxes of many pictures, as columns."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lowhawk.boxes import Boxes, Floats, box_areas, whole_numbers
from lowhawk.workers import map_parts

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

_PIECE_ROWS = 16_384
LARGEST_VALUE = 1e12
"""No coordinate or score is as large, and below it no product of two overflows."""


class Kind(IntEnum):
    """How a true box takes part in scoring."""

    PLAIN = 0
    DIFFICULT = 1
    """Counts or not, by the protocol."""
    DISTRACTOR = 2
    """Need not be found, and excuses the one detection that matches it."""
    CROWD = 3
    """Excuses every detection of its class that lies in it."""
    REGION = 4
    """Excuses every detection of any class that lies in it."""


@dataclass(frozen=True, slots=True, eq=False)
class Objects:
    """True or detected boxes in any number of pictures, with a row for each. Build it with `of` or `stack`.

    Attributes:
        xyxy: (n, 4) corners, as in `Boxes`. So are `labels` and `scores`.
        pictures: (n,) the number of each box's picture.
        kinds: (n,) each box's `Kind`.
        box_areas: (n,) width times height as they were given. From the corners, its last bit could differ, and
            with it the side of a threshold that an IoU falls on.
        areas: (n,) square pixels, for COCO's size classes. It is the mask's area where labels state that.
        masks: (n,) COCO run-length dictionaries, where masks are scored.
        tracks: (n,) identities across frames, where the format has them.
    """

    xyxy: Floats
    pictures: Ints
    labels: Ints
    scores: Floats
    kinds: NDArray[np.uint8]
    box_areas: Floats
    areas: Floats
    masks: NDArray[np.object_] | None = None
    tracks: Ints | None = None

    @classmethod
    def of(
        cls,
        *,
        xyxy: ArrayLike | None = None,
        xywh: ArrayLike | None = None,
        pictures: ArrayLike,
        labels: ArrayLike | None = None,
        scores: ArrayLike | None = None,
        crowd: ArrayLike | None = None,
        difficult: ArrayLike | None = None,
        areas: ArrayLike | None = None,
    ) -> Objects:
        """From (n, 4) corners or left, top, width and height, and (n,) columns. `crowd` and `difficult` are flags."""
        if (xyxy is None) == (xywh is None):
            raise ValueError("give either xyxy or xywh")
        boxes = Boxes(xyxy if xywh is None else xywh, scores, labels)  # type: ignore[arg-type]
        count = len(boxes)

        def column(name: str, values: ArrayLike, dtype: type) -> NDArray[Any]:
            array: NDArray[Any] = np.asarray(values, dtype)
            if array.shape != (count,):
                raise ValueError(f"{name} has shape {array.shape}; expected ({count},)")
            return array

        corners, box_areas = (boxes.xyxy, _areas(boxes.xyxy)) if xywh is None else to_corners(_pieces(boxes.xyxy))
        kinds = np.zeros(count, np.uint8)
        for kind, flags in ((Kind.DIFFICULT, difficult), (Kind.CROWD, crowd)):
            if flags is not None:
                kinds[column(kind.name.lower(), flags, bool)] = kind
        sizes = box_areas if areas is None else column("areas", areas, np.float64)
        numbers = column("pictures", whole_numbers("pictures", pictures), np.int64)
        return cls(corners, numbers, boxes.labels, boxes.scores, kinds, box_areas, sizes)

    @classmethod
    def stack(cls, pictures: Sequence[Boxes]) -> Objects:
        """From one `Boxes` for each picture, numbered from 0."""
        parts = [Boxes(), *pictures]
        if wrong := [type(part).__name__ for part in parts if not isinstance(part, Boxes)]:
            raise TypeError(f"expected a Boxes for each picture, not {wrong[0]}")
        return cls.of(
            xyxy=np.concatenate([part.xyxy for part in parts]),
            pictures=np.repeat(np.arange(len(pictures)), [len(part.scores) for part in pictures]),
            labels=np.concatenate([part.labels for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: slice | Ints | Bools) -> Objects:
        columns = (getattr(self, name) for name in self.__slots__)
        if isinstance(rows, slice):
            return Objects(*(None if column is None else column[rows] for column in columns))  # type: ignore[arg-type]
        if rows.dtype == bool:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        return Objects(*(None if column is None else column.take(rows, 0) for column in columns))  # type: ignore[arg-type]

    def replace(self, **columns: Any) -> Objects:
        return dataclasses.replace(self, **columns)

    def with_corners(self, xyxy: Floats) -> Objects:
        """The same objects with other corners, and the areas of those."""
        areas = _areas(xyxy)
        return self.replace(xyxy=xyxy, box_areas=areas, areas=areas)

    def seems_relative(self, pixels: Objects) -> bool:
        """Whether these are plainly fractions of the picture, beside boxes that are in pixels."""
        return bool(self.xyxy.max(initial=0) <= 1.5 and (self.xyxy % 1).any() and pixels.xyxy.max(initial=0) > 10)

    def faults(self) -> Iterator[tuple[int, str]]:
        """The rows that can't be scored, and why."""
        x1, y1, x2, y2 = self.xyxy.T
        upright = (x2 >= x1) & (y2 >= y1)
        extremes = [abs(pick(initial=0)) for part in (self.xyxy, self.scores) for pick in (part.min, part.max)]
        if upright.all() and np.max(extremes) < LARGEST_VALUE and self.areas.min(initial=0) >= 0:
            return
        finite = (abs(self.xyxy) < LARGEST_VALUE).all(1) & (abs(self.scores) < LARGEST_VALUE)
        for row in np.flatnonzero(~(finite & upright & (self.areas >= 0))).tolist():
            left, top, right, bottom = self.xyxy[row].tolist()
            box = f"the box at ({left:g}, {top:g}) is {right - left:g} wide and {bottom - top:g} high"
            if not finite[row]:
                yield row, f"{box}, with score {self.scores[row]:g}. All must be finite, and below {LARGEST_VALUE:g}."
            elif not upright[row]:
                yield row, f"{box}. Neither may be negative: check the order of its numbers."
            else:
                yield row, f"the area is {self.areas[row]:g}. Give square pixels, or leave it out."


def to_corners(pieces: Sequence[np.ndarray]) -> tuple[Floats, Floats]:
    """Corners and areas, from pieces of (n, 4) left, top, width and height that each fit the cache."""
    starts = [0, *itertools.accumulate(map(len, pieces))]
    corners, areas = np.empty((starts[-1], 4)), np.empty(starts[-1])

    def fill(numbers: range) -> None:
        for at in numbers:
            own, rows = corners[starts[at] : starts[at + 1]], slice(starts[at], starts[at + 1])
            own[:] = pieces[at]
            points = own.view(np.complex128)  # Adding x and y as one number halves the passes.
            with np.errstate(all="ignore"):  # `faults` names the rows that would warn.
                np.multiply(own[:, 2], own[:, 3], out=areas[rows])
                points[:, 1] += points[:, 0]

    half = len(pieces) // 2
    map_parts(fill, [range(half), range(half, len(pieces))] if starts[-1] > 4 * _PIECE_ROWS else [range(len(pieces))])
    return corners, areas


def _pieces(boxes: Floats) -> list[Floats]:
    return [boxes[start : start + _PIECE_ROWS] for start in range(0, len(boxes), _PIECE_ROWS)]


@np.errstate(all="ignore")
def _areas(xyxy: Floats) -> Floats:
    return box_areas(xyxy)
