"""Reading an event database: its events, and totals by the hour or day."""

from __future__ import annotations

import itertools
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path

from lowhawk.errors import LowhawkError, check_choice
from lowhawk.files import PathLike, check_output
from lowhawk.pages.table import write_csv
from lowhawk.people.events import iso_time
from lowhawk.people.scene import find_time_zone
from lowhawk.people.store import EVENT_FIELDS, QUARTER_SECONDS, event_id, opened

UNDATED = "undated"
_LONGEST_GAP_QUARTERS = 96 * 366


@dataclass(frozen=True, slots=True)
class Total:
    """One kind of event, in one period.

    Attributes:
        period: The local date, or the hour with its offset from UTC, or "undated" for recordings without a date.
        count: None where the camera was never watched in the period. `watched_seconds` is how long it was.
        mean_seconds: Of the visits that began in it.
    """

    period: str
    camera: str
    kind: str
    name: str
    count: int | None
    mean_seconds: float | None
    watched_seconds: float


@dataclass(frozen=True, slots=True)
class EventsSummary:
    """`events` is how many are stored, and `unsent_alerts` how many wait in the outbox."""

    time_zone: str | None
    events: int
    unsent_alerts: int
    totals: list[Total]


def events(
    database: PathLike,
    *,
    by: str = "day",
    time_zone: str | None = None,
    csv: PathLike | None = None,
    totals_csv: PathLike | None = None,
) -> EventsSummary:
    """Total the events that `watch` stored. It may still be running.

    Args:
        by: "hour" or "day".
        time_zone: A name such as Europe/Paris. The default is the scene's, or else this machine's.
        csv: A file for every event, and `totals_csv` one for the totals.
    """
    path, outputs = Path(database), [Path(own) for own in (csv, totals_csv) if own]
    check_choice("--by", by, ("hour", "day"))
    if len({own.resolve() for own in outputs}) < len(outputs):
        raise LowhawkError(f"{csv}: is given for both --csv and --totals-csv. Give each its own file.")
    for output in outputs:
        check_output(output, ".csv", [path])
    with opened(path) as connection:
        connection.execute("BEGIN")  # All that follows sees one moment.
        time_zone = time_zone or connection.execute("SELECT time_zone, max(run) FROM runs").fetchone()[0]
        try:
            zone = find_time_zone(time_zone)
        except ValueError as cause:
            raise LowhawkError(f"--time-zone {cause}") from None
        totals = _totals(connection, by, zone)
        if csv:
            write_csv(Path(csv), _event_rows(connection, zone))
        stored, unsent = connection.execute("SELECT count(*), (SELECT count(*) FROM outbox) FROM events").fetchone()
    if totals_csv:
        names = Total.__match_args__
        write_csv(Path(totals_csv), [names, *([getattr(own, name) for name in names] for own in totals)])
    return EventsSummary(time_zone, stored, unsent, totals)


def _event_rows(connection: sqlite3.Connection, zone: tzinfo | None) -> Iterator[tuple[object, ...]]:
    yield "id", "date", *EVENT_FIELDS
    query = (
        f"SELECT uuid, number, start, {', '.join(EVENT_FIELDS)} FROM events JOIN runs USING (run) ORDER BY time, number"
    )
    for run, number, start, time, *rest in connection.execute(query):
        yield event_id(run, number), None if start is None else iso_time(time, zone), round(time, 3), *rest


def _totals(connection: sqlite3.Connection, by: str, zone: tzinfo | None) -> list[Total]:
    watched = _watched_seconds(connection)
    rows = connection.execute("SELECT quarter, camera, kind, name, count, seconds FROM totals").fetchall()
    quarters = sorted({quarter for quarter, *_ in (*watched, *rows)})
    for before, after in itertools.pairwise([own for own in quarters if own >= 0]):
        quarters += range(before + 1, after if after - before < _LONGEST_GAP_QUARTERS else 0)
    periods = {quarter: _period(quarter, by, zone) for quarter in sorted(quarters)}
    spans, sums = (
        defaultdict[tuple[str, str], float](float),
        defaultdict[tuple[str, ...], tuple[int, float]](lambda: (0, 0.0)),
    )
    for (quarter, camera), seconds in watched.items():
        spans[periods[quarter], camera] += seconds
    for quarter, *subject, count, seconds in rows:
        so_far = sums[key := (periods[quarter], *subject)]
        sums[key] = so_far[0] + count, so_far[1] + seconds
    subjects = {(camera, kind, name) for _, camera, kind, name, _, _ in rows}
    subjects |= {
        (camera, way, name) for camera, kind, name in subjects if kind in ("in", "out") for way in ("in", "out")
    }
    totals = []
    for period, (camera, kind, name) in itertools.product(
        dict.fromkeys(periods.values()), sorted(subjects, key=lambda own: own[::2] + own)
    ):
        (count, seconds), span = sums.get((period, camera, kind, name), (0, 0.0)), spans.get((period, camera), 0.0)
        mean = round(seconds / count, 3) if count and kind == "visit" else None
        totals.append(Total(period, camera, kind, name, count if span or count else None, mean, round(span, 1)))
    return totals


def _watched_seconds(connection: sqlite3.Connection) -> dict[tuple[int, str], float]:
    watched: dict[tuple[int, str], float] = defaultdict(float)
    for camera, start, end, date in connection.execute(
        "SELECT camera, spans.start, end, runs.start FROM spans JOIN runs USING (run)"
    ):
        if date is None:
            watched[-1, camera] += end - start
            continue
        for quarter in range(int(start // QUARTER_SECONDS), math.ceil((end - 1e-3) / QUARTER_SECONDS)):
            watched[quarter, camera] += min(end, (quarter + 1) * QUARTER_SECONDS) - max(
                start, quarter * QUARTER_SECONDS
            )
    return watched


def _period(quarter: int, by: str, zone: tzinfo | None) -> str:
    if quarter < 0:
        return UNDATED
    moment = datetime.fromtimestamp(quarter * QUARTER_SECONDS, zone).astimezone(zone)
    return moment.date().isoformat() if by == "day" else moment.replace(minute=0).isoformat(" ", "minutes")
