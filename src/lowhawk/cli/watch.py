from __future__ import annotations

import os
from collections import Counter
from typing import Any

from click import argument, command, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import MODEL_HELP, PATH
from lowhawk.cli.output import exit_if_skipped, print_json, print_tables, written
from lowhawk.cli.progress import ConsoleProgress
from lowhawk.pages.table import Table, amount


@command()
@argument("source", required=False)
@option("--scene", type=PATH, required=True, help="A TOML file of lines, zones, alerts and cameras.")
@option("--model", help=f"It is {MODEL_HELP}")
@option("--detections", type=PATH, help="A MOT file in place of a model. Ids of -1 are tracked.")
@option("--fps", type=float, help="Frames in a second, in place of a video's times. Live, the most to look at.")
@option("--start", help="When the recording began, such as 2027-01-04T09:00.")
@option("--seconds", type=float, help="Stop after this much.")
@option("--db", type=PATH, help="The event database.  [default: beside the scene, if live or with alerts]")
@option("--tracks", type=PATH, help="A MOT file to write, or a folder for several cameras.")
@option("--draw", type=PATH, help="An .mp4 file to write, or a folder for several cameras.")
@option("--blur", is_flag=True, help="Blur people in --draw and on the page.")
@options.report
@option("--serve", is_flag=True, help="Serve the live page, on which a scene can be drawn, and /metrics.")
@option("--listen", metavar="[HOST:]PORT", help="Off loopback it needs LOWHAWK_TOKEN.  [default: 127.0.0.1:8642]")
@options.meter
@option("--min-score", type=float, help="The least that starts a track.  [default: the model's own, or 0.5 for a file]")
@options.only
@options.detecting
@options.as_json
def watch(as_json: bool, **given: Any) -> None:
    """Count people over lines and in zones, and raise alerts.

    SOURCE is a video, a folder of its frames, an rtsp:// or http:// URL, or a camera such as 0.
    """
    with ConsoleProgress() as progress:

        def tell(event: Any) -> None:
            if event.kind == "camera_lost":
                progress.note(f"{event.camera}: gives no frames. Until it is back, its figures have a gap.")

        summary = lowhawk.watch(**given, token=os.environ.get("LOWHAWK_TOKEN"), on_event=tell, progress=progress)
        if summary.unsent_alerts:
            progress.note(
                f"Alerts still to send: {summary.unsent_alerts:,}. The next run with {summary.database} sends them."
            )
    if as_json:
        print_json(summary)
    else:
        lines = [[name, f"{own['in']:,}", f"{own['out']:,}"] for name, own in summary.lines.items()]
        zones = [
            [name, f"{len(own.visits):,}", amount(own.mean_seconds), str(own.peak)]
            for name, own in summary.zones.items()
        ]
        alerts = [[kind, f"{count:,}"] for kind, count in Counter(own.kind for own in summary.alerts).items()]
        cameras = [
            [name, f"{own.frames:,}", f"{own.dropped:,}", amount(own.watched_seconds), str(len(own.gaps))]
            for name, own in summary.cameras.items()
        ]
        tables = (
            Table("Lines", ["", "In", "Out"], lines),
            Table("Zones", ["", "Visits", "Mean dwell, s", "Peak"], zones),
            Table("Alerts", [], alerts),
            Table("Cameras", ["", "Frames", "Dropped", "Watched, s", "Gaps"], cameras),
        )
        outputs = summary.database, given["tracks"], given["draw"], given["report"]
        print_tables("", [own for own in tables if own.rows], *written(*outputs))
    exit_if_skipped(summary)


@command()
@argument("database", type=PATH)
@option("--by", default="day", help="hour or day.")
@option("--time-zone", help="Such as Europe/Paris.  [default: the scene's, or this machine's]")
@option("--csv", type=PATH, help="A CSV file for every event.")
@option("--totals-csv", type=PATH, help="A CSV file for the totals.")
@options.as_json
def events(as_json: bool, **given: Any) -> None:
    """Total and export the events that `watch` stored."""
    summary = lowhawk.events(**given)
    if as_json:
        print_json(summary)
        return
    rows = [
        [
            own.period,
            own.camera,
            own.name,
            own.kind,
            "gap" if own.count is None else f"{own.count:,}",
            amount(own.mean_seconds),
            amount(own.watched_seconds / 60),
        ]
        for own in summary.totals
    ]
    table = Table("Totals", ["", "Camera", "Name", "Kind", "Count", "Mean dwell, s", "Watched, min"], rows)
    zone = summary.time_zone or "this machine's"
    heading = f"Events: {summary.events:,}. Unsent alerts: {summary.unsent_alerts:,}. Time zone: {zone}."
    print_tables(heading, [table], *written(given["csv"], given["totals_csv"]))
