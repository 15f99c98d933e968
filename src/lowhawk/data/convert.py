"""Labels or results from one format to another."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lowhawk.data.formats import coco, mot, text, voc
from lowhawk.data.labels import Category, Labels, Picture, counted
from lowhawk.data.pairing import rescaled, with_sizes
from lowhawk.data.reading import Reading, read_labels
from lowhawk.data.same_classes import check_known, only_classes, region_names, renamed
from lowhawk.errors import LowhawkError, check_choice
from lowhawk.files import PathLike, check_output, optional_path, write_bytes, write_folder
from lowhawk.objects import Kind
from lowhawk.progress import SILENT, Progress


@dataclass(frozen=True, slots=True)
class _Target:
    """A format to write. `suffix` is that of a single file, and `changes` says what becomes of flags that it lacks."""

    write: Callable[[Labels], dict[str, bytes]]
    suffix: str | None
    changes: Mapping[Kind, str]


_PLAIN, _LEFT_OUT = "written as plain boxes", "left out"
_TARGETS = {
    "coco": _Target(coco.write_coco, ".json", {Kind.DISTRACTOR: "written as crowds"}),
    "voc": _Target(voc.write_voc, None, dict.fromkeys((Kind.DISTRACTOR, Kind.CROWD), "written as difficult")),
    "yolo": _Target(text.write_yolo, None, {Kind.DIFFICULT: _PLAIN, Kind.DISTRACTOR: _LEFT_OUT, Kind.CROWD: _LEFT_OUT}),
    "mot": _Target(mot.write_mot, ".txt", {Kind.DIFFICULT: _PLAIN, Kind.CROWD: "flagged 0"}),
    "dac": _Target(voc.write_contest_results, ".xml", dict.fromkeys(list(Kind)[1:], _PLAIN)),
}


@dataclass(frozen=True, slots=True)
class ConvertSummary:
    """What `convert` read and wrote. `notes` tells of everything that the new format could not hold."""

    out: Path
    source_format: str
    format: str
    pictures: int
    boxes: int
    classes: tuple[str, ...]
    notes: tuple[str, ...]


def convert(
    source: PathLike,
    out: PathLike,
    to: str,
    *,
    names: PathLike | None = None,
    box_format: str | None = None,
    score_column: str | None = None,
    images: PathLike | None = None,
    image_size: tuple[int, int] | None = None,
    split: PathLike | None = None,
    classes: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    progress: Progress = SILENT,
) -> ConvertSummary:
    """Write labels or results as `to`: coco, voc, yolo, mot or dac. Pictures are not copied.

    `out` is a .json file for coco, an .xml file for dac, and a new or empty folder for the rest. For mot it may be a
    .txt file, if there is one video and one class. The options are `evaluate`'s.
    """
    target, out = _TARGETS[check_choice("--to", to, _TARGETS)], Path(out)
    is_file = target.suffix is not None and (to != "mot" or out.suffix == target.suffix)
    if target.suffix and is_file:
        check_output(out, target.suffix, [Path(source)])
    how = Reading(
        is_truth=None,
        names=optional_path(names),
        layout=text.TextLayout(box_format, score_column=score_column),
        masks=True,
        images=optional_path(images),
        split=None if split is None else str(split),
    )
    labels = renamed(read_labels(Path(source), how).selected(), rename or {})
    check_known("--class", classes, labels)
    labels = with_sizes(_in_order(only_classes(labels, classes and [*classes, *region_names(labels)]), to), image_size)
    if to != "mot":
        labels = labels.replace(pictures=list(map(_as_still, labels.pictures)))
    files = target.write(rescaled(labels, relative=to == "yolo"))
    if not is_file:
        write_folder(out, files)
    elif len(files) == 1:
        write_bytes(out, *files.values())
    else:
        raise LowhawkError(f"{out}: several videos or classes need several files. Give a folder, or one --class.")
    notes = (*labels.notes, *_losses(labels, to))
    for note in notes:
        progress.note(note)
    own = tuple(map(str, labels.classes))
    return ConvertSummary(out, labels.format, to, len(labels.pictures), len(labels.objects), own, notes)


def _as_still(picture: Picture) -> Picture:
    """A frame that has a picture file of its own goes by that file's name."""
    if picture.frame and picture.file and not picture.file.is_video:
        return picture._replace(name=picture.file.name, frame=None)
    return picture


def _in_order(labels: Labels, to: str) -> Labels:
    """Classes that have only numbers keep them in YOLO, where a class's number is its place."""
    numbers = [category.id for category in labels.classes if not category.name and isinstance(category.id, int)]
    if to != "yolo" or len(numbers) < max(1, len(labels.classes)) or not 0 <= min(numbers) <= max(numbers) < 100_000:
        return labels
    return labels.with_classes([Category(id=number) for number in range(max(numbers) + 1)], np.array(numbers))


def _losses(labels: Labels, to: str) -> list[str]:
    objects, notes = labels.objects, []
    for kind, change in _TARGETS[to].changes.items():
        if count := int((objects.kinds == kind).sum()):
            notes.append(
                f"{counted(count, 'box', 'boxes')} flagged {kind.name.lower()}: {change}, as {to} lacks that flag."
            )
    if to != "coco" and objects.masks is not None and (count := int(np.count_nonzero(objects.masks))):
        notes.append(f"{counted(count, 'mask')}: written as boxes alone.")
    if to == "dac" and (count := len(objects) - len(np.unique(objects.pictures))):
        notes.append(f"{counted(count, 'box', 'boxes')}: left out, as the contest takes the best one of each picture.")
    if to == "mot" and any(picture.frame is None for picture in labels.pictures):
        notes.append(f"Pictures became frames in their order, with {labels.pictures[0]} as frame 1.")
    return notes
