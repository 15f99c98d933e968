"""The figures for Prometheus."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from lowhawk.energy.meter import FEWEST_PERIODS, EnergyMeter
from lowhawk.people.page.board import Board
from lowhawk.people.scene import ALERT_KINDS
from lowhawk.people.summary import read_counts

_POWER_SECONDS = 5.0


class Power:
    """`watts` is the mean of the last few seconds, or None. Each reading is a block of its own, so nothing piles up."""

    def __init__(self, meter: str) -> None:
        self.watts: float | None = None
        self._meter, self._ended = EnergyMeter(meter), threading.Event()
        self._thread = threading.Thread(target=self._run, name="lowhawk-power", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._ended.set()
        self._thread.join()

    def _run(self) -> None:
        while (sensor := self._meter.sensor) and not self._ended.is_set():
            with self._meter:
                self._ended.wait(max(_POWER_SECONDS, (FEWEST_PERIODS + 1) * sensor.period_seconds))
            self.watts = self._meter.watts


class Gauges(Collector):
    """What is not known has no sample: a dead camera's zones are not empty."""

    def __init__(self, board: Board, connection: sqlite3.Connection, runs: str, watts: float | None) -> None:
        self._board, self._connection, self._runs, self._watts = board, connection, runs, watts

    def text(self) -> bytes:
        (registry := CollectorRegistry()).register(self)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        board, counts = self._board, read_counts(self._connection, self._runs)
        up, fps, occupancy = (
            GaugeMetricFamily(f"lowhawk_{name}", text, labels=["camera", *labels])
            for name, text, *labels in (
                ("camera_up", "Whether frames are coming."),
                ("fps", "Frames analysed in a second."),
                ("zone_people", "People in a zone now.", "zone"),
            )
        )
        frames, dropped, crossings, visits, dwell, alerts = (
            CounterMetricFamily(f"lowhawk_{name}", text, labels=["camera", *labels])
            for name, text, *labels in (
                ("frames", "Frames analysed."),
                ("dropped_frames", "Frames that came while the model was busy."),
                ("crossings", "Crossings of a line.", "line", "direction"),
                ("visits", "Finished visits to a zone.", "zone"),
                ("visit_seconds", "The time that those visits lasted.", "zone"),
                ("alerts", "Alerts raised.", "kind"),
            )
        )
        for camera, analytics in board.site.analytics.items():
            is_up, snapshot = board.is_up(camera), board.snapshots[camera]
            up.add_metric([camera], is_up)
            fps.add_metric([camera], snapshot.fps * is_up)
            frames.add_metric([camera], board.recorder.frames[camera])
            dropped.add_metric([camera], board.recorder.dropped[camera])
            for name, count in snapshot.occupancy.items() if is_up else ():
                occupancy.add_metric([camera, name], count)
            for name, way in ((name, way) for name in analytics.view.lines for way in ("in", "out")):
                crossings.add_metric([camera, name, way], counts.get((camera, way, name), (0,))[0])
            for name in analytics.view.zones:
                for family, value in zip((visits, dwell), counts.get((camera, "visit", name), (0, 0)), strict=True):
                    family.add_metric([camera, name], value)
            for kind in ALERT_KINDS:
                alerts.add_metric(
                    [camera, kind], sum(own[0] for key, own in counts.items() if key[:2] == (camera, kind))
                )
        yield from (up, fps, frames, dropped, occupancy, crossings, visits, dwell, alerts)
        unsent = self._connection.execute("SELECT count(*) FROM outbox").fetchone()[0]
        yield GaugeMetricFamily("lowhawk_unsent_alerts", "Alerts that wait in the outbox.", unsent)
        yield GaugeMetricFamily("lowhawk_watts", "The machine's power, where it has a sensor.", self._watts)
