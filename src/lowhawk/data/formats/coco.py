"""COCO: a document with pictures, classes and annotations, or a bare list of results."""

from __future__ import annotations

import itertools
import json
import math
import re
import struct
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from lowhawk.data.documents import MAX_JSON_MB, read_json
from lowhawk.data.labels import Category, Labels, Picture, numbered, outline_column
from lowhawk.errors import LowhawkError
from lowhawk.files import open_within
from lowhawk.objects import Ints, Kind, Objects

Id = int | str | None
_REMEDY = "Each needs image_id or file_name, and bbox as left, top, width, height."
_BLOCK_BYTES, _BLOCK_ENTRIES = 1 << 17, 2000
_BETWEEN_RECORDS = re.compile(rb"\}\s*,(?=\s*\{)")
_NO_BOX = (math.nan,) * 4
_FIRST_CODE = -(2**63)
_PACKED_BOX = np.dtype([("header", "u1"), ("sides", [("tag", "u1"), ("value", ">f8")], 4)])


class _Entry(msgspec.Struct, gc=False):
    """An annotation or a result."""

    image_id: Id = None
    category_id: Id = None
    bbox: tuple[float, float, float, float] = _NO_BOX
    score: float | None = math.nan
    area: float | None = math.nan
    iscrowd: bool | int | None = None
    ignore: bool | int | None = None
    file_name: str | None = None
    frame: int | None = None
    category_name: str | None = None


class _MaskEntry(_Entry):
    segmentation: Any = None


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str | None = None
    width: float | None = None
    height: float | None = None
    frame: int | None = None


class _Category(msgspec.Struct):
    id: int | str
    name: int | str | None = None


Entry = TypeVar("Entry", bound=_Entry)


class _Document(msgspec.Struct, Generic[Entry]):
    annotations: list[Entry]
    images: list[_Image] | None = None
    categories: list[_Category] | None = None


def read_coco(path: Path, *, masks: bool, is_truth: bool) -> Labels:
    """Well-formed files take the fast parser. The standard one reads the rest, or finds the record at fault."""
    entry: Any = _MaskEntry if masks else _Entry
    try:
        with open_within(path, MAX_JSON_MB) as file:
            if file.peek(1).lstrip().startswith(b"["):
                blocks = _short_lists(iter(lambda: file.read(_BLOCK_BYTES), b""))
                return _from_list(path, map(msgspec.json.Decoder(list[entry], strict=False).decode, blocks))
            content = msgspec.json.decode(file.read(), type=_Document[entry], strict=False)
    except (ValueError, RecursionError, msgspec.DecodeError):
        content = _checked(path, read_json(path), entry)
    if isinstance(content, list):
        return _from_list(path, _blocks(content))
    return _from_document(path, content, is_truth)


