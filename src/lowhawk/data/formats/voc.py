"""PASCAL VOC and DAC-SDC XML: a file for each picture, or the later contests' one `results.xml`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from lowhawk.data.cells import flag, number, stated_size
from lowhawk.data.documents import read_xml, xml_bytes
from lowhawk.data.labels import Labels, Picture, Shape, Size, from_shapes, read_each
from lowhawk.data.names import output_stems, picture_name
from lowhawk.errors import LowhawkError, OnFault, refuse
from lowhawk.media.listing import NamedFile, natural_order
from lowhawk.objects import Kind

_CORNERS = {tag: f"<{tag}>" for tag in ("xmin", "ymin", "xmax", "ymax")}
_SCORES = ("score", "confidence")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def read_voc(path: Path, files: Sequence[NamedFile], on_fault: OnFault = refuse) -> Labels:
    return from_shapes(path, "voc", read_each(files, _read_file, on_fault))


def _read_file(file: NamedFile) -> tuple[Picture, list[Shape]]:
    root = read_xml(origin := file.path)
    if root.tag != "annotation":
        raise LowhawkError(f"{origin}: starts with <{root.tag}>, not <annotation>. Move it out if it is no label.")
    # The label's own name counts, as <filename> is often left over from a copy.
    return _read_picture(root, picture_name(file.name, root.findtext("filename")), origin, str(origin))


def read_contest_results(path: Path, root: Element) -> Labels:
    def pictures() -> Iterator[tuple[Picture, list[Shape]]]:
        for index, image in enumerate(root.findall("image"), 1):
            if not (name := (image.findtext("filename") or "").strip()):
                raise LowhawkError(f"{path}, image {index}: <filename> is missing. Add it.")
            yield _read_picture(image, name, path, f"{path}, image {index}")

    return from_shapes(path, "contest", pictures())


def _read_picture(root: Element, name: str, origin: Path, place: str) -> tuple[Picture, list[Shape]]:
    size = None
    if (sides := root.find("size")) is not None:  # The contest's own files spell height as "length".
        size = stated_size(sides.findtext("width"), sides.findtext("height") or sides.findtext("length"), place)
    objects = root.findall("object")
    if root.find("bndbox") is not None or (not objects and next(root.iter("bndbox"), None) is not None):
        raise LowhawkError(f"{place}: has a <bndbox> that is not in an <object> under <{root.tag}>. Move it there.")
    shapes = [_shape(element, f"{place}, object {index}") for index, element in enumerate(objects, 1)]
    return Picture(name, origin, size=size), shapes


def _shape(element: Element, place: str) -> Shape:
    boxes = element.findall("bndbox")
    if len(boxes) != 1:
        raise LowhawkError(f"{place}: has {len(boxes)} <bndbox> elements. Give it exactly one.")
    x1, y1, x2, y2 = [number(boxes[0].findtext(tag), place, shown) for tag, shown in _CORNERS.items()]
    difficult = element.findtext("difficult")
    is_difficult = difficult not in (None, "0", "Unspecified") and flag(difficult, place, "<difficult>")
    score = element.findtext(_SCORES[0]) or element.findtext(_SCORES[1])
    return Shape(
        place,
        (element.findtext("name") or "").strip(),
        (x1, y1, x2, y2),
        Kind.DIFFICULT if is_difficult else Kind.PLAIN,
        None if score is None else number(score, place, "the score"),
    )


def write_voc(labels: Labels) -> dict[str, bytes]:
    """VOC has one flag, so everything that need not be found becomes difficult."""
    objects, files = labels.objects, {}
    for picture, stem, rows in zip(labels.pictures, output_stems(labels), labels.rows_by_picture(), strict=True):
        root = Element("annotation")
        _describe(root, picture_name(f"{stem}.xml", picture.name), picture.size, "height")
        for row in rows:
            element = SubElement(root, "object")
            _add(element, name=labels.classes[objects.labels[row]], difficult=int(objects.kinds[row] != Kind.PLAIN))
            if labels.has_scores:
                _add(element, score=float(objects.scores[row]))
            corners = (f"{value:.12g}" for value in objects.xyxy[row].tolist())
            _add(SubElement(element, "bndbox"), **dict(zip(_CORNERS, corners, strict=True)))
        files[f"{stem}.xml"] = xml_bytes(root)
    return files


def write_contest_results(
    labels: Labels, seconds: float | None = None, joules: float | None = None
) -> dict[str, bytes]:
    """The one file of the contests from 2020. What was not measured is left out."""
    root = Element("results")
    _add(root, **{tag: value for tag, value in (("runtime", seconds), ("energy", joules)) if value is not None})
    root.extend([element for _, element in _best_boxes(labels, "image")])
    return {"results.xml": xml_bytes(root)}


def write_each_contest_result(labels: Labels) -> dict[str, bytes]:
    return {f"{stem}.xml": xml_bytes(element) for stem, element in _best_boxes(labels, "annotation")}


def _best_boxes(labels: Labels, tag: str) -> Iterator[tuple[str, Element]]:
    """Each picture's best box in whole pixels, which the 2022 scorer needs. A picture without one gets zeros."""
    objects, frames = labels.objects, zip(labels.pictures, output_stems(labels), labels.rows_by_picture(), strict=True)
    for picture, stem, rows in sorted(frames, key=lambda frame: natural_order(frame[1])):
        _describe(root := Element(tag), picture_name(f"{stem}.xml", picture.name), picture.size, "length")
        best, element = max(rows, key=objects.scores.__getitem__, default=None), SubElement(root, "object")
        if tag == "annotation":
            _add(element, name="target" if best is None else labels.classes[objects.labels[best]])
        x1, y1, x2, y2 = (0,) * 4 if best is None else map(round, objects.xyxy[best].tolist())
        _add(SubElement(element, "bndbox"), xmin=x1, xmax=x2, ymin=y1, ymax=y2)
        yield stem, root


def _describe(parent: Element, name: str, size: Size | None, height_tag: str) -> None:
    _add(parent, filename=name)
    if size:
        _add(SubElement(parent, "size"), **{"width": size[0], height_tag: size[1]})


def _add(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        if _NOT_IN_XML.search(text := str(value)):
            raise LowhawkError(f"The name {text!r} has a character that XML can't hold. Rename it.")
        SubElement(parent, tag).text = text
