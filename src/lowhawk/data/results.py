"""Writing results: a COCO results list, or JSON lines, whose records also name their file and class."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from lowhawk.files import atomic_writer, growing_file

LINES_SUFFIX = ".jsonl"
STANDARD_OUTPUT = Path("-")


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


@contextmanager
def result_writer(path: Path, *, is_live: bool = False) -> Iterator[Callable[[Sequence[Record]], None]]:
    """A function that writes one frame's records, one to a line.

    JSON lines can be read as they come. So can the list of a live source, which is whole after every
    frame. Any other list takes the place of `path` only at the end.
    """
    is_list = path != STANDARD_OUTPUT and path.suffix.lower() != LINES_SUFFIX
    count = 0

    def write(records: Sequence[Record]) -> None:
        nonlocal count
        if not records:
            return
        if not is_list:
            file.write(b"\n".join([*map(_encoded, records), b""]))
            file.flush()
            return
        file.write((b",\n" if count else b"\n") + b",\n".join(map(_encoded, records)))
        count += len(records)
        close_for_now()

    def close_for_now() -> None:
        if is_live and file.seekable():
            file.seek(file.write(_END) * -1, 1)
            file.flush()

    if path == STANDARD_OUTPUT:
        file = sys.stdout.buffer
        yield write
        return
    with atomic_writer(path) if is_list and not is_live else growing_file(path, keep_earlier=is_live) as file:
        if is_list:
            file.write(b"[")
            close_for_now()
        yield write
        if is_list:
            file.write(_END)


_END = b"\n]\n"


def _encoded(record: Record) -> bytes:
    try:
        return msgspec.json.encode(record)
    except UnicodeEncodeError:  # A file's name need not be valid Unicode. The standard encoder escapes it.
        return json.dumps(msgspec.to_builtins(record)).encode()
