"""Varied frames out of any amount of footage, in one pass and in bounded memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import simplejpeg

from lowhawk.errors import DamagedInputError
from lowhawk.media.listing import NamedFile
from lowhawk.media.pictures import Pixels, shrink
from lowhawk.media.sources import Frame, frames
from lowhawk.progress import Progress
from lowhawk.skips import Skips
from lowhawk.workers import ordered_map, usable_cores

MOST_FRAMES = 600
_LONGEST_SIDE = 1920
_THUMBNAIL = 64, 40
_LEVELS = 10
_STILL_PACE = 0.003
_LONG_FRAMES = 40_000


@dataclass(frozen=True, slots=True, eq=False)
class Picked:
    """A frame, held as a JPEG. `number` is its place among those read of a video, and `time` is in seconds."""

    file: NamedFile
    number: int | None
    time: float | None
    jpeg: bytes
    thumbnail: Pixels

    def pixels(self) -> Pixels:
        pixels: Pixels = simplejpeg.decode_jpeg(self.jpeg)
        return pixels

    @property
    def size(self) -> tuple[int, int]:
        height, width, *_ = simplejpeg.decode_jpeg_header(self.jpeg)
        return width, height


def pick_frames(files: Sequence[NamedFile], most: int, skips: Skips, progress: Progress) -> list[Picked]:
    """Up to `most` frames in their order, evenly spaced in how much happens and not in time.

    So an hour of empty street gives few, and a busy minute many. Whenever there are too many, the spacing
    grows and they are thinned to it.
    """
    kept: list[tuple[float, Picked]] = []
    spacing, travelled, last = 0.0, 0.0, None
    given = frames(files, key_frames_only=_is_long(files))
    for count, (frame, thumbnail) in enumerate(ordered_map(_looked_at, given, usable_cores()), 1):
        progress.update("Picking frames", count, None)
        if isinstance(thumbnail, str):
            skips.add(thumbnail)
            continue
        change = 1.0 if last is None else float(np.mean(cv2.absdiff(thumbnail, last) > _LEVELS)) ** 0.5
        if change:  # Slow change adds up against the last frame that differed.
            last = thumbnail
        travelled += change + _STILL_PACE
        if not kept or travelled - kept[-1][0] >= spacing:
            kept.append((travelled, _picked(frame, thumbnail)))
        if len(kept) > most:
            spacing, thinned = 1.5 * travelled / most, kept[:1]
            for own in kept[1:]:
                thinned += [own] * (own[0] // spacing > thinned[-1][0] // spacing)
            kept = thinned
    return [picked for _, picked in kept]


def most_varied_first(picked: Sequence[Picked]) -> list[Picked]:
    """Each is the least like all before it, so that wherever labelling has to stop, it has a varied set."""
    points = np.array([own.thumbnail.ravel() for own in picked], np.float32)
    nearest, order = np.full(len(points), np.inf), []
    for _ in picked:
        order.append(at := int(nearest.argmax()))
        nearest = np.minimum(nearest, np.abs(points - points[at]).sum(1))
        nearest[at] = -1
    return [picked[at] for at in order]


def _is_long(files: Sequence[NamedFile]) -> bool:
    """Whether key frames alone are plenty. Decoding hours of video would leave no time to learn."""
    from lowhawk.media.video import rough_length

    return sum(rough_length(file.path) for file in files if file.is_video) > _LONG_FRAMES


def _looked_at(frame: Frame) -> tuple[Frame, Pixels | str]:
    try:
        return frame, frame.thumbnail(lambda *_: _THUMBNAIL)
    except DamagedInputError as error:
        return frame, str(error)


def _picked(frame: Frame, thumbnail: Pixels) -> Picked:
    assert frame.file is not None
    jpeg = simplejpeg.encode_jpeg(shrink(frame.load(), _LONGEST_SIDE), quality=93, colorsubsampling="420")
    return Picked(frame.file, frame.number, frame.time, jpeg, thumbnail)
