"""From a source to a result file and drawn copies."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from lowhawk.data.results import LINES_SUFFIX, STANDARD_OUTPUT, Record, result_writer
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, check_output
from lowhawk.media.addresses import address_of
from lowhawk.media.listing import NamedFile, list_media
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.detector import Detector, Names
from lowhawk.runtime.drawing import Drawings
from lowhawk.runtime.foreign.choosing import Family
from lowhawk.runtime.streaming import Result
from lowhawk.skips import Skips

_NUMBERED = re.compile(r"([0-9]{1,15})\.\w+")


@dataclass(slots=True, kw_only=True)
class DetectSummary:
    """What `detect` did. `seconds` runs from the first file to the last result, and `skipped` holds messages.

    Attributes:
        dropped: Frames of a live source that came while every thread was busy.
        reused: Frames in which nothing moved, on which the motion gate didn't run the model.
        int8_speedup: How many times as fast as float int8 was here, where both were timed.
    """

    out: Path
    frames: int = 0
    boxes: int = 0
    dropped: int = 0
    reused: int = 0
    seconds: float = 0.0
    min_score: float
    backend: str
    precision: str | None
    int8_speedup: float | None
    skipped: tuple[str, ...] = ()


def detect(
    source: PathLike | int,
    model: PathLike | None,
    out: PathLike,
    *,
    draw: PathLike | None = None,
    seconds: float | None = None,
    lock: bool | None = None,
    motion_gate: bool = False,
    min_score: float | None = None,
    classes: Sequence[str] = (),
    tile: int | str | None = None,
    family: Family | None = None,
    names: Names | None = None,
    device: str | None = None,
    backend: str = "auto",
    precision: str = "auto",
    tail: str | None = None,
    tail_layers: int | None = None,
    threads: int | None = None,
    progress: Progress = SILENT,
) -> DetectSummary:
    """Run a model on a folder, picture, video, URL or camera, and write its boxes.

    Args:
        out: A .json file for a COCO results list, a .jsonl file for a record to a line, or "-" for standard output.
        draw: A folder for copies of the frames with their boxes, or an .mp4 file for one video.
        seconds: Stop at this time in a video or stream. A live source otherwise ends only with Ctrl-C.

    The other options are those of `Detector` and its `stream`.
    """
    if seconds is not None and not 0 < seconds < math.inf:
        raise LowhawkError(f"--seconds is {seconds:g}. Give a number above 0.")
    address, out = address_of(source), Path(out)
    files = [] if address else list_media(Path(cast(PathLike, source)))
    if seconds and files and not (len(files) == 1 and files[0].is_video):
        raise LowhawkError("--seconds is for one video or stream, and the source is pictures or several. Leave it out.")
    detector = Detector(
        model,
        min_score=min_score,
        classes=classes,
        tile=tile,
        family=family,
        names=names,
        device=device,
        backend=backend,
        precision=precision,
        tail=tail,
        tail_layers=tail_layers,
        threads=threads,
        progress=progress,
    )
    if out != STANDARD_OUTPUT:
        inputs = [own for own in (detector.path, files and files[0].path) if own]
        check_output(out, LINES_SUFFIX if out.suffix.lower() == LINES_SUFFIX else ".json", inputs)
    drawings = None if draw is None else Drawings(Path(draw), files, detector.classes)
    summary = DetectSummary(
        out=out,
        min_score=detector.min_score,
        backend=detector.backend,
        precision=detector.precision,
        int8_speedup=detector.int8_speedup,
    )
    skips, started = Skips(progress), time.perf_counter()
    stream = detector.stream(files or source, lock=lock, motion_gate=motion_gate, on_frame=drawings, progress=progress)
    with drawings or contextlib.nullcontext(), contextlib.closing(cast(Generator[Result, None, None], stream)):
        results = _readable(stream, files, skips, progress)
        # An earlier output is left alone until there is something to put in its place.
        if not (first := next(results, None)):
            raise skips.nothing_read(address.name if address else source)
        with (
            result_writer(out, is_live=bool(address)) as write,
            contextlib.suppress(*[KeyboardInterrupt] * bool(address)),
        ):
            for image_id, result in itertools.chain([first], results):
                if seconds and (result.time or 0) >= seconds:
                    break
                write(_records(result, image_id, detector.classes))
                summary.frames, summary.boxes = summary.frames + 1, summary.boxes + len(result.boxes)
                summary.dropped, summary.reused = summary.dropped + result.dropped, summary.reused + result.is_reused
    summary.seconds, summary.skipped = time.perf_counter() - started, skips.messages
    return summary


def _readable(
    results: Iterator[Result], files: Sequence[NamedFile], skips: Skips, progress: Progress
) -> Iterator[tuple[int, Result]]:
    """The results of the frames that could be read, each with its image_id."""
    total = None if any(file.is_video for file in files) else len(files)
    # Pictures that are named by distinct numbers keep them, which COCO tools then expect as ids.
    numbers = {file: int(match[1]) for file in files if not file.is_video and (match := _NUMBERED.fullmatch(file.name))}
    is_numbered = bool(files) and len(set(numbers.values())) == len(files)
    for count, result in enumerate(results, 1):
        progress.update("Detecting", count, total)
        if not result.error:
            yield numbers[result.file] if is_numbered and result.file else count, result
        elif len(files) <= 1 and count == 1:
            raise LowhawkError(result.error)
        else:
            skips.add(result.error)


def _records(result: Result, image_id: int, classes: Sequence[str]) -> list[Record]:
    boxes, file_name, when = result.boxes, result.file_name, None if result.time is None else round(result.time, 6)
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
