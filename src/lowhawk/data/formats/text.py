"""Folders with a text file for each picture: YOLO's fractions, or `class [score] four numbers` in pixels."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowhawk.boxes import Floats
from lowhawk.data.cells import numbers, parse_number, plain_table, read_rows, read_text
from lowhawk.data.class_names import names_file
from lowhawk.data.labels import Category, Labels, Picture, bounds, numbered, outline_column
from lowhawk.data.names import output_stems, picture_name
from lowhawk.errors import LowhawkError, check_choice
from lowhawk.media.listing import NamedFile
from lowhawk.objects import Ints, Kind, Objects

BOX_FORMATS = ("xywh", "xyxy", "yolo")
_LAYOUT = "Each row must be a class, a score for results, and four numbers."
_HIGHEST_FRACTION, _LOWEST_PIXELS = 2.0, 8.0  # A stray detection can be larger than its picture.
_SLACK = 0.02  # How far rounding and loose drawing take a box past its picture's edge.
_COCO_POSE_WIDTHS = (55, 56)
_FEW = 0.2  # The share of rows that may go against a layout by mistake.


@dataclass(frozen=True, slots=True)
class TextLayout:
    """What the numbers mean, where the content can't tell.

    Attributes:
        box_format: One of `BOX_FORMATS`. Unless `is_binding`, content that is clearly otherwise wins.
        keypoints: How many follow each YOLO box. Without any, a long row is a polygon.
    """

    box_format: str | None = None
    is_binding: bool = True
    score_column: str | None = None
    keypoints: int = 0

    def __post_init__(self) -> None:
        check_choice("--box-format", self.box_format or "yolo", BOX_FORMATS)
        check_choice("--score-column", self.score_column or "last", ("second", "last"))

    def with_keypoints(self, count: int) -> TextLayout:
        return replace(self, keypoints=count or self.keypoints)


def read_text_folder(path: Path, files: Sequence[NamedFile], layout: TextLayout, *, is_truth: bool) -> Labels:
    pictures = [Picture(picture_name(file.name), file.path) for file in files]
    if devkit := next((file for file in files if re.search(r"(^|/)comp\d_.*det_", file.name)), None):
        raise LowhawkError(f"{devkit.path}: is VOC's file for a class. Give a file for each picture, or COCO results.")
    rows = _plain_rows(pictures) or _any_rows(pictures, layout)
    table, width = rows.table, rows.table.shape[1]
    if rows.outlines is not None:
        layout = replace(layout, box_format="yolo", score_column="last")

    def place(row: int) -> str:
        return f"{pictures[rows.owners[row]].origin}, line {rows.lines[row]}"

    scores = None
    if width == 5:
        is_last = _score_column(path, table, layout) == "last"
        table, scores = (table[:, :4], table[:, 4]) if is_last else (table[:, 1:], table[:, 0])
    box_format = _box_format(path, table, layout, place, is_truth) if len(table) else "xyxy"
    if box_format == "yolo":
        table = np.hstack([table[:, :2] - table[:, 2:] / 2, table[:, 2:]])
    objects = Objects.of(
        xyxy=table if box_format == "xyxy" else None,
        xywh=None if box_format == "xyxy" else table,
        pictures=rows.owners,
        labels=rows.labels,
        scores=scores,
    ).replace(masks=rows.outlines)
    is_yolo = box_format == "yolo"
    return Labels(
        path,
        "yolo" if is_yolo else "text",
        pictures,
        rows.classes,
        objects,
        place,
        width == 5,
        is_yolo,
        keypoints=layout.keypoints,
    )


class _Rows(NamedTuple):
    """The rows of all files: each one's picture, line, class, and four or five numbers."""

    owners: Ints
    lines: Ints
    classes: list[Category]
    labels: Ints
    table: Floats
    outlines: NDArray[np.object_] | None = None


