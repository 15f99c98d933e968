"""A ranking as tables of text, for the terminal and the pages alike, and as CSV."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path

from lowhawk.analysis import TITLES
from lowhawk.contest.ranking import Ranking
from lowhawk.pages.table import Table, amount, figure, span, write_csv


def leaderboard(ranking: Ranking) -> Table:
    has_energy = any(own.joules for own in ranking.entries)
    headings = ["Team", "Rank", "Score", "IoU", "FPS", *["Joules"] * has_energy, "Pareto front"]
    rows = [
        [
            *(own.team, str(own.rank), figure(own.total_score), figure(own.iou), amount(own.fps)),
            *[amount(own.joules)] * has_energy,
            "yes" if own.on_pareto_front else "",
        ]
        for own in ranking.entries
    ]
    remark = "The score is IoU after the FPS penalty, without energy. " * (not ranking.uses_energy)
    remark += f"Joules are for {ranking.energy_frames:,} frames." * has_energy
    return Table(f"Leaderboard, by the rules {ranking.rules}", headings, rows, remark.strip())


def significance(ranking: Ranking) -> Table | None:
    if not (how := ranking.resampling):
        return None
    rows = [
        [
            *(own.team, figure(own.iou), span(own.iou_interval)),
            *((span(own.gap_interval, "+"), "yes" if own.differs_from_next else "no") if own.gap_interval else ()),
        ]
        for own in ranking.entries
    ]
    headings = ["Team", "IoU", f"{100 * how.confidence:g}% interval", "Minus the next entry's", "Really differs"]
    remark = f"From {how.rounds:,} rounds of resampling {how.units:,} {how.unit}."
    return Table("Which neighbours really differ in IoU", headings, rows, remark)


def slice_tables(ranking: Ranking) -> Iterator[Table]:
    """For the terminal, which has room for the first few entries as columns."""
    for trait, own in (ranking.slices or {}).items():
        teams = dict(itertools.islice(own.ious.items(), 6))
        rows = [
            [name, f"{own.frames[at]:,}", *(figure(ious[at]) for ious in teams.values())]
            for at, name in enumerate(own.bins)
        ]
        yield Table(f"Mean IoU by {TITLES[trait]}", ["", "Frames", *teams], rows)


def write_leaderboard(path: Path, ranking: Ranking) -> None:
    fields = ("rank", "team", "total_score", "iou", "real_iou", "fps", "joules")
    rows = ([*(getattr(own, name) for name in fields), *(own.iou_interval or (None, None))] for own in ranking.entries)
    write_csv(path, [[*fields, "iou_low", "iou_high"], *rows])
