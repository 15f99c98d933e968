"""The report of one benchmark run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from lowhawk.analysis.accuracy import AccuracyAnalysis
from lowhawk.analysis.traits import measure_traits
from lowhawk.data.dataset import Clip
from lowhawk.evaluation import report as evaluation
from lowhawk.measure.average import AverageScoring
from lowhawk.measure.record import BenchRun, FrameTable, frame_ious
from lowhawk.measure.rows import bench_rows
from lowhawk.pages.page import write_page
from lowhawk.pages.table import Table
from lowhawk.progress import SILENT, Progress
from lowhawk.skips import Skips


def write_report(
    path: Path, run: BenchRun, scored: FrameTable | AverageScoring, clips: Sequence[Clip], progress: Progress
) -> None:
    name, rows = run.name or Path(run.model).name, bench_rows(run)
    if run.machine:
        rows["Machine"] = f"{run.machine.processor}, {run.machine.cores} cores, {run.machine.system}"
    title, summary = f"Benchmark of {name}", Table("The run", [], list(rows.items()))
    notes = [f"{run.trained_frames:,} of the frames are ones that the model trained on, so its accuracy is flattered."]
    notes = notes if run.trained_frames else []
    if isinstance(scored, AverageScoring):
        score = scored.scoring.score(notes=tuple(notes))
        evaluation.write_report(path, score, scored.scoring, scored.inputs, progress, title=title, first=[summary])
        return
    traits = measure_traits(clips, None, Skips(SILENT), progress)  # The run has named any damaged file.
    boxes = scored.corners()
    analysis = AccuracyAnalysis(
        traits, [name], frame_ious(scored.target_corners(), boxes, run.pixels)[None], boxes[None]
    )
    template = Path(__file__).with_name("report.html")
    write_page(path, template, title=title, summary=summary, notes=notes, **analysis.page_parts(progress))
