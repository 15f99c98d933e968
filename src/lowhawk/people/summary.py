"""What a run of `watch` came to."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lowhawk.people.events import Event
from lowhawk.people.scene import ALERT_KINDS
from lowhawk.people.site import BREAK_SECONDS, Site
from lowhawk.people.store import EVENT_FIELDS, Store

IS_ALERT = f"kind IN {ALERT_KINDS}"


@dataclass(frozen=True, slots=True)
class Visit:
    """`start` is in seconds from a recording's first frame, or from the start of a live run."""

    track: int
    start: float
    seconds: float


@dataclass(frozen=True, slots=True)
class ZoneSummary:
    peak: int
    mean_seconds: float | None
    visits: list[Visit]


@dataclass(frozen=True, slots=True)
class CameraSummary:
    """`gaps` has the start and end of each time in which it gave nothing, counted as a visit's start is."""

    frames: int
    dropped: int
    watched_seconds: float
    gaps: list[tuple[float, float]]


@dataclass(frozen=True, slots=True, kw_only=True)
class WatchSummary:
    """With several cameras, a line's or zone's name is `camera/name`.

    Attributes:
        lines: Each one's `in` and `out`. A live run goes on from the counts in its database.
        seconds: How long the run took.
    """

    lines: dict[str, dict[str, int]]
    zones: dict[str, ZoneSummary]
    alerts: list[Event]
    cameras: dict[str, CameraSummary]
    frames: int
    seconds: float
    database: Path | None
    unsent_alerts: int
    skipped: tuple[str, ...]


def full_name(site: Site, camera: str, name: str) -> str:
    return f"{camera}/{name}" if len(site.analytics) > 1 else name


def scope(store: Store) -> str:
    """The runs whose counts add up: a recording stands alone, and live runs go on from each other."""
    return f"run IN (SELECT run FROM runs WHERE recording IS (SELECT recording FROM runs WHERE run = {store.run}))"


def read_counts(connection: sqlite3.Connection, runs: str) -> dict[tuple[str, str, str], tuple[int, float]]:
    """The number of events and their seconds, by camera, kind and name."""
    query = f"SELECT camera, kind, name, sum(count), sum(seconds) FROM totals WHERE {runs} GROUP BY 1, 2, 3"
    return {(camera, kind, name): (count, seconds) for camera, kind, name, count, seconds in connection.execute(query)}


def summarise(
    site: Site,
    store: Store,
    frames: Mapping[str, int],
    dropped: Mapping[str, int],
    end: float | None,
    *,
    seconds: float,
    database: Path | None,
    skipped: tuple[str, ...],
) -> WatchSummary:
    """`end` is when a live run ended."""
    ask, origin, counts = store.connection.execute, store.start or 0.0, read_counts(store.connection, scope(store))
    lines, zones, cameras = {}, {}, {}
    for camera, analytics in site.analytics.items():
        for name in analytics.view.lines:
            lines[full_name(site, camera, name)] = {
                way: counts.get((camera, way, name), (0,))[0] for way in ("in", "out")
            }
        for name in analytics.view.zones:
            query = (
                "SELECT track, time, seconds FROM events WHERE run = ? AND kind = 'visit' AND camera = ? AND name = ?"
            )
            rows = ask(f"{query} ORDER BY time, track", (store.run, camera, name))
            visits = [Visit(track, round(time - origin, 4), length) for track, time, length in rows]
            mean = round(sum(own.seconds for own in visits) / len(visits), 4) if visits else None
            zones[full_name(site, camera, name)] = ZoneSummary(analytics.peaks.get(name, 0), mean, visits)
        spans = ask(
            "SELECT start, end FROM spans WHERE run = ? AND camera = ? ORDER BY start", (store.run, camera)
        ).fetchall()
        edges = [origin, *(edge for span in spans for edge in span), *([end] if end else [])]
        gaps = [
            (round(a - origin, 3), round(b - origin, 3))
            for a, b in zip(edges[::2], edges[1::2], strict=False)
            if b - a > BREAK_SECONDS or (not spans and b > a)
        ]
        cameras[camera] = CameraSummary(frames[camera], dropped[camera], round(sum(b - a for a, b in spans), 3), gaps)
    alerts = ask(
        f"SELECT {', '.join(EVENT_FIELDS)} FROM events WHERE run = ? AND {IS_ALERT} ORDER BY time, number", (store.run,)
    )
    return WatchSummary(
        lines=lines,
        zones=zones,
        alerts=[Event(*row) for row in alerts],
        cameras=cameras,
        frames=sum(frames.values()),
        seconds=seconds,
        database=database,
        unsent_alerts=ask("SELECT count(*) FROM outbox").fetchone()[0],
        skipped=skipped,
    )
