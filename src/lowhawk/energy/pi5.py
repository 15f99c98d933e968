"""The Raspberry Pi 5's power-management chip."""

from __future__ import annotations

import re
import shutil
import subprocess

from lowhawk.energy.sensor import SAMPLED, AbsentError, Sensor, SensorError, SensorInfo

_READING = re.compile(r"(\S+)_([AV]) (?:current|volt)\(\d+\)=(-?[\d.]+)[AV]")
_PERIOD_SECONDS = 0.5  # Each reading starts a program.
_COVERS = "the Pi's own rails, without USB, HATs, NVMe or the regulators' losses"


def find(which: str = "") -> Sensor:
    if not (program := shutil.which("vcgencmd")):
        raise AbsentError("no vcgencmd")
    if which:
        raise SensorError(f"pi5 has no part {which!r}. Give pi5 alone.")
    rails = tuple(sorted(_watts(program)))

    def read() -> float:
        if (watts := _watts(program)).keys() != set(rails):
            raise SensorError("vcgencmd left out some rails. Measure again.")
        return sum(watts.values())

    return Sensor(SensorInfo("pi5", SAMPLED, _COVERS, rails, _PERIOD_SECONDS), read)


def _watts(program: str) -> dict[str, float]:
    """For each rail that has both a current and a voltage. They are listed in different orders."""
    try:
        done = subprocess.run([program, "pmic_read_adc"], capture_output=True, text=True, errors="replace", timeout=5)
        values = {(rail, unit): float(value) for rail, unit, value in _READING.findall(done.stdout)}
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise SensorError(f"vcgencmd failed ({error}). Check that it runs.") from error
    watts = {
        rail: amps * values[rail, "V"] for (rail, unit), amps in values.items() if unit == "A" and (rail, "V") in values
    }
    if not watts:
        said = " ".join((done.stderr or done.stdout).split())[:100]
        raise SensorError(f"vcgencmd gave no rails ({said}). It needs a Pi 5, and a user in the video group.")
    return watts
