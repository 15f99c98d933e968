"""Part of a data set as the files of a folder of its own."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import yaml

from lowhawk.data.documents import read_json
from lowhawk.data.formats.coco import plain_id, write_coco
from lowhawk.data.formats.mot import write_mot
from lowhawk.data.labels import Labels
from lowhawk.data.pairing import rescaled, with_sizes
from lowhawk.media.listing import NamedFile


def files_of(labels: Labels, media: Collection[NamedFile]) -> dict[str, bytes | Path]:
    """Each file's content, or the file to copy. The data set's licence goes with it.

    Label files of one picture or video are copied, and a COCO document is cut down with all its fields. Other labels
    that share a file are written as COCO, or for video as MOT.
    """
    part = labels.selected(np.array([picture.file in media for picture in labels.pictures]))
    files: dict[str, bytes | Path] = {file.name: file.path for file in media}
    if labels.path.is_dir():
        files |= {
            own.name: own for own in labels.path.iterdir() if re.match("(?i)licen[cs]e", own.name) and own.is_file()
        }
    is_video = all(file.is_video for file in media)
    if labels.format in ("voc", "labelme", "yolo") or (labels.format == "mot" and is_video and not labels.has_classes):
        own = {(picture.file, picture.origin) for picture in part.pictures if picture.origin.is_file()}
        files |= {_label_name(file, origin): origin for file, origin in own if file}
        return files | ({"data.yaml": data_yaml(labels)} if labels.names else {})
    if labels.format == "coco":
        return files | {"labels.json": _cut_down(part)}
    named = [
        own._replace(name=own.file.name, frame=own.frame if own.file.is_video else None)
        for own in part.pictures
        if own.file
    ]
    part = rescaled(with_sizes(part.replace(pictures=named), None), relative=False)
    return files | (write_mot if is_video else write_coco)(part)


def data_yaml(labels: Labels, **splits: str) -> bytes:
    poses = {"kpt_shape": [labels.keypoints, 3]} if labels.keypoints else {}
    names = dict(labels.names) if labels.names else {}
    return yaml.safe_dump({**splits, "names": names, **poses}).encode()


def _label_name(file: NamedFile, label: Path) -> str:
    """Its place in the data set's own layout, or else beside its picture."""
    root, label = (Path(os.path.abspath(path)) for path in (file.root, label))
    return (
        label.relative_to(root).as_posix()
        if label.is_relative_to(root)
        else os.path.splitext(file.name)[0] + label.suffix
    )


def _cut_down(part: Labels) -> bytes:
    document = read_json(part.pictures[0].origin)
    names = {picture.id: picture.file.name for picture in part.pictures if picture.file}
    images = [
        own | {"file_name": names[key]} for own in document.get("images", ()) if (key := plain_id(own["id"])) in names
    ]
    annotations = [own for own in document["annotations"] if plain_id(own.get("image_id")) in names]
    return json.dumps(document | {"images": images, "annotations": annotations}).encode() + b"\n"
