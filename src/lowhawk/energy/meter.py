"""Measuring the energy of any code."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable

from lowhawk.energy.choice import AUTO, choose
from lowhawk.energy.nvml import wait_for_gpus
from lowhawk.energy.sensor import COUNTER, SAMPLED, Sensor, SensorError, SensorInfo, Trace
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike

Span = tuple[float, float]
"""Two of a meter's marks."""

FEWEST_PERIODS = 2
"""Over fewer of a sensor's periods, a reading is mostly of what came before."""


class EnergyMeter:
    """Measures the energy that the machine uses while a `with` block runs.

    Args:
        sensor: "auto", a sensor's name such as "rapl" or "nvml:0", a meter's CSV log, or "command:PROGRAM".
        gpu: Whether "auto" takes in NVIDIA GPUs, or the UUID of the one that it does.

    Attributes:
        sensor: What is measured, or None.
        seconds: The block's time, once it has ended. So are `joules` and `watts`, unless they could not be measured.
        reason: Why they could not, and the remedy.
    """

    def __init__(self, sensor: PathLike = AUTO, *, gpu: bool | str = True) -> None:
        self._sensors, self._absence = choose(os.fspath(sensor), with_gpu=gpu)
        self.sensor = _together([own.info for own in self._sensors])
        self.reason = self._absence or "The block has not ended."
        self.seconds: float | None = None
        self.joules: float | None = None
        self.watts: float | None = None
        self._lock, self._ended = threading.RLock(), threading.Event()
        self._poller: threading.Thread | None = None

    def __enter__(self) -> EnergyMeter:
        if self._poller:
            raise LowhawkError("This meter is running already. Make another for the inner block.")
        self._traces = [Trace(sensor.info) for sensor in self._sensors]
        self._ended.clear()
        self._each(lambda sensor, trace: sensor.start(trace))
        self._poller = threading.Thread(target=self._poll, name="lowhawk-meter", daemon=True)
        self._poller.start()
        self._start = self.mark(starts=True)
        return self

    def __exit__(self, *_: object) -> None:
        try:
            end = self.mark()
        finally:
            self._ended.set()
            if self._poller:
                self._poller.join()
            self._poller = None
            self._each(lambda sensor, trace: sensor.stop(trace))
        self.seconds = end - self._start
        self.joules, self.reason = self.over([(self._start, end)])  # type: ignore[assignment]
        self.watts = None if self.joules is None else self.joules / self.seconds

    def mark(self, *, starts: bool = False) -> float:
        """Take a reading, and return the time for `over`. The reading's own time falls outside the span."""
        if any(sensor.info.name == "nvml" for sensor in self._sensors):
            wait_for_gpus()
        with self._lock:
            before = time.perf_counter()
            self._each(lambda sensor, trace: sensor.sample(trace))
            at = time.perf_counter() if starts else before
            for sensor, trace in zip(self._sensors, self._traces, strict=True):
                if sensor.is_polled and not trace.failure:  # A counter's span is then the difference of two readings.
                    trace.date_last(at)
        return at

    def over(self, spans: Iterable[Span]) -> tuple[float | None, str | None]:
        """Once the block has ended: the joules of some of its parts together, or None and the reason."""
        if not self.sensor:
            return None, self._absence
        spans = list(spans)
        try:
            parts = [sum(trace.joules(*span) for span in spans) for trace in self._traces]
        except SensorError as error:
            return None, str(error)
        seconds, least = (
            sum(end - start for start, end in spans) / len(spans),
            FEWEST_PERIODS * self.sensor.period_seconds,
        )
        if seconds < least:
            return (
                None,
                f"{seconds:.2g} s is too short for {self.sensor.name}. Measure for {least:.2g} s or more at a time.",
            )
        if min(parts) <= 0:
            return None, f"{self.sensor.name} read 0 throughout, as in many virtual machines. Use another sensor."
        return sum(parts), None

    def _poll(self) -> None:
        pause = min([3600.0, *(sensor.poll_seconds for sensor in self._sensors)])
        while not self._ended.wait(pause):
            self._each(lambda sensor, trace: sensor.sample(trace))

    def _each(self, step: Callable[[Sensor, Trace], None]) -> None:
        """A sensor that fails loses its reading, and never the caller's work."""
        with self._lock:
            for sensor, trace in zip(self._sensors, self._traces, strict=True):
                try:
                    step(sensor, trace)
                except SensorError as error:
                    trace.failure = trace.failure or f"{sensor.info.name}: {error}"


def _together(infos: list[SensorInfo]) -> SensorInfo | None:
    if len(infos) < 2:
        return infos[0] if infos else None
    infos = sorted(infos, key=lambda info: info.name == "nvml")
    return SensorInfo(
        "+".join(info.name for info in infos),
        COUNTER if all(info.method == COUNTER for info in infos) else SAMPLED,
        "; and ".join(info.covers for info in infos),
        tuple(rail for info in infos for rail in info.rails),
        max(info.period_seconds for info in infos),
    )
