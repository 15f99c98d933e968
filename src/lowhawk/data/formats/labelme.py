"""LabelMe: one JSON file for each picture."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec

from lowhawk.data.cells import stated_size
from lowhawk.data.documents import read_json
from lowhawk.data.labels import Labels, Picture, Shape, bounds, from_shapes, read_each
from lowhawk.data.names import picture_name
from lowhawk.errors import LowhawkError, OnFault, check_choice, refuse
from lowhawk.media.listing import NamedFile
from lowhawk.objects import Kind

_POLYGONS = ("polygon", "rotation", "oriented_rectangle")
_BOXES = ("rectangle", "mask", "circle")
_OTHERS = ("point", "points", "line", "linestrip")


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    flags: dict[str, bool] | None = None
    difficult: bool | None = None
    score: float | None = None


class _Document(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_width: float | None = None
    image_height: float | None = None


def read_labelme(path: Path, files: Sequence[NamedFile], on_fault: OnFault = refuse) -> Labels:
    pictures = read_each(files, _read_file, on_fault)
    left_out = Counter(shape.outline for _, shapes in pictures for shape in shapes if shape.outline in _OTHERS)
    kept = [(picture, [shape for shape in shapes if shape.outline not in _OTHERS]) for picture, shapes in pictures]
    labels = from_shapes(path, "labelme", kept)
    if kinds := ", ".join(f"{count:,} {kind}" for kind, count in left_out.items()):
        return labels.noting(f"{path}: left out the shapes that have no area ({kinds}).")
    return labels


def _read_file(file: NamedFile) -> tuple[Picture, list[Shape]]:
    """A shape without area has its type for an outline."""
    origin = file.path
    try:
        document = msgspec.convert(read_json(origin), _Document, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise LowhawkError(f"{origin}: is no LabelMe file ({error}). Repair it, or move it out.") from error
    shapes: dict[object, Shape] = {}
    for index, entry in enumerate(document.shapes, 1):
        kind = (entry.shape_type or "polygon").strip().lower()
        if check_choice(f"{origin}, shape {index}: shape_type", kind, (*_POLYGONS, *_BOXES, *_OTHERS)) in _OTHERS:
            shapes[index] = Shape("", "", (0, 0, 0, 0), outline=kind)
            continue
        shape = _shape(entry, kind, f"{origin}, shape {index}")
        # Polygons with one label and group are the parts of one object.
        key = index if entry.group_id is None or not shape.outline else (shape.name, entry.group_id)
        if part := shapes.get(key):
            outline = [*part.outline, *shape.outline]  # type: ignore[misc]
            shape = part._replace(corners=bounds([*part.corners, *shape.corners]), outline=outline)
        shapes[key] = shape
    size = stated_size(document.image_width, document.image_height, str(origin))
    return Picture(picture_name(file.name, document.image_path), origin, size=size), list(shapes.values())


def _shape(entry: _Shape, kind: str, place: str) -> Shape:
    points = [value for point in entry.points for value in point]
    if len(points) < 4 or not all(map(math.isfinite, points)):
        raise LowhawkError(f"{place}: a {kind} needs two or more finite points. Draw it again.")
    if kind == "circle":
        (x, y), radius = entry.points[0], math.dist(*entry.points[:2])
        points = [x - radius, y - radius, x + radius, y + radius]
    is_difficult = entry.difficult or (entry.flags or {}).get("difficult")
    outline = [points] if kind in _POLYGONS else None
    return Shape(place, str(entry.label).strip(), bounds(points), Kind(bool(is_difficult)), entry.score, outline)
