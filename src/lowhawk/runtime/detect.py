"""From a source to a result file and drawn copies."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import time
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from lowhawk.cluster.places import is_url
from lowhawk.data.results import STANDARD_OUTPUT, result_writer
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, check_output
from lowhawk.media.addresses import address_of
from lowhawk.media.listing import NamedFile, list_media
from lowhawk.media.sources import rough_count
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.detector import Detector, Names
from lowhawk.runtime.drawing import Drawings
from lowhawk.runtime.foreign.choosing import Family
from lowhawk.runtime.records import SHARDS_SUFFIX, DetectSummary, frame_records, picture_number, results_suffix
from lowhawk.runtime.streaming import Result
from lowhawk.skips import Skips


def detect(
    source: PathLike | int,
    model: PathLike | None,
    out: PathLike,
    *,
    draw: PathLike | None = None,
    seconds: float | None = None,
    cluster: str | None = None,
    shard_size: int | None = None,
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
        cluster: A Ray cluster to run on: its head's HOST:PORT, "auto", or "local" to start one here.
        shard_size: About how many pictures go in a shard. With this, a cluster, or a `source` or `out` that is a URL
            such as s3://bucket/folder, finished shards are recorded, and the same call again does only the rest.

    The other options are those of `Detector` and its `stream`.
    """
    if seconds is not None and not 0 < seconds < math.inf:
        raise LowhawkError(f"--seconds is {seconds:g}. Give a number above 0.")
    options: dict[str, Any] = {
        "min_score": min_score,
        "classes": classes,
        "tile": tile,
        "family": family,
        "names": names,
        "device": device,
        "backend": backend,
        "precision": precision,
        "tail": tail,
        "tail_layers": tail_layers,
        "threads": threads,
    }
    address = None if is_url(source) else address_of(source)
    local_only = {"A stream": address, "--draw": draw, "--seconds": seconds, "--out -": Path(out) == STANDARD_OUTPUT}
    unsharded = next((name for name, is_given in local_only.items() if is_given), None)
    is_asked = cluster is not None or shard_size is not None or is_url(source) or is_url(out)
    if is_asked and unsharded:
        raise LowhawkError(
            f"{unsharded} doesn't go with --cluster, --shard-size or a storage URL. Leave out one of them."
        )
    if is_asked or (not (unsharded or lock or motion_gate) and os.path.isdir(f"{os.fspath(out)}{SHARDS_SUFFIX}")):
        from lowhawk.runtime.sharded import detect_in_shards

        source = cast(PathLike, source)
        return detect_in_shards(source, model, out, cluster, shard_size, options, lock, motion_gate, progress)
    out, files = Path(out), [] if address else list_media(Path(cast(PathLike, source)))
    if seconds and files and not (len(files) == 1 and files[0].is_video):
        raise LowhawkError("--seconds is for one video or stream, and the source is pictures or several. Leave it out.")
    detector = Detector(model, **options, progress=progress)
    if out != STANDARD_OUTPUT:
        inputs = [own for own in (detector.path, files and files[0].path) if own]
        check_output(out, results_suffix(out.name), inputs)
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
                write(frame_records(result, image_id, result.file_name, detector.classes))
                summary.frames, summary.boxes = summary.frames + 1, summary.boxes + len(result.boxes)
                summary.dropped, summary.reused = summary.dropped + result.dropped, summary.reused + result.is_reused
    summary.seconds, summary.skipped = time.perf_counter() - started, skips.messages
    return summary


def _readable(
    results: Iterator[Result], files: Sequence[NamedFile], skips: Skips, progress: Progress
) -> Iterator[tuple[int, Result]]:
    """The results of the frames that could be read, each with its image_id."""
    total = rough_count(files) or None
    numbers = [picture_number(file) for file in files]
    is_numbered = bool(files) and len(set(numbers) - {None}) == len(files)
    for count, result in enumerate(results, 1):
        progress.update("Detecting", count, total)
        if not result.error:
            yield cast(int, numbers[count - 1]) if is_numbered else count, result
        elif len(files) <= 1 and count == 1:
            raise LowhawkError(result.error)
        else:
            skips.add(result.error)
