"""An external meter, through the CSV log that it is writing."""

from __future__ import annotations

import dataclasses
import math
import re
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.data.cells import numbers, parse_number, read_text
from lowhawk.data.tables import plain_heading, read_table
from lowhawk.energy.sensor import COUNTER, SAMPLED, Sensor, SensorError, SensorInfo, Trace
from lowhawk.errors import LowhawkError

_TIME = re.compile(r"(unix|epoch|date)?time(stamp)?(s|utc|local)?|date|unix|epoch|t")
_UNITS = {
    "power": {"w": 1, "watts": 1, "watt": 1, "mw": 1e-3, "milliwatts": 1e-3, "uw": 1e-6, "kw": 1e3},
    "voltage": {"v": 1, "volts": 1, "mv": 1e-3},
    "current": {"a": 1, "amps": 1, "ma": 1e-3},
    "energy": {"j": 1, "joules": 1, "mj": 1e-3, "wh": 3600, "mwh": 3.6, "kwh": 3.6e6},
}
_LAYOUT = "It needs a column called time, and one such as watts, power_mW or energy_J, or both volts and amps."
_PATIENCE_SECONDS, _PATIENCE_PERIODS = 5.0, 3
_EARLIEST = 1e9  # Unix time in 2001. A smaller number counts from some other moment.


class LogSensor(Sensor):
    """The log is read when the run ends, and placed by its timestamps. So it must keep this machine's time."""

    is_polled = False

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        times, _, info = self._read_log()
        self._patience = max(_PATIENCE_SECONDS, _PATIENCE_PERIODS * info.period_seconds)
        if abs(age := time.time() - times[-1]) > 12 * self._patience:
            raise SensorError(
                f"{path}: its last reading is {abs(age):,.0f} s {'old' if age > 0 else 'ahead'}. "
                "Start the logger first, and check its clock and time zone."
            )
        super().__init__(info, float, poll_seconds=math.inf)

    def stop(self, trace: Trace) -> None:
        end, offset = time.time(), time.perf_counter() - time.time()
        while (log := self._read_log())[0][-1] < end and time.time() < end + self._patience:
            time.sleep(min(max(self.info.period_seconds, 0.05), 0.5))
        for at, value in zip(log[0].tolist(), log[1].tolist(), strict=True):
            trace.add(value, at + offset)

    def _read_log(self) -> tuple[Floats, Floats, SensorInfo]:
        try:
            text = read_text(self._path)  # The logger may be in the middle of a line.
            table = read_table(self._path, _has_time, _LAYOUT, text[: max(text.rfind("\n"), text.rfind("\r")) + 1])
            if len(table.rows) < 2:
                raise SensorError(f"{self._path}: has under two readings. Start the logger first.")
            columns = {
                quantity: (heading, numbers(table.column(heading), [heading], table.place)[:, 0] * scale)
                for heading in reversed(table.headings)
                for quantity, units in _UNITS.items()
                if (scale := units.get(plain_heading(heading).removeprefix(quantity)))
            }
        except LowhawkError as error:
            raise SensorError(str(error)) from error
        clocks = [table.column(heading) for heading in table.headings if _has_time([heading])]
        texts = (
            list(map(" ".join, zip(*clocks, strict=True)))
            if ":" not in clocks[0][0] and ":" in clocks[-1][0]
            else clocks[0]
        )
        times = np.array([_seconds(text, table.place(row)) for row, text in enumerate(texts)])
        if used := next(
            (names for names in (["power"], ["voltage", "current"], ["energy"]) if columns.keys() >= {*names}), None
        ):
            values, method = np.prod([columns[name][1] for name in used], 0), COUNTER if used == ["energy"] else SAMPLED
        else:
            raise SensorError(f"{self._path}: has no column whose heading gives a unit of power. {_LAYOUT}")
        falls = np.diff(values, prepend=0) < 0 if method == COUNTER else values < 0
        for is_wrong, cause in (
            (np.diff(times, prepend=0) < 0, "its time goes back"),
            (falls, "its value is below 0, or the count fell"),
        ):
            if is_wrong.any():
                raise SensorError(f"{table.place(int(is_wrong.argmax()))}: {cause}. Start a new log.")
        if method == COUNTER and not np.diff(values).all():
            # A count with few digits stands still between steps. Only the moments at which it steps tell the power.
            if len(stepped := np.flatnonzero(np.diff(values)) + 1) < 2:
                raise SensorError(
                    f"{self._path}: its energy has not stepped twice yet. Wait, or log more digits, or watts."
                )
            times, values = times[stepped], values[stepped]
        steps = np.diff(times)
        period = float(np.median(steps[steps > 0])) if steps.any() else 1.0
        info = SensorInfo("csv", method, "whatever the external meter feeds", (), round(period, 3))
        return times, values, dataclasses.replace(info, rails=(" x ".join(used),))


def _has_time(headings: Sequence[str]) -> bool:
    return any(_TIME.fullmatch(plain_heading(heading)) for heading in headings)


def _seconds(text: str, place: str) -> float:
    """Unix time, from seconds, milliseconds or ISO 8601. Without a zone, that is this machine's."""
    if (value := parse_number(text)) > _EARLIEST:
        return value / 1000 ** int(math.log(value / _EARLIEST, 1000)) if math.isfinite(value) else 0
    try:
        # Python 3.10 takes neither Z nor just any number of decimals.
        padded = re.sub(r"(?<=:\d\d)[.,](\d+)", lambda digits: f".{digits[1][:6]:0<6}", text.replace("Z", "+00:00"))
        return datetime.fromisoformat(padded.replace("/", "-")).timestamp()
    except ValueError:
        raise SensorError(f"{place}: time is {text[:40]!r}. Write Unix time, or as 2027-01-31T12:00:00.5.") from None
