"""Writing results: a COCO results list whose records also name their file and class."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

import msgspec

from lowhawk.files import atomic_writer


class Record(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One box. `bbox` is left, top, width and height in pixels, and `time` is in seconds."""

    image_id: int | str | None = None
    file_name: str | None = None
    frame: int | None = None
    time: float | None = None
    category_id: int | str | None = None
    category_name: str | None = None
    bbox: tuple[float, float, float, float]
    score: float


def write_results(path: Path, records: Iterable[Record]) -> int:
    """Write records as they come, one to a line, and return their number. `path` changes only at the end."""
    count = 0
    with atomic_writer(path) as file:
        file.write(b"[")
        for count, record in enumerate(records, 1):
            # The standard encoder escapes file names that are not valid Unicode, which msgspec refuses.
            file.write((b",\n" if count > 1 else b"\n") + json.dumps(msgspec.to_builtins(record)).encode())
        file.write(b"\n]\n")
    return count
