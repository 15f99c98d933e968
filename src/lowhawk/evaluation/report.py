"""The evaluation report: one HTML file that needs nothing else."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lowhawk.data.labels import Labels
from lowhawk.data.pairing import with_nearby_media
from lowhawk.evaluation.inputs import Inputs
from lowhawk.evaluation.tables import resampling_remark, settings, tables
from lowhawk.metrics.ap import ApScoring
from lowhawk.metrics.dac import HIT_IOU, DacScoring
from lowhawk.metrics.mistakes import Confusion
from lowhawk.metrics.operating import Sweep
from lowhawk.objects import Ints, Objects
from lowhawk.pages.gallery import Mark, Tile, load_tiles
from lowhawk.pages.page import without_folders, write_page
from lowhawk.pages.table import Table
from lowhawk.progress import Progress

if TYPE_CHECKING:
    from lowhawk.metrics.semantic import SemanticScoring

_WORST = 12
_MOST_MARKS = 300
_STEPS = 1000
_CURVE_POINTS = 250
_MOST_CURVES = 200
_MOST_CONFUSED = 30


def write_report(
    path: Path,
    score: Any,
    scoring: ApScoring | DacScoring | SemanticScoring,
    inputs: Inputs,
    progress: Progress,
    *,
    title: str | None = None,
    first: Sequence[Table] = (),
) -> None:
    """`first` are tables to put before the score's own."""
    parts: dict[str, Any] = {"sweep": None, "confusion": None, "tiles": []}
    if isinstance(scoring, ApScoring):
        point = score.operating_point
        parts["sweep"] = _sweep_data(scoring, point.threshold) if score.truths else None
        parts["confusion"] = point.confusion and _most_confused(point.confusion)
    if isinstance(scoring, ApScoring | DacScoring):
        truth = with_nearby_media(inputs.truth)
        worst = _worst_pictures(scoring, truth) if isinstance(scoring, ApScoring) else _worst_frames(scoring, truth)
        parts["tiles"] = load_tiles(list(worst), progress)
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        title=title or f"Evaluation of {inputs.results[0].path.absolute().name}",
        files=[side.path.absolute().name for side in (inputs.truth, *inputs.results)],
        settings=settings(score),
        tables=[*first, *tables(score)],
        remark=resampling_remark(score),
        notes=[without_folders(note, [side.path for side in (inputs.truth, *inputs.results)]) for note in score.notes],
        **parts,
    )


def _sweep_data(scoring: ApScoring, threshold: float) -> dict[str, Any]:
    """For all classes together and for each: exact counts at each of the slider's stops, and the curve."""
    assert scoring.operation is not None
    scores = scoring.matches.found.scores
    low, high = float(np.floor(scores.min(initial=0))), float(np.ceil(scores.max(initial=1)))
    stops = low + np.arange(_STEPS + 1) * (high - low) / _STEPS

    def entry(name: str, sweep: Sweep) -> dict[str, Any]:
        counts = np.array([np.arange(_STEPS + 1), *sweep.counts(stops)]).T
        is_last_alike = np.append((counts[1:, 1:] != counts[:-1, 1:]).any(1), True)
        return {"name": name, "truths": sweep.truths, "counts": counts[is_last_alike].tolist(), **_curve(sweep)}

    classes = [(name, sweep) for name, sweep in zip(scoring.class_names, scoring.sweeps, strict=True) if sweep.truths]
    kept = {name for name, _ in sorted(classes, key=lambda pair: -pair[1].truths)[:_MOST_CURVES]}
    entries = [entry(name, sweep) for name, sweep in classes if name in kept]
    if len(classes) > 1 or len(scoring.operation.sweep.false) > len(classes[0][1].false):
        entries.insert(0, entry("All classes together", scoring.operation.sweep))
    start = float(stops[max(0, int(stops.searchsorted(threshold, "right")) - 1)])
    return {
        "low": low,
        "high": high,
        "steps": _STEPS,
        "start": start,
        "pictures": scoring.matches.pictures,
        "classes": entries,
    }


