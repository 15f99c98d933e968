"""What commands print, and how they end."""

from __future__ import annotations

import dataclasses
import json
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

import typer

SOME_SKIPPED, REFUSED = 1, 2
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
        print(json.dumps(dataclasses.asdict(summary), default=os.fspath))
    else:
        rows = {**rows, "Skipped": f"{len(skipped)}, named above"} if skipped else rows
        width = max(map(len, rows))
        lines = [f"{label:{width}}  {value}" for label, value in rows.items()]
        print(*map(plain, [*lines, "", *remarks] if remarks else lines), sep="\n")
    if skipped:
        raise typer.Exit(SOME_SKIPPED)
