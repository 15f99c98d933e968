"""What every sensor is, and the record of its readings."""

from __future__ import annotations

import os
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

COUNTER, SAMPLED = "counter", "sampled"
_LONGEST_GAP_PERIODS, _LONGEST_GAP_SECONDS = 10, 3.0


class SensorError(Exception):
    """Why a sensor can't be used, and the remedy."""


class AbsentError(SensorError):
    """This machine has no sensor of that kind."""


@dataclass(frozen=True, slots=True)
class SensorInfo:
    """What a reading is of. Two readings can be compared only if name, method and rails agree.

    Attributes:
        method: "counter" if the hardware counts energy, or "sampled" if its power is polled and integrated.
        rails: What is added up. None of them lies inside another.
        period_seconds: How often it has a new value.
    """

    name: str
    method: str
    covers: str
    rails: tuple[str, ...]
    period_seconds: float


class Trace:
    """Readings by `time.perf_counter`: joules so far from a counter, or else watts."""

    def __init__(self, info: SensorInfo) -> None:
        self._info, self._times, self._values = info, array("d"), array("d")
        self.failure: str | None = None

    def add(self, value: float, at: float | None = None) -> None:
        self._values.append(value)
        self._times.append(time.perf_counter() if at is None else at)

    def date_last(self, at: float) -> None:
        self._times[-1] = at

    @property
    def last_time(self) -> float:
        return self._times[-1] if self._times else -np.inf

    def joules(self, start: float, end: float) -> float:
        if self.failure:
            raise SensorError(self.failure)
        times, values = np.frombuffer(self._times), np.frombuffer(self._values)
        first, last = int(times.searchsorted(start, "right")) - 1, int(times.searchsorted(end))
        if first < 0 or last >= len(times):
            raise SensorError(
                f"{self._info.name}: its readings don't span the run. Keep it going, and check its clock."
            )
        times, values = times[first : last + 1], values[first : last + 1]
        if self._info.method == COUNTER:
            return float(np.diff(np.interp([start, end], times, values))[0])
        gap = np.diff(times).max(initial=0)
        if gap > max(_LONGEST_GAP_SECONDS, _LONGEST_GAP_PERIODS * self._info.period_seconds):
            raise SensorError(f"{self._info.name}: gave no reading for {gap:.0f} s of the run. Measure again.")
        inside = times.clip(start, end)
        watts = np.interp(inside, times, values)
        return float(((watts[1:] + watts[:-1]) / 2 * np.diff(inside)).sum())


class Sensor:
    """One that is polled. `read` gives watts, or for a counter the joules since some moment.

    Sensors that deliver readings by themselves are not polled, and override `start` and `stop`.
    """

    is_polled = True

    def __init__(self, info: SensorInfo, read: Callable[[], float], poll_seconds: float | None = None) -> None:
        self.info, self._read, self.poll_seconds = info, read, poll_seconds or info.period_seconds

    def start(self, trace: Trace) -> None:
        """Begin, so that the trace has a reading from before now."""

    def sample(self, trace: Trace) -> None:
        if not self.is_polled:
            return
        if (value := self._read()) < 0:
            raise SensorError(f"{self.info.name}: read {value:g}, which is below 0. Check the sensor.")
        trace.add(value)

    def stop(self, trace: Trace) -> None:
        """End, so that the trace has a reading from after now."""


def sysfs() -> Path:
    """Where the kernel's files are. A container may have the host's mounted elsewhere."""
    return Path(os.environ.get("LOWHAWK_SYSFS") or "/sys")


def read_word(path: Path) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(256).decode(errors="replace").strip()
    except PermissionError as error:
        raise SensorError(f"{path} is not readable. Run as root, or allow it with: sudo chmod a+r {path}") from error
    except OSError as error:
        raise SensorError(f"{path} can't be read ({error.strerror}). Check the sensor's driver.") from error


def read_label(path: Path) -> str:
    """A name, or "" if the device has none."""
    return read_word(path) if path.is_file() else ""


def read_count(path: Path) -> int:
    try:
        return int(word := read_word(path))
    except ValueError:
        raise SensorError(f"{path} holds {word!r}, which is no number. Check the sensor's driver.") from None
