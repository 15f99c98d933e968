"""The paper's four traits of each labelled object: category, size ratio, brightness and amount of information."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lowhawk.allocator import keep_freed_arrays
from lowhawk.analysis.twins import likeness
from lowhawk.boxes import Corners, Floats
from lowhawk.data.dataset import Clip, labelled_frames
from lowhawk.data.labels import Picture, Size, numbered
from lowhawk.data.splits import table_groups
from lowhawk.errors import DamagedInputError
from lowhawk.forks import can_fork, map_shared
from lowhawk.media.pictures import Pixels
from lowhawk.media.sources import Frame
from lowhawk.objects import Ints
from lowhawk.progress import Progress
from lowhawk.skips import Skips
from lowhawk.workers import ordered_map, usable_cores

_BRIGHTNESS_WEIGHTS = np.array([[0.241, 0.691, 0.068]], np.float32)
_PICTURES_AT_ONCE = 16
_STRIP_PIXELS = 120_000
_WINDOW = 5
_MOST_WINDOWS = 400
# The entropy of a window is the mean, over its pixels, of -log of the share that have the same grey.
_SURPRISE = np.log(_WINDOW**2 / np.arange(256).clip(1)) / math.log(_WINDOW**2)


_Measured = tuple[int, int | None, tuple[Size, float, list[float], np.ndarray] | str]
"""A clip, a frame's number, and its size, brightness, objects' information and likeness, or why it has none."""


class Shot(NamedTuple):
    """A labelled frame. `size` is None if it could not be read, and its traits are then NaN."""

    clip: Clip
    number: int | None
    size: Size | None

    def __str__(self) -> str:
        return self.clip.file.name + (f", frame {self.number}" if self.number else "")

    @property
    def corners(self) -> tuple[Corners, ...]:
        return self.clip.frames[self.number].corners


@dataclass(frozen=True, slots=True, eq=False)
class Traits:
    """A row for each object, in the order of the clips and their frames.

    Attributes:
        likenesses: A row for each shot, by which its near twins are found.
        shots_of: Each object's shot.
        size_ratios: The box's area over the frame's.
        brightness: The frame's, from 0 to 255.
        information: The object's mean entropy, from 0 to 1.
    """

    shots: Sequence[Shot]
    likenesses: NDArray[np.float32]
    shots_of: Ints
    categories: Sequence[str]
    size_ratios: Floats
    brightness: Floats
    information: Floats


def measure_traits(clips: Sequence[Clip], table: Path | None, skips: Skips, progress: Progress) -> Traits:
    """`table` is a CSV file of each picture's or video's sub-category."""
    keys = [(at, number) for at, clip in enumerate(clips) for number in clip.frames]
    subs = sub_categories(clips, table)

    def measure(job: tuple[int, Frame]) -> _Measured:
        at, frame = job
        try:
            pixels = frame.load()
        except DamagedInputError as error:
            return at, frame.number, str(error)
        amounts = [information(pixels, box) for box in clips[at].frames[frame.number].corners]
        return at, frame.number, ((pixels.shape[1], pixels.shape[0]), brightness(pixels), amounts, likeness(pixels))

    keep_freed_arrays()
    measured = {}
    jobs = ((at, frame) for at, clip in enumerate(clips) for frame in labelled_frames(clip))
    with _without_opencv_threads():
        if can_fork() and not any(clip.file.is_video for clip in clips):  # Threads lose a tenth, waiting on each other.
            outcomes: Iterable[_Measured] = map_shared(
                measure, list(jobs), _PICTURES_AT_ONCE, lambda done, total: progress.update("Profiling", done, total)
            )
        else:
            outcomes = _reporting(ordered_map(measure, jobs, usable_cores()), len(keys), progress)
        for at, number, facts in outcomes:
            if isinstance(facts, str):
                skips.add(facts)
            else:
                measured[at, number] = facts
    skips.refuse_if(not measured, clips[0].file.root)
    blank = np.zeros_like(next(iter(measured.values()))[3])
    shots, rows = [], []
    for index, (at, number) in enumerate(keys):
        boxes = clips[at].frames[number].corners
        size, light, amounts, _ = measured.get((at, number), (None, math.nan, [math.nan] * len(boxes), blank))
        shots.append(Shot(clips[at], number, size))
        area = size[0] * size[1] if size else math.nan
        rows += [
            (index, (x2 - x1) * (y2 - y1) / area, light, amount)
            for (x1, y1, x2, y2), amount in zip(boxes, amounts, strict=True)
        ]
    columns = np.array(rows).reshape(-1, 4).T
    likenesses = np.array([measured[key][3] if key in measured else blank for key in keys])
    return Traits(shots, likenesses, columns[0].astype(np.int64), subs if table else categories_of(subs), *columns[1:])


def _reporting(outcomes: Iterable[_Measured], total: int, progress: Progress) -> Iterator[_Measured]:
    for count, outcome in enumerate(outcomes, 1):
        progress.update("Profiling", count, total)
        yield outcome


@contextlib.contextmanager
def _without_opencv_threads() -> Iterator[None]:
    """Every core has a frame of its own already."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


