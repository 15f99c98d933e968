"""Accuracy and speed of a model file, from one run."""

from __future__ import annotations

import itertools
import json
import time
from array import array
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from lowhawk.data.dataset import Clip, Data, read_dataset
from lowhawk.files import PathLike, check_output, fingerprint, write_bytes
from lowhawk.measure.memory import peak_memory_mb
from lowhawk.metrics.dac import score_dac
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.detector import Detector
from lowhawk.runtime.model_file import find_model
from lowhawk.skips import Skips

FrameKey = tuple[int, int | None]
"""A clip's index, and the frame's number in it."""

FORMAT_VERSION = 1
_SHORTEST_RUN_SECONDS = 1.0
_WARM_UP_FRAMES_PER_THREAD = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class BenchRun:
    """One benchmark run.

    Attributes:
        frames: The labelled frames. `iou`, `hit_rate` and `missed` are as in `DacScore`.
        trained_frames: How many of them are in files that the model trained on.
        fps: Frames read, decoded and detected in a second, over all `passes` through the data.
        latency_p50_ms: The median time for one frame, with every thread busy.
        peak_memory_mb: The whole process's, since it started.
        joules: None, as no energy is measured.
        skipped: A message for each file that could not be read. Its frames count as missed.
    """

    format_version: int = FORMAT_VERSION
    model: str
    model_fingerprint: str
    backend: str
    threads: int
    protocol: str
    frames: int
    trained_frames: int
    missed: int
    iou: float
    hit_rate: float
    fps: float
    passes: int
    latency_p50_ms: float
    latency_p99_ms: float
    peak_memory_mb: float | None
    joules: float | None = None
    skipped: tuple[str, ...]


def bench(
    model: PathLike,
    data: Data,
    *,
    out: PathLike | None = None,
    backend: str = "auto",
    threads: int | None = None,
    progress: Progress = SILENT,
) -> BenchRun:
    """Run a model over labelled data, from file to box, and write the run to `out` as JSON if that is given.

    After a warm-up, the data is run through again until a second has passed, so that a small set gives steady times.
    """
    model_path = find_model(model)
    detector = Detector(model_path, backend=backend, threads=threads)
    clips = read_dataset(data, progress=progress)
    truth = {(index, number): box for index, clip in enumerate(clips) for number, box in clip.targets().items()}
    if out is not None:
        check_output(Path(out), ".json", [model_path])
    known = set(detector.card.training.fingerprints)
    trained_frames = sum(len(clip.frames) for clip in clips if fingerprint(clip.file.path) in known)

    warm_up = _WARM_UP_FRAMES_PER_THREAD * detector.threads
    list(itertools.islice(detector.stream([clip.file for clip in clips] * (warm_up // len(clips) + 1)), warm_up))
    skips, latencies = Skips(progress), array("d")
    passes, seconds, started = 0, 0.0, time.perf_counter()
    while seconds < _SHORTEST_RUN_SECONDS:
        found = _one_pass(detector, clips, latencies, skips, progress)
        skips.refuse_if(not latencies, clips[0].file.root)
        passes, seconds = passes + 1, time.perf_counter() - started

    p50, p99 = (1000 * np.percentile(latencies, (50, 99))).tolist()
    score = score_dac(truth, found)
    run = BenchRun(
        model=str(model),
        model_fingerprint=fingerprint(model_path),
        backend=detector.backend,
        threads=detector.threads,
        protocol=score.protocol,
        frames=score.frames,
        missed=score.missed,
        iou=score.iou,
        hit_rate=score.hit_rate,
        trained_frames=trained_frames,
        fps=len(latencies) / seconds,
        passes=passes,
        latency_p50_ms=p50,
        latency_p99_ms=p99,
        peak_memory_mb=peak_memory_mb(),
        skipped=skips.messages,
    )
    if out is not None:
        write_bytes(Path(out), json.dumps(asdict(run), indent=1).encode() + b"\n")
    return run


def _one_pass(
    detector: Detector, clips: Sequence[Clip], latencies: array[float], skips: Skips, progress: Progress
) -> dict[FrameKey, list[float]]:
    """Each frame's best box. Latencies are appended to `latencies`."""
    places = {clip.file: index for index, clip in enumerate(clips)}
    found: dict[FrameKey, list[float]] = {}
    read: dict[int, int | None] = {}  # The last frame of each video; None for pictures and damaged files.
    for result in detector.stream(list(places)):
        assert result.file is not None
        index = places[result.file]
        progress.update("Benchmarking", index + 1, len(clips))
        read[index] = result.frame
        if result.error:
            skips.add(result.error)
            continue
        latencies.append(result.latency_seconds)
        if result.boxes:
            found[index, result.frame] = result.boxes.best().xyxy[0].tolist()
    for index, count in read.items():
        if count and (message := clips[index].shortfall(count)):
            skips.add(message)
    return found
