"""MOT labels: one text file for each video, with a row for each box."""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from lowhawk.boxes import Corners
from lowhawk.data.annotation import Annotation, checked_box, number
from lowhawk.errors import LowhawkError
from lowhawk.files import read_bytes

MAX_FILE_MB = 200
_FIELDS = ("frame", "id", "left", "top", "width", "height", "flag")
_HEADER = re.compile(r"frame\w* \w*id (bb_)?(left|x1?) (bb_)?(top|y1?) (bb_)?w(idth)? (bb_)?h(eight)?\b", re.I)
_LAYOUT = "Each row must start with frame, id, left, top, width, height."


def read_mot(path: Path) -> dict[int, Annotation]:
    """Annotations by frame number, from 1. Rows flagged 0 don't count."""
    boxes: dict[int, list[Corners]] = defaultdict(list)
    for line, cells in _rows(path):
        place = f"{path}, line {line}"
        if len(cells) < 6:
            raise LowhawkError(f"{place}: has {len(cells)} of 6 values. {_LAYOUT}")
        if _HEADER.match(" ".join(cell.replace(" ", "_") for cell in cells)):
            continue
        if cells[0][:1].isalpha():
            raise LowhawkError(f"{place}: starts with {cells[0][:40]!r}. {_LAYOUT}")
        frame, left, top, width, height = (number(cells[at], place, _FIELDS[at]) for at in (0, 2, 3, 4, 5))
        if frame < 1 or not frame.is_integer():
            raise LowhawkError(f"{place}: frame is {frame:g}. Frames are whole numbers that count from 1.")
        if len(cells) == 6 or not cells[6] or number(cells[6], place, "flag") != 0:
            x, y = left - 1, top - 1  # MOTChallenge numbers the top left pixel (1, 1).
            boxes[int(frame)].append(checked_box((x, y, x + width, y + height), place))
    if not boxes:
        raise LowhawkError(f"{path}: holds no boxes. {_LAYOUT}")
    return {frame: Annotation(path, tuple(boxes[frame]), ("",) * len(boxes[frame])) for frame in sorted(boxes)}


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells, without blank lines, comments and a spreadsheet's `sep=` line."""
    try:
        text = read_bytes(path, MAX_FILE_MB).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LowhawkError(f"{path}: is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
    for line_number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line.strip(',;\t" ') or line.startswith(("#", "sep=")):
            continue
        delimiter = next((mark for mark in ";\t|," if mark in line), " ")
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise LowhawkError(f"{path}, line {line_number}: {error}. {_LAYOUT}") from error
        yield line_number, [cell.strip() for cell in cells]
