"""COCO's JSON as packed columns. Nothing here needs NumPy, so parsing can start while that is imported."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from lowhawk.data.documents import MAX_JSON_MB, first_bytes, read_json
from lowhawk.errors import LowhawkError
from lowhawk.files import open_within, read_bytes
from lowhawk.forks import SharedMap

Id = int | str | None
IGNORE, CROWD = 1, 2
BOX_BYTES = 37
"""A box in MessagePack: a header, and for each side a tag and a big-endian double."""

_PIECE_BYTES, _WINDOW_BYTES = 1 << 18, 1 << 13
_MARKER = "lowhawk cut here"
_OF_AN_ENTRY = re.compile(rb'"(bbox|segmentation)"')
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,(?=\s*\{)")
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)


class _Entry(msgspec.Struct, gc=False):
    """An annotation or a result."""

    image_id: Id = None
    category_id: Id = None
    bbox: tuple[float, float, float, float] = (math.nan,) * 4
    score: float | None = math.nan
    area: float | None = math.nan
    iscrowd: bool | int | None = 0
    ignore: bool | int | None = 0
    file_name: str | None = None
    frame: int | None = None
    category_name: str | None = None


class _UnnamedEntry(_Entry):
    """The usual kind, which is quicker to take apart."""

    file_name: None = None
    frame: None = None
    category_name: None = None


class _MaskEntry(_Entry):
    segmentation: Any = None


class Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str | None = None
    im_name: str | None = None  # CityPersons
    filename: str | None = None
    width: float | None = None
    height: float | None = None
    frame: int | None = None


class Class(msgspec.Struct):
    id: int | str
    name: int | str | None = None


Entry = TypeVar("Entry", bound=_Entry)


class _Document(msgspec.Struct, Generic[Entry]):
    annotations: list[Entry]
    images: list[Image] | None = None
    categories: list[Class] | None = None


class Keys(NamedTuple):
    """Pictures or classes as 64-bit numbers: their ids, or else places in `table`."""

    numbers: bytes
    table: list[Any] | None = None


class Piece(NamedTuple):
    """Some entries, column by column. A bare list has no areas or flags, and outlines are there if asked for."""

    pictures: Keys
    classes: Keys
    boxes: bytes
    scores: bytes
    areas: bytes = b""
    flags: bytes = b""
    outlines: Sequence[object] = ()


class Content(NamedTuple):
    pieces: list[Piece]
    is_list: bool
    images: list[Image] | None = None
    classes: list[Class] | None = None


@contextlib.contextmanager
def parsing(path: Path, *, masks: bool) -> Iterator[Callable[[], Content]]:
    """Start on a long file on other cores. Call the result to get its content.

    The entries are cut into short lists, which stay in the cache. What is left, the start and the end with a marker
    between them, is the shell. A cut is a guess, but a safe one: unless all are between entries, a part fails to
    parse or the marker turns up elsewhere, and the file is read whole.
    """
    kinds = (_MaskEntry,) if masks else (_UnnamedEntry, _Entry)
    try:
        start = first_bytes(path)[:1] if path.is_file() and path.suffix.lower() != ".jsonl" else b""
        cuts = _cuts(path) if start in (b"[", b"{") else []
    except LowhawkError:  # It comes again, in its turn.
        start, cuts = b"", []
    container = list if start == b"[" else _Document

    def read_between(span: tuple[int, int]) -> Piece:
        text = _read(path, span[0] + 1, span[1]).join([b"[", b"]"])
        return _piece(_decoded(text, list, kinds), container is list)

    def from_parts() -> Content:
        text = b"".join(
            [_read(path, 0, cuts[0]), b',{"image_id":"%s"}' % _MARKER.encode(), _read(path, cuts[-1], None)]
        )
        shell = _decoded(text, container, kinds)
        entries = shell if container is list else shell.annotations
        (at,) = (at for at, entry in enumerate(entries) if entry.image_id == _MARKER)
        first, last = (_piece(part, container is list) for part in (entries[:at], entries[at + 1 :]))
        return _content(shell, [first, *shared.outcomes(), last])

    def content() -> Content:
        """Well-formed files take the fast parser. The standard one reads the rest, or finds the record at fault."""
        if cuts:
            with contextlib.suppress(*_UNREADABLE):
                return from_parts()
        if start:
            with contextlib.suppress(*_UNREADABLE):
                return _content(_decoded(read_bytes(path, MAX_JSON_MB), container, kinds))
        return _content(_checked(path, read_json(path), kinds[-1]))

    with SharedMap(read_between, list(itertools.pairwise(cuts))) as shared:
        yield content


def _cuts(path: Path) -> list[int]:
    """The places of some commas that seem to lie between two entries."""
    commas = []
    with open_within(path, MAX_JSON_MB) as file:
        for start in range(_PIECE_BYTES, path.stat().st_size, _PIECE_BYTES):
            file.seek(start)
            parts = _BETWEEN_OBJECTS.finditer(window := file.read(_WINDOW_BYTES))
            for this, following in itertools.islice(itertools.pairwise(parts), 1):
                if _OF_AN_ENTRY.search(window, this.end(), following.start()):
                    commas.append(start + this.end() - 1)
    return commas


def _read(path: Path, start: int, end: int | None) -> bytes:
    with open_within(path, MAX_JSON_MB) as file:
        file.seek(start)
        return file.read(-1 if end is None else end - start)


def _decoded(text: bytes, container: Any, kinds: Sequence[type]) -> Any:
    for kind in kinds[:-1]:
        with contextlib.suppress(msgspec.ValidationError):
            return msgspec.json.decode(text, type=container[kind], strict=False)
    return msgspec.json.decode(text, type=container[kinds[-1]], strict=False)


def _checked(path: Path, content: Any, kind: Any) -> Any:
    is_list = isinstance(content, list)
    if not is_list and not (isinstance(content, dict) and "annotations" in content):
        raise LowhawkError(f"{path}: is neither a list of results nor an object with annotations. Give a COCO file.")
    try:
        return msgspec.convert(content, list[kind] if is_list else _Document[kind], strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        if at := re.fullmatch(r"(.*) - at `\$\.?(\w*)\[(\d+)\]\.?(.*)`", str(error), re.S):
            cause, part, index, field = at.groups()
            place = f"{path}, { ({'': 'record', 'categories': 'category'}.get(part, part[:-1])) } {int(index) + 1}"
            raise LowhawkError(f"{place}: {field or 'it'} is wrong ({cause}). Correct it.") from error
        raise LowhawkError(f"{path}: is no COCO file ({error}). Correct it.") from error


def _content(parsed: list[_Entry] | _Document[_Entry], pieces: list[Piece] | None = None) -> Content:
    if isinstance(parsed, list):
        return Content(pieces or [_piece(parsed, True)], True)
    return Content(pieces or [_piece(parsed.annotations, False)], False, parsed.images, parsed.categories)


def _piece(entries: list[_Entry], is_list: bool) -> Piece:
    if not entries or isinstance(entries[0], _UnnamedEntry):
        pictures, classes = _keys([e.image_id for e in entries]), _keys([e.category_id for e in entries])
    else:
        pictures = _keys([(e.image_id, e.file_name, e.frame) for e in entries])
        classes = _keys([(e.category_id, e.category_name) for e in entries])
    # MessagePack gives every float nine bytes, which makes it the quickest way from tuples to an array.
    boxes = msgspec.msgpack.encode([e.bbox for e in entries])
    piece = Piece(
        pictures, classes, boxes[len(boxes) - BOX_BYTES * len(entries) :], _floats([e.score for e in entries])
    )
    if not is_list:
        flags = bytes([CROWD if e.iscrowd else IGNORE if e.ignore else 0 for e in entries])
        piece = piece._replace(areas=_floats([e.area for e in entries]), flags=flags)
    if entries and isinstance(entries[0], _MaskEntry):
        piece = piece._replace(outlines=[e.segmentation for e in entries])  # type: ignore[attr-defined]
    return piece


def _keys(keys: list[Any]) -> Keys:
    try:
        return Keys(struct.pack(f"{len(keys)}q", *keys))
    except struct.error:
        table = {key: at for at, key in enumerate(dict.fromkeys(keys))}
        return Keys(_keys(list(map(table.__getitem__, keys))).numbers, list(table))


def _floats(values: list[float | None]) -> bytes:
    try:
        return struct.pack(f"{len(values)}d", *values)
    except struct.error:
        return _floats([math.nan if value is None else value for value in values])
