"""Finding sensors by name."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass

from lowhawk.energy import battery, hwmon, jetson, nvml, pi5, rapl
from lowhawk.energy.sensor import AbsentError, Sensor, SensorError, SensorInfo, Trace
from lowhawk.errors import LowhawkError, check_choice

AUTO, NONE = "auto", "none"
_HOST: dict[str, Callable[[str], Sensor]] = {
    "jetson": jetson.find,
    "hwmon": hwmon.find,
    "pi5": pi5.find,
    "rapl": rapl.find,
    "battery": battery.find,
}
"""The sensors that cover a machine's CPU, best first. They overlap, so only one is ever used."""
_EXTERNAL = "Use an external meter: --meter LOG.csv or --meter command:PROGRAM."


@dataclass(frozen=True, slots=True)
class Finding:
    """A kind of sensor on this machine, or why it can't be used. `is_present` holds if the hardware is there."""

    name: str
    is_present: bool
    info: SensorInfo | None
    reason: str | None


def survey() -> list[Finding]:
    return [_tried(name)[1] for name in (*_HOST, "nvml")]


def choose(wanted: str, *, with_gpu: bool | str) -> tuple[list[Sensor], str | None]:
    """The sensors to add up, or none and the reason. One that was asked for by name and fails is refused.

    `with_gpu` is whether the work may run on a GPU, or which. If it doesn't, a GPU's energy is not the work's.
    """
    if wanted == NONE:
        return [], "No meter was asked for."
    if wanted != AUTO:
        return _named(wanted), None
    sensors, findings = [], []
    for name in _HOST:
        sensor, finding = _tried(name)
        findings.append(finding)
        if sensor:
            sensors.append(sensor)
            break
    which = with_gpu if isinstance(with_gpu, str) else ""
    if with_gpu and all(map(_leaves_out_gpu, sensors)) and (gpu := _tried("nvml", which)[0]):
        sensors.append(gpu)
    if sensors:
        return sensors, None
    if troubles := [f"{finding.name}: {finding.reason}" for finding in findings if finding.is_present]:
        return [], " ".join(troubles)
    return [], f"This machine has no energy sensor for its CPU that lowhawk knows. {_EXTERNAL}"


def _tried(name: str, which: str = "") -> tuple[Sensor | None, Finding]:
    try:
        sensor = _finder(name)(which)
        sensor.sample(Trace(sensor.info))
    except SensorError as error:
        return None, Finding(name, not isinstance(error, AbsentError), None, str(error))
    return sensor, Finding(name, True, sensor.info, None)


def _finder(name: str) -> Callable[[str], Sensor]:
    if name == "csv":
        from lowhawk.energy.log import LogSensor

        return LogSensor
    if name == "command":
        from lowhawk.energy.command import CommandSensor

        return CommandSensor
    return {**_HOST, "nvml": nvml.find}[name]


def _named(wanted: str) -> list[Sensor]:
    if not wanted.startswith(("csv:", "command:")) and (wanted.lower().endswith(".csv") or os.path.isfile(wanted)):
        wanted = f"csv:{wanted}"
    sensors = []
    for part in [wanted] if wanted.startswith(("csv:", "command:")) else wanted.split("+"):
        name, _, which = part.partition(":")
        check_choice("--meter", name, (*_HOST, "nvml", "csv", "command", *(() if part != wanted else (AUTO, NONE))))
        sensor, finding = (
            _tried(name, which) if name not in (AUTO, NONE) else (None, Finding(name, False, None, "it takes no part"))
        )
        if not sensor:
            raise LowhawkError(
                f"--meter {name}: {finding.reason}" + ". `lowhawk doctor` lists those here." * (not finding.is_present)
            )
        sensors.append(sensor)
    if len(sensors) > 1 and sorted(_leaves_out_gpu(own) + 2 * (own.info.name == "nvml") for own in sensors) != [1, 2]:
        raise LowhawkError(
            f"--meter {wanted}: these overlap, and would count a rail twice. Only rapl+nvml can be added."
        )
    return sensors


def _leaves_out_gpu(sensor: Sensor) -> bool:
    return sensor.info.name == "rapl" and "psys" not in sensor.info.rails
