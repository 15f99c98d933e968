"""Scoring result files against labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lowhawk.data.formats.text import TextLayout
from lowhawk.data.reading import Reading, read_labels
from lowhawk.data.splits import groups_of
from lowhawk.data.targets import is_one_target, targets_only
from lowhawk.errors import LowhawkError, check_choice
from lowhawk.evaluation.inputs import ClassChoice, Inputs, prepare
from lowhawk.evaluation.notes import ap_notes
from lowhawk.files import PathLike, check_output, optional_path
from lowhawk.metrics.ap import ApScore, ApScoring
from lowhawk.metrics.bootstrap import Resampling
from lowhawk.metrics.dac import DacScore, DacScoring
from lowhawk.metrics.matching import match
from lowhawk.metrics.operating import Goal
from lowhawk.metrics.rules import AP_PROTOCOLS, Rules
from lowhawk.progress import SILENT, Progress

if TYPE_CHECKING:
    from lowhawk.metrics.semantic import SemanticScore, SemanticScoring

PROTOCOLS = (*AP_PROTOCOLS, "dac", "semantic")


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
) -> ApScore | DacScore | SemanticScore:
    """Score results against labels, each a file or folder in any format that lowhawk reads.

    Args:
        protocol: coco, voc or voc07 give an `ApScore`, dac a `DacScore` and semantic a `SemanticScore`.
            By default it is coco, or dac for XML or MOT labels with one target in each frame.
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
    truth, paths = Path(truth), [Path(results), *([Path(compare)] if compare else [])]
    if protocol is not None:
        check_choice("--protocol", protocol, PROTOCOLS)
    if threshold is None and want_precision is None and want_recall is None:
        goal = Goal(min_score)
    else:
        goal = Goal(threshold, want_precision, want_recall)
    resampling = Resampling.of(bootstrap, confidence, seed, compares=bool(compare), is_usual=bool(report or groups))
    sources = [truth, *paths, *(Path(path) for path in (names, split, groups) if path)]
    for output, suffix in ((report, ".html"), (csv, ".csv"), (curves, ".csv")):
        if output:
            check_output(Path(output), suffix, sources)
    if csv and curves and Path(csv).resolve() == Path(curves).resolve():
        raise LowhawkError(f"{csv}: is given for both --csv and --curves. Give each its own file.")
    for_ap = {
        "--iou": iou,
        "--max-detections": max_detections,
        "--difficult": difficult,
        "--threshold": threshold,
        "--want-precision": want_precision,
        "--want-recall": want_recall,
        "--curves": curves,
    }

    scorings: Sequence[ApScoring | DacScoring | SemanticScoring]
    if protocol == "semantic" or (protocol is None and masks and _are_label_pictures(paths[0])):
        from lowhawk.evaluation.label_pictures import read_label_pictures

        for_boxes = {
            "--min-score": min_score,
            "--pixels": pixels,
            "--class": classes or None,
            "--rename": rename or None,
        }
        _refuse_unused("semantic", for_ap | for_boxes | {"--split": split})
        inputs, scorings = read_label_pictures(truth, paths, optional_path(names), ignore_classes, progress)
    else:
        layout = TextLayout(box_format, score_column=score_column)
        how = Reading(
            names=optional_path(names),
            layout=TextLayout(truth_box_format or box_format, bool(truth_box_format), score_column),
            masks=masks,
            images=optional_path(images),
            split=None if split is None else str(split),
        )
        labels = read_labels(truth, how)
        protocol = protocol or ("dac" if is_one_target(labels.selected()) and not masks else "coco")
        if protocol == "dac":
            _refuse_unused("dac", for_ap | {"--masks": masks or None, "--csv": csv})
        rules = None if protocol == "dac" else Rules.of(protocol, iou, pixels, difficult, max_detections)
        inputs = prepare(
            labels,
            [read_labels(path, Reading(False, how.names, layout, masks)) for path in paths],
            ClassChoice(classes, ignore_classes, rename or {}, are_compared=rules is not None),
            min_score=min_score,
            image_size=image_size,
            masks=masks,
            needs_pixels=(rules.pixels if rules else pixels) == "inclusive",
            must_be_whole=split is None,
        )
        scorings = _box_scorings(inputs, rules, goal, pixels)

    notes = (*inputs.notes, *(ap_notes(inputs, scorings[0]) if isinstance(scorings[0], ApScoring) else ()))
    for note in notes:
        progress.note(note)
    shared = {}
    if resampling.rounds:
        shared = resampling.run(scorings, *groups_of(inputs.truth, groups and str(groups)), progress)  # type: ignore[arg-type]
    score = scorings[0].score(notes=notes, **shared)
    if csv or curves:
        from lowhawk.evaluation.spreadsheets import write_spreadsheets

        write_spreadsheets(score, optional_path(csv), optional_path(curves))
    if report:
        from lowhawk.evaluation.report import write_report

        write_report(Path(report), score, scorings[0], inputs, progress)
    return score


def _box_scorings(
    inputs: Inputs, rules: Rules | None, goal: Goal, pixels: str | None
) -> Sequence[ApScoring | DacScoring]:
    truth, pictures = inputs.truth, len(inputs.truth.pictures)
    if rules is None:
        targets = targets_only(truth).objects
        return [DacScoring(targets, found.objects, pictures, pixels) for found in inputs.results]
    names = list(map(str, truth.classes))
    matches = (match(truth.objects, found.objects, rules, pictures, len(names)) for found in inputs.results)
    return [ApScoring(own, names, goal) for own in matches]


def _are_label_pictures(results: Path) -> bool:
    from lowhawk.media.listing import list_files

    return all(file.is_media for file in list_files(results)[:20])


def _refuse_unused(protocol: str, options: Mapping[str, object]) -> None:
    if given := [option for option, value in options.items() if value is not None]:
        raise LowhawkError(
            f"{given[0]} has no meaning under the {protocol} protocol. Leave it out, or give --protocol coco."
        )
