"""The report of a ranking."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lowhawk.contest.ranking import Ranking
from lowhawk.contest.tables import leaderboard, significance
from lowhawk.pages.charts import Axis, Ranges, Scatter
from lowhawk.pages.page import write_page


def write_report(path: Path, title: str, ranking: Ranking, accuracy: Mapping[str, Any] | None) -> None:
    parts = ranking_parts(ranking) | {"has_accuracy": accuracy is not None} | dict(accuracy or {})
    write_page(path, Path(__file__).with_name("report.html"), title=title, **parts)


def ranking_parts(ranking: Ranking) -> dict[str, Any]:
    """What standings.html shows. None of it is about any one frame."""
    standings = ranking.entries
    speeds = [(own.fps, own.iou, str(own.rank), own.team) for own in standings]
    charts = [Scatter.of("Frames per second", "Mean IoU", speeds, more_is_better=True)]
    if ranking.uses_energy:
        energies = [
            (1000 * (own.joules or 0) / ranking.energy_frames, *point[1:])
            for own, point in zip(standings, speeds, strict=True)
        ]
        charts.append(Scatter.of("Millijoules for each frame", "Mean IoU", energies, more_is_better=False))
    rows = [(own.team, own.iou, *own.iou_interval) for own in standings if own.iou_interval]
    return {
        "notes": ranking.notes,
        "leaderboard": leaderboard(ranking),
        "scatters": charts,
        "significance": significance(ranking),
        "intervals": rows and Ranges(Axis.around("Mean IoU", [end for row in rows for end in row[2:]]), rows),
    }
