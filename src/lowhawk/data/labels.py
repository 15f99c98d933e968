"""What every reader gives, whether it reads truth or results."""

from __future__ import annotations

import bisect
import dataclasses
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from lowhawk.boxes import Corners
from lowhawk.errors import LowhawkError, OnFault
from lowhawk.forks import map_shared
from lowhawk.media.listing import NamedFile
from lowhawk.objects import Bools, Ints, Kind, Objects

Key = TypeVar("Key", bound=Hashable)
Size = tuple[int, int]
"""Width and height."""


class Picture(NamedTuple):
    """A picture, or one frame of a video.

    Attributes:
        name: Its path as the labels give it, or "" if they give none.
        origin: The label file.
        frame: Its place in the video, from 1.
        file: The picture or video itself, once it is found.
    """

    name: str
    origin: Path
    id: int | str | None = None
    frame: int | None = None
    size: Size | None = None
    file: NamedFile | None = None

    def __str__(self) -> str:
        name = self.name or ("" if self.id is None else f"image_id {self.id}")
        return name if self.frame is None else f"{name or 'the video'}, frame {self.frame}"


class Category(NamedTuple):
    """A class, by its name, its number, or both. A format without classes has one with neither."""

    name: str | None = None
    id: int | str | None = None

    def __str__(self) -> str:
        return self.name or ("object" if self.id is None else str(self.id))


@dataclass(frozen=True, slots=True, eq=False)
class Labels:
    """The objects in a label file or folder. Their `pictures` and `labels` index `pictures` and `classes`.

    Attributes:
        objects: Their `masks` are outlines as COCO writes them, or None for a plain box.
        place: The file and line of a row of `objects`, for messages.
        is_relative: Whether coordinates are still fractions of the picture.
        has_areas: Whether `objects.areas` holds for masks too.
        names: What gave the numbers in the files their names.
        keypoints: How many each object had, if they were YOLO poses. Results for them have as many.
        is_selected: Which pictures are in the split that the user asked for, if there is one.
        notes: What the reader left out or assumed.
    """

    path: Path
    format: str
    pictures: Sequence[Picture]
    classes: Sequence[Category]
    objects: Objects
    place: Callable[[int], str]
    has_scores: bool = False
    is_relative: bool = False
    has_areas: bool = False
    names: Mapping[int, str] | None = None
    keypoints: int = 0
    is_selected: Bools | None = None
    notes: tuple[str, ...] = ()

    @property
    def has_classes(self) -> bool:
        return list(self.classes) != [Category()]

    def replace(self, **changes: Any) -> Labels:
        return dataclasses.replace(self, **changes)

    def noting(self, *notes: str) -> Labels:
        return self.replace(notes=(*self.notes, *notes))

    def checked(self, on_fault: OnFault) -> Labels:
        is_sound = np.ones(len(self.objects), bool)
        for row, cause in self.objects.faults():
            on_fault(f"{self.place(row)}: {cause}")
            is_sound[row] = False
        return self.keeping(is_sound)

    def keeping(self, is_kept: Bools) -> Labels:
        """Only some of the objects."""
        if is_kept.all():
            return self
        rows, place = np.flatnonzero(is_kept), self.place
        return self.replace(objects=self.objects[rows], place=lambda row: place(int(rows[row])))

    def with_pictures(self, pictures: Sequence[Picture], numbers: Ints) -> Labels:
        """With each old picture's objects moved to the new one that `numbers` gives, or left out for -1."""
        objects = self.objects.replace(pictures=numbers.take(self.objects.pictures))
        return self.replace(pictures=pictures, objects=objects).keeping(objects.pictures >= 0)

    def selected(self, is_selected: Bools | None = None) -> Labels:
        """Only the pictures of the split: its own, or the one given."""
        is_selected = self.is_selected if is_selected is None else is_selected
        if is_selected is None:
            return self
        pictures = list(itertools.compress(self.pictures, is_selected))
        numbers = np.where(is_selected, np.cumsum(is_selected) - 1, -1)
        return self.with_pictures(pictures, numbers).replace(is_selected=None)

    def with_classes(self, classes: Sequence[Category], numbers: Ints) -> Labels:
        """Like `with_pictures`."""
        objects = self.objects.replace(labels=numbers.take(self.objects.labels))
        return self.replace(classes=classes, objects=objects).keeping(objects.labels >= 0)

    def place_of(self, column: Ints, number: int) -> str:
        """Where the first object of a picture or class is."""
        rows = np.flatnonzero(column == number)
        return self.place(int(rows[0])) if len(rows) else str(self.path)

    def rows_by_picture(self) -> list[list[int]]:
        rows: list[list[int]] = [[] for _ in self.pictures]
        for row, picture in enumerate(self.objects.pictures.tolist()):
            rows[picture].append(row)
        return rows


