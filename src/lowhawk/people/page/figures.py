"""Counts, charts and heat maps from the database, for the live page and the report alike."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.pages.charts import Timeline
from lowhawk.pages.page import render, write_page
from lowhawk.pages.table import Table, amount
from lowhawk.people.analytics import HEAT_CELL_PIXELS, Analytics
from lowhawk.people.events import Event
from lowhawk.people.site import Site
from lowhawk.people.summary import IS_ALERT, full_name, read_counts

_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400)
_MOST_BARS, _TICKS = 72, 5
_SHOWN_ALERTS = 50
_MOST_CELLS = 20_000


class Plan(NamedTuple):
    """A camera's shapes over its heat map, whose cells are left, top and a shade from 0 to 1."""

    title: str
    size: tuple[float, float]
    view: Any
    cells: Sequence[tuple[int, int, float]]
    remark: str


@dataclass(frozen=True, slots=True)
class Figures:
    """`runs` is SQL that picks the runs to show. Their times are dates if `is_dated`."""

    site: Site
    runs: str
    is_dated: bool
    time_zone: tzinfo | None

    def write_report(self, connection: sqlite3.Connection, path: Path, title: str, notes: Sequence[str]) -> None:
        parts = self._parts(connection, None, ())
        write_page(path, Path(__file__).with_name("report.html"), title=title, notes=notes, **parts)

    def fragment(
        self, connection: sqlite3.Connection, period: tuple[float, float] | None, visits: Sequence[Event]
    ) -> str:
        """Charts cover `period`, or else all. `visits` are those still under way."""
        return render(Path(__file__).with_name("figures.html"), **self._parts(connection, period, visits))

    def _parts(
        self, connection: sqlite3.Connection, period: tuple[float, float] | None, visits: Sequence[Event]
    ) -> dict[str, Any]:
        first, last = connection.execute(f"SELECT min(start), max(end) FROM spans WHERE {self.runs}").fetchone()
        start, end = (
            (max(period[0], min(first or period[1], period[1] - 1)), period[1]) if period else (first or 0, last or 0)
        )
        step = next((own for own in _STEPS if end - start <= own * _MOST_BARS), (end - start) / _MOST_BARS)
        edges = np.arange(start // step, max(-(-end // step), start // step + 1) + 1) * step
        cameras = self.site.analytics.items()
        return {
            "tables": [table for table in (*self._tables(connection), self._alerts(connection)) if table.rows],
            "charts": [own for camera, _ in cameras for own in self._charts(connection, camera, edges, visits)],
            "plans": [self._plan(connection, camera, analytics) for camera, analytics in cameras],
            "cell": HEAT_CELL_PIXELS,
        }

    def _tables(self, connection: sqlite3.Connection) -> Iterator[Table]:
        counts, lines, zones = read_counts(connection, self.runs), [], []
        for camera, analytics in self.site.analytics.items():
            for name in analytics.view.lines:
                crossings = (f"{counts.get((camera, way, name), (0,))[0]:,}" for way in ("in", "out"))
                lines.append([full_name(self.site, camera, name), *crossings])
            for name in analytics.view.zones:
                count, seconds = counts.get((camera, "visit", name), (0, 0))
                mean, peak = amount(seconds / count if count else None), analytics.peaks.get(name, 0)
                zones.append([full_name(self.site, camera, name), f"{count:,}", mean, str(peak)])
        yield Table("Lines", ["", "In", "Out"], lines)
        yield Table("Zones", ["", "Visits", "Mean dwell, s", "Peak"], zones)

    def _alerts(self, connection: sqlite3.Connection) -> Table:
        query = "SELECT time, camera, kind, name, track, other FROM events"
        found = connection.execute(f"{query} WHERE {self.runs} AND {IS_ALERT} ORDER BY time DESC LIMIT {_SHOWN_ALERTS}")
        rows = [
            [
                self._clock(time, "%d %b %H:%M:%S"),
                kind.replace("_", " "),
                full_name(self.site, camera, name) if name else camera,
                " and ".join(str(own) for own in people if own is not None),
            ]
            for time, camera, kind, name, *people in found
        ]
        return Table(
            "Alerts", ["", "Kind", "Where", "Who"], rows, f"The latest {len(rows)}." * (len(rows) == _SHOWN_ALERTS)
        )

    def _charts(
        self, connection: sqlite3.Connection, camera: str, edges: Floats, visits: Sequence[Event]
    ) -> Iterator[Timeline]:
        def rows(query: str, *values: object) -> Floats:
            found = connection.execute(f"{query} AND camera = ? AND {self.runs}", (*values, camera)).fetchall()
            return np.reshape(found, (-1, 2)).astype(float)

        view, step = self.site.analytics[camera].view, float(edges[1] - edges[0])
        watched = _seconds_within(rows("SELECT start, end FROM spans WHERE end > ?", edges[0]), edges)
        blanks, form = (
            np.where(watched > 0.01, 0, np.nan),
            "%H:%M:%S" if step < 60 else "%H:%M" if step < 3600 else "%d %b",
        )
        ticks = [(at, self._clock(edges[at], form)) for at in range(0, len(edges), -(-len(edges) // _TICKS))]
        unit = f"{step:g} s" if step < 60 else f"{step / 60:g} min" if step < 3600 else f"{step / 3600:.3g} h"
        query = "SELECT time, time + coalesce(seconds, 0) FROM events WHERE time >= ? AND kind = ? AND name = ?"
        for name in view.lines:
            counts = {
                way: np.histogram(rows(query, edges[0], way, name)[:, 0], edges)[0] + blanks for way in ("in", "out")
            }
            yield Timeline.of(f"{full_name(self.site, camera, name)}: crossings in each {unit}", counts, ticks)
        for name in view.zones:
            under_way = [
                (own.time, own.time + (own.seconds or 0)) for own in visits if (own.camera, own.name) == (camera, name)
            ]
            spans = np.concatenate((rows(query, edges[0] - _STEPS[-1], "visit", name), np.reshape(under_way, (-1, 2))))
            means = _seconds_within(spans, edges) / (watched + blanks)
            yield Timeline.of(
                f"{full_name(self.site, camera, name)}: mean occupancy in each {unit}", {"people": means}, ticks
            )

    def _plan(self, connection: sqlite3.Connection, camera: str, analytics: Analytics) -> Plan:
        query = (
            f"SELECT x, y, sum(seconds) FROM heat WHERE {self.runs} AND camera = ? AND x >= 0 AND y >= 0 GROUP BY x, y"
        )
        heat = connection.execute(f"{query} ORDER BY 3 DESC LIMIT {_MOST_CELLS}", (camera,)).fetchall()
        cells = [
            (HEAT_CELL_PIXELS * x, HEAT_CELL_PIXELS * y, round((own / heat[0][2]) ** 0.5, 2)) for x, y, own in heat
        ]
        size = analytics.size or extent(analytics, [cell[:2] for cell in cells])
        remark = (
            f"Where people stood. The hottest cell held someone for {amount(heat[0][2])} s." if heat else "Nobody yet."
        )
        return Plan(
            f"{camera}: heat map" if len(self.site.analytics) > 1 else "Heat map", size, analytics.view, cells, remark
        )

    def _clock(self, time: float, form: str) -> str:
        if self.is_dated:
            return datetime.fromtimestamp(time, self.time_zone).strftime(form)
        return f"{int(time // 3600)}:{int(time // 60 % 60):02}:{int(time % 60):02}".removeprefix("0:")


def extent(analytics: Analytics, points: Sequence[Sequence[float]]) -> tuple[int, int]:
    """A size that holds these points and the scene's, where there is no picture to tell it."""
    view = analytics.view
    shapes = [*(own.points for own in view.lines.values()), *(own.polygon for own in view.zones.values())]
    width, height = np.max([(600, 330), *points, *(point for own in shapes for point in own)], 0) // 64 * 64 + 64
    return int(width), int(height)


def _seconds_within(spans: Floats, edges: Floats) -> Floats:
    """How much of the (n, 2) spans falls between each two edges."""
    starts, ends = (np.sort(own) - edges[0] for own in spans.T)
    times, so_far = edges - edges[0], []
    for own in (starts, ends):
        counts = own.searchsorted(times)
        so_far.append(counts * times - np.append(0, own.cumsum())[counts])
    seconds: Floats = np.diff(so_far[0] - so_far[1]).clip(0)
    return seconds
