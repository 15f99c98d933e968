"""A stream's frames gathered into batches, for a back end that takes many at once."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from lowhawk.errors import DamagedInputError
from lowhawk.media import jpegs
from lowhawk.media.jpegs import PlainJpeg
from lowhawk.media.pictures import Pixels
from lowhawk.runtime.runners import BATCH_PIXELS, Batches
from lowhawk.workers import ordered_map

if TYPE_CHECKING:
    from lowhawk.runtime.detector import Detector
    from lowhawk.runtime.streaming import Job

_BATCHES_AT_ONCE = 3
"""While one is decoded, the next waits for the decoder, and the last is with the networks."""
_LONGEST_WAIT_SECONDS = 0.05


class Batching:
    """The caller's thread reads plain JPEGs for the device to decode. Other frames are decoded on all the threads.

    Args:
        work: Finishes a job, or leaves its frame in `picture` for a batch.
        show: Gets each job of a batch with its pixels, if anything wants them.
    """

    def __init__(
        self,
        detector: Detector,
        batches: Batches,
        work: Callable[[Job], Job],
        show: Callable[[Job, Pixels], None] | None,
    ) -> None:
        self._detector, self._batches, self._work, self._show = detector, batches, work, show

    def run(self, jobs: Iterable[Job]) -> Iterator[Job]:
        for batch in ordered_map(self._find, self._gathered(self._read(jobs)), _BATCHES_AT_ONCE, is_slow=True):
            yield from batch

    def _read(self, jobs: Iterable[Job]) -> Iterator[Job]:
        for is_plain, run in itertools.groupby(jobs, _read_if_plain):
            yield from run if is_plain else ordered_map(self._work, run, self._detector.threads)  # noqa: B031

    def _gathered(self, jobs: Iterable[Job]) -> Iterator[list[Job]]:
        """Frames that are slow to come go out in short batches. An error comes after the frames before it."""
        batch, pixels, due = [], 0, time.perf_counter() + _LONGEST_WAIT_SECONDS
        try:
            for job in jobs:
                batch.append(job)
                if (picture := job.picture) is not None:
                    pixels += picture.area if isinstance(picture, PlainJpeg) else picture.size // 3
                elif job.survey:
                    pixels += job.survey.working.size // 3
                if len(batch) >= self._batches.size or pixels >= BATCH_PIXELS or time.perf_counter() > due:
                    yield batch
                    batch, pixels, due = [], 0, time.perf_counter() + _LONGEST_WAIT_SECONDS
        except Exception:
            yield batch
            raise
        yield batch

    def _find(self, batch: list[Job]) -> list[Job]:
        self._decode([job for job in batch if isinstance(job.picture, PlainJpeg)])
        if not (waiting := [job for job in batch if job.picture is not None]):
            return batch
        found = self._batches.find([job.picture for job in waiting], self._detector.least_score)
        ended = time.perf_counter()
        for job, boxes in zip(waiting, found, strict=True):
            job.result.boxes, job.result.latency_seconds = self._detector.narrowed(boxes), ended - job.started
            if self._show:
                self._show(job, self._batches.pixels(job.picture))
            job.picture = None
        return batch

    def _decode(self, jobs: list[Job]) -> None:
        """If the device refuses one of them, all go to the CPU's decoder, which says which and why."""
        decoded: Any = self._batches.decode([job.picture.data for job in jobs]) if jobs else ()
        for at, job in enumerate(jobs):
            try:
                job.picture = job.frame.load() if decoded is None else decoded[at]
            except DamagedInputError as error:
                job.picture, job.result.error = None, str(error)


def _read_if_plain(job: Job) -> bool:
    frame = job.frame
    if frame.content is None and not job.is_locked and frame.file and frame.file.name.lower().endswith(jpegs.SUFFIXES):
        job.started = time.perf_counter()
        job.picture = jpegs.read_plain(frame.file)
    return job.picture is not None
