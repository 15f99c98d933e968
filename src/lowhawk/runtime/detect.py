"""From a source on disk to a result file and drawn pictures."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lowhawk.data.results import Record, write_results
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, check_output, check_output_folder
from lowhawk.media.draw import draw_boxes, drawn_name, save_jpeg
from lowhawk.media.listing import NamedFile, list_media
from lowhawk.media.pictures import Pixels
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.detector import Detector, Result
from lowhawk.runtime.model_file import find_model
from lowhawk.skips import Skips

_NUMBERED = re.compile(r"([0-9]{1,15})\.\w+")


@dataclass(frozen=True, slots=True)
class DetectSummary:
    """What `detect` did. `seconds` runs from the first file to the last result, and `skipped` holds messages."""

    out: Path
    frames: int
    boxes: int
    seconds: float
    backend: str
    skipped: tuple[str, ...]


def detect(
    source: PathLike,
    model: PathLike | None,
    out: PathLike,
    *,
    draw: PathLike | None = None,
    min_score: float = 0.0,
    backend: str = "auto",
    threads: int | None = None,
    progress: Progress = SILENT,
) -> DetectSummary:
    """Run a model on a folder, picture or video, and write a COCO results list to `out`.

    `draw` is a folder for copies of the frames with their boxes. The other options are `Detector`'s.
    """
    model_path, files, out = find_model(model), list_media(Path(source)), Path(out)
    detector = Detector(model_path, backend=backend, threads=threads, min_score=min_score)
    check_output(out, ".json", [model_path, Path(source)])
    if draw is not None:
        check_output_folder(Path(draw))
    skips, frames, numbered = Skips(progress), 0, _is_numbered(files)
    total = None if any(file.is_video for file in files) else len(files)

    def save_drawing(result: Result, pixels: Pixels) -> None:
        save_jpeg(Path(draw or "", drawn_name(result.file_name or "", result.frame)), draw_boxes(pixels, result.boxes))

    def records() -> Iterator[Record]:
        nonlocal frames
        for count, result in enumerate(detector.stream(files, on_frame=None if draw is None else save_drawing), 1):
            progress.update("Detecting", count, total)
            if result.error:
                if len(files) == 1 and frames == 0:
                    raise LowhawkError(result.error)
                skips.add(result.error)
                continue
            frames += 1
            image_id = int((result.file_name or "").partition(".")[0]) if numbered else count
            yield from _records(result, image_id, detector.classes)
        skips.refuse_if(frames == 0, source)

    started = time.perf_counter()
    boxes = write_results(out, records())
    return DetectSummary(out, frames, boxes, time.perf_counter() - started, detector.backend, skips.messages)


def _is_numbered(files: Sequence[NamedFile]) -> bool:
    """Whether all files are pictures named by distinct numbers, which COCO tools then expect as ids."""
    numbers = {int(match[1]) for file in files if not file.is_video and (match := _NUMBERED.fullmatch(file.name))}
    return len(numbers) == len(files)


def _records(result: Result, image_id: int, classes: Sequence[str]) -> Iterator[Record]:
    boxes = result.boxes
    for (x1, y1, x2, y2), score, label in zip(
        boxes.xyxy.tolist(), boxes.scores.tolist(), boxes.labels.tolist(), strict=True
    ):
        yield Record(
            image_id=image_id,
            file_name=result.file_name,
            frame=result.frame,
            time=None if result.time is None else round(result.time, 6),
            category_id=label,
            category_name=classes[label],
            bbox=(round(x1, 3), round(y1, 3), round(x2 - x1, 3), round(y2 - y1, 3)),
            score=round(score, 5),
        )
