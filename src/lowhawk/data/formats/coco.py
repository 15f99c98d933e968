"""COCO: a document with pictures, classes and annotations, or a bare list of results."""

from __future__ import annotations

import itertools
import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.data.formats.coco_json import CROWD, IGNORE, Class, Content, Id, Image, Keys, Piece
from lowhawk.data.labels import Category, Labels, Picture, numbered, outline_column
from lowhawk.errors import LowhawkError
from lowhawk.objects import Ints, Kind, Objects, to_corners
from lowhawk.workers import run_all

_PACKED_BOX = np.dtype([("header", "u1"), ("sides", [("tag", "u1"), ("value", ">f8")], 4)])


def read_coco(path: Path, content: Content, *, is_truth: bool) -> Labels:
    labels = _entries(path, content, is_truth)
    if content.images is None:
        return labels if labels.has_scores else labels.replace(format="coco")
    pictures, objects = _declared_pictures(path, content.images), labels.objects
    labels = labels.with_pictures(pictures, _listed(labels, "image", labels.pictures, pictures, objects.pictures))
    if content.classes:
        classes = _declared_classes(path, content.classes, {category.id for category in labels.classes})
        labels = labels.with_classes(classes, _listed(labels, "category", labels.classes, classes, objects.labels))
    return labels.replace(format="coco")


def _entries(path: Path, content: Content, is_truth: bool) -> Labels:
    """The entries by themselves, with the pictures and classes that they mention."""
    pieces, noun = content.pieces, "record" if content.is_list else "annotation"

    def place(row: int) -> str:
        return f"{path}, {noun} {row + 1}"

    def column(name: str, dtype: type) -> np.ndarray:
        return np.concatenate([np.zeros(0, dtype), *(np.frombuffer(getattr(piece, name), dtype) for piece in pieces)])

    jobs: list[Callable[[], Any]] = [
        lambda: _boxes(pieces),
        lambda: _numbered([piece.pictures for piece in pieces], 3),
        lambda: _numbered([piece.classes for piece in pieces], 2),
        lambda: column("scores", np.float64),
    ]
    (xyxy, areas), (picture_keys, pictures), (class_keys, labels), scores = run_all(jobs)
    count, outlines = len(scores), [outline for piece in pieces for outline in piece.outlines]
    if (is_boxless := np.isnan(areas)).any():
        if not outlines:
            remedy = "Add it, or give --masks to score masks."
            raise LowhawkError(f"{place(int(is_boxless.argmax()))}: bbox is missing or not finite. {remedy}")
        xyxy[is_boxless] = areas[is_boxless] = 0
    has_scores = content.is_list or not (is_truth or np.isnan(scores).all())
    if has_scores and np.isnan(scores).any():
        remedy = "Give a finite number." if not is_truth else "Give the truth as a COCO object with images."
        raise LowhawkError(f"{place(int(np.isnan(scores).argmax()))}: score is missing or NaN. {remedy}")
    if (nameless := (None, None, None)) in picture_keys:
        row = int((pictures == picture_keys.index(nameless)).argmax())
        raise LowhawkError(f"{place(row)}: names no picture. Give it image_id or file_name.")
    objects = Objects(
        xyxy, pictures, labels, scores if has_scores else np.ones(count), np.zeros(count, np.uint8), areas, areas
    )
    has_areas = not is_boxless.any()  # pycocotools sizes a result by its box if it has one, even for masks.
    if not has_scores:
        stated = column("areas", np.float64)
        has_areas = not np.isnan(stated).any()
        objects = objects.replace(areas=np.where(np.isnan(stated), objects.areas, stated))
    if not content.is_list:
        objects.kinds[column("flags", np.uint8) == IGNORE] = Kind.DIFFICULT
        objects.kinds[column("flags", np.uint8) == CROWD] = Kind.CROWD
    return Labels(
        *(path, "coco-results", [Picture(name or "", path, number, frame) for number, name, frame in picture_keys]),
        [Category(name and name.strip(), number) for number, name in class_keys],
        objects.replace(masks=outline_column(outlines)) if outlines else objects,
        place,
        has_scores,
        has_areas=has_areas,
    )


def _boxes(pieces: Sequence[Piece]) -> tuple[Floats, Floats]:
    """Corners and areas."""
    return to_corners([np.frombuffer(piece.boxes, _PACKED_BOX)["sides"]["value"] for piece in pieces])


