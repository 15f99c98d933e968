"""Ranking run records or a table of results, with the paper's analysis."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lowhawk.contest.entries import Entry, read_entries
from lowhawk.contest.ranking import CONFIDENCE, ROUNDS, Ranking, rank_entries
from lowhawk.data.labels import Picture
from lowhawk.data.splits import groups_of
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, as_paths, check_output, optional_path
from lowhawk.measure.record import FrameTable
from lowhawk.measure.rules import find_rules
from lowhawk.metrics.bootstrap import Resampling
from lowhawk.objects import Ints
from lowhawk.progress import SILENT, Progress

if TYPE_CHECKING:
    from lowhawk.analysis.accuracy import AccuracyAnalysis


def rank(
    entries: PathLike | Iterable[PathLike],
    rules: PathLike,
    *,
    data: PathLike | Iterable[PathLike] | None = None,
    categories: PathLike | None = None,
    groups: PathLike | None = None,
    bootstrap: int = ROUNDS,
    confidence: float = CONFIDENCE,
    seed: int = 0,
    ignore_energy: bool = False,
    report: PathLike | None = None,
    csv: PathLike | None = None,
    progress: Progress = SILENT,
) -> Ranking:
    """Score and order entries: run records, folders of them, or CSV files of results.

    Args:
        rules: A contest's name, such as "dac2018-fpga", or a TOML file.
        data: The labelled frames that the runs were on, for IoU by slice and the hard examples. For a report, the
            path in the records is tried.
        categories: A CSV file of each picture's category. `groups` and the options after it are `evaluate`'s.
        ignore_energy: Rank by IoU after the FPS penalty.
        report: An HTML file to write. `csv` is for the leaderboard.
    """
    paths, contest = as_paths(entries), find_rules(rules)
    settings = Resampling(bootstrap, confidence, seed)
    for output, suffix in ((report, ".html"), (csv, ".csv")):
        if output is not None:
            check_output(Path(output), suffix, [*paths, *(Path(path) for path in (categories, groups) if path)])
    read, frames = read_entries(paths, contest)
    if frames is None and (data or groups or categories):
        raise LowhawkError(
            "--data, --groups and --categories need each frame's box. Give run records from `lowhawk bench`."
        )
    units = frame_groups(frames, None if groups is None else str(groups)) if frames else None
    ranking = rank_entries(read, contest, units, settings, ignore_energy=ignore_energy)
    analysis = None
    if frames and (data or report or categories):
        by_team = {entry.team: entry for entry in read if entry.ious is not None}
        ordered = [by_team[own.team] for own in ranking.entries if own.team in by_team]
        try:
            analysis = _analysis(ordered, as_paths(data or ()), optional_path(categories), progress)
        except _NoDataError as error:
            if data or categories:
                raise
            ranking = dataclasses.replace(ranking, notes=(*ranking.notes, str(error)))
    if analysis:
        hard = {cause: len(rows) for cause, rows in analysis.hard.items()}
        ranking = dataclasses.replace(ranking, slices=analysis.slices, hard_examples=hard)
    for note in ranking.notes:
        progress.note(note)
    if csv is not None:
        from lowhawk.contest.tables import write_leaderboard

        write_leaderboard(Path(csv), ranking)
    if report is not None:
        from lowhawk.contest.report import write_report

        write_report(
            Path(report), f"Ranking by {contest.name}", ranking, analysis.page_parts(progress) if analysis else None
        )
    return ranking


def frame_groups(frames: FrameTable, groups: str | None) -> tuple[Ints, str]:
    """In the order of the entries' frames."""
    origin = Path()
    pictures = [Picture(name, origin, frame=number) for name, number in zip(frames.files, frames.numbers, strict=True)]
    numbers, unit = groups_of(pictures, groups)
    return numbers[frames.order()], "frames" if unit == "pictures" else unit


class _NoDataError(LowhawkError):
    """The frames that the runs were on are not at hand."""


def _analysis(entries: Sequence[Entry], data: list[Path], table: Path | None, progress: Progress) -> AccuracyAnalysis:
    from lowhawk.analysis.accuracy import AccuracyAnalysis
    from lowhawk.analysis.traits import measure_traits
    from lowhawk.data.dataset import read_dataset
    from lowhawk.measure.record import fingerprints
    from lowhawk.skips import Skips

    runs = [entry.run for entry in entries if entry.run]
    recorded = next((run.data for run in runs if run.data and all(map(os.path.exists, run.data))), ())
    remedy = "IoU by slice and the hard examples need the frames that the runs were on. Give them by --data."
    try:
        clips = read_dataset(data or recorded, progress=progress)
        frames = FrameTable.of(clips, fingerprints(clips), {})
    except LowhawkError:
        if data:
            raise
        raise _NoDataError(remedy) from None
    if frames.data_sha256() != runs[0].data_sha256:
        raise _NoDataError(f"{data[0]}: has other pictures or labels than the runs had. {remedy}" if data else remedy)
    rows = np.argsort(frames.order())
    ious, boxes = (np.array([getattr(entry, name)[rows] for entry in entries]) for name in ("ious", "boxes"))
    traits = measure_traits(clips, table, Skips(progress), progress)
    return AccuracyAnalysis(traits, [entry.team for entry in entries], ious, boxes)