def brightness(pixels: Pixels) -> float:
    """The mean of sqrt(0.241 r² + 0.691 g² + 0.068 b²), a strip at a time so that it stays in the cache."""
    rows, total = max(1, _STRIP_PIXELS // pixels.shape[1]), 0.0
    for start in range(0, len(pixels), rows):
        strip = pixels[start : start + rows]
        squares = cv2.multiply(strip, strip, dtype=cv2.CV_32F)
        total += cv2.sumElems(cv2.sqrt(cv2.transform(squares, _BRIGHTNESS_WEIGHTS)))[0]
    return float(total / (pixels.shape[0] * pixels.shape[1]))


def information(pixels: Pixels, box: Corners) -> float:
    """The mean entropy of the 5x5 windows around the box's pixels, over the most that 25 pixels can have.

    A large box is sampled on an even grid. Past the frame's edge, its last pixel repeats.
    """
    height, width = pixels.shape[:2]
    x1, y1, x2, y2 = (
        max(0, int(box[0])),
        max(0, int(box[1])),
        min(width, math.ceil(box[2])),
        min(height, math.ceil(box[3])),
    )
    if x2 <= x1 or y2 <= y1:
        return math.nan
    step, reach = math.ceil(math.sqrt((x2 - x1) * (y2 - y1) / _MOST_WINDOWS)), _WINDOW // 2
    around = pixels[max(0, y1 - reach) : y2 + reach, max(0, x1 - reach) : x2 + reach]
    part = cv2.cvtColor(around, cv2.COLOR_RGB2GRAY)
    borders = max(0, reach - y1), max(0, y2 + reach - height), max(0, reach - x1), max(0, x2 + reach - width)
    part = cv2.copyMakeBorder(part, *borders, cv2.BORDER_REPLICATE) if any(borders) else part
    first_row, first_column = ((side - 1) % step // 2 for side in (y2 - y1, x2 - x1))
    part = part[first_row:, first_column:]
    shape = (_WINDOW, _WINDOW, *((side - _WINDOW) // step + 1 for side in part.shape))
    strides = (*part.strides, *(step * stride for stride in part.strides))
    windows = np.lib.stride_tricks.as_strided(part, shape, strides).reshape(_WINDOW**2, -1)
    alike = np.add.reduce((windows[:, None] == windows).view(np.uint8), dtype=np.uint8)
    return float(_SURPRISE.take(alike).mean())


def sub_categories(clips: Sequence[Clip], table: Path | None) -> list[str]:
    """For each object: from the table, or else its class, video or folder, whichever first tells objects apart."""

    def of_objects(name_of: Callable[[int, str], str]) -> list[str]:
        return [
            name_of(at, name) for at, clip in enumerate(clips) for own in clip.frames.values() for name in own.names
        ]

    if table:
        groups = table_groups([Picture(clip.file.name, table) for clip in clips], table)
        return of_objects(lambda at, _: groups[at])
    places = [_place(clip) for clip in clips]
    for names in (classes := of_objects(lambda _, name: name), of_objects(lambda at, _: places[at])):
        if len(set(names)) > 1:
            return [name or "(none)" for name in names]
    return [name or "all" for name in classes]


def _place(clip: Clip) -> str:
    """A video's name, or a picture's nearest folder that is named for more than its kind of file."""
    *folders, base = clip.file.name.split("/")
    if clip.file.is_video:
        return base.rpartition(".")[0]
    return next(
        (name for name in reversed(folders) if name.lower() not in ("images", "jpegimages", "img1", "imgs")), ""
    )


def categories_of(subs: Sequence[str]) -> list[str]:
    """The contest's sub-categories are its categories with a number: person1, person2."""
    names, numbers = numbered(subs)
    bare = [re.sub(r"(?<=[^\W\d_])[\d_ -]+$", "", name) for name in names]
    return [bare[at] for at in numbers.tolist()] if len(set(bare)) > 1 else list(subs)
