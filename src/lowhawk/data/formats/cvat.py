"""CVAT's XML 1.1, for pictures and for video."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from lowhawk.data.cells import flag, number, stated_size
from lowhawk.data.formats.mot import check_frame
from lowhawk.data.labels import Labels, Picture, Shape, Size, bounds, from_shapes
from lowhawk.errors import LowhawkError
from lowhawk.objects import Kind

_AREAS = ("box", "polygon", "ellipse", "mask")
_FLAGS = {"difficult": Kind.DIFFICULT, "iscrowd": Kind.CROWD, "is_crowd": Kind.CROWD}
_MOST_MASK_PIXELS = 120_000_000


def read_cvat(path: Path, root: Element, *, masks: bool) -> Labels:
    reader = _Reader(path, masks)
    if root.find("track") is None:
        images = root.findall("image")
        pictures = [reader.picture(image, f"{path}, image {index}") for index, image in enumerate(images, 1)]
    else:
        pictures = reader.frames(root)
    names = [(label.findtext("name") or "").strip() for label in root.iterfind("meta//labels/label")]
    labels = from_shapes(path, "cvat", pictures, names)
    if left_out := ", ".join(f"{count:,} <{tag}>" for tag, count in reader.left_out.items()):
        return labels.noting(f"{path}: left out the shapes that have no area ({left_out}).")
    return labels


class _Reader:
    def __init__(self, path: Path, masks: bool) -> None:
        self._path, self._masks = path, masks
        self.left_out: Counter[str] = Counter()

    def picture(self, image: Element, place: str) -> tuple[Picture, list[Shape]]:
        if not (name := image.get("name")):
            raise LowhawkError(f"{place}: has no name. Add it.")
        size = stated_size(image.get("width"), image.get("height"), place)
        shapes = [
            self._shape(element, element.get("label", ""), size, f"{place} ({name}), shape {index}")
            for index, element in self._with_areas(image)
        ]
        return Picture(name, self._path, size=size), shapes

    def frames(self, root: Element) -> list[tuple[Picture, list[Shape]]]:
        """CVAT numbers frames from 0, and writes out every interpolated box."""
        path, frames = self._path, dict[int, list[Shape]]()
        if len({track.get("task_id") for track in root.iterfind("track")}) > 1 or root.find("image") is not None:
            raise LowhawkError(f"{path}: holds several tasks' frames. Export one task, or as CVAT for images.")
        width, height = (root.findtext(f"meta//original_size/{side}") for side in ("width", "height"))
        size = stated_size(width, height, str(path))
        for count, track in enumerate(root.iterfind("track"), 1):
            for index, element in self._with_areas(track):
                place = f"{path}, track {count}, shape {index}"
                if not flag(element.get("outside"), place, "outside"):
                    frame = check_frame(number(element.get("frame"), place, "frame") + 1, place)
                    shape = self._shape(element, track.get("label", ""), size, place)
                    frames.setdefault(frame, []).append(shape._replace(track=count))
        first, last = (
            check_frame(number(root.findtext(f"meta/*/{tag}") or "0", str(path), f"<{tag}>") + 1, str(path))
            for tag in ("start_frame", "stop_frame")
        )
        step = (root.findtext("meta/*/frame_filter") or "").removeprefix("step=")
        labelled = {*range(first, last + 1, max(1, int(step)) if step.isdecimal() else 1), *frames}
        name = (root.findtext("meta/source") or root.findtext("meta/*/source") or "").strip()
        return [(Picture(name, path, frame=frame, size=size), frames.get(frame, [])) for frame in sorted(labelled)]

    def _with_areas(self, parent: Element) -> Iterable[tuple[int, Element]]:
        self.left_out.update(element.tag for element in parent if element.tag not in _AREAS)
        return [(index, element) for index, element in enumerate(parent, 1) if element.tag in _AREAS]

    def _shape(self, element: Element, name: str, size: Size | None, place: str) -> Shape:
        def values(*fields: str) -> list[float]:
            return [number(element.get(field), place, field) for field in fields]

        outline: object = None
        if element.tag == "polygon":
            points = [number(text, place, "points") for text in element.get("points", "").replace(";", ",").split(",")]
            if len(points) % 2:
                raise LowhawkError(f"{place}: has an odd number of coordinates. Write points as x,y;x,y.")
            (x1, y1, x2, y2), outline = bounds(points), [points]
        elif element.tag == "mask":
            x1, y1, width, height = values("left", "top", "width", "height")
            x2, y2 = x1 + width, y1 + height
            if self._masks and size:
                outline = _full_runs(element.get("rle", ""), *map(int, (x1, y1, width, height)), size=size, place=place)
        elif element.tag == "ellipse":
            x, y, across, down = values("cx", "cy", "rx", "ry")
            x1, y1, x2, y2 = x - across, y - down, x + across, y + down
        else:
            x1, y1, x2, y2 = values("xtl", "ytl", "xbr", "ybr")
        if angle := math.radians(number(element.get("rotation", "0"), place, "rotation")):
            cos, sin, across, down = abs(math.cos(angle)), abs(math.sin(angle)), (x2 - x1) / 2, (y2 - y1) / 2
            span = math.hypot if element.tag == "ellipse" else lambda a, b: a + b
            x, y = x1 + across, y1 + down
            across, down = span(across * cos, down * sin), span(across * sin, down * cos)
            x1, y1, x2, y2 = x - across, y - down, x + across, y + down
        extras = {child.get("name", "").lower(): child.text for child in element.findall("attribute")}
        kind = max((kind for key, kind in _FLAGS.items() if flag(extras.get(key), place, key)), default=Kind.PLAIN)
        score = number(extras["score"], place, "score") if "score" in extras else None
        return Shape(place, name.strip(), (x1, y1, x2, y2), kind, score, outline)


def _full_runs(text: str, left: int, top: int, width: int, height: int, *, size: Size, place: str) -> object:
    """CVAT's runs go along the rows of the mask's own box. COCO's go down the columns of the whole picture."""
    runs = [int(number(cell, place, "rle")) for cell in text.split(",")]
    is_inside = 0 <= left < left + width <= size[0] and 0 <= top < top + height <= size[1]
    if not is_inside or min(runs) < 0 or sum(runs) != width * height or size[0] * size[1] > _MOST_MASK_PIXELS:
        raise LowhawkError(f"{place}: its rle doesn't fill its box, or that leaves the picture. Export it again.")
    whole = np.zeros(size, bool)
    whole[left : left + width, top : top + height] = np.repeat(np.arange(len(runs)) % 2 > 0, runs).reshape(height, -1).T
    changes = np.flatnonzero(np.diff(whole.ravel(), prepend=False))
    return {"size": [size[1], size[0]], "counts": np.diff(changes, prepend=0, append=whole.size).tolist()}
