"""Folders of labelled pictures and videos."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lowhawk.boxes import Corners
from lowhawk.data.labels import Category, Labels, Size, numbered
from lowhawk.data.pairing import and_others, rescaled, with_nearby_media, with_sizes
from lowhawk.data.reading import Reading, read_labels
from lowhawk.data.same_classes import check_known, matching_numbers, only_classes, renamed, with_regions
from lowhawk.data.splits import named_splits
from lowhawk.data.targets import check_target
from lowhawk.errors import DamagedInputError, LowhawkError, OnFault, refuse
from lowhawk.files import PathLike, as_paths, optional_path
from lowhawk.media.listing import NamedFile, natural_order
from lowhawk.media.sources import Frame, frames
from lowhawk.objects import Kind
from lowhawk.progress import SILENT, Progress

Data = PathLike | Iterable[PathLike]


@dataclass(frozen=True, slots=True)
class Annotation:
    """The objects to find in one frame.

    Attributes:
        origin: The label file.
        names: Each object's class, or "" where the format has none.
        size: The picture's, if the label states it.
        ignored: Crowds, look-alikes and regions, in which nothing need be found.
    """

    origin: Path
    corners: tuple[Corners, ...]
    names: tuple[str, ...]
    size: Size | None = None
    ignored: tuple[Corners, ...] = ()


@dataclass(frozen=True, slots=True)
class Clip:
    """A picture or a video, with its labels by frame number. A picture's one frame has the number None."""

    file: NamedFile
    frames: Mapping[int | None, Annotation]

    @property
    def label_path(self) -> Path:
        return next(iter(self.frames.values())).origin

    def shortfall(self, frames_read: int) -> str | None:
        """A message if a video ended before its labels did, which not every container can tell by itself."""
        if (last := max(number or 0 for number in self.frames)) <= frames_read:
            return None
        return (
            f"{self.file.path}: has {frames_read} frames, but {self.label_path.name} labels frame {last}. "
            "Check that the video is whole, and that the two belong together at the same frame rate."
        )

    def targets(self) -> dict[int | None, Corners]:
        """The one target of each labelled frame. Refuses labels that have more or fewer."""
        for number, annotation in self.frames.items():
            check_target(annotation.corners, annotation.origin, self.file.name, number)
        return {number: annotation.corners[0] for number, annotation in self.frames.items()}


@dataclass(frozen=True, slots=True)
class Selection:
    """Which pictures and classes to take. The fields are options of `evaluate`."""

    classes: Sequence[str] = ()
    ignore_classes: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    names: Path | None = None
    images: Path | None = None
    split: str | None = None

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        ignore_classes: Sequence[str],
        rename: Mapping[str, str] | None,
        names: PathLike | None,
        images: PathLike | None,
        split: PathLike | None,
    ) -> Selection:
        only, ignored = ([own] if isinstance(own, str) else own for own in (classes, ignore_classes))
        return cls(only, ignored, rename or {}, optional_path(names), optional_path(images), split and str(split))  # type: ignore[arg-type]


EVERYTHING = Selection()


def data_paths(data: Data) -> list[Path]:
    if not (paths := as_paths(data)):
        raise LowhawkError("No data was given. Name a folder of labelled pictures or videos.")
    return paths


def read_dataset(
    data: Data, usual_split: str = "val", progress: Progress = SILENT, selection: Selection = EVERYTHING
) -> list[Clip]:
    """Every picture and video under one or more paths, with its labels checked against its header.

    `usual_split` is the part to take from a data set that has one of that name.
    """
    return checked_clips(read_selected(data, usual_split, progress, selection))


def read_selected(data: Data, usual_split: str, progress: Progress, selection: Selection) -> list[Labels]:
    """Each path's labels, in pixels and with their files. Classes go by name alone."""
    how = Reading(names=selection.names, images=selection.images, split=selection.split, usual_split=usual_split)
    parts = [read_paired(path, how, progress, takes_usual=True) for path in dict.fromkeys(data_paths(data))]
    check_known("--rename", selection.rename, *parts)
    parts = [renamed(part, selection.rename) for part in parts]
    check_known("--ignore-class", selection.ignore_classes, *parts)
    if len(selection.classes) == 1:  # It names the class of a format that has none.
        parts = [part if part.has_classes else part.replace(classes=[Category(*selection.classes)]) for part in parts]
    check_known("--class", selection.classes, *parts)
    if (matching_numbers(selection.classes, selection.ignore_classes) >= 0).any():
        raise LowhawkError("A class is given for both --class and --ignore-class. Give it for one of them.")
    parts = [only_classes(with_regions(part, selection.ignore_classes), selection.classes) for part in parts]
    return [_by_name(_in_pixels(part)) for part in parts]


def checked_clips(parts: Sequence[Labels]) -> list[Clip]:
    # A folder that is named twice must not put a frame on both sides of a validation split.
    clips = {clip.file.path.absolute(): clip for part in parts for clip in clips_of(part)}
    if not clips:
        raise LowhawkError(f"{parts[0].path}: has no frame with a label. Check the path, --split and --class.")
    for clip in clips.values():
        (_check_video if clip.file.is_video else _check_picture)(clip)
    return list(clips.values())


def _by_name(labels: Labels) -> Labels:
    return labels.with_classes(*numbered(Category(str(own)) if own != Category() else own for own in labels.classes))