def _plain_rows(pictures: Sequence[Picture]) -> _Rows | None:
    """Quickly, if the files hold nothing but boxes with numbered classes."""
    texts = [read_text(picture.origin).rstrip().splitlines() for picture in pictures]
    table = plain_table([line for lines in texts for line in lines], None)
    if table is None or table.shape[1] not in (5, 6) or (table[:, 0] % 1).any():
        return None
    ids, labels = np.unique(table[:, 0], return_inverse=True)
    owners = np.repeat(np.arange(len(texts)), list(map(len, texts)))
    lines = np.arange(len(owners)) - owners.searchsorted(owners) + 1
    return _Rows(owners, lines, [Category(id=int(number)) for number in ids], labels, table[:, 1:])


def _any_rows(pictures: Sequence[Picture], layout: TextLayout) -> _Rows:
    rows = [(index, *row) for index, picture in enumerate(pictures) for row in _rows(picture.origin)]
    owners, lines, names, cells = zip(*rows, strict=True) if rows else [()] * 4

    def place(row: int) -> str:
        return f"{pictures[owners[row]].origin}, line {lines[row]}"

    outlines = None
    if any(len(own) > 5 for own in cells):
        if not layout.keypoints and _are_poses(cells):
            raise LowhawkError(
                f"{place(0)}: seems to be a box with keypoints. Give --names a data.yaml with kpt_shape."
            )
        cells, polygons = zip(*(_long_row(own, layout, place(row)) for row, own in enumerate(cells)), strict=True)
        outlines = outline_column(polygons)
    width = len(cells[0]) if rows else 4
    for row in (row for row, own in enumerate(cells) if len(own) != width):
        raise LowhawkError(f"{place(row)}: has {len(cells[row])} numbers, but {place(0)} has {width}. {_LAYOUT}")
    table = numbers([cell for own in cells for cell in own], [f"number {at + 1}" for at in range(width)], place)
    texts, places = numbered(names)
    classes, labels = numbered(map(_category, texts))
    return _Rows(np.array(owners, np.int64), np.array(lines, np.int64), classes, labels[places], table, outlines)


