"""Tables of text, and CSV files."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from lowhawk.files import atomic_writer


class Table(NamedTuple):
    """The first column holds each row's name, and the rest figures. A row may be short, and `headings` empty."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    remark: str = ""


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def span(interval: tuple[float, float] | None, sign: str = "") -> str:
    return "-" if interval is None else " to ".join(f"{end:{sign}.4f}" for end in interval)


def amount(value: float | None) -> str:
    """Three figures or more, without an exponent for the large."""
    return "-" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe first. None is an empty cell."""
    with atomic_writer(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([f"'{cell}" if _is_formula(cell) else cell for cell in row] for row in rows)
        text.detach()


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and (cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(("\t", "\r")))


def engine_text(backend: str, precision: str | None, int8_speedup: float | None) -> str:
    ratio = f" (int8 is {int8_speedup:.1f}x as fast as float here)" if int8_speedup else ""
    return f"{backend} in {precision}{ratio}" if precision else backend
