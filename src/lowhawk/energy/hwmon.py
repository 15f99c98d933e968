"""Boards whose power monitors Linux lists under hwmon: the Kria, the Ultra96-V2, and others by name."""

from __future__ import annotations

from pathlib import Path

from lowhawk.energy.sensor import SAMPLED, AbsentError, Sensor, SensorError, SensorInfo, read_count, read_label, sysfs

# Each regulator's outputs, by its I2C address. All are fed from the board's input, so none is a part of another.
_ULTRA96 = {
    "0043": ("AUX", "1V2", "PSDDR", "INT", "3V3_D"),
    "0044": ("PSAUX", "PSINT_LP", "3V3", "PSINT_FP", "PSPLL"),
    "0045": ("5V",),
}
_PERIOD_SECONDS = 0.05  # The contest's own rate.
_BUS_POLL_SECONDS = 0.2  # Eleven readings over I2C are slow.


def find(which: str = "") -> Sensor:
    """A known board, or the one device whose name is `which`."""
    base = sysfs() / "class" / "hwmon"
    devices = [(read_label(folder / "name"), folder) for folder in sorted(base.glob("hwmon*"))]
    single = [
        (name, folder / "power1_input")
        for name, folder in devices
        if (name == which if which else name.startswith("ina260"))
    ]
    if len(single) > 1:
        raise SensorError(
            f"{len(single)} devices are called {which or 'ina260'}, so the total is unknown. Use an external meter."
        )
    if single:
        covers = f"what the {which} monitors" if which else "the Kria module, without its carrier board"
        return _summed(dict(single), covers, _PERIOD_SECONDS)
    chips = {
        (folder / "device").resolve().name[-4:]: folder
        for name, folder in devices
        if name.startswith(("irps5401", "ir3806"))
    }
    if chips.keys() == _ULTRA96.keys() and not which:
        rails = {
            rail: _output(chips[at], count, len(names))
            for at, names in _ULTRA96.items()
            for count, rail in enumerate(names, 1)
        }
        return _summed(rails, "the Ultra96's regulated rails, without the regulators' own losses", _BUS_POLL_SECONDS)
    others = ", ".join(sorted({name for name, folder in devices if (folder / "power1_input").exists()}))
    raise AbsentError(
        f"no {which or 'Kria or Ultra96'} under {base}" + f" (hwmon:NAME takes one of: {others})" * bool(others)
    )


def _output(folder: Path, count: int, outputs: int) -> Path:
    """An output's file by its label. Without labels, a regulator of several outputs has its input's power first."""
    labelled = (label for label in folder.glob("power*_label") if read_label(label) == f"pout{count}")
    return folder / next((label.name for label in labelled), f"power{count + (outputs > 1)}_label").replace(
        "label", "input"
    )


def _summed(rails: dict[str, Path], covers: str, period: float) -> Sensor:
    info = SensorInfo("hwmon", SAMPLED, covers, tuple(rails), period)
    return Sensor(info, lambda: sum(map(read_count, rails.values())) / 1e6)
