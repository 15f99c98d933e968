"""Labels or results in any format, which is chosen from the content."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from lowhawk.data import layouts
from lowhawk.data.cells import parse_number, read_rows
from lowhawk.data.class_names import YAML_SUFFIXES, read_names, with_names, with_table_names
from lowhawk.data.documents import first_bytes, read_xml
from lowhawk.data.formats import open_images
from lowhawk.data.formats.coco import read_coco
from lowhawk.data.formats.coco_json import Content, parsing
from lowhawk.data.formats.mot import read_mot, read_sequences
from lowhawk.data.formats.text import TextLayout, read_text_folder
from lowhawk.data.labels import Labels, join, some
from lowhawk.data.names import has_picture_suffix
from lowhawk.data.pairing import pair_videos, with_media
from lowhawk.data.splits import ALL, split_mask
from lowhawk.errors import LowhawkError, OnFault, refuse
from lowhawk.files import paused_collector
from lowhawk.media.listing import NamedFile, list_files

_SAMPLE = 20
_LABELME = re.compile(rb'"(shapes|imagePath|imageData)"')
_COCO = re.compile(rb'"(images|annotations|categories|licenses|image_id|bbox)"|^\[\s*\]')
_XML_ROOT = re.compile(rb"<(?:\w+:)?(\w+)")


@dataclass(frozen=True, slots=True)
class Reading:
    """What the user says of some labels.

    Attributes:
        is_truth: None takes them as results if they have scores.
        names: A file of names for classes that have only numbers, and no such file of their own.
        images: The folder of the pictures, where that is not beside the labels.
        split: A split's name, or a file that lists pictures. `usual_split` is for a data.yaml without one.
        parsed: What `parsing` gave for this very file, if it was started ahead.
    """

    is_truth: bool | None = True
    names: Path | None = None
    layout: TextLayout = field(default_factory=TextLayout)
    masks: bool = False
    images: Path | None = None
    split: str | None = None
    usual_split: str = "val"
    parsed: Callable[[], Content] | None = None
    on_fault: OnFault = refuse


def read_labels(path: Path, how: Reading) -> Labels:
    """Checked labels. Those outside a split are read too, and `Labels.selected` leaves them out."""
    with paused_collector():
        files, split = list_files(path), how.split
        if path.is_dir():
            labels, split = _read_folder(path, files, how)
        elif files[0].is_media:
            near = [
                NamedFile(path.parent, other.name) for other in path.parent.iterdir() if other.stem in (path.stem, "gt")
            ]
            labels, _ = _read_folder(path, [*files, *(file for file in near if not file.is_media)], how)
        elif path.suffix.lower() in YAML_SUFFIXES:
            root, files = layouts.ultralytics_files(path, split or how.usual_split)
            labels, split = _read_folder(root, files, how, names=path)[0], None
        elif listed := _picture_list(path, split or how.usual_split):
            root = layouts.root_of_list(listed)
            labels, split = _read_folder(root, list_files(root), how)[0], str(listed)
        else:
            labels = _read_file(files[0], how)
        if labels.format == "mot" and how.layout.is_binding and how.layout.box_format not in (None, "xywh"):
            raise LowhawkError(
                f"{path}: is MOT, whose boxes are always xywh, not {how.layout.box_format}. Convert them."
            )
        if how.names and how.names.suffix.lower() == ".csv":
            labels = with_table_names(labels, how.names)
        elif how.names:
            labels = with_names(labels, read_names(how.names), how.names)
        if how.images:
            labels = with_media(labels, how.images)
        if split not in (None, ALL):
            labels = labels.replace(is_selected=split_mask(labels, str(split)))
        return labels.replace(path=path).checked(how.on_fault)


def _picture_list(path: Path, split: str) -> Path | None:
    """The list of pictures that a file is, or that Darknet's .data file names."""
    if path.suffix == ".data":
        return layouts.darknet_list(path, split)
    if path.suffix.lower() != ".txt" or first_bytes(path)[:1] in (b"", b"[", b"{", b"<"):
        return None
    rows = _first_rows(path)
    is_list = rows and all(len(row) == 1 or has_picture_suffix(row[-1]) for row in rows)
    return path if is_list else None


def _first_rows(path: Path) -> list[list[str]]:
    return [cells for _, cells in itertools.islice(read_rows(path), _SAMPLE)]


def _read_file(file: NamedFile, how: Reading) -> Labels:
    path = file.path
    start = first_bytes(path) if path.is_file() else b"["  # A pipe can be read only once.
    if start[:1] == b"<" or file.suffix == ".xml":
        from lowhawk.data.formats import cvat, voc

        root = read_xml(path)
        if root.tag == "annotations":
            return cvat.read_cvat(path, root, masks=how.masks)
        return voc.read_contest_results(path, root) if root.tag == "results" else voc.read_voc(path, [file])
    if start[:1] in (b"[", b"{") or file.suffix in (".json", ".jsonl"):
        if _is_labelme(start):
            from lowhawk.data.formats.labelme import read_labelme

            return read_labelme(path, [file])
        with nullcontext(how.parsed) if how.parsed else parsing(path, masks=how.masks) as content:
            return read_coco(path, content(), is_truth=bool(how.is_truth))
    if start.startswith((b"PK\3\4", b"\x1f\x8b")):
        raise LowhawkError(f"{path}: is compressed, or is a spreadsheet. Unpack it, or save it as CSV.")
    if any(map(open_images.is_header, _first_rows(path))):
        return open_images.read_open_images(path)
    return read_mot(path, file.name, is_truth=how.is_truth)