def _short_lists(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """A long JSON list as short ones, which stay in the cache. A cut inside a record can't parse, so is safe."""
    pending: list[bytes | memoryview] = []
    for block in blocks:
        if cut := _BETWEEN_RECORDS.search(block):
            view = memoryview(block)
            yield b"".join([*pending, view[: cut.start() + 1], b"]"])
            pending = [b"[", view[cut.end() :]]
        else:
            pending.append(block)
    yield b"".join(pending)


def _checked(path: Path, content: Any, entry: Any) -> Any:
    is_list = isinstance(content, list)
    if not is_list and not (isinstance(content, dict) and "annotations" in content):
        raise LowhawkError(f"{path}: is neither a list of results nor an object with annotations. Give a COCO file.")
    try:
        return msgspec.convert(content, list[entry] if is_list else _Document[entry], strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        if at := re.fullmatch(r"(.*) - at `\$\.?(\w*)\[(\d+)\]\.?(.*)`", str(error), re.S):
            cause, part, index, field = at.groups()
            noun = {"": "record", "categories": "category"}.get(part, part[:-1])
            raise LowhawkError(
                f"{path}, {noun} {int(index) + 1}: {field or 'it'} is wrong ({cause}). Correct it."
            ) from error
        raise LowhawkError(f"{path}: is no COCO file ({error}). Correct it.") from error


def _blocks(entries: list[Entry]) -> Iterator[list[Entry]]:
    return (entries[start : start + _BLOCK_ENTRIES] for start in range(0, len(entries), _BLOCK_ENTRIES))


class _Keys:
    """Numbers the pictures or classes that entries refer to. Plain whole numbers never become Python objects."""

    def __init__(self) -> None:
        self._codes, self._others = bytearray(), dict[Hashable, int]()

    def add(self, keys: Sequence[Hashable]) -> None:
        try:
            self._codes += struct.pack(f"{len(keys)}q", *keys)
        except struct.error:
            others = self._others
            self.add([others.setdefault(key, _FIRST_CODE + len(others)) for key in keys])

    def numbered(self) -> tuple[list[Any], Ints]:
        codes = np.frombuffer(self._codes, np.int64)
        if len(codes) and codes.min() >= 0 and codes.max() < 4 * len(codes) + 1000:
            is_used = np.zeros(codes.max() + 1, bool)
            is_used[codes] = True
            values, numbers = np.flatnonzero(is_used), (np.cumsum(is_used) - 1).take(codes)
        else:
            starts = np.flatnonzero(np.append(True, codes[1:] != codes[:-1])[: len(codes)])
            values, numbers = np.unique(codes[starts], return_inverse=True)
            numbers = np.repeat(numbers, np.diff(starts, append=len(codes)))
        keys = {code: key for key, code in self._others.items()}
        return [keys.get(code, code) for code in values.tolist()], numbers


def _from_list(path: Path, blocks: Iterable[list[Entry]], noun: str = "record", is_truth: bool = False) -> Labels:
    """The entries by themselves, with the pictures and classes that they mention."""
    pictures, classes, boxes, scores, outlines = _Keys(), _Keys(), bytearray(), bytearray(), list[object]()
    areas, flags, pack = bytearray(), bytearray(), msgspec.msgpack.Encoder().encode
    crowd, difficult = int(Kind.CROWD), int(Kind.DIFFICULT)
    for block in blocks:
        if [e for e in block if e.file_name or e.category_name or e.frame is not None]:
            pictures.add([(e.image_id, e.file_name, e.frame) for e in block])
            classes.add([(e.category_id, e.category_name) for e in block])
        else:
            pictures.add([e.image_id for e in block])
            classes.add([e.category_id for e in block])
        # MessagePack gives every float nine bytes, which makes it the quickest way from tuples to an array.
        packed = pack([e.bbox for e in block])
        table = np.frombuffer(packed, _PACKED_BOX, offset=len(packed) - len(block) * _PACKED_BOX.itemsize)
        boxes += table["sides"]["value"].astype(np.float64).data
        scores += _floats([e.score for e in block])
        if noun != "record":
            areas += _floats([e.area for e in block])
            flags.extend([crowd if e.iscrowd else difficult if e.ignore else 0 for e in block])
        if block and isinstance(block[0], _MaskEntry):
            outlines += [e.segmentation for e in block]  # type: ignore[attr-defined]

    def place(row: int) -> str:
        return f"{path}, {noun} {row + 1}"

    (picture_keys, picture_numbers), (class_keys, class_numbers) = pictures.numbered(), classes.numbered()
    xywh, given = np.frombuffer(boxes).reshape(-1, 4), np.frombuffer(scores)
    is_boxless = np.isnan(xywh[:, 0])
    if is_boxless.any():
        if not outlines:
            remedy = "Add it, or give --masks to score masks."
            raise LowhawkError(f"{place(int(is_boxless.argmax()))}: bbox is missing or not finite. {remedy}")
        xywh[is_boxless] = 0
    has_scores = noun == "record" or not (is_truth or np.isnan(given).all())
    if has_scores and np.isnan(given).any():
        raise LowhawkError(f"{place(int(np.isnan(given).argmax()))}: score is missing or NaN. Give a finite number.")
    objects = Objects.of(
        xywh=xywh, pictures=picture_numbers, labels=class_numbers, scores=given if has_scores else None
    )
    has_areas = not is_boxless.any()  # pycocotools sizes a result by its box if it has one, even for masks.
    if flags and not has_scores:
        stated = np.frombuffer(areas)
        has_areas = not np.isnan(stated).any()
        objects = objects.replace(areas=np.where(np.isnan(stated), objects.areas, stated))
    if flags:
        objects = objects.replace(kinds=np.frombuffer(flags, np.uint8))
    named, numbers = numbered(_picture(path, key) for key in picture_keys)
    categories, labels = numbered(map(_category, class_keys))
    if len(named) < len(numbers) or len(categories) < len(labels):
        objects = objects.replace(pictures=numbers.take(objects.pictures), labels=labels.take(objects.labels))
    if (nameless := Picture("", path)) in named:
        row = int((objects.pictures == named.index(nameless)).argmax())
        raise LowhawkError(f"{place(row)}: names no picture. {_REMEDY}")
    objects = objects.replace(masks=outline_column(outlines)) if outlines else objects
    return Labels(path, "coco-results", named, categories, objects, place, has_scores, has_areas=has_areas)


def _floats(values: list[float | None]) -> bytes:
    try:
        return struct.pack(f"{len(values)}d", *values)
    except struct.error:
        return np.array(values, np.float64).tobytes()


def _id(value: Id) -> Id:
    """Tools write the same id as 17 and as "17"."""
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 100 else value


def _picture(path: Path, key: Any) -> Picture:
    number, name, frame = key if isinstance(key, tuple) else (key, "", None)
    return Picture(name or "", path, _id(number), frame)


def _category(key: Any) -> Category:
    number, name = key if isinstance(key, tuple) else (key, None)
    return Category(name and name.strip(), _id(number))


def _from_document(path: Path, document: _Document[Entry], is_truth: bool) -> Labels:
    labels = _from_list(path, _blocks(document.annotations), "annotation", is_truth)
    if document.images is None:
        return labels if labels.has_scores else labels.replace(format="coco")
    images: dict[Id, Picture] = {}
    for image in document.images:
        size = (round(image.width), round(image.height)) if _is_side(image.width) and _is_side(image.height) else None  # type: ignore[arg-type]
        picture = Picture(image.file_name or "", path, _id(image.id), image.frame, size)
        if (other := images.setdefault(picture.id, picture)) != picture:
            raise LowhawkError(f"{path}: {other} and {picture} both have the id {image.id!r}. Give each its own.")
    # pycocotools breaks ties between scores in the order of ids.
    pictures = sorted(images.values(), key=lambda picture: (isinstance(picture.id, str), picture.id))
    labels = labels.with_pictures(
        pictures, _listed(labels, "image", labels.pictures, pictures, labels.objects.pictures)
    )
    if document.categories:
        classes = _declared_classes(path, document.categories, {category.id for category in labels.classes})
        labels = labels.with_classes(
            classes, _listed(labels, "category", labels.classes, classes, labels.objects.labels)
        )
    return labels.replace(format="coco")


def _is_side(value: float | None) -> bool:
    return value is not None and 1 <= value < 2**31


def _listed(
    labels: Labels, noun: str, used: Sequence[Picture | Category], listed: Sequence[Picture | Category], column: Ints
) -> Ints:
    known = {item.id: index for index, item in enumerate(listed)}
    numbers = np.array([known.get(item.id, -1) for item in used], np.int64)
    for at in np.flatnonzero(numbers < 0)[:1].tolist():
        raise LowhawkError(
            f"{labels.place_of(column, at)}: the file lists no {noun} with the id {used[at].id!r}. Add it."
        )
    return numbers


def _declared_classes(path: Path, declared: list[_Category], used: set[Id]) -> list[Category]:
    classes: dict[Id, Category] = {}
    for entry in declared:
        category = Category(None if entry.name is None else str(entry.name).strip() or None, _id(entry.id))
        if (other := classes.setdefault(category.id, category)) != category:
            raise LowhawkError(f"{path}: {other} and {category} both have the id {entry.id!r}. Give each its own.")
    # Roboflow's exports start with an unused parent class, which often has the name of a real one.
    used_names = {category.name for category in classes.values() if category.id in used}
    kept = [
        category for category in classes.values() if category.id in used or category.name not in used_names - {None}
    ]
    counts = Counter(category.name for category in kept)
    return [Category(f"{name} ({id})" if name and counts[name] > 1 else name, id) for name, id in kept]


def write_coco(labels: Labels) -> dict[str, bytes]:
    """A whole document, which keeps the ids that it was read with. Everything that need not be found is a crowd."""
    objects = labels.objects
    image_ids, class_ids = (_ids([item.id for item in items], labels) for items in (labels.pictures, labels.classes))
    images = [
        {"id": number, "file_name": picture.name or f"{picture.id}.jpg"}
        | (dict(zip(("width", "height"), picture.size, strict=True)) if picture.size else {})
        | ({"frame": picture.frame} if picture.frame else {})
        for number, picture in zip(image_ids, labels.pictures, strict=True)
    ]
    xywh = np.hstack([objects.xyxy[:, :2], objects.xyxy[:, 2:] - objects.xyxy[:, :2]]).round(9).tolist()
    columns = objects.pictures, objects.labels, objects.areas.round(6), objects.kinds, objects.scores
    outlines = itertools.repeat(None) if objects.masks is None else objects.masks
    annotations = [
        {"id": row, "image_id": image_ids[picture], "category_id": class_ids[label], "bbox": box, "area": area}
        | {"iscrowd": int(kind > Kind.DIFFICULT)}
        | ({"ignore": 1} if kind == Kind.DIFFICULT else {})
        | ({"score": score} if labels.has_scores else {})
        | ({"segmentation": outline} if outline else {})
        for row, box, outline, picture, label, area, kind, score in zip(
            itertools.count(1), xywh, outlines, *(column.tolist() for column in columns)
        )
    ]
    categories = [{"id": number, "name": str(name)} for number, name in zip(class_ids, labels.classes, strict=True)]
    document = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    return {"labels.json": json.dumps(document).encode() + b"\n"}


def _ids(ids: list[Id], labels: Labels) -> Sequence[Id]:
    is_kept = labels.format.startswith("coco") and None not in ids and len(set(ids)) == len(ids)
    return ids if is_kept else range(1, len(ids) + 1)
