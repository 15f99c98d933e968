"""One object's boxes, in every frame from its first to its last."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lowhawk.boxes import Floats

Point = list[float]
"""x1, y1, x2, y2, the score and the time. The score is 0 in a frame where it was hidden."""
SCORE, TIME = 4, 5
_LOOK_FRAMES = 40


class Track:
    """`points` has one for each frame from number `first`. `id` is None until it is known who this is.

    Attributes:
        sure_frames: How many of its boxes had a score that could start a track.
        look: The sum of its recent appearance vectors, if there are pictures.
    """

    __slots__ = ("first", "id", "is_followed", "is_given", "look", "points", "sure_frames")

    def __init__(self, first: int, given_id: int | None = None) -> None:
        self.first, self.id, self.is_given, self.is_followed = first, given_id, given_id is not None, given_id is None
        self.points: list[Point] = []
        self.sure_frames = 0
        self.look: Floats | None = None

    @property
    def last(self) -> int:
        return self.first + len(self.points) - 1

    def bridge(self, number: int, point: Point, time_of: Callable[[int], float]) -> None:
        """Fill the frames before `number`, on a straight line to `point`."""
        before = self.points[-1]
        for time in map(time_of, range(self.last + 1, number)):
            share = (time - before[TIME]) / (point[TIME] - before[TIME])
            self.points.append([*(a + share * (b - a) for a, b in zip(before[:4], point, strict=False)), 0.0, time])

    def add_look(self, look: Floats) -> None:
        self.look = look if self.look is None else (1 - 1 / _LOOK_FRAMES) * self.look + look

    def unit_look(self) -> Floats | None:
        return None if self.look is None else self.look / float(np.linalg.norm(self.look))

    def forget_before(self, number: int) -> None:
        del self.points[: number - self.first]
        self.first = number
