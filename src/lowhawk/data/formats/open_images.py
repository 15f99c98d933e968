"""Open Images: one CSV file, with corners as fractions of the picture."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lowhawk.data.cells import flag, numbers
from lowhawk.data.labels import Category, Labels, Picture, numbered
from lowhawk.data.names import has_picture_suffix
from lowhawk.data.tables import plain_heading, read_table
from lowhawk.errors import LowhawkError
from lowhawk.objects import Objects

_CORNERS = ("XMin", "YMin", "XMax", "YMax")
_NEEDED = ("ImageID", "LabelName", *_CORNERS)
_HIGHEST_FRACTION = 1.5


def is_header(cells: Sequence[str]) -> bool:
    return "imageid" in map(plain_heading, cells)


def read_open_images(path: Path) -> Labels:
    layout = f"It needs {', '.join(_NEEDED)}."
    table = read_table(path, is_header, layout)
    if missing := [name for name in _NEEDED if not table.find(name)]:
        raise LowhawkError(f"{path}: has no {missing[0]} column. {layout}")
    place = table.place

    def column(name: str) -> list[str]:
        return table.column(table.find(name))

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
