"""The report of `fpga`."""

from __future__ import annotations

from pathlib import Path

from lowhawk.fpga.summary import FpgaSummary, lines, tables
from lowhawk.pages.page import write_page


def write_report(path: Path, name: str, summary: FpgaSummary) -> None:
    mismatch = summary.verification and summary.verification.mismatch
    values = {"lines": [*lines(summary), *([mismatch] if mismatch else [])], "tables": tables(summary)}
    write_page(path, Path(__file__).with_name("report.html"), title=f"{name} on the {summary.board}", **values)
