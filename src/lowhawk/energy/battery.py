"""A machine's own battery, while it discharges."""

from __future__ import annotations

from pathlib import Path

from lowhawk.energy.sensor import SAMPLED, AbsentError, Sensor, SensorError, SensorInfo, read_count, read_label, sysfs

_PERIOD_SECONDS = 1.0


def find(which: str = "") -> Sensor:
    base = sysfs() / "class" / "power_supply"
    batteries = [folder for folder in sorted(base.glob("*")) if _is_own_battery(folder) and which in ("", folder.name)]
    if not batteries:
        raise AbsentError(f"no battery under {base}")

    def read() -> float:
        states = {folder: read_label(folder / "status") for folder in batteries}
        if "Discharging" not in states.values() or "Charging" in states.values():
            raise SensorError(
                f"the battery is {' and '.join(states.values()).lower()}. Unplug the machine for the run."
            )
        return sum(_watts(folder) for folder, state in states.items() if state == "Discharging")

    rails = tuple(folder.name for folder in batteries)
    return Sensor(SensorInfo("battery", SAMPLED, "the whole machine, screen included", rails, _PERIOD_SECONDS), read)


def _is_own_battery(folder: Path) -> bool:
    """A mouse's battery is listed too, with the scope Device."""
    is_battery = folder.name.startswith("BAT") or read_label(folder / "type") == "Battery"
    return is_battery and read_label(folder / "scope") != "Device"


def _watts(folder: Path) -> float:
    """Some drivers give a discharge as negative."""
    if (folder / "power_now").exists():
        return abs(read_count(folder / "power_now")) / 1e6
    return abs(read_count(folder / "current_now")) * read_count(folder / "voltage_now") / 1e12
