"""Rows and numbers in text, as people and spreadsheets write them."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.errors import LowhawkError
from lowhawk.files import open_within, read_bytes

MAX_FILE_MB = 200
Piece = tuple[int, list[str]]
"""The number of a first line, and that line with some that follow."""
_PIECE_BYTES = 1 << 18
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPS = r"(?<![\d.,])[1-9]\d{0,2}(%s\d{3})+(?!\d)"
_FLAGS = {"": False, "0": False, "-1": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
_QUOTED = re.compile(r'"[^"]*"')
_SPACED_DECIMAL_COMMAS = re.compile(r"([^\s,]+(,\d+)?\s+){4,}[^\s,]+(,\d+)?")


def read_text(path: Path) -> str:
    try:
        text = read_bytes(path, MAX_FILE_MB).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LowhawkError(f"{path}: is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
    if "\0" in text:
        raise LowhawkError(f"{path}: is not UTF-8 text (it holds zero bytes). Save it as UTF-8.")
    return text


def read_pieces(path: Path, limit_mb: int) -> Iterator[Piece]:
    """A long file's lines, some thousands at a time."""
    first = 1
    with open_within(path, limit_mb) as file, io.TextIOWrapper(file, "utf-8-sig", "replace") as text:
        while lines := text.readlines(_PIECE_BYTES):
            if "\0" in (whole := "".join(lines)) or "\ufffd" in whole:
                raise LowhawkError(f"{path}: is not UTF-8 text. Save it as UTF-8.")
            yield first, (lines := whole.splitlines())
            first += len(lines)


def read_lines(path: Path, piece: Piece | None = None) -> Iterator[tuple[int, str]]:
    """Each line and its number, without blank lines, comments and a spreadsheet's `sep=` line."""
    first, lines = piece or (1, read_text(path).splitlines())
    for line_number, line in enumerate(lines, first):
        if (bare := line.strip()).strip(',;\t" \x1a') and not bare.startswith(("#", "sep=")):
            yield line_number, line


def read_rows(path: Path, piece: Piece | None = None) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and cells, parted by semicolons, tabs, bars, commas or spaces."""
    for line_number, line in read_lines(path, piece):
        bare = (_QUOTED.sub("x", line) if '"' in line else line).strip()
        delimiter = ";" if ";" in bare else "\t" if "\t" in bare else "|" if "|" in bare else ","
        if delimiter == "," and ("," not in bare or _SPACED_DECIMAL_COMMAS.fullmatch(bare)):
            delimiter = " "
        if '"' not in line:
            cells = line.split(None if delimiter == " " else delimiter)
        else:
            try:
                cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise LowhawkError(f"{path}, line {line_number}: {error}. Check its quotes.") from error
        yield line_number, cells if delimiter == " " else [cell.strip() for cell in cells]


def plain_table(lines: Sequence[str], delimiter: str | None) -> Floats | None:
    """Lines that each hold the same count of finite numbers, by NumPy's parser. None for anything else."""
    if not lines or not lines[0].strip():
        return None
    try:
        table = np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2)
    except ValueError:
        return None
    return table if len(table) == len(lines) and np.isfinite(table).all() else None


def parse_number(text: str) -> float:
    """A number with a decimal point or a decimal comma, or NaN. So is 1,234, which has two readings."""
    try:
        return float(text)
    except ValueError:
        if "," not in text or _THOUSANDS_OR_DECIMAL.fullmatch(text.strip()):
            return math.nan
        return parse_number(text.replace(",", "."))


def number(text: str | None, place: str, field: str) -> float:
    if text is None or not text.strip():
        raise LowhawkError(f"{place}: {field} is missing. Add it.")
    if not math.isfinite(value := parse_number(text)):
        raise LowhawkError(f"{place}: {field} is {text.strip()[:40]!r}. Write a plain number, such as 12.5.")
    return value


def numbers(cells: Sequence[str], fields: Sequence[str], place: Callable[[int], str]) -> Floats:
    """(rows, fields) finite numbers, from the cells of all rows end to end."""
    try:
        values = np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        values = np.fromiter(map(parse_number, _with_points(cells)), np.float64, len(cells))
    for at in np.flatnonzero(~np.isfinite(values))[:1].tolist():
        number(cells[at], place(at // len(fields)), fields[at % len(fields)])
    return values.reshape(-1, len(fields))


def _with_points(cells: Sequence[str]) -> Sequence[str]:
    """One plain decimal comma or point settles how to read the 1,234s and 1.234s beside it."""
    plain = [cell for cell in cells if not _GROUPED.fullmatch(cell) and not math.isnan(parse_number(cell))]
    has_commas, has_points = (any(mark in cell for cell in plain) for mark in ",.")
    if has_commas and not has_points:
        return [re.sub(_GROUPS % r"[.\s]", _joined, cell).replace(",", ".") for cell in cells]
    return [re.sub(_GROUPS % r"[,\s]", _joined, cell) for cell in cells] if has_points and not has_commas else cells


def _joined(groups: re.Match[str]) -> str:
    return re.sub(r"\D", "", groups[0])


def flag(text: str | None, place: str, field: str) -> bool:
    """Yes or no. Missing, and Open Images' -1 for unknown, are no."""
    if (value := _FLAGS.get((text or "").strip().lower().removesuffix(".0"))) is None:
        raise LowhawkError(f"{place}: {field} is {(text or '').strip()[:40]!r}. Write 0 or 1.")
    return value


def stated_size(width: object, height: object, place: str) -> tuple[int, int] | None:
    """A picture's size. Some editors write 0, or nothing, for one that they don't know."""
    texts = ("" if side is None else str(side).strip() for side in (width, height))
    across, down = (round(number(text, place, "the picture's size")) if text else 0 for text in texts)
    return (across, down) if across > 0 and down > 0 else None
