"""Open Images: one CSV file, with corners as fractions of the picture."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lowhawk.data.cells import flag, numbers, read_rows
from lowhawk.data.labels import Category, Labels, Picture, numbered
from lowhawk.data.names import has_picture_suffix
from lowhawk.errors import LowhawkError
from lowhawk.objects import Objects

_CORNERS = ("XMin", "YMin", "XMax", "YMax")
_NEEDED = ("ImageID", "LabelName", *_CORNERS)
_HIGHEST_FRACTION = 1.5


def is_header(cells: Sequence[str]) -> bool:
    return "imageid" in map(_plain, cells)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()


def read_open_images(path: Path) -> Labels:
    rows = read_rows(path)
    header = next(cells for _, cells in rows if is_header(cells))
    headings = list(map(_plain, header))
    for name in _NEEDED:
        if (count := headings.count(_plain(name))) != 1:
            raise LowhawkError(f"{path}: has {count} {name} columns. It needs one each of {', '.join(_NEEDED)}.")
    needed, table, lines = max(headings.index(_plain(name)) for name in _NEEDED), [], []
    for line, cells in rows:
        if len(cells) <= needed or any(cells[len(header) :]):
            raise LowhawkError(
                f"{path}, line {line}: has {len(cells)} values under {len(header)} headings. "
                "Put any value that holds a comma in quotes."
            )
        if cells != header:
            table.append(cells + [""] * (len(header) - len(cells)))
            lines.append(line)

    def place(row: int) -> str:
        return f"{path}, line {lines[row]}"

    def column(name: str) -> list[str]:
        at = headings.index(_plain(name)) if _plain(name) in headings else None
        return [""] * len(table) if at is None else [cells[at] for cells in table]

    for name in _NEEDED[:2]:
        if "" in (cells := column(name)):
            raise LowhawkError(f"{place(cells.index(''))}: {name} is missing. Add it.")
    corners = np.hstack([numbers(column(name), [name], place) for name in _CORNERS])
    if corners.max(initial=0) > _HIGHEST_FRACTION:
        raise LowhawkError(
            f"{place(int(corners.max(1).argmax()))}: has a corner above 1. Give fractions of the picture."
        )
    score = next((name for name in ("Score", "Confidence") if any(column(name))), None)
    (ids, pictures), (names, labels) = numbered(column("ImageID")), numbered(column("LabelName"))
    objects = Objects.of(
        xyxy=corners,
        pictures=pictures,
        labels=labels,
        scores=score and numbers(column(score), [score], place)[:, 0],
        crowd=[cell != "0" and flag(cell, place(row), "IsGroupOf") for row, cell in enumerate(column("IsGroupOf"))],
    )
    named = [Picture(name if has_picture_suffix(name) else f"{name}.jpg", path) for name in ids]
    has_scores = score is not None and bool((objects.scores != 1).any())
    classes = [Category(name) for name in names]
    return Labels(path, "open-images", named, classes, objects, place, has_scores, is_relative=True)
