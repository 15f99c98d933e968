"""The report of one benchmark run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from lowhawk.analysis.accuracy import AccuracyAnalysis
from lowhawk.analysis.traits import measure_traits
from lowhawk.data.dataset import Clip
from lowhawk.measure.record import BenchRun, FrameTable, frame_ious
from lowhawk.measure.rows import bench_rows
from lowhawk.pages.page import write_page
from lowhawk.pages.table import Table
from lowhawk.progress import SILENT, Progress
from lowhawk.skips import Skips


def write_report(path: Path, run: BenchRun, table: FrameTable, clips: Sequence[Clip], progress: Progress) -> None:
    name, boxes = run.name or Path(run.model).name, table.corners()
    traits = measure_traits(clips, None, Skips(SILENT), progress)  # The run has named any damaged file.
    analysis = AccuracyAnalysis(
        traits, [name], frame_ious(table.target_corners(), boxes, run.pixels)[None], boxes[None]
    )
    rows = bench_rows(run)
    if run.machine:
        rows["Machine"] = f"{run.machine.processor}, {run.machine.cores} cores, {run.machine.system}"
    notes = [f"{run.trained_frames:,} of the frames are ones that the model trained on, so this IoU flatters it."]
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        title=f"Benchmark of {name}",
        summary=Table("The run", [], list(rows.items())),
        notes=notes if run.trained_frames else [],
        **analysis.page_parts(progress),
    )
