"""A data set's frames in batches, as the contests hand them to an entry."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from lowhawk.data.dataset import Clip, every_frame
from lowhawk.errors import DamagedInputError
from lowhawk.media.sources import Frame
from lowhawk.workers import ordered_map, usable_cores

_MOST_DECODED_BYTES = 1_000_000_000


def all_frames(clips: Sequence[Clip], most: int | None = None) -> Iterator[Frame]:
    return itertools.islice((frame for clip in clips for frame in every_frame(clip)), most)


def decoded_batches(clips: Sequence[Clip], size: int, most: int | None = None) -> Iterator[list[Frame]]:
    """Frames with their pixels, or why they have none. A batch of large frames is cut short, to bound memory.

    No decoding goes on while the caller has a batch, as it would slow the work on the clock.
    """
    frames, batch, held = all_frames(clips, most), list[Frame](), 0
    while True:
        step = list(itertools.islice(frames, min(8 * usable_cores(), size - len(batch))))
        for frame in ordered_map(_decoded, step, usable_cores()):
            batch.append(frame)
            held += getattr(frame.content, "nbytes", 0)
        if batch and (not step or len(batch) == size or held > _MOST_DECODED_BYTES):
            yield batch
            batch.clear()
            held = 0
        if not step:
            return


def _decoded(frame: Frame) -> Frame:
    try:
        frame.content = frame.load()
    except DamagedInputError as error:
        frame.content = error
    return frame
