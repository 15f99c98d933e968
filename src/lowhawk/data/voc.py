"""PASCAL VOC and DAC-SDC labels: one XML file for each picture."""

from __future__ import annotations

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

from defusedxml import DefusedXmlException, ElementTree

from lowhawk.boxes import Corners
from lowhawk.data.annotation import Annotation, checked_box, number
from lowhawk.errors import LowhawkError
from lowhawk.files import read_bytes, write_bytes

MAX_FILE_MB = 10
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_xml(path: Path) -> Annotation:
    try:
        root = ElementTree.fromstring(read_bytes(path, MAX_FILE_MB).lstrip())
    except DefusedXmlException as error:
        raise LowhawkError(f"{path}: declares XML entities, which are not read. Remove its DOCTYPE.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise LowhawkError(f"{path}: is not valid XML ({error}). Repair it, and save it as UTF-8.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise LowhawkError(f"{path}: starts with <{root.tag}>, not <annotation>. Move it out if it is no label.")
    objects = root.findall("object")
    corners = tuple(_corners(element, f"{path}, object {index}") for index, element in enumerate(objects, 1))
    names = tuple((element.findtext("name") or "").strip() for element in objects)
    return Annotation(path, corners, names, _size(root, path))


def _corners(element: Element, place: str) -> Corners:
    boxes = element.findall("bndbox")
    if len(boxes) != 1:
        raise LowhawkError(f"{place}: has {len(boxes)} <bndbox> elements. Give it exactly one.")
    x1, y1, x2, y2 = (number(boxes[0].findtext(tag), place, f"<{tag}>") for tag in _CORNERS)
    return checked_box((x1, y1, x2, y2), place)


def _size(root: Element, path: Path) -> tuple[int, int] | None:
    # The contest's own files spell height as "length". Some editors write 0 for a size that they don't know.
    texts = root.findtext("size/width"), root.findtext("size/height") or root.findtext("size/length")
    width, height = (round(number(text, str(path), "<size>")) if text and text.strip() else 0 for text in texts)
    return (width, height) if width > 0 and height > 0 else None


def write_xml(annotation: Annotation) -> None:
    """Write an annotation to its `origin`."""
    root = Element("annotation")
    if annotation.size:
        size = SubElement(root, "size")
        SubElement(size, "width").text, SubElement(size, "height").text = map(str, annotation.size)
    for corners, name in zip(annotation.corners, annotation.names, strict=True):
        element = SubElement(root, "object")
        SubElement(element, "name").text = name
        box = SubElement(element, "bndbox")
        for tag, value in zip(_CORNERS, corners, strict=True):
            SubElement(box, tag).text = f"{value:g}"
    indent(root)
    write_bytes(annotation.origin, tostring(root, "utf-8"), durable=False)
