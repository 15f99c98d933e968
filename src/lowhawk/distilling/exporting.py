"""The teacher's labels as a folder, for people to correct and to train on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from lowhawk.data.formats.coco import write_coco
from lowhawk.data.labels import Picture, Shape, from_shapes
from lowhawk.distilling.teacher import Labelled
from lowhawk.files import write_folder
from lowhawk.objects import Kind

LABELS_FILE = "model-labelled.json"


def export_labels(folder: Path, frames: Sequence[Labelled], classes: Sequence[str], teacher: str) -> None:
    """The frames as JPEG files, and a COCO file in which the unsure boxes are crowds."""
    pictures, files = [], dict[str, bytes | Path]()
    for count, (frame, sure, unsure) in enumerate(frames, 1):
        stem = re.sub(r"[^\w.-]+", "-", frame.file.name.rpartition(".")[0], flags=re.ASCII)[-80:]
        name = f"{count:04}-{stem}" + ("" if frame.time is None else f"-at-{frame.time:.2f}s") + ".jpg"
        shapes = [
            Shape("", classes[label], corners, kind)
            for boxes, kind in ((sure, Kind.PLAIN), (unsure, Kind.CROWD))
            for corners, label in zip(boxes.xyxy.tolist(), boxes.labels.tolist(), strict=True)
        ]
        pictures.append((Picture(name, folder, size=frame.size), shapes))
        files[name] = frame.jpeg
    labels = from_shapes(folder, "coco", pictures, classes).replace(has_scores=False)
    about = f"model-labelled by {teacher}, and checked by nobody. Boxes with iscrowd are those that it was unsure of."
    (files[LABELS_FILE],) = write_coco(labels, about).values()
    write_folder(folder, files)