def _numbered(parts: Sequence[Keys], width: int) -> tuple[list[tuple[Any, ...]], Ints]:
    """The distinct keys, each as `width` values that start with its id, and each entry's place among them."""
    rest = (None,) * (width - 1)
    if all(part.table is None for part in parts):
        ids, numbers = _distinct(np.concatenate([np.zeros(0, np.int64), *(_array(part) for part in parts)]))
        return [(number, *rest) for number in ids], numbers
    tables = [_distinct(_array(part)) if part.table is None else (part.table, _array(part)) for part in parts]
    whole = (key if isinstance(key, tuple) else (key, *rest) for table, _ in tables for key in table)
    keys, places = numbered((plain_id(number), name or None, *others) for number, name, *others in whole)
    starts = itertools.accumulate((len(table) for table, _ in tables), initial=0)
    return keys, np.concatenate([places[start + own] for start, (_, own) in zip(starts, tables, strict=False)])


def _array(keys: Keys) -> Ints:
    return np.frombuffer(keys.numbers, np.int64)


def _distinct(ids: Ints) -> tuple[list[Any], Ints]:
    """Like `np.unique`, but quick on small numbers, as classes are, and on long runs, as pictures are."""
    if len(ids) and ids.min() >= 0 and ids.max() < 1 << 16:
        is_used = np.bincount(ids) > 0
        return np.flatnonzero(is_used).tolist(), (np.cumsum(is_used) - 1).take(ids)
    starts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1])[: len(ids)])
    values, numbers = np.unique(ids[starts], return_inverse=True)
    return values.tolist(), np.repeat(numbers, np.diff(starts, append=len(ids)))


def plain_id(value: Id) -> Id:
    """Tools write the same id as 17 and as "17"."""
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 100 else value


def _declared_pictures(path: Path, declared: list[Image]) -> list[Picture]:
    """In the order of their ids, which is how pycocotools breaks ties between scores."""
    pictures: dict[Id, Picture] = {}
    for image in declared:
        width, height = image.width or 0, image.height or 0
        size = (round(width), round(height)) if 1 <= width < 2**31 and 1 <= height < 2**31 else None
        picture = Picture(
            image.file_name or image.im_name or image.filename or "", path, plain_id(image.id), image.frame, size
        )
        if (other := pictures.setdefault(picture.id, picture)) is not picture and other != picture:
            raise LowhawkError(f"{path}: {other} and {picture} both have the id {image.id!r}. Give each its own.")
    return sorted(pictures.values(), key=lambda picture: (isinstance(picture.id, str), picture.id))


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


def _declared_classes(path: Path, declared: list[Class], used: set[Id]) -> list[Category]:
    classes: dict[Id, Category] = {}
    for entry in declared:
        category = Category(None if entry.name is None else str(entry.name).strip() or None, plain_id(entry.id))
        if (other := classes.setdefault(category.id, category)) != category:
            raise LowhawkError(f"{path}: {other} and {category} both have the id {entry.id!r}. Give each its own.")
    # Roboflow's exports start with an unused parent class, which often has the name of a real one.
    used_names = {category.name for category in classes.values() if category.id in used}
    kept = [
        category for category in classes.values() if category.id in used or category.name not in used_names - {None}
    ]
    counts = Counter(category.name for category in kept)
    return [Category(f"{name} ({id})" if name and counts[name] > 1 else name, id) for name, id in kept]


def write_coco(labels: Labels, description: str | None = None) -> dict[str, bytes]:
    """A whole document, which keeps the ids that it was read with. Everything that need not be found is a crowd."""
    objects = labels.objects
    image_ids, class_ids = (_ids([item.id for item in items], labels) for items in (labels.pictures, labels.classes))
    images = [
        {"id": number}
        | ({"file_name": picture.name} if picture.name else {})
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
    document = {
        "info": {"description": description} if description else {},
        "images": images,
        "categories": categories,
        "annotations": annotations,
    }
    return {"labels.json": json.dumps(document).encode() + b"\n"}


def _ids(ids: list[Id], labels: Labels) -> Sequence[Id]:
    is_kept = labels.format.startswith("coco") and None not in ids and len(set(ids)) == len(ids)
    return ids if is_kept else range(1, len(ids) + 1)
