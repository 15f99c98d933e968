"""A score's classes and curves as CSV files."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lowhawk.metrics.ap import ApScore, ClassScore
from lowhawk.metrics.operating import Counts
from lowhawk.pages.table import write_csv


def write_spreadsheets(score: Any, classes: Path | None, curves: Path | None) -> None:
    if classes:
        write_csv(classes, _class_rows(score))
    if curves:
        write_csv(curves, _curve_rows(score))


def _class_rows(score: Any) -> Iterator[Sequence[object]]:
    if isinstance(score, ApScore):
        figures = [name for name in ClassScore.__slots__ if name not in ("name", "counts")]
        headings = [*figures, *(field.name for field in dataclasses.fields(Counts))]
        rows = [
            (own.name, *(getattr(own, name) for name in figures), *vars(own.counts).values()) for own in score.classes
        ]
    else:
        headings, rows = ["iou"], list(score.classes.items())
    yield "class", *headings, "low", "high"
    for row in rows:
        yield *row, *((score.uncertainty and score.uncertainty.classes[row[0]]) or (None, None))


def _curve_rows(score: ApScore) -> Iterator[Sequence[object]]:
    yield "class", "score", "precision", "recall", "smoothed_precision"
    for name in (own.name for own in score.classes if own.truths):
        curve = score.curve(name)
        columns = (column.tolist() for column in (curve.scores, curve.precision, curve.recall, curve.smoothed))
        yield from ((name, *point) for point in zip(*columns, strict=True))
