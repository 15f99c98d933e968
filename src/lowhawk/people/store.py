"""The event database: SQLite in WAL mode. See docs/events.md."""

from __future__ import annotations

import dataclasses
import json
import math
import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from lowhawk.errors import LowhawkError
from lowhawk.people.events import Event

FORMAT_VERSION = 1
QUARTER_SECONDS = 900
"""Totals are kept for quarters of an hour, as every time zone's hours start on one."""
_OVERLAP_SECONDS = 2.0
"""A recorder's files may seem to overlap by this much, as their starts are given in whole seconds."""
EVENT_FIELDS = tuple(field.name for field in dataclasses.fields(Event))
_APPLICATION_ID = 0x4C48574B
_BUSY_SECONDS = 30
_KEYS = {"totals": "quarter, camera, kind, name, run", "spans": "camera, start, run", "heat": "run, camera, x, y"}
_SCHEMA = f"""
BEGIN;
CREATE TABLE runs (
    run INTEGER PRIMARY KEY, uuid TEXT NOT NULL, recording TEXT UNIQUE, settings TEXT, start REAL,
    time_zone TEXT, last_track INTEGER NOT NULL DEFAULT 0);
CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL REFERENCES runs, time REAL NOT NULL,
    camera TEXT NOT NULL, kind TEXT NOT NULL, name TEXT, track INTEGER, other INTEGER, seconds REAL, value REAL);
CREATE INDEX events_by_time ON events (time);
CREATE TABLE totals (
    quarter INTEGER, camera TEXT, kind TEXT, name TEXT, run INTEGER REFERENCES runs, count INTEGER NOT NULL,
    seconds REAL NOT NULL, PRIMARY KEY (quarter, camera, kind, name, run)) WITHOUT ROWID;
CREATE TABLE spans (
    camera TEXT, start REAL, run INTEGER REFERENCES runs, end REAL NOT NULL, last_frame INTEGER NOT NULL,
    PRIMARY KEY (camera, start, run)) WITHOUT ROWID;
CREATE TABLE heat (
    run INTEGER REFERENCES runs, camera TEXT, x INTEGER, y INTEGER, seconds REAL NOT NULL,
    PRIMARY KEY (run, camera, x, y)) WITHOUT ROWID;
CREATE TABLE outbox (
    receiver TEXT, number INTEGER, id TEXT NOT NULL, body TEXT NOT NULL, tries INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (receiver, number)) WITHOUT ROWID;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@contextmanager
def opened(path: Path, *, creates: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection for one thread. Nothing is written to a file that is not one of these databases."""
    if not creates and not path.is_file():
        raise LowhawkError(f"{path}: there is no such file. Give a database that `lowhawk watch` wrote.")
    connection = None
    try:
        connection = sqlite3.connect(path, _BUSY_SECONDS)
        maker, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if creates and not tables:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.executescript(_SCHEMA)
        elif maker != _APPLICATION_ID:
            raise LowhawkError(f"{path}: is no event database of lowhawk's. Give another file.")
        elif version > FORMAT_VERSION:
            raise LowhawkError(f"{path}: has format version {version}, newer than {FORMAT_VERSION}. Upgrade lowhawk.")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        yield connection
    except sqlite3.Error as error:
        raise LowhawkError(
            f"{path}: can't be used as an event database ({error}). Check the file and the disk."
        ) from error
    finally:
        if connection:
            connection.close()


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Two would count the same people twice. The lock ends with the process, however it dies."""
    target = path.resolve()
    lock = sqlite3.connect(target.with_name(f".{target.name}.lock"), 0)
    try:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise LowhawkError(
                f"{path}: is in use by another `lowhawk watch`. Stop that, or give another --db."
            ) from None
        yield
    finally:
        lock.close()


def event_id(run_uuid: str, number: int) -> str:
    return f"{run_uuid}-{number}"


class Store:
    """Writes one run. What is added is held until `commit`, which stores all of it or none.

    A recording is known by `recording`. If it was stored before, with the same `settings`, that run goes on.

    Attributes:
        start: The time of a recording's first frame, or None if it has no date.
        stored_frames: For each camera, the last frame of this recording whose events are stored already.
    """

    def __init__(
        self,
        connection: sqlite3.Connection,
        path: Path,
        time_zone: str | None,
        recording: str | None,
        settings: str,
        start: float | None,
    ) -> None:
        self.connection, self.path = connection, path
        with connection:
            connection.execute(
                "INSERT OR IGNORE INTO runs (uuid, recording, settings, start, time_zone) VALUES (?, ?, ?, ?, ?)",
                (own := uuid.uuid4().hex, recording, settings, start, time_zone),
            )
        self.run, self.uuid, earlier, self.start = connection.execute(
            "SELECT run, uuid, settings, start FROM runs WHERE uuid = ? OR recording = ?", (own, recording)
        ).fetchone()
        self.stored_frames: dict[str, int] = dict(
            connection.execute("SELECT camera, max(last_frame) FROM spans WHERE run = ? GROUP BY camera", (self.run,))
        )
        if earlier != settings and self.stored_frames:
            raise LowhawkError(
                f"{path}: holds this recording as it was watched with another scene, model, --start or --seconds, and "
                "would count its people twice. Give another --db."
            )
        if earlier != settings:
            with connection:
                connection.execute("UPDATE runs SET settings = ?, start = ? WHERE run = ?", (settings, start, self.run))
            self.start = start
        self._events: list[tuple[Event, Mapping[str, dict[str, object]]]] = []
        self._spans: dict[tuple[str, float], tuple[float, int]] = {}
        self._last_track = 0

    def next_track(self) -> int:
        """An id above those of all earlier runs."""
        query = "SELECT coalesce(max(last_track), 0) + 1 FROM runs WHERE run < ?"
        return int(self.connection.execute(query, (self.run,)).fetchone()[0])

    def next_watched(self, camera: str) -> float:
        """The time from which this recording would go over another run's on this camera."""
        if self.start is None:
            return math.inf
        query = "SELECT min(start) FROM spans WHERE camera = ? AND run != ? AND end > ?"
        (found,) = self.connection.execute(query, (camera, self.run, self.start + _OVERLAP_SECONDS)).fetchone()
        return math.inf if found is None else float(found) + _OVERLAP_SECONDS * (found > self.start)

    def add(self, event: Event, alerts: Mapping[str, dict[str, object]]) -> None:
        """`alerts` has the message for each receiver, all but its id."""
        self._events.append((event, alerts))
        self._last_track = max(self._last_track, event.track or 0, event.other or 0)

    def cover(self, camera: str, start: float, end: float, frame: int) -> None:
        """The camera has been watched without a break from `start` to `end`."""
        self._spans[camera, start] = end, frame

    def commit(self, heat: Mapping[str, dict[tuple[int, int], float]]) -> None:
        """It empties `heat`."""
        run, totals = self.run, defaultdict[tuple[int, str, str, str], list[float]](list)
        with self.connection as connection:
            for event, alerts in self._events:
                values = [getattr(event, name) for name in EVENT_FIELDS]
                number = (
                    connection.execute(
                        f"INSERT INTO events VALUES (NULL, ?{', ?' * len(values)})", (run, *values)
                    ).lastrowid
                    or 0
                )
                own = event_id(self.uuid, number)
                rows = [(name, number, own, json.dumps({"id": own, **body})) for name, body in alerts.items()]
                connection.executemany("INSERT INTO outbox VALUES (?, ?, ?, ?, 0)", rows)
                quarter = int(event.time // QUARTER_SECONDS) if self.start is not None else -1
                totals[quarter, event.camera, event.kind, event.name or ""].append(event.seconds or 0)
            self._upsert(
                "totals",
                "count = count + excluded.count, seconds = seconds + excluded.seconds",
                [(*key, run, len(own), sum(own)) for key, own in totals.items()],
            )
            self._upsert(
                "spans",
                "end = excluded.end, last_frame = excluded.last_frame",
                [(*key, run, *own) for key, own in self._spans.items()],
            )
            self._upsert(
                "heat",
                "seconds = seconds + excluded.seconds",
                [(run, camera, *cell, seconds) for camera, own in heat.items() for cell, seconds in own.items()],
            )
            connection.execute("UPDATE runs SET last_track = max(last_track, ?) WHERE run = ?", (self._last_track, run))
        self._events, self._spans = [], {}
        for cells in heat.values():
            cells.clear()

    def prune(self, before: float, *, spares_own: bool) -> None:
        """Delete the events of dated runs that are older. Their totals stay, and so do unsent alerts."""
        with self.connection as connection:
            connection.execute(
                "DELETE FROM events WHERE time < ? AND run IN (SELECT run FROM runs WHERE start NOT NULL AND run != ?)",
                (before, self.run if spares_own else 0),
            )

    def _upsert(self, table: str, change: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            marks = ", ".join("?" * len(rows[0]))
            self.connection.executemany(
                f"INSERT INTO {table} VALUES ({marks}) ON CONFLICT ({_KEYS[table]}) DO UPDATE SET {change}", rows
            )
