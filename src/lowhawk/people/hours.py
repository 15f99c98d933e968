"""Hours of the week, as people write them: "22:00-06:00", "mon-fri 18:00-08:00" or "sat, sun"."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY, _WEEK = 24 * 60, 7 * 24 * 60
_ENTRY = re.compile(r"([a-z ,-]*?) ?(?:(\d\d?)[:.]([0-5]\d)-(\d\d?)[:.]([0-5]\d))?")


class Hours:
    """Without entries it holds every moment. A span that passes midnight belongs to the day on which it starts."""

    def __init__(self, entries: Sequence[str] | str) -> None:
        self._spans = [span for entry in ([entries] if isinstance(entries, str) else entries) for span in _spans(entry)]

    def __bool__(self) -> bool:
        return bool(self._spans)

    def __contains__(self, moment: datetime) -> bool:
        minute = moment.weekday() * _DAY + moment.hour * 60 + moment.minute
        return not self._spans or any((minute - start) % _WEEK < length for start, length in self._spans)


def _spans(entry: str) -> list[tuple[int, int]]:
    """Each one's first minute of the week, and its length."""
    fault = ValueError(f'holds {entry[:40]!r}. Write hours like "22:00-06:00", "mon-fri 18:00-08:00" or "sat-sun".')
    text = re.sub(r" ?([-\u2013\u2014]| to ) ?", "-", " ".join(entry.lower().split()))
    if not 0 < len(text) < 100 or not (match := _ENTRY.fullmatch(text)):
        raise fault
    start, end = (60 * int(match[at]) + int(match[at + 1]) for at in (2, 4)) if match[2] else (0, _DAY)
    if start >= _DAY or end > _DAY or start == end:
        raise fault
    days: list[int] = []
    for part in re.findall(r"[^ ,]+", match[1]) or ["mon-sun"]:
        ends = [
            at for name in part.split("-") for at, day in enumerate(_DAYS) if len(name) > 1 and day.startswith(name)
        ]
        if not len(ends) == part.count("-") + 1 <= 2:
            raise fault
        days += range(ends[0], ends[0] + (ends[-1] - ends[0]) % 7 + 1)
    return [(day % 7 * _DAY + start, (end - start) % _DAY or _DAY) for day in days]
