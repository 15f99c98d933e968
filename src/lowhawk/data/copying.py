"""Part of a data set as the files of a folder of its own."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

import numpy as np
import yaml

from lowhawk.data.formats.coco import write_coco
from lowhawk.data.formats.mot import write_mot
from lowhawk.data.labels import Labels
from lowhawk.data.pairing import rescaled, with_sizes
from lowhawk.media.listing import NamedFile


def files_of(labels: Labels, media: Collection[NamedFile]) -> dict[str, bytes | Path]:
    """Each file's content, or the file to copy. A label file of a picture's or video's own goes beside it as it is.

    Labels that share one file are written as COCO, or for video as MOT.
    """
    part = labels.selected(np.array([picture.file in media for picture in labels.pictures]))
    files: dict[str, bytes | Path] = {file.name: file.path for file in media}
    is_video = all(file.is_video for file in media)
    if labels.format in ("voc", "labelme", "yolo") or (labels.format == "mot" and is_video and not labels.has_classes):
        for picture in part.pictures:
            if picture.file and picture.origin.is_file():
                files[os.path.splitext(picture.file.name)[0] + picture.origin.suffix] = picture.origin
        if labels.names:
            poses = {"kpt_shape": [labels.keypoints, 3]} if labels.keypoints else {}
            files["data.yaml"] = yaml.safe_dump({"names": dict(labels.names)} | poses).encode()
        return files
    named = [
        own._replace(name=own.file.name, frame=own.frame if own.file.is_video else None)
        for own in part.pictures
        if own.file
    ]
    part = rescaled(with_sizes(part.replace(pictures=named), None), relative=False)
    return files | (write_mot if is_video else write_coco)(part)