def _rows(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each row's line, its class, which may have spaces, and its numbers as text."""
    for line, cells in read_rows(path):
        start = 1
        if len(cells) < 5 or not all(cells) or " " in cells[-2] or not cells[1][-1].isdigit():
            cells = " ".join(cells).split()
            while start < len(cells) and cells[0][0].isalpha() and _is_word(cells[start]):
                start += 1
        if len(cells) < start + 4:
            raise LowhawkError(f"{path}, line {line}: has {len(cells) - start} numbers after its class. {_LAYOUT}")
        yield line, cells[0] if start == 1 else " ".join(cells[:start]), cells[start:]


def _is_word(cell: str) -> bool:
    return math.isnan(parse_number(cell)) and not cell[0].isdigit() and cell.lower() != "nan"


def _category(text: str) -> Category:
    value = parse_number(text)
    return Category(id=int(value)) if value.is_integer() else Category(text)


def _are_poses(rows: Sequence[list[str]]) -> bool:
    """Unlike polygons, poses all have the same length, and lie in the box that their first numbers give."""
    width = len(rows[0])
    if width < 10 or any(len(row) != width for row in rows) or (len(rows) < 3 and width not in _COCO_POSE_WIDTHS):
        return False
    table = np.array([list(map(parse_number, row)) for row in rows[:100]])
    for size in (2, 3):
        points = table[:, 4 : 4 + (width - 4) // size * size].reshape(len(table), -1, size)[..., :2]
        is_inside = (abs(points - table[:, None, :2]) <= 0.6 * table[:, None, 2:4]) | (points == 0)
        if (width - 4) % size < 2 and is_inside.all(2).mean() > 1 - _FEW and _overhang(table[:, :4]) <= _FEW:
            return True
    return False


def _long_row(cells: list[str], layout: TextLayout, place: str) -> tuple[list[str], object]:
    """A row of an Ultralytics folder with polygons or poses, as a box row, and its outline."""
    if len(cells) <= 5:
        return cells, None
    if layout.keypoints:
        for extra in (len(cells) - 4 - size * layout.keypoints for size in (3, 2)):
            if extra in (0, 1):
                return cells[:4] + cells[len(cells) - extra :], None
        raise LowhawkError(f"{place}: has {len(cells)} numbers, which are no box with {layout.keypoints} keypoints.")
    values = numbers(cells, ["a number"], lambda _: place)[:, 0].tolist()
    if max(map(abs, values)) >= _HIGHEST_FRACTION:
        raise LowhawkError(f"{place}: has {len(cells)} numbers, which are no polygon in fractions. {_LAYOUT}")
    points = values[: len(values) // 2 * 2]
    x1, y1, x2, y2 = bounds(points)
    return [*map(repr, ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)), *cells[len(points) :]], [points]


def _overhang(table: Floats) -> float:
    """The share of YOLO boxes that leave their picture."""
    return float((abs(table[:, :2] - 0.5) + table[:, 2:] / 2 > 0.5 + _SLACK).any(1).mean())


def _score_column(path: Path, table: Floats, layout: TextLayout) -> str:
    """Most tools write the score after the class, and Ultralytics writes it last."""
    if layout.score_column:
        return layout.score_column
    is_fraction = np.median(abs(table), 0) <= 1
    if (abs(table[:, :4]) <= 1).all() and table[:, 4].max() > 1 and not (table[:, 4] % 1).any():
        raise LowhawkError(f"{path}: its rows end in track ids, and have no scores. Save them without tracking.")
    if not is_fraction.all():
        return "last" if (abs(table[:, 4]) <= 1).all() and abs(table[:, 0]).max() > 1 else "second"
    second, last = _overhang(table[:, 1:]), _overhang(table[:, :4])
    if min(second, last) <= _FEW and max(second, last) > 3 * min(second, last):
        return "second" if second < last else "last"
    raise LowhawkError(
        f"{path}: its rows fit both `class score x y w h` and `class x y w h score`. "
        "Give --score-column second or last."
    )


def _box_format(path: Path, table: Floats, layout: TextLayout, place: Callable[[int], str], is_truth: bool) -> str:
    given, is_pixels = layout.box_format, abs(table).max(1) >= _HIGHEST_FRACTION
    other_option = "--truth-box-format" if is_truth else "--box-format"
    if is_pixels.mean() < 0.5:
        if (is_pixels := abs(table).max(1) >= _LOWEST_PIXELS).any():
            raise LowhawkError(
                f"{place(int(is_pixels.argmax()))}: is in pixels, but most rows are fractions. Correct it."
            )
        if layout.is_binding and given not in (None, "yolo"):
            raise LowhawkError(
                f"{path}: holds fractions of the picture, but {given} is pixels. Give {other_option} yolo."
            )
        if given != "yolo" and _overhang(table) > _FEW:
            raise LowhawkError(
                f"{path}: holds fractions, but read as YOLO's centre and size, many boxes leave their picture. "
                f"Convert them, or give {other_option} yolo if that is right."
            )
        return "yolo"
    if given == "yolo" and layout.is_binding:
        raise LowhawkError(
            f"{place(int(is_pixels.argmax()))}: is in pixels, but yolo is fractions. Check {other_option}."
        )
    if (given is None or not layout.is_binding) and (table[:, 2:] < table[:, :2]).any(1).mean() > _FEW:
        return "xywh"
    if given in ("xywh", "xyxy"):
        return given
    raise LowhawkError(
        f"{path}: its four numbers could be left, top, width and height, or two corners. Give --box-format xywh or xyxy"
        + (", or --truth-box-format if the results are otherwise." if is_truth else ".")
    )


def write_yolo(labels: Labels) -> dict[str, bytes]:
    """Ultralytics' layout, from labels in fractions. YOLO has no flags, so only what can be found is written."""
    objects, files = labels.objects, {"classes.txt": names_file(labels.classes)}
    sides = objects.xyxy[:, 2:] - objects.xyxy[:, :2]
    table = np.hstack([objects.xyxy[:, :2] + sides / 2, sides, objects.scores[:, None]])[:, : 4 + labels.has_scores]
    layout, is_kept = "%d" + " %.9g" * table.shape[1] + "\n", (objects.kinds <= Kind.DIFFICULT).tolist()
    lines = [layout % row for row in zip(objects.labels.tolist(), *table.T.tolist(), strict=True)]
    for stem, rows in zip(output_stems(labels), labels.rows_by_picture(), strict=True):
        content = "".join(lines[row] for row in rows if is_kept[row])
        files[f"labels/{stem.removeprefix('images/')}.txt"] = content.encode()
    return files
