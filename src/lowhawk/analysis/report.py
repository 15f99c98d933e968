"""The report of a data set's profile."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lowhawk.analysis import TITLES
from lowhawk.analysis.tables import gap_remark, shares, summary_table, twin_remark
from lowhawk.analysis.traits import Shot
from lowhawk.pages.charts import Bars
from lowhawk.pages.gallery import Mark, Tile, load_tiles
from lowhawk.pages.page import without_folders, write_page
from lowhawk.progress import Progress

if TYPE_CHECKING:
    from lowhawk.analysis.profile import Profile

_PAIRS, _MOST_FAULTS = 4, 500


def write_report(path: Path, profile: Profile, twins: Sequence[tuple[Shot, Shot]], progress: Progress) -> None:
    shown = dict.fromkeys(at * (len(twins) - 1) // (_PAIRS - 1) for at in range(_PAIRS)) if twins else ()
    tiles = [
        Tile(str(shot), side, [Mark(box, "missed", "") for box in shot.corners], shot.clip.file, shot.number, shot.size)
        for at in shown
        for shot, side in zip(
            twins[at], (f"test, correlation {(profile.twins or [])[at].correlation:.2f}", "train"), strict=True
        )
    ]
    paths = [part.path for part in (profile.train, profile.test) if part]
    faults = [*profile.skipped, *profile.faults]
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        title="Profile of " + " and ".join(own.absolute().name for own in paths),
        summary=summary_table(profile),
        has_test=profile.test is not None,
        charts=[
            Bars(f"Objects by {TITLES[trait]}", own.bins, shares(own), gap_remark(own))
            for trait, own in profile.slices.items()
            if len(own.bins) > (trait == "category")
        ],
        twin_remark=twin_remark(profile),
        tiles=load_tiles(tiles, progress),
        faults=[without_folders(fault, paths) for fault in faults[:_MOST_FAULTS]],
        fault_count=len(faults),
    )