def join(path: Path, parts: Sequence[Labels]) -> Labels:
    """The labels of different pictures as one, in the first part's format."""
    if len(parts) == 1:
        return parts[0].replace(path=path)
    classes, labels = numbered(category for part in parts for category in part.classes)
    pictures, tables = [picture for part in parts for picture in part.pictures], []
    picture_count = class_count = 0
    for part in parts:
        table = part.objects
        tables.append(table.replace(pictures=table.pictures + picture_count, labels=labels[table.labels + class_count]))
        picture_count, class_count = picture_count + len(part.pictures), class_count + len(part.classes)
    columns = ([getattr(table, name) for table in tables] for name in Objects.__slots__)
    joined: list[Any] = [None if any(part is None for part in column) else np.concatenate(column) for column in columns]
    starts = [0, *itertools.accumulate(map(len, tables))]

    def place(row: int) -> str:
        index = bisect.bisect(starts, row) - 1
        return parts[index].place(row - starts[index])

    notes = tuple(note for part in parts for note in part.notes)
    return parts[0].replace(
        path=path, pictures=pictures, classes=classes, objects=Objects(*joined), place=place, notes=notes
    )


def numbered(keys: Iterable[Key]) -> tuple[list[Key], Ints]:
    """The distinct keys in the order that they come, and each key's place among them."""
    known: dict[Key, int] = {}
    numbers = np.array([known.setdefault(key, len(known)) for key in keys], np.int64)
    return list(known), numbers


def outline_column(outlines: Sequence[object]) -> NDArray[np.object_]:
    return np.fromiter(outlines, object, len(outlines))


def counted(count: int | np.integer[Any], noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some(names: Sequence[object], most: int = 5) -> str:
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


class Shape(NamedTuple):
    """One object, as the readers that go object by object give it."""

    place: str
    name: str
    corners: Corners
    kind: Kind = Kind.PLAIN
    score: float | None = None
    outline: object = None
    track: int = -1


def from_shapes(
    path: Path, format: str, pictures: Iterable[tuple[Picture, Sequence[Shape]]], names: Sequence[str] = ()
) -> Labels:
    """Labels from each picture's shapes. `names` are the classes that the file declares."""
    pairs = list(pictures)
    shapes = [shape for _, own in pairs for shape in own]
    places, used, corners, kinds, scores, outlines, tracks = zip(*shapes, strict=True) if shapes else [()] * 7
    if 0 < scores.count(None) < len(scores):
        raise LowhawkError(f"{places[scores.index(None)]}: has no score, though other objects have. Add it.")
    has_scores = None not in scores
    declared = [*names, *sorted(set(used))]
    classes, labels = numbered([*declared, *used])
    objects = Objects.of(
        xyxy=corners,
        pictures=np.repeat(np.arange(len(pairs)), [len(own) for _, own in pairs]),
        labels=labels[len(declared) :],
        scores=scores if has_scores else None,
    ).replace(kinds=np.array(kinds, np.uint8), masks=outline_column(outlines), tracks=np.array(tracks, np.int64))
    categories = [Category(name or None) for name in classes]
    return Labels(path, format, [picture for picture, _ in pairs], categories, objects, places.__getitem__, has_scores)


def read_each(
    files: Sequence[NamedFile], read: Callable[[NamedFile], tuple[Picture, list[Shape]]], on_fault: OnFault
) -> list[tuple[Picture, list[Shape]]]:
    """The pictures of label files, on all cores."""

    def tried(file: NamedFile) -> tuple[Picture, list[Shape]] | str:
        try:
            return read(file)
        except LowhawkError as error:
            return str(error)

    outcomes = map_shared(tried, files, 50)
    for message in (outcome for outcome in outcomes if isinstance(outcome, str)):
        on_fault(message)
    return [outcome for outcome in outcomes if not isinstance(outcome, str)]


def bounds(points: Sequence[float]) -> Corners:
    """The box around x, y, x, y and so on."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
