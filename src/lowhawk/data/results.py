"""Result files: a COCO results list whose records also name their file and class."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from pathlib import Path

import msgspec

from lowhawk.errors import LowhawkError
from lowhawk.files import atomic_writer, read_bytes

MAX_FILE_MB = 1000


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


def read_results(path: Path) -> list[Record]:
    remedy = "Give a JSON list of records with file_name, bbox and score, as `lowhawk detect` writes."
    try:
        items = json.loads(read_bytes(path, MAX_FILE_MB))
    except (ValueError, RecursionError) as error:
        raise LowhawkError(f"{path}: is not valid JSON ({error}). {remedy}") from error
    if not isinstance(items, list):
        raise LowhawkError(f"{path}: holds no list. {remedy}")
    return [_checked(item, f"{path}, record {index}", remedy) for index, item in enumerate(items, 1)]


def _checked(item: object, place: str, remedy: str) -> Record:
    try:
        record = msgspec.convert(item, Record, strict=False)
    except msgspec.ValidationError as error:
        raise LowhawkError(f"{place}: {error}. {remedy}") from error
    if record.file_name is None and record.image_id is None:
        raise LowhawkError(f"{place}: names no picture. {remedy}")
    if not all(map(math.isfinite, (*record.bbox, record.score))):
        raise LowhawkError(f"{place}: bbox {list(record.bbox)} and score {record.score} must be finite. Correct it.")
    if min(record.bbox[2:]) < 0:
        raise LowhawkError(f"{place}: bbox {list(record.bbox)} has a negative side. Give left, top, width, height.")
    return record
