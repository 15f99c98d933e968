from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.output import finish, print_tables
from lowhawk.cli.progress import ConsoleProgress


def evaluate(
    truth: Annotated[Path, Argument(help=options.LABELS_HELP)],
    results: Annotated[Path, Argument(help="A COCO results list, as `lowhawk detect` writes, or any such format.")],
    protocol: Annotated[
        str | None,
        Option(help="coco, voc, voc07, dac or semantic.  [default: coco, or dac for one-target contest labels]"),
    ] = None,
    iou: Annotated[float | None, Option(help="One IoU threshold in place of the protocol's.")] = None,
    min_score: Annotated[float | None, Option(help="Leave out boxes that score less, from AP too.")] = None,
    max_detections: Annotated[
        int | None, Option(help="For each picture and class.  [default: coco's 100, or more in crowds]")
    ] = None,
    masks: Annotated[bool, Option("--masks", help="Score masks in place of boxes.")] = False,
    pixels: Annotated[str | None, Option(help="continuous, or inclusive (+1).  [default: the protocol's]")] = None,
    difficult: Annotated[str | None, Option(help="count or ignore such boxes.  [default: the protocol's]")] = None,
    threshold: Annotated[
        float | None, Option(help="The score for counts and errors.  [default: --min-score, or that of the best F1]")
    ] = None,
    want_precision: Annotated[float | None, Option(help="Find the best threshold with this precision.")] = None,
    want_recall: Annotated[float | None, Option(help="Find the best threshold with this recall.")] = None,
    names: options.Names = None,
    classes: options.Classes = None,
    ignore_class: Annotated[
        list[str] | None, Option(help="A true class whose boxes are regions to ignore. May be repeated.")
    ] = None,
    rename: options.Rename = None,
    box_format: options.BoxFormat = None,
    truth_box_format: Annotated[str | None, Option(help="The truth's, if it differs from the results'.")] = None,
    score_column: options.ScoreColumn = None,
    images: options.Images = None,
    image_size: options.ImageSize = None,
    split: options.Split = None,
    compare: Annotated[Path | None, Option(help="Other results: is either really better?")] = None,
    bootstrap: Annotated[
        int | None, Option(help="Rounds for intervals.  [default: 1000 with --compare, --groups or --report]")
    ] = None,
    confidence: Annotated[float, Option(help="The intervals' confidence.")] = 0.95,
    groups: Annotated[
        str | None, Option(help="Resample these whole: pictures, folders, videos, or a CSV file of picture and group.")
    ] = None,
    seed: Annotated[int, Option(help="For the resampling.")] = 0,
    report: Annotated[Path | None, Option(help="An offline HTML report to write.")] = None,
    csv: Annotated[Path | None, Option(help="A CSV file for each class's figures.")] = None,
    curves: Annotated[Path | None, Option(help="A CSV file for each class's precision-recall curve.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Score results against labels, in any common format."""
    with ConsoleProgress() as progress:
        score = lowhawk.evaluate(
            truth,
            results,
            protocol=protocol,
            iou=iou,
            min_score=min_score,
            max_detections=max_detections,
            masks=masks,
            pixels=pixels,
            difficult=difficult,
            threshold=threshold,
            want_precision=want_precision,
            want_recall=want_recall,
            names=names,
            classes=classes or (),
            ignore_classes=ignore_class or (),
            rename=options.renames(rename),
            box_format=box_format,
            truth_box_format=truth_box_format,
            score_column=score_column,
            images=images,
            image_size=options.size(image_size),
            split=split,
            compare=compare,
            bootstrap=bootstrap,
            confidence=confidence,
            groups=groups,
            seed=seed,
            report=report,
            csv=csv,
            curves=curves,
            progress=progress,
        )
    if as_json:
        return finish(score, as_json, {})
    from lowhawk.evaluation.tables import resampling_remark, settings, tables

    sides = [f"First: {results}. Second: {compare}."] if compare else []
    written = [f"Wrote {path}." for path in (report, csv, curves) if path]
    return print_tables(f"Scored by the {settings(score)}.", tables(score), *sides, resampling_remark(score), *written)
