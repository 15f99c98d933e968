"""What `detect` writes, and what it says that it did."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lowhawk.data.results import LINES_SUFFIX, Record
from lowhawk.media.listing import NamedFile
from lowhawk.runtime.streaming import Result

SHARDS_SUFFIX = ".shards"
_NUMBERED = re.compile(r"([0-9]{1,15})\.\w+")


@dataclass(slots=True, kw_only=True)
class DetectSummary:
    """What `detect` did. `seconds` runs from the first file to the last result, and `skipped` holds messages.

    Attributes:
        out: A path, or the text of a URL.
        dropped: Frames of a live source that came while every thread was busy.
        reused: Frames in which nothing moved, on which the motion gate didn't run the model.
        int8_speedup: How many times as fast as float int8 was here, where both were timed.
        shards: How many parts the work was cut into, for a cluster or a URL. An earlier run did `earlier_shards`.
    """

    out: Path | str
    frames: int = 0
    boxes: int = 0
    dropped: int = 0
    reused: int = 0
    seconds: float = 0.0
    min_score: float
    backend: str
    precision: str | None
    int8_speedup: float | None
    shards: int = 0
    earlier_shards: int = 0
    skipped: tuple[str, ...] = ()


def results_suffix(name: str) -> str:
    return LINES_SUFFIX if name.lower().endswith(LINES_SUFFIX) else ".json"


def picture_number(file: NamedFile) -> int | None:
    """Pictures that are all named by distinct numbers keep them, which COCO tools then expect as ids."""
    return int(match[1]) if (match := _NUMBERED.fullmatch(file.name)) and not file.is_video else None


def frame_records(result: Result, image_id: int | None, file_name: str | None, classes: Sequence[str]) -> list[Record]:
    boxes, when = result.boxes, None if result.time is None else round(result.time, 6)
    xywh = boxes.xyxy.copy()
    xywh[:, 2:] -= xywh[:, :2]
    return [
        Record(
            image_id=image_id,
            file_name=file_name,
            frame=result.frame,
            time=when,
            category_id=label,
            category_name=classes[label],
            bbox=bbox,
            score=score,
        )
        for bbox, score, label in zip(
            xywh.round(3).tolist(), boxes.scores.round(5).tolist(), boxes.labels.tolist(), strict=True
        )
    ]
