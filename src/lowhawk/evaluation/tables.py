"""A score as tables of text, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from decimal import ROUND_FLOOR, Context
from typing import TYPE_CHECKING, Any

from lowhawk.metrics.ap import ApScore
from lowhawk.metrics.dac import DacScore
from lowhawk.metrics.scores import Score
from lowhawk.pages.table import Table, figure, span

if TYPE_CHECKING:
    from lowhawk.metrics.operating import OperatingPoint
    from lowhawk.metrics.tracking import MotScore

LABELS = {
    "ap": "AP",
    "ap50": "AP50",
    "ap75": "AP75",
    "ap_all_point": "All-point AP",
    "ap_11_point": "11-point AP",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "log_average_miss_rate": "Log-average miss rate",
    "iou": "Mean IoU",
    "hit_rate": "Hit rate",
    "pixel_accuracy": "Pixel accuracy",
    "hota": "HOTA",
    "det_a": "DetA",
    "ass_a": "AssA",
    "loc_a": "LocA",
    "mota": "MOTA",
    "motp": "MOTP",
    "idf1": "IDF1",
}


def _rounded_down(threshold: float) -> str:
    """Rounded up, a threshold would shut out the very detection that it was taken from."""
    return f"{Context(prec=6, rounding=ROUND_FLOOR).create_decimal(repr(threshold)).normalize():f}"


def settings(score: Any) -> str:
    """The protocol and what it was run with."""
    if isinstance(score, DacScore):
        return f"dac protocol, {score.pixels} pixels"
    if score.protocol == "mot":
        return f"mot protocol, IoU {score.iou:g} for all but HOTA"
    if not isinstance(score, ApScore):
        return f"semantic protocol, {score.pictures:,} pictures"
    low, high = score.iou_thresholds[0], score.iou_thresholds[-1]
    parts = [f"{score.protocol} protocol", f"IoU {low:g}" + (f" to {high:g}" if high > low else "")]
    parts.append("masks" if score.masks else f"{score.pixels} pixels")
    if score.max_detections:
        parts.append(f"at most {score.max_detections:,} detections for each picture and class")
    return ", ".join(parts)


def tables(score: Any) -> Iterator[Table]:
    if isinstance(score, ApScore):
        yield from _ap_tables(score)
    elif isinstance(score, DacScore):
        missed = f", of which {score.missed:,} had no box and count as 0" * (score.missed > 0)
        remark = f"{score.frames:,} frames{missed}. A hit has an IoU of 0.5 or more."
        yield _figures("Accuracy", score, score, ("iou", "hit_rate"), remark=remark)
    elif score.protocol == "mot":
        yield from _mot_tables(score)
    else:
        yield _figures("Accuracy", score, score, ("iou", "pixel_accuracy"))
        yield _classes(score, ["IoU"], {name: [figure(iou)] for name, iou in score.classes.items()}, 2)
    if score.comparison:
        yield _comparison(score)


def _interval_heading(score: Score) -> list[str]:
    return [f"{100 * score.uncertainty.confidence:g}% interval"] if score.uncertainty else []


def _figures(
    title: str, score: Score, source: object, names: tuple[str, ...], *more: list[str], remark: str = ""
) -> Table:
    intervals = score.uncertainty.intervals if score.uncertainty else {}
    rows = [
        [LABELS[name], figure(getattr(source, name)), *([span(intervals[name])] if name in intervals else [])]
        for name in names
    ]
    headings = ["", "Value", *_interval_heading(score)] if score.uncertainty else []
    return Table(title, headings, [*rows, *more], remark)


def _classes(score: Score, headings: list[str], rows: Mapping[str, list[str]], interval_at: int) -> Table:
    table = [["Class", *headings], *([name, *cells] for name, cells in rows.items())]
    if score.uncertainty:
        spans = [*_interval_heading(score), *(span(score.uncertainty.classes[name]) for name in rows)]
        table = [[*row[:interval_at], cell, *row[interval_at:]] for row, cell in zip(table, spans, strict=True)]
    return Table("Classes", table[0], table[1:])


def _ap_tables(score: ApScore) -> Iterator[Table]:
    is_coco = score.protocol == "coco"
    others = ("ap50", "ap75") if is_coco else ("ap_11_point",) if score.protocol == "voc" else ("ap_all_point",)
    remark = f"{score.pictures:,} pictures, {score.truths:,} truths and {score.detections:,} detections."
    yield _figures("Accuracy", score, score, ("ap", *others, "log_average_miss_rate"), remark=remark)
    if is_coco:
        sizes = [
            [name.title(), *(figure(getattr(score, f"{kind}_{name}")) for kind in ("ap", "ar"))]
            for name in ("small", "medium", "large")
        ]
        cap = score.max_detections or 0
        caps = {min(1, cap): score.ar_1, min(10, cap): score.ar_10, cap: score.ar_100}
        sizes += [[f"Best {count:,} of a picture", "", figure(value)] for count, value in caps.items()]
        yield Table("By size and number", ["", "AP", "AR"], sizes)
    if score.operating_point:
        yield from _operating_tables(score, score.operating_point)
    rows = {
        own.name: [
            f"{own.truths:,}",
            *(figure(getattr(own, name)) for name in ("ap", others[0])),
            *([f"{count:,}" for count in (own.counts.tp, own.counts.fp, own.counts.fn)] if own.counts else ()),
        ]
        for own in score.classes
        if own.truths or own.detections
    }
    if len(rows) > 1:
        yield _classes(score, ["Truths", "AP", LABELS[others[0]], "TP", "FP", "FN"], rows, 3)


def _operating_tables(score: ApScore, point: OperatingPoint) -> Iterator[Table]:
    if not point.reached:
        remark = f"No threshold gives the {point.goal}. This one comes nearest."
    elif point.goal == "given":
        remark = ""
    else:
        remark = f"The threshold gives the {point.goal} on this data, so these figures flatter it a little."
    yield _figures(
        f"At score {_rounded_down(point.threshold)} and IoU {point.iou:g}",
        *(score, point, ("precision", "recall", "f1")),
        *([label, f"{count:,}"] for label, count in (("TP", point.tp), ("FP", point.fp), ("FN", point.fn))),
        ["False alarms for each frame", f"{point.false_alarms_per_frame:.3f}"],
        ["Counting error for each frame", f"{point.count_error:.3f}"],
        ["Counting bias for each frame", f"{point.count_bias:+.3f}"],
        remark=remark,
    )
    errors = point.errors
    counts = {name.replace("_", " ").capitalize(): getattr(errors, name) for name in errors.__slots__}
    total = max(1, sum(counts.values()))
    yield Table(
        "Errors at that score", [], [[name, f"{count:,}", f"{count / total:.0%}"] for name, count in counts.items()]
    )


def _mot_tables(score: MotScore) -> Iterator[Table]:
    main = "hota", "mota", "idf1"
    remark = f"{score.true_tracks:,} true tracks, and {score.tracks:,} found."
    yield _figures("Accuracy", score, score, (*main, "det_a", "ass_a", "loc_a", "motp"), remark=remark)
    counts = {"TP": score.tp, "FP": score.fp, "FN": score.fn, "Identity switches": score.id_switches}
    for name in ("fragmentations", "mostly_tracked", "partly_tracked", "mostly_lost"):
        counts[name.replace("_", " ").capitalize()] = getattr(score, name)
    yield Table("Counts", [], [[name, f"{count:,}"] for name, count in counts.items()])
    if rows := [[video, *(figure(getattr(own, name)) for name in main)] for video, own in score.videos.items()]:
        yield Table("Videos", ["", *map(LABELS.__getitem__, main)], rows)


def _comparison(score: Score) -> Table:
    assert score.comparison is not None
    comparison, rows = score.comparison, []
    for name, own in comparison.differences.items():
        gap = "-" if own.first is None or own.second is None else f"{own.first - own.second:+.4f}"
        rows.append([LABELS[name], figure(own.first), figure(own.second), gap, span(own.interval, "+")])
    label = LABELS[comparison.figure]
    verdict = f"The {comparison.better} is better in {label}."
    if comparison.better is None:
        verdict = f"This data can't tell which is better in {label}."
    return Table("Comparison", ["", "First", "Second", "Difference", *_interval_heading(score)], rows, verdict)


def resampling_remark(score: Score) -> str:
    if not (own := score.uncertainty):
        return "For intervals, give --bootstrap 1000."
    return f"Intervals are from {own.rounds:,} rounds of resampling {own.units:,} {own.unit}."
