"""The reports of `compress` and `search`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lowhawk.pages.charts import Scatter
from lowhawk.pages.page import write_page
from lowhawk.pages.table import Table
from lowhawk.tuning import tables
from lowhawk.tuning.limits import Measurement

if TYPE_CHECKING:
    from lowhawk.tuning.compress import CompressSummary
    from lowhawk.tuning.search import SearchSummary


def write_compress_report(path: Path, name: str, summary: CompressSummary) -> None:
    points = [(own.number, own.method, own.measured) for own in summary.candidates]
    _write(
        path,
        f"Compressing {name}",
        summary.metric,
        tables.compress_lines(summary),
        points,
        tables.compress_tables(summary),
    )


def write_search_report(path: Path, summary: SearchSummary) -> None:
    points = [
        (own.number, f"Candidate {own.number}", own.measured)
        for own in summary.trials
        if own.outcome == "trained" and own.measured
    ]
    shown = [
        *tables.search_tables(summary),
        *([tables.trial_table("All candidates", summary, summary.trials)] if points else []),
    ]
    _write(path, f"A search around {summary.recipe}", summary.metric, tables.search_lines(summary), points, shown)


def _write(
    path: Path,
    title: str,
    metric: str,
    lines: Sequence[str],
    points: Sequence[tuple[int, str, Measurement]],
    shown: Sequence[Table],
) -> None:
    charts, up = [], tables.METRICS[metric]
    if speeds := [(own.fps, own.accuracy or 0, str(number), name) for number, name, own in points]:
        charts.append(Scatter.of("Frames per second", up, speeds, more_is_better=True))
    if energies := [
        (1000 * own.joules, own.accuracy or 0, str(number), name) for number, name, own in points if own.joules
    ]:
        charts.append(Scatter.of("Millijoules for each frame", up, energies, more_is_better=False))
    write_page(path, Path(__file__).with_name("report.html"), title=title, lines=lines, charts=charts, tables=shown)