def _curve(sweep: Sweep) -> dict[str, list[list[float]]]:
    """Recall and precision just before and at some of the true detections, raw and smoothed."""
    true = np.arange(1, len(sweep.true) + 1)
    false = len(sweep.false) - sweep.false.searchsorted(sweep.true[::-1], "right")
    precision, recall = true / (true + false), true / sweep.truths
    before = np.where(true + false > 1, (true - 1) / np.maximum(true - 1 + false, 1), 1)
    smoothed = np.maximum.accumulate(precision[::-1])[::-1]
    rows = np.unique(np.linspace(0, len(true) - 1, min(len(true), _CURVE_POINTS)).round().astype(int))
    earlier = recall - 1 / sweep.truths
    lines = {"raw": (earlier, before, recall, precision), "smoothed": (earlier, smoothed, recall, smoothed)}
    return {name: np.stack(line, 1)[rows].reshape(-1, 2).round(4).tolist() for name, line in lines.items()}


def _most_confused(confusion: Confusion) -> dict[str, Any]:
    """The matrix, with the classes past the most mistaken ones added up as one."""
    counts, names = np.array(confusion.counts), confusion.classes
    if len(names) > _MOST_CONFUSED:
        mistakes = (counts.sum(0) + counts.sum(1) - 2 * counts.diagonal())[:-1]
        kept = np.sort(np.argsort(-mistakes, kind="stable")[: _MOST_CONFUSED - 1])
        places = np.append(np.full(len(names), len(kept)), len(kept) + 1)
        places[kept] = np.arange(len(kept))
        merged = np.zeros((len(kept) + 2,) * 2, np.int64)
        np.add.at(merged, (places[:, None], places), counts)
        counts, names = merged, [*(names[at] for at in kept), f"({len(names) - len(kept):,} others)"]
    shades = counts / counts.sum(1, keepdims=True).clip(1)
    return {"names": [*names, "background"], "counts": counts.tolist(), "shades": shades.round(2).tolist()}


def _worst_pictures(scoring: ApScoring, truth: Labels) -> Iterator[Tile]:
    assert scoring.operation is not None
    matches, operation = scoring.matches, scoring.operation
    tp, fp, truths = operation.by_picture
    is_missed = matches.counted
    is_missed[matches.partners[operation.true]] = False
    errors, names = fp + truths - tp, dict(enumerate(scoring.class_names))
    for at in np.argsort(-errors, kind="stable")[: min(_WORST, np.count_nonzero(errors))].tolist():
        own = matches.truth.pictures == at
        true, false = (rows[matches.found.pictures[rows] == at] for rows in (operation.true, operation.false))
        marks = [
            *_marks(matches.truth, np.flatnonzero(own & ~matches.counted), "ignored", {}),
            *_marks(matches.found, true, "true", names),
            *_marks(matches.truth, np.flatnonzero(own & is_missed), "missed", names),
            *_marks(matches.found, false, "false", names),
        ]
        yield _tile(truth, at, f"{truths[at] - tp[at]:,} missed, {fp[at]:,} false, {tp[at]:,} true", marks)


def _worst_frames(scoring: DacScoring, truth: Labels) -> Iterator[Tile]:
    for row in np.argsort(scoring.ious, kind="stable")[:_WORST].tolist():
        best, iou = scoring.best[row : row + 1], scoring.ious[row]
        marks = _marks(scoring.truth, np.array([row]), "missed", {})
        marks += _marks(scoring.found, best[best >= 0], "true" if iou >= HIT_IOU else "false", {})
        yield _tile(truth, scoring.truth.pictures[row], f"IoU {iou:.3f}" if best[0] >= 0 else "no box", marks)


def _marks(objects: Objects, rows: Ints, kind: str, names: Mapping[int, str]) -> list[Mark]:
    has_scores, marks = kind in ("true", "false"), []
    for row in rows[:_MOST_MARKS].tolist():
        text = names.get(objects.labels[row], "") + (f" {objects.scores[row]:.2f}" if has_scores else "")
        marks.append(Mark(tuple(objects.xyxy[row].tolist()), kind, text.strip()))
    return list(dict.fromkeys(marks))


def _tile(truth: Labels, at: int, caption: str, marks: list[Mark]) -> Tile:
    picture = truth.pictures[at]
    return Tile(str(picture), caption, marks, picture.file, picture.frame, picture.size)
