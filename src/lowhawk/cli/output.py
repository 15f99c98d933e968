"""What commands print, and how they end."""

from __future__ import annotations

import dataclasses
import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lowhawk.pages.table import Table

SOME_SKIPPED, REFUSED, INTERRUPTED = 1, 2, 130
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Text whose control characters, which a file's name may hold, can't drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def tell(message: str) -> None:
    print(plain(message), file=sys.stderr)


def finish(summary: Any, as_json: bool, rows: Mapping[str, str], *remarks: str) -> None:
    """Print a job's summary as JSON or as labelled rows, and exit with 1 if it skipped any input."""
    skipped = getattr(summary, "skipped", ())
    if as_json:
        print_json(summary)
    else:
        rows = {**rows, "Skipped": f"{len(skipped)}, named above"} if skipped else rows
        width = max(map(len, rows))
        lines = [f"{label:{width}}  {value}" for label, value in rows.items()]
        print(*map(plain, [*lines, "", *remarks] if remarks else lines), sep="\n")
    exit_if_skipped(summary)


def exit_if_skipped(summary: Any) -> None:
    if getattr(summary, "skipped", ()):
        sys.exit(SOME_SKIPPED)


def written(*paths: object) -> list[str]:
    return [f"Wrote {path}." for path in paths if path]


def print_json(summary: Any) -> None:
    print(json.dumps(summary, default=_as_json))


def _as_json(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return os.fspath(value)


def print_tables(heading: str, tables: Iterable[Table], *remarks: str) -> None:
    lines = [heading] if heading else []
    for table in tables:
        rows = [[plain(cell) for cell in row] for row in ([table.headings] if table.headings else []) + [*table.rows]]
        widths = [max(len(row[at]) for row in rows if at < len(row)) for at in range(max(map(len, rows)))]
        lines += ["", table.title] if lines else [table.title]
        for name, *cells in rows:
            figures = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=False))
            lines.append("  ".join(["", name.ljust(widths[0]), *figures]))
        lines += [f"  {table.remark}"] if table.remark else []
    print(*map(plain, [*lines, "", *remarks] if remarks else lines), sep="\n")