def every_frame(clip: Clip) -> Iterator[Frame]:
    """The frames of a clip, then a damaged one if those with labels could not all be read."""
    count = 0
    for frame in frames([clip.file]):
        count += 1
        yield frame
        if frame.number is None:
            return
    if message := clip.shortfall(count):
        yield Frame(clip.file, DamagedInputError(message))


def labelled_frames(clip: Clip) -> Iterator[Frame]:
    return (frame for frame in every_frame(clip) if frame.number is None or frame.number in clip.frames)


def read_clips(path: Path, usual_split: str, progress: Progress, on_fault: OnFault = refuse) -> list[Clip]:
    return clips_of(read_paired(path, Reading(usual_split=usual_split, on_fault=on_fault), progress))


def read_paired(path: Path, how: Reading, progress: Progress, *, takes_usual: bool = False) -> Labels:
    """Labels as they were read, with the file of each picture. `takes_usual` takes the usual split of any layout."""
    if path.is_dir() and not any(path.iterdir()):
        raise LowhawkError(f"{path}: holds no pictures or videos. Give a folder of labelled ones.")
    labels = with_nearby_media(read_labels(path, how))
    is_open = takes_usual and not how.split and labels.is_selected is None
    if is_open and (usual := named_splits(labels).get(how.usual_split)) is not None and 0 < usual.sum() < len(usual):
        labels = labels.replace(is_selected=usual).noting(
            f"{path}: took the {usual.sum():,} pictures of its {how.usual_split} split. See --split."
        )
    labels = labels.selected()
    missing = [picture for picture in labels.pictures if picture.file is None]
    for picture in missing:
        named = "" if picture.origin.stem == Path(picture.name).stem else f" {picture}"
        how.on_fault(
            f"{picture.origin}: has no picture{named}{and_others(len(missing)) if how.on_fault is refuse else ''}. "
            "Put it beside the labels or in a folder called images, or remove the label."
        )
    for note in labels.notes:
        progress.note(note)
    return labels.selected(np.array([picture.file is not None for picture in labels.pictures], bool))


def _in_pixels(labels: Labels) -> Labels:
    if not labels.is_relative:
        return labels
    labels = with_sizes(labels, None)
    # A damaged picture has no size. It is named and skipped when its turn comes.
    labels = labels.replace(pictures=[item._replace(size=item.size or (100, 100)) for item in labels.pictures])
    return rescaled(labels, relative=False)


def clips_of(labels: Labels) -> list[Clip]:
    """The objects that have to be found, in pixels. A video's frames without any are left out."""
    labels = _in_pixels(with_regions(labels, ()))
    classes = ["" if category == Category() else str(category) for category in labels.classes]
    corners, numbers = list(map(tuple, labels.objects.xyxy.tolist())), labels.objects.labels.tolist()
    counts = (labels.objects.kinds <= Kind.DIFFICULT).tolist()
    clips: dict[NamedFile, dict[int | None, Annotation]] = {}
    for picture, all_rows in zip(labels.pictures, labels.rows_by_picture(), strict=True):
        if picture.file and ((rows := [row for row in all_rows if counts[row]]) or not picture.frame):
            own = tuple(corners[row] for row in rows), tuple(classes[numbers[row]] for row in rows)
            ignored = tuple(corners[row] for row in all_rows if not counts[row])
            frame = picture.frame if picture.file.is_video else None
            clips.setdefault(picture.file, {})[frame] = Annotation(picture.origin, *own, picture.size, ignored)
    return [Clip(file, clips[file]) for file in sorted(clips, key=lambda file: natural_order(file.name))]


def _check_picture(clip: Clip) -> None:
    from lowhawk.media.formats import upright_size

    if size := upright_size(clip.file.path):  # A damaged one is named and skipped when its turn comes.
        check_size(clip.frames[None], clip.file.name, size)
        check_inside(clip.frames[None], *size)


def check_size(annotation: Annotation, name: str, size: Size) -> None:
    if annotation.size not in (None, size):
        stated, actual = ("{}x{}".format(*sides) for sides in (annotation.size or size, size))
        raise LowhawkError(
            f"{annotation.origin}: is for a {stated} picture, but {name} is {actual} when upright. "
            "Scale or turn the label to match, and correct its <size>."
        )


def check_inside(annotation: Annotation, width: int, height: int) -> None:
    """Of several objects, some may be out of the frame, as tracks leave it. They can't all be."""
    are_all_out = all(x1 >= width or y1 >= height or x2 <= 0 or y2 <= 0 for x1, y1, x2, y2 in annotation.corners)
    for x1, y1, x2, y2 in annotation.corners[:1]:
        place = f"{annotation.origin}: the box ({x1:g}, {y1:g}) to ({x2:g}, {y2:g})"
        if are_all_out:
            raise LowhawkError(f"{place} lies outside its {width}x{height} frame. Correct it.")
        if min(x1, y1) >= 0 and max(x2, y2) <= 1 and not all(float(value).is_integer() for value in (x1, y1, x2, y2)):
            raise LowhawkError(f"{place} seems to be in fractions of the frame. Give it in pixels.")


def _check_video(clip: Clip) -> None:
    from lowhawk.media.video import stated_length

    if (length := stated_length(clip.file.path)) and (message := clip.shortfall(length)):
        raise LowhawkError(message)
