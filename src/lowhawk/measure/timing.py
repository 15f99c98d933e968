"""Running a detector over a data set, on the clock and the meter."""

from __future__ import annotations

import functools
import itertools
import time
from array import array
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from lowhawk.boxes import Boxes
from lowhawk.data.dataset import Clip
from lowhawk.energy.meter import EnergyMeter, Span
from lowhawk.measure.batches import all_frames, decoded_batches
from lowhawk.measure.costs import Repeat, Stretch
from lowhawk.measure.record import Found, FrameKey
from lowhawk.measure.rules import ContestRules
from lowhawk.media.sources import Frame
from lowhawk.progress import Progress
from lowhawk.runtime.detector import Detector
from lowhawk.runtime.runners import BATCH_GROWTH
from lowhawk.skips import Skips

_WARM_UP_FRAMES_PER_THREAD = 8
_UNMETERED_SECONDS, _METERED_SECONDS, _PERIODS = 0.3, 2.0, 10
_USUAL_REPEATS, _FEWEST_REPEATS, _ENOUGH_SECONDS = 5, 3, 30


class Timing:
    """Without rules, all frames stream through as one batch, with the clock running from file to box.

    Attributes:
        found: Each frame's boxes.
        reused: How many of one pass's frames the motion gate passed over.
        frames: How many one pass runs. In a video, that includes those without a label.
    """

    def __init__(
        self,
        detector: Detector,
        clips: Sequence[Clip],
        rules: ContestRules | None,
        meter: EnergyMeter,
        progress: Progress,
        *,
        lock: bool | None,
        motion_gate: bool,
        most_frames: int | None = None,
    ) -> None:
        self._most_frames = most_frames
        self._stream, self.reused = functools.partial(detector.stream, lock=lock, motion_gate=motion_gate), 0
        self._detector, self._clips, self._rules, self._meter, self._progress = detector, clips, rules, meter, progress
        self._places = {clip.file: at for at, clip in enumerate(clips)}
        self.skips, self.latencies, self.frames = Skips(progress), array("d"), 0
        self.found: dict[FrameKey, Boxes] = {}
        self.repeats: list[Repeat] = []
        self.idle: Span | None = None
        self._stage = ""

    def run(self, repeats: int | None, seconds: float | None) -> None:
        """Each repeat lasts at least `seconds`, or long enough for the sensor."""
        period = self._meter.sensor.period_seconds if self._meter.sensor else 0
        self._shortest = _PERIODS * period
        seconds = max(seconds or (_METERED_SECONDS if period else _UNMETERED_SECONDS), self._shortest)
        with self._meter:
            if self._meter.sensor:  # Before the work, while nothing is still warm from it.
                self._progress.update("Measuring idle power", 0, None)
                time.sleep(max(0.2, period))
                start = self._meter.mark(starts=True)
                time.sleep(seconds)
                self.idle = start, self._meter.mark()
            self._warm_up(2 * period)
            started = time.perf_counter()
            for count in range(1, (repeats or _USUAL_REPEATS) + 1):
                self._stage = f"Benchmarking, repeat {count}"
                self.repeats.append(self._repeat(seconds))
                self.skips.refuse_if(not self.frames, self._clips[0].file.root)
                if not repeats and count >= _FEWEST_REPEATS and time.perf_counter() - started > _ENOUGH_SECONDS:
                    break

    def best_found(self) -> Found:
        return {
            key: (tuple(boxes.xyxy[0].round(3).tolist()), round(float(boxes.scores[0]), 5))
            for key, boxes in self.found.items()
            if boxes
        }

    def _warm_up(self, seconds: float) -> None:
        """Long enough, too, for a slow sensor to have left idle behind."""
        size = 1
        while self._detector.batches and size < BATCH_GROWTH * self._detector.batches.size:
            for _ in range(2):  # A device makes its graph for a size of batch when that comes again.
                self._detector.batches.find([np.zeros((8, 8, 3), np.uint8)] * size, 1.0)
            size *= BATCH_GROWTH
        count, end = _WARM_UP_FRAMES_PER_THREAD * self._detector.threads, time.perf_counter() + seconds
        endless = (frame for _ in itertools.count() for frame in all_frames(self._clips))
        for done, _ in enumerate(self._detector.stream(endless), 1):
            if done >= count and time.perf_counter() > end:
                break

    def _repeat(self, seconds: float) -> Repeat:
        if not self._rules or self._rules.clock == "files":
            stretch, self.frames = self._looped(self._from_files, seconds)
            return [stretch]
        stretches, self.frames = [], 0
        labelled = sum(len(clip.frames) for clip in self._clips)
        for batch in decoded_batches(self._clips, self._rules.batch, self._most_frames):
            least = max(self._shortest, seconds * min(1, len(batch) / labelled))
            stretch, frames = self._looped(lambda batch=batch: self._detect(batch), least)  # type: ignore[misc]
            stretches.append(stretch)
            self.frames += frames
        return stretches

    def _looped(self, work: Callable[[], int], seconds: float) -> tuple[Stretch, int]:
        start, frames, loops = self._meter.mark(starts=True), work(), 1
        while frames and time.perf_counter() - start < seconds:
            work()
            loops += 1
        return Stretch([(start, self._meter.mark())], loops), frames

    def _from_files(self) -> int:
        frames, count = all_frames(self._clips, self._most_frames), 0
        for first in frames:
            count += self._detect(
                itertools.chain([first], itertools.islice(frames, self._rules.batch - 1 if self._rules else None))
            )
        return count

    def _detect(self, frames: Iterable[Frame]) -> int:
        """How many could be read."""
        before = len(self.latencies)
        for result in self._stream(frames):
            assert result.file is not None
            at = self._places[result.file]
            self._progress.update(self._stage, at + 1, len(self._clips))
            if result.error:
                self.skips.add(result.error)
                continue
            self.latencies.append(result.latency_seconds)
            if not self.repeats and (at, result.frame) not in self.found:
                self.found[at, result.frame] = result.boxes
                self.reused += result.is_reused
        return len(self.latencies) - before
