"""CSV files with headings, as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lowhawk.data.cells import read_text
from lowhawk.errors import LowhawkError

_MOST_TITLE_LINES = 50


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower().replace("\u00b5", "u")


@dataclass(frozen=True, slots=True)
class HeadedTable:
    """Rows of text, each as long as the headings, with the line that each starts on."""

    path: Path
    headings: list[str]
    rows: list[list[str]]
    lines: list[int]

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def find(self, *names: str) -> str | None:
        """The heading that is one of these names, whatever its letter case and punctuation."""
        found = [heading for heading in self.headings if plain_heading(heading) in map(plain_heading, names)]
        if len(found) > 1:
            raise LowhawkError(f"{self.path}: both {found[0]!r} and {found[1]!r} could be its {names[0]}. Keep one.")
        return found[0] if found else None

    def column(self, heading: str | None) -> list[str]:
        """The cells under a heading, or blanks for None."""
        at = None if heading is None else self.headings.index(heading)
        return [""] * len(self.rows) if at is None else [cells[at] for cells in self.rows]


def read_table(
    path: Path, is_header: Callable[[Sequence[str]], bool], layout: str, text: str | None = None
) -> HeadedTable:
    """The rows under the first line that `is_header`, whose delimiter they share. `layout` is the remedy for none."""
    lines = io.StringIO(read_text(path) if text is None else text, newline="")
    try:
        for start in range(1, _MOST_TITLE_LINES):
            line = lines.readline()
            readings = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in ",;\t|"}
            mark = max(readings, key=lambda mark: len(readings[mark]))
            if len(readings[mark]) > 1 and is_header(headings := [cell.strip() for cell in readings[mark]]):
                return _rows(HeadedTable(path, headings, [], []), lines, mark, start)
    except csv.Error as error:
        raise LowhawkError(f"{path}: {error}. Check its quotes.") from error
    raise LowhawkError(f"{path}: has no line of headings. {layout}")


def _rows(table: HeadedTable, lines: io.StringIO, mark: str, start: int) -> HeadedTable:
    reader, width, line = csv.reader(lines, delimiter=mark, skipinitialspace=True), len(table.headings), start + 1
    for raw in reader:
        cells = [cell.strip().strip("\x1a") for cell in raw]
        is_comment = len(cells) > 0 and cells[0].startswith("#") and not any(cells[1:])
        if any(cells[width:]):
            raise LowhawkError(
                f"{table.path}, line {line}: has {len(cells)} values under {width} headings. "
                "Put any value that holds a comma in quotes."
            )
        if any(cells) and not is_comment and cells != table.headings:
            table.rows.append(cells[:width] + [""] * (width - len(cells)))
            table.lines.append(line)
        line = start + reader.line_num + 1
    return table
