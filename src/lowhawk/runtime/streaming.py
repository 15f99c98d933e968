"""A run of frames through a detector: what is done side by side, and what must be done in order."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from lowhawk.boxes import Boxes
from lowhawk.errors import DamagedInputError
from lowhawk.media.addresses import address_of
from lowhawk.media.listing import NamedFile
from lowhawk.media.pictures import Pixels
from lowhawk.media.sources import Frame, Source, frames
from lowhawk.progress import Progress
from lowhawk.runtime.batching import Batching
from lowhawk.runtime.find_zoom import FindZoomPipeline, Survey
from lowhawk.runtime.gate import MotionGate
from lowhawk.runtime.lock import TargetLock
from lowhawk.workers import ordered_map, prompt_map

if TYPE_CHECKING:
    from lowhawk.runtime.detector import Detector


@dataclass(slots=True)
class Result:
    """What was found in one frame.

    Attributes:
        boxes: Best first. Empty where `error` is set.
        frame: The place in a video, from 1.
        time: Seconds from a video's first frame.
        latency_seconds: From starting on the frame to its boxes. It covers a picture's decoding, not a video's.
            For a live source it runs from the frame's arrival.
        error: Why the file, or the rest of a video, could not be read.
        dropped: How many frames of a live source were passed over just before this one.
        is_reused: Nothing had moved, so the motion gate gave the last boxes again.
    """

    boxes: Boxes
    file: NamedFile | None
    frame: int | None
    time: float | None
    latency_seconds: float = 0.0
    error: str | None = None
    dropped: int = 0
    is_reused: bool = False

    @property
    def file_name(self) -> str | None:
        """The file's path under the folder that was given, a URL without its secrets, or None for an array."""
        return self.file.name if self.file else None

    @property
    def path(self) -> Path | None:
        return self.file.path if self.file else None


OnFrame = Callable[[Result, Pixels], None]


@dataclass(slots=True)
class Job:
    """A frame on its way. `pixels` and `survey` are kept only for the steps that go in order.

    `picture` waits for a batch: a JPEG, its pixels, or the device's own. The work on it began at `started`.
    """

    frame: Frame
    result: Result
    is_new_scene: bool
    is_locked: bool
    started: float = 0.0
    picture: Any = None
    pixels: Pixels | None = None
    survey: Survey | None = None


class Stream:
    """One call of `Detector.stream`, which describes the options."""

    def __init__(self, detector: Detector, lock: bool | None, motion_gate: bool, on_frame: OnFrame | None) -> None:
        self._detector, self._on_frame = detector, on_frame
        self._locks = lock if detector.can_lock else False
        self._gate = MotionGate(None if detector.tile else detector.input_size) if motion_gate else None
        self._is_batched = False
        # lowhawk's own models begin by halving a large frame, which its decoder can do for less.
        self._fit = detector.input_size if detector.card and not (detector.tile or detector.batches) else None

    def run(self, source: Source, progress: Progress) -> Iterator[Result]:
        """`source` may also be a `Feed` that the caller has opened."""
        threads, is_large = self._detector.threads, self._detector.is_large
        if address := address_of(source):
            from lowhawk.media.live import Feed

            with Feed(address, progress) as feed:
                yield from self.run(feed, progress)
        elif getattr(source, "is_live", False):
            # A live frame is taken only when the model is free for it, as it would grow old in a queue.
            yield from self._in_order(prompt_map(self._work, self._jobs(frames(source)), 1 if is_large else threads))
        elif batches := self._detector.batches:
            self._is_batched = True
            batching = Batching(self._detector, batches, self._work, self._show if self._on_frame else None)
            yield from self._in_order(batching.run(self._jobs(frames(source))))
        else:
            yield from self._in_order(ordered_map(self._work, self._jobs(frames(source)), threads, is_slow=is_large))

    def _jobs(self, given: Iterable[Frame]) -> Iterator[Job]:
        last = Frame(None, number=-1)
        for frame in given:
            result = Result(_NONE, frame.file, frame.number, frame.time, dropped=frame.dropped)
            if frame.number is None:  # Pictures and arrays that follow each other may be of one camera.
                is_new_scene = last.number is not None
            else:
                is_new_scene = frame.file != last.file or frame.number <= (last.number or 0)
            if self._gate:
                try:
                    result.is_reused = self._gate.is_still(frame, is_new_scene)
                except DamagedInputError as error:
                    frame.content = error
            last = Frame(frame.file, number=frame.number)
            yield Job(frame, result, is_new_scene, frame.number is not None if self._locks is None else self._locks)

    def _work(self, job: Job) -> Job:
        """On a worker thread."""
        frame, result, detector = job.frame, job.result, self._detector
        if result.is_reused and not self._on_frame:
            return job
        job.started = frame.arrived or time.perf_counter()
        try:
            pixels, factor = frame.reduced(self._fit)
            whole = frame.load() if self._on_frame and factor > 1 else pixels
        except DamagedInputError as error:
            result.error = str(error)
            return job
        if job.is_locked and not result.is_reused:
            survey = detector.using(lambda pipeline: cast(FindZoomPipeline, pipeline).survey(pixels, keep=True))
            job.survey = survey._replace(frame_shape=(factor * len(pixels), factor * pixels.shape[1]))
        elif self._is_batched and not result.is_reused:
            job.picture = pixels
            return job
        elif not result.is_reused:
            boxes = detector.using(lambda pipeline: detector.find(pipeline, pixels))
            result.boxes = boxes if factor == 1 else Boxes(factor * boxes.xyxy, boxes.scores, boxes.labels)
        result.latency_seconds = time.perf_counter() - job.started
        self._show(job, whole)
        return job

    def _show(self, job: Job, pixels: Pixels) -> None:
        if self._on_frame and (job.is_locked or self._gate or job.frame.number is not None):
            job.pixels = pixels
        elif self._on_frame:
            self._on_frame(job.result, pixels)

    def _in_order(self, jobs: Iterable[Job]) -> Iterator[Result]:
        boxes, lock = _NONE, TargetLock(self._detector.min_score)
        for job in jobs:
            result = job.result
            if job.is_new_scene:
                lock.release()
            if job.survey:
                self._follow(lock, job.survey, result)
            if result.is_reused:
                result.boxes = boxes
            elif not result.error:
                boxes = result.boxes
            if self._on_frame and job.pixels is not None:
                self._on_frame(result, job.pixels)
            yield result

    def _follow(self, lock: TargetLock, survey: Survey, result: Result) -> None:
        started = time.perf_counter()
        result.boxes = self._detector.using(lambda own: lock.follow(cast(FindZoomPipeline, own), survey, result.time))
        result.latency_seconds += time.perf_counter() - started


_NONE = Boxes()
