"""The INA3221 monitors on NVIDIA's Jetson modules."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

from lowhawk.energy.sensor import SAMPLED, AbsentError, Sensor, SensorError, SensorInfo, read_count, read_label, sysfs

_TOTALS = (("VDD_IN",), ("POM_5V_IN",), ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"))
"""The rails that make up a module, for each family. Every other rail is a part of these, or is the carrier's."""
_SHORTEST_PERIOD_SECONDS = 0.1


def find(which: str = "") -> Sensor:
    """The whole module, or the rails that `which` lists, as in "VDD_IN,VDD_MUX" for a TX2 with its carrier."""
    drivers, rails = sysfs() / "bus" / "i2c" / "drivers", dict[str, Callable[[], float]]()
    periods = [_SHORTEST_PERIOD_SECONDS]
    for folder in drivers.glob("ina3221x/*/iio:device*"):  # JetPack 4
        for at in range(3):
            rails[read_label(folder / f"rail_name_{at}")] = _product(1e-3, folder / f"in_power{at}_input")
    for folder in drivers.glob("ina3221/*/hwmon/hwmon*"):
        for at in (1, 2, 3):  # Higher channels are shunt voltages and their sum.
            files = folder / f"in{at}_input", folder / f"curr{at}_input"
            rails[read_label(folder / f"in{at}_label")] = _product(1e-6, *files)
        with contextlib.suppress(SensorError):
            periods.append(read_count(folder / "update_interval") / 1e3)
    if not (known := sorted(rails.keys() - {"", "NC"})):
        raise AbsentError(f"no INA3221 under {drivers}")
    choices = [tuple(dict.fromkeys(which.split(",")))] if which else _TOTALS
    if not (names := next((names for names in choices if set(names) <= set(known)), None)):
        wanted = "those rails" if which else "a total"
        raise SensorError(f"its rails ({', '.join(known)}) don't give {wanted}. Name separate ones, as in jetson:A,B.")
    is_total = set(names) in map(set, _TOTALS)
    if not is_total and any(set(total) < set(names) - {"VDD_MUX"} for total in _TOTALS):
        raise SensorError(f"some of {', '.join(names)} are parts of the others, and would count twice. Leave them out.")
    covers = "the Jetson module, without its carrier board" if is_total else "the rails that were named"
    return Sensor(SensorInfo("jetson", SAMPLED, covers, names, max(periods)), lambda: sum(rails[n]() for n in names))


def _product(scale: float, *files: Path) -> Callable[[], float]:
    return lambda: scale * read_count(files[0]) * (read_count(files[1]) if files[1:] else 1)
