"""The steps of `evaluate`: check the options, read, score, resample and write."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

from lowhawk.data.formats.coco_json import Content
from lowhawk.data.formats.text import TextLayout
from lowhawk.data.labels import Labels
from lowhawk.data.reading import Reading, read_labels
from lowhawk.data.splits import groups_of
from lowhawk.data.targets import is_one_target, targets_only
from lowhawk.errors import LowhawkError, check_choice
from lowhawk.evaluation.inputs import ClassChoice, Inputs, prepare
from lowhawk.evaluation.notes import ap_notes
from lowhawk.files import check_output, optional_path
from lowhawk.media.listing import list_files
from lowhawk.metrics.ap import ApScore, ApScoring
from lowhawk.metrics.bootstrap import Resampling
from lowhawk.metrics.dac import DacScore, DacScoring
from lowhawk.metrics.matching import match
from lowhawk.metrics.operating import Goal
from lowhawk.metrics.rules import AP_PROTOCOLS, Rules

if TYPE_CHECKING:
    from lowhawk.metrics.semantic import SemanticScore, SemanticScoring
    from lowhawk.metrics.tracking import MotScore

Options = SimpleNamespace
"""The arguments of `evaluate`, by name."""
Parsed = Sequence[Callable[[], Content] | None]

PROTOCOLS = (*AP_PROTOCOLS, "dac", "mot", "semantic")
_FOR_AP = ("iou", "max_detections", "difficult", "threshold", "want_precision", "want_recall", "curves")
_UNUSED = {
    "dac": (*_FOR_AP, "csv"),
    "mot": (*_FOR_AP[1:], "csv", "pixels", "compare", "bootstrap", "groups"),
    "semantic": (*_FOR_AP, "min_score", "pixels", "split"),
}


def run(
    truth: Path, results: Sequence[Path], parsed: Parsed, options: Options
) -> ApScore | DacScore | MotScore | SemanticScore:
    protocol, progress = options.protocol, options.progress
    if protocol is not None:
        check_choice("--protocol", protocol, PROTOCOLS)
    resampling = Resampling.of(
        *(options.bootstrap, options.confidence, options.seed),
        compares=len(results) > 1,
        is_usual=bool(options.report or options.groups),
    )
    _check_outputs([truth, *results], options)

    if protocol == "mot":
        return _score_tracks(truth, results, parsed, options)
    scorings: Sequence[ApScoring | DacScoring | SemanticScoring]
    if protocol == "semantic" or (not protocol and options.masks and all(f.is_media for f in list_files(results[0]))):
        from lowhawk.evaluation.label_pictures import read_label_pictures

        _refuse_unused("semantic", options)
        classes = ClassChoice(options.classes, options.ignore_classes, options.rename or {}, are_compared=True)
        inputs, scorings = read_label_pictures(truth, results, optional_path(options.names), classes, progress)
    else:
        inputs, scorings = _score_boxes(truth, results, parsed, options)

    first, shared = scorings[0], {}
    by_ap = [own for own in scorings if isinstance(own, ApScoring)]
    notes = (*inputs.notes, *(ap_notes(inputs, by_ap) if by_ap else ()))
    if isinstance(first, DacScoring) and len(found := inputs.results[0].classes) > 1:
        notes += (f"dac takes each frame's best box, of any of {len(found)} classes. See --class and --protocol.",)
    for note in notes:
        progress.note(note)
    if resampling.rounds:
        shared = resampling.run(
            scorings, *groups_of(inputs.truth.pictures, options.groups and str(options.groups)), progress
        )
    score = first.score(notes=notes, **shared)
    if options.csv or options.curves:
        from lowhawk.evaluation.spreadsheets import write_spreadsheets

        write_spreadsheets(score, optional_path(options.csv), optional_path(options.curves))
    if options.report:
        from lowhawk.evaluation.report import write_report

        write_report(Path(options.report), score, first, inputs, progress)
    return score


def _score_boxes(
    truth: Path, results: Sequence[Path], parsed: Parsed, options: Options
) -> tuple[Inputs, Sequence[ApScoring | DacScoring]]:
    choices = options.threshold, options.want_precision, options.want_recall
    goal, least = Goal(*choices), Goal(options.min_score)
    labels, rules = _read_truth(truth, options), None
    protocol = options.protocol or ("dac" if not options.masks and is_one_target(labels.selected()) else "coco")
    if protocol == "dac":
        _refuse_unused("dac", options)
    else:
        rules = Rules.of(protocol, options.iou, options.pixels, options.difficult, options.max_detections)
    pixels = rules.pixels if rules else options.pixels
    inputs = _read_results(labels, results, parsed, options, pixels, compares_classes=rules is not None)
    pictures, classes = len(inputs.truth.pictures), list(map(str, inputs.truth.classes))
    if rules is None:
        targets = targets_only(inputs.truth).objects
        return inputs, [DacScoring(targets, found.objects, pictures, options.pixels) for found in inputs.results]
    matches = (match(inputs.truth.objects, found.objects, rules, pictures, len(classes)) for found in inputs.results)
    return inputs, [ApScoring(own, classes, least if goal == Goal() else goal) for own in matches]


def _score_tracks(truth: Path, results: Sequence[Path], parsed: Parsed, options: Options) -> MotScore:
    from lowhawk.evaluation.tables import settings, tables
    from lowhawk.evaluation.tracks import score_mot

    _refuse_unused("mot", options)
    inputs = _read_results(_read_truth(truth, options), results, parsed, options, None, compares_classes=True)
    score = score_mot(inputs, options.iou)
    for note in score.notes:
        options.progress.note(note)
    if options.report:
        from lowhawk.pages.page import TABLES, without_folders, write_page

        notes = [without_folders(note, [truth, *results]) for note in score.notes]
        parts = {"lead": f"Scored by the {settings(score)}.", "notes": notes, "tables": tables(score)}
        write_page(Path(options.report), TABLES, title=f"Tracks of {results[0].name}", **parts)
    return score


def _read_truth(truth: Path, options: Options) -> Labels:
    layout = TextLayout(options.truth_box_format or options.box_format, bool(options.truth_box_format))
    names, images = optional_path(options.names), optional_path(options.images)
    split = None if options.split is None else str(options.split)
    return read_labels(truth, Reading(True, names, layout, options.masks, images, split))


def _read_results(
    truth: Labels,
    results: Sequence[Path],
    parsed: Parsed,
    options: Options,
    pixels: str | None,
    *,
    compares_classes: bool,
) -> Inputs:
    layout = TextLayout(options.box_format, score_column=options.score_column).with_keypoints(truth.keypoints)
    names = optional_path(options.names)

    def read(at: int, names: Path | None, parsed: Callable[[], Content] | None = None) -> Labels:
        return read_labels(results[at], Reading(False, names, layout, options.masks, parsed=parsed))

    # Two makers seldom number their classes alike: if just one uses the truth's ids, the names are for the other.
    kept: dict[int, Labels] = {}
    if names and len(results) == 2 and truth.format == "coco":
        ids = {category.id for category in truth.classes}
        bare = {at: read(at, None) for at, path in enumerate(results) if path.is_file()}
        kept = {at: own for at, own in bare.items() if _has_only_ids(own, ids)}
        note = f"has only the truth's category ids, so {names} is not used for it."
        kept = {at: own.noting(f"{own.path}: {note}") for at, own in kept.items() if len(kept) == 1}
    return prepare(
        truth,
        [kept[at] if at in kept else read(at, names, parsed[at]) for at in range(len(results))],
        ClassChoice(options.classes, options.ignore_classes, options.rename or {}, compares_classes),
        min_score=options.min_score,
        image_size=options.image_size,
        masks=options.masks,
        needs_pixels=pixels == "inclusive",
        must_be_whole=options.split is None,
    )


def _has_only_ids(results: Labels, ids: Collection[object]) -> bool:
    is_bare = all(not category.name and category.id in ids for category in results.classes)
    return results.format.startswith("coco") and results.has_classes and is_bare


def _check_outputs(inputs: list[Path], options: Options) -> None:
    inputs += [Path(path) for path in (options.names, options.split, options.groups) if path]
    for output, suffix in ((options.report, ".html"), (options.csv, ".csv"), (options.curves, ".csv")):
        if output:
            check_output(Path(output), suffix, inputs)
    if options.csv and options.curves and Path(options.csv).resolve() == Path(options.curves).resolve():
        raise LowhawkError(f"{options.csv}: is given for both --csv and --curves. Give each its own file.")


def _refuse_unused(protocol: str, options: Options) -> None:
    given = [name for name in _UNUSED[protocol] if getattr(options, name) is not None]
    if given := given + ["masks"] * (options.masks and protocol != "semantic"):
        raise LowhawkError(
            f"--{given[0].replace('_', '-')} has no meaning under the {protocol} protocol. "
            "Leave it out, or choose another --protocol."
        )
