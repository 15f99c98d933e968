"""`evaluate` and its options. This loads no NumPy, so that a long result file is parsed while that is imported."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

from lowhawk.data.formats.coco_json import parsing
from lowhawk.files import PathLike, paused_collector
from lowhawk.progress import SILENT, Progress

if TYPE_CHECKING:
    from lowhawk.metrics.ap import ApScore
    from lowhawk.metrics.dac import DacScore
    from lowhawk.metrics.semantic import SemanticScore
    from lowhawk.metrics.tracking import MotScore


def evaluate(
    truth: PathLike,
    results: PathLike,
    *,
    protocol: str | None = None,
    iou: float | None = None,
    min_score: float | None = None,
    max_detections: int | None = None,
    masks: bool = False,
    pixels: str | None = None,
    difficult: str | None = None,
    threshold: float | None = None,
    want_precision: float | None = None,
    want_recall: float | None = None,
    names: PathLike | None = None,
    classes: Sequence[str] = (),
    ignore_classes: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    box_format: str | None = None,
    truth_box_format: str | None = None,
    score_column: str | None = None,
    images: PathLike | None = None,
    image_size: tuple[int, int] | None = None,
    split: PathLike | None = None,
    compare: PathLike | None = None,
    bootstrap: int | None = None,
    confidence: float = 0.95,
    groups: PathLike | None = None,
    seed: int = 0,
    report: PathLike | None = None,
    csv: PathLike | None = None,
    curves: PathLike | None = None,
    progress: Progress = SILENT,
) -> ApScore | DacScore | MotScore | SemanticScore:
    """Score results against labels, each a file or folder in any format that lowhawk reads.

    Args:
        protocol: coco, voc or voc07 give an `ApScore`, dac a `DacScore`, mot a `MotScore` and semantic a
            `SemanticScore`. By default it is coco, or dac for XML or MOT labels with one target in each frame.
        iou: One threshold in place of the protocol's.
        min_score: Boxes that score less are left out of everything.
        max_detections: How many count in each picture and class.
        masks: Score masks in place of boxes.
        pixels: "continuous" or "inclusive", in place of the protocol's.
        difficult: "count" or "ignore" boxes with that flag, in place of the protocol's rule.
        threshold: The score for the operating point. `want_precision` or `want_recall` finds one instead.
            Without any of them, it is `min_score`, or else the one with the best F1.
        names: A file of names for classes that have only numbers.
        classes: Score only these. Boxes of `ignore_classes` become regions in which nothing counts.
        rename: New names for classes on either side, by their old ones.
        box_format: "xywh", "xyxy" or "yolo", for text files. `truth_box_format` is for truth that differs.
        score_column: "second" or "last", for text files.
        images: The folder of the pictures, for their sizes and the report. `image_size` gives one size for all.
        split: A split's name, or a file that lists the pictures to score.
        compare: Other results, to compare with on the same resamples.
        bootstrap: Rounds of resampling, for intervals at `confidence`. 1,000 with `compare` or `report`, or else 0.
        groups: What to resample whole: "pictures", "folders", "videos", or a CSV file of picture and group.
        report: An HTML file to write. `csv` is for the table of classes, and `curves` for the PR curves.
    """
    classes, ignore_classes = ([own] if isinstance(own, str) else own for own in (classes, ignore_classes))
    options = SimpleNamespace(**locals())
    with ExitStack() as stack, paused_collector():
        paths = [Path(path) for path in (results, compare) if path is not None]
        parsed = [stack.enter_context(parsing(path, masks=masks)) if path.is_file() else None for path in paths]
        from lowhawk.evaluation.job import run

        return run(Path(truth), paths, parsed, options)
