"""From timed stretches of work to speed, energy and battery life."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from lowhawk.energy.meter import EnergyMeter, Span
from lowhawk.measure.record import BatteryLife, BenchRun
from lowhawk.metrics.bootstrap import student_quantile

CONFIDENCE = 0.95


class Stretch(NamedTuple):
    """Time on the clock, in which some of the frames were run `loops` times.

    `metered` is the time on the meter, if that was longer.
    """

    spans: Sequence[Span]
    loops: int
    metered: Sequence[Span] = ()


Repeat = Sequence[Stretch]
"""Stretches that together cover the frames once."""


def costs(repeats: Sequence[Repeat], frames: int, meter: EnergyMeter, idle: Span | None) -> dict[str, Any]:
    """`BenchRun`'s fields of speed and energy, once the meter has ended. `frames` is how many one pass runs."""
    seconds = [sum((end - start) / loops for spans, loops, _ in repeat for start, end in spans) for repeat in repeats]
    span = _interval(seconds)
    fields: dict[str, Any] = {
        "fps": frames / statistics.fmean(seconds),
        "fps_interval": span and (frames / span[1], frames / span[0]),
        "repeats": len(repeats),
        "passes": sum(min(stretch.loops for stretch in repeat) for repeat in repeats),
        "sensor": meter.sensor,
    }
    passes, on_meter = [], 0.0
    for repeat in repeats:
        passes.append(0.0)
        for spans, loops, metered in repeat:
            joules, reason = meter.over(metered or spans)
            on_meter += sum(end - start for start, end in metered or spans) / loops
            if joules is None:
                return fields | {"joules": None, "energy_reason": reason}
            passes[-1] += joules / loops
    joules, idle_joules = statistics.fmean(passes), meter.over([idle])[0] if idle else None
    return fields | {
        "joules": joules,
        "mj_per_frame": 1000 * joules / frames,
        "mj_per_frame_interval": _interval([1000 * own / frames for own in passes]),
        "watts": sum(passes) / on_meter,
        "idle_watts": idle_joules and idle and idle_joules / (idle[1] - idle[0]),
    }


def _interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's, for the mean of positive values. It is taken on their logarithms, so that it stays above 0."""
    if len(values) < 2:
        return None
    error = statistics.stdev(map(math.log, values)) / math.sqrt(len(values))
    factor = math.exp(student_quantile(CONFIDENCE, len(values) - 1) * error)
    return statistics.fmean(values) / factor, statistics.fmean(values) * factor


def battery_life(run: BenchRun, watt_hours: float, fps: float | None) -> BatteryLife:
    """At a lower frame rate, the machine is taken to run flat out for its share of the time, and else to idle."""
    rate = fps or run.fps
    if run.watts is None or (rate < run.fps and run.idle_watts is None):
        return BatteryLife(watt_hours, rate, None, run.energy_reason or "Idle power could not be measured.")
    if rate > run.fps:
        return BatteryLife(watt_hours, rate, None, f"The model reaches only {run.fps:,.1f} FPS. Give a lower rate.")
    busy = rate / run.fps
    return BatteryLife(watt_hours, rate, watt_hours / (busy * run.watts + (1 - busy) * (run.idle_watts or 0)), None)