def _is_labelme(start: bytes) -> bool:
    return bool(_LABELME.search(start)) and b'"image_id"' not in start


def _xml_root(file: NamedFile) -> bytes:
    root = _XML_ROOT.search(re.sub(rb"<!--.*?(-->|$)", b"", first_bytes(file.path), flags=re.S))
    return root[1].lower() if root else b""


def _read_folder(
    path: Path, files: Sequence[NamedFile], how: Reading, names: Path | None = None
) -> tuple[Labels, str | None]:
    """The labels, and the split that is still to be applied."""
    media = layouts.own_media(files) if how.is_truth is not False else []
    pictures, videos = ([file for file in media if file.is_video == wanted] for wanted in (False, True))
    xml, json, csv = ([file for file in files if file.suffix == suffix] for suffix in (".xml", ".json", ".csv"))
    texts = layouts.label_texts(files)
    roots = [_xml_root(file) for file in xml[:_SAMPLE]]
    is_labelme = any(_is_labelme(first_bytes(file.path)) for file in json[:_SAMPLE])
    whole = [file for file, root in zip(xml, roots, strict=False) if root in (b"annotations", b"results")]
    starts = {file: first_bytes(file.path) for file in json[:_SAMPLE] if not is_labelme}
    # Results that were saved among the labels are a bare list.
    whole += [
        file for file, start in starts.items() if _COCO.search(start) and not (how.is_truth and start[:1] == b"[")
    ]
    whole += [file for file in csv[:_SAMPLE] if re.search(rb"(?i)imageid.*xmin", first_bytes(file.path))]
    # Cameras put XML files of their own beside videos, so only those that say so count as labels there.
    is_voc = b"annotation" in roots or bool(xml and not (videos or whole or is_labelme or texts))

    if whole and not is_voc and not is_labelme and not (videos and texts):
        chosen = [file for file in whole if len(whole) == 1 or (how.split and how.split in file.name)]
        if len(chosen) != 1:
            raise LowhawkError(f"{path}: holds several label files ({some([file.name for file in whole])}). Give one.")
        return _read_file(chosen[0], how), how.split if len(whole) == 1 else None
    paired = pair_videos(videos, texts + csv)
    parts = read_sequences({video.name: label.path for video, label in paired.items()}, is_truth=how.is_truth)
    parts = [with_media(part, [video]) for part, video in zip(parts, paired, strict=True)]
    if is_voc or is_labelme:
        from lowhawk.data.formats import labelme, voc

        read, own = (voc.read_voc, xml) if is_voc else (labelme.read_labelme, json)
        labels = read(path, own, how.on_fault)
        if len(labels.pictures) < len(own):  # The pictures of broken labels are not unlabelled too.
            broken = {
                path.stem for path in {file.path for file in own} - {picture.origin for picture in labels.pictures}
            }
            pictures = [file for file in pictures if file.path.stem not in broken]
        parts.insert(0, with_media(labels, pictures, how.on_fault))
    elif not videos and (sequences := layouts.mot_sequences(texts, how.is_truth, _looks_like_mot)):
        parts = read_sequences({name: file.path for name, file in sequences.items()}, is_truth=how.is_truth)
        parts = [with_media(join(path, parts), pictures)]
    elif texts and not videos:
        parts = [_read_texts(path, texts, pictures, how, names)]
    elif pictures and not videos and (parallel := layouts.parallel_labels(path)):
        return _read_folder(parallel, list_files(parallel), how)
    elif pictures:
        raise LowhawkError(
            f"{pictures[0].path}: has no label, and nor do the other pictures. Give a folder that holds the labels too."
        )
    if not parts:
        raise LowhawkError(f"{path}: holds no labels. Give COCO, VOC, YOLO, CVAT, LabelMe, Open Images, MOT or text.")
    return join(path, parts), how.split


def _looks_like_mot(file: NamedFile) -> bool:
    rows = [row for row in _first_rows(file.path) if len(row) > 6]
    values = [parse_number(cell) for row in rows[-1:] for cell in row[:6]]
    return bool(values) and values[0].is_integer() and values[1].is_integer() and max(values[2:]) >= 2


def _read_texts(
    path: Path, texts: Sequence[NamedFile], pictures: Sequence[NamedFile], how: Reading, names: Path | None
) -> Labels:
    is_result = how.is_truth is False
    if not (is_result and how.names):
        names = names or layouts.own_names(path, look_above=not is_result)
    layout = how.layout.with_keypoints(layouts.keypoints(names) or layouts.keypoints(how.names))
    labels = read_text_folder(path, texts, layout, is_truth=bool(how.is_truth))
    if names:
        labels = with_names(labels, read_names(names), names)
    if is_result:
        return labels
    # By YOLO's convention, a picture without a label file holds no objects.
    return with_media(labels, pictures or layouts.parallel_pictures(path), spare="add")
