"""Intel's and AMD's RAPL energy counters, through Linux's powercap."""

from __future__ import annotations

import contextlib
from pathlib import Path

from lowhawk.energy.sensor import COUNTER, AbsentError, Sensor, SensorError, SensorInfo, read_count, read_label, sysfs

_MOST_WATTS = 1000
_POLL_SECONDS = (0.002, 1.0)


class _Zone:
    def __init__(self, folder: Path) -> None:
        self._file, self.range, self._total = folder / "energy_uj", 0, 0
        self._last = read_count(self._file)
        with contextlib.suppress(SensorError):
            self.range = read_count(folder / "max_energy_range_uj")

    def microjoules(self) -> int:
        step = (now := read_count(self._file)) - self._last
        if step < 0 and self.range < self._last:
            raise SensorError(f"{self._file} wrapped, and its range is unknown. Make max_energy_range_uj readable.")
        self._total, self._last = self._total + step + self.range * (step < 0), now
        return self._total


def find(which: str = "") -> Sensor:
    """The packages and their memory, or with `which` as "psys", the platform's own zone.

    `core` and `uncore` lie inside a package, and the packages inside `psys`, which reads too high on some chips.
    """
    base, zones = sysfs() / "class" / "powercap", dict[str, Path]()
    for kind in ("intel-rapl", "intel-rapl-mmio"):  # The second repeats the first.
        folders = {path.name: path for depth in ("", "*/", "*/*/") for path in base.glob(f"{depth}{kind}:*")}
        for number, folder in sorted(folders.items()):
            parent = folders.get(number.rpartition(":")[0])
            name = read_label(folder / "name")
            zones.setdefault(f"{read_label(parent / 'name')}/{name}" if parent else name, folder)
    packages = [name for name in zones if name.startswith("package") and name.partition("/")[2] in ("", "dram")]
    if which not in ("", "psys"):
        raise SensorError(f"rapl has no part {which!r}. Give rapl or rapl:psys.")
    if packages and not which:
        names = packages + ["dram"] * ("dram" in zones)
        covers = (
            "the CPU" + " and its memory" * any(name.endswith("dram") for name in names) + ", not the whole machine"
        )
    elif "psys" in zones:
        names, covers = ["psys"], "the CPU's platform, as its firmware reckons it"
    else:
        raise AbsentError(f"no RAPL {which or 'package'} zone under {base}")
    counters = [_Zone(zones[name]) for name in names]
    # Every wrap is seen if the smallest range can't be used up between two polls.
    fastest_wrap = min(zone.range or float("inf") for zone in counters) / 1e6 / _MOST_WATTS
    poll = min(max(fastest_wrap, _POLL_SECONDS[0]), _POLL_SECONDS[1])
    info = SensorInfo("rapl", COUNTER, covers, tuple(names), 0.001)
    return Sensor(info, lambda: sum(zone.microjoules() for zone in counters) / 1e6, poll)
