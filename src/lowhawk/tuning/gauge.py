"""Measuring candidates, as `bench` would but in a few seconds."""

from __future__ import annotations

import itertools
import math
import statistics
import time
from collections.abc import Sequence
from typing import Any

from lowhawk.data.dataset import Clip
from lowhawk.energy.meter import EnergyMeter
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike
from lowhawk.measure.batches import all_frames
from lowhawk.measure.costs import costs
from lowhawk.measure.rules import ContestRules
from lowhawk.measure.timing import Timing
from lowhawk.progress import SILENT
from lowhawk.runtime.detector import Detector
from lowhawk.runtime.model_file import ModelFile
from lowhawk.training.examples import Example
from lowhawk.tuning.limits import Limits, Measurement

_PROBE_FRAMES, _MOST_FRAMES = 16, 1000
_PASS_SECONDS, _REPEATS = 0.2, 5
_RUNS = 3
"""A machine has slow spells of a second or two, which one run's interval can't show. The middle run counts."""


class Gauge:
    """Checks at once that the limits can be measured here.

    Attributes:
        has_sensor: Whether measurements have energy.
    """

    def __init__(self, limits: Limits, meter: PathLike, threads: int | None, rules: ContestRules | None = None) -> None:
        if threads is not None and threads < 1:
            raise LowhawkError(f"threads is {threads}. Give 1 or more.")
        # A sensor makes each measurement take ten seconds or more, so it is read only where energy counts.
        wants_energy = bool(limits.max_joules or (rules and rules.energy != "none") or meter != "auto")
        self._meter = EnergyMeter(meter if wants_energy else "none", gpu=False)
        self._limits, self._threads, self._rules, self.has_sensor = limits, threads, rules, bool(self._meter.sensor)
        if limits.max_joules and not self.has_sensor:
            raise LowhawkError(f"--max-joules needs energy to be measured. {self._meter.reason} Or limit --min-fps.")

    def __call__(self, model: ModelFile, clips: Sequence[Clip], examples: Sequence[Example] = ()) -> Measurement:
        """Its speed on `clips`, and accuracy on `examples`. Without those it counts as untrained, and gives no box."""
        from lowhawk.training.export import accuracy, found_by

        design = model.card.design
        figure = accuracy(found_by(model, examples), examples, design, model.card.classes) if examples else None
        detector = Detector(model, threads=self._threads, min_score=None if examples else 1)
        runs = [self._costs(detector, clips) for _ in range(1 if self.has_sensor or not examples else _RUNS)]
        cost = sorted(runs, key=lambda own: own["fps_interval"][0])[len(runs) // 2]
        return Measurement(
            accuracy=figure,
            fps=cost["fps"],
            sure_fps=cost["fps_interval"][0],
            joules=cost["joules"] and cost["mj_per_frame"] / 1000,
            sure_joules=cost["joules"] and cost["mj_per_frame_interval"][1] / 1000,
            macs=design.macs,
            parameters=design.parameters,
            weight_bytes=design.weight_bytes,
            size_bytes=len(model.content),
        )

    def speedup(self, model: ModelFile, other: ModelFile, clips: Sequence[Clip]) -> float:
        """How many times as fast as `other` it is, with the two taking short turns."""
        detectors = [Detector(own, threads=self._threads) for own in (model, other)]
        counts = [_frames_in_a_pass(own, clips) for own in detectors]
        turns = [[_rate(*own, clips) for own in zip(detectors, counts, strict=True)] for _ in range(_REPEATS)]
        return statistics.median(first / second for first, second in turns)

    def _costs(self, detector: Detector, clips: Sequence[Clip]) -> dict[str, Any]:
        repeated = _repeated(clips, count := _frames_in_a_pass(detector, clips))
        timing = Timing(
            detector, repeated, self._rules, self._meter, SILENT, lock=None, motion_gate=False, most_frames=count
        )
        timing.run(_REPEATS, None if self.has_sensor else _PASS_SECONDS / 2)
        cost = costs(timing.repeats, timing.frames, self._meter, timing.idle)
        if cost["joules"] is None and self._limits.max_joules:
            raise LowhawkError(f"--max-joules needs energy to be measured. {cost['energy_reason']}")
        return cost


def _repeated(clips: Sequence[Clip], frames: int) -> list[Clip]:
    """A short pass would be mostly its start."""
    return list(itertools.islice(itertools.cycle(clips), frames))


def _rate(detector: Detector, frames: int, clips: Sequence[Clip]) -> float:
    started = time.perf_counter()
    return sum(1 for _ in detector.stream(all_frames(_repeated(clips, frames), frames))) / (
        time.perf_counter() - started
    )


def _frames_in_a_pass(detector: Detector, clips: Sequence[Clip]) -> int:
    _rate(detector, _PROBE_FRAMES, clips)  # This starts the other threads' runtimes.
    return min(max(_PROBE_FRAMES, math.ceil(_rate(detector, _PROBE_FRAMES, clips) * _PASS_SECONDS)), _MOST_FRAMES)
