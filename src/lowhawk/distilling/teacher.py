"""A large model's boxes for frames, kept in the cache."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import simplejpeg

from lowhawk.boxes import Boxes, Corners
from lowhawk.cache import cache_path
from lowhawk.cluster.workers import Workers
from lowhawk.distilling.picking import Picked
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, sha256, write_bytes
from lowhawk.progress import Progress
from lowhawk.runtime.detector import Detector
from lowhawk.runtime.portable import detector_for_workers, on_workers
from lowhawk.runtime.providers import PROVIDERS_REMEDY

_KEPT_SCORE = 0.05
_ANY_THRESHOLD = 0.25
_Stored = list[tuple[Corners, float, int]]


class Labelled(NamedTuple):
    """A frame with the teacher's boxes. The student is neither taught nor blamed in the `unsure` ones."""

    frame: Picked
    sure: Boxes
    unsure: Boxes


class Teacher:
    """Labels frames. A frame is known by its content, so no teacher labels the same one twice.

    Makers' scores mean different things, so what is sure goes by the model's own threshold, unless `sure` says:
    from 0.99, and unsure from 0.85, for DETR's 0.9; from 0.44 and 0.125 for YOLO's 0.25.
    """

    def __init__(
        self,
        model: PathLike,
        sure: float | None,
        options: Mapping[str, Any],
        device: str,
        is_remote: bool,
        progress: Progress,
    ) -> None:
        """`options` are its `Detector`'s. It uses a GPU where it has a back end there, unless `device` is "cpu"."""
        if sure is not None and not _KEPT_SCORE < sure < 1:
            raise LowhawkError(f"--sure is {sure:g}. Give a score between {_KEPT_SCORE} and 1.")
        self._options = {**options, "min_score": _KEPT_SCORE, "device": device if device == "cpu" else "auto"}
        self._detector = detector = detector_for_workers(model, self._options, is_remote=is_remote, progress=progress)
        if device.startswith("cuda") and detector.gpu is None and not is_remote:
            progress.note(f"The teacher labels on the CPU. For the GPU, {PROVIDERS_REMEDY}.")
        if not (options["classes"] or detector.card) and len(detector.classes) > 1 and "person" in detector.classes:
            progress.note(f"Of the teacher's {len(detector.classes)} classes, the student learns person. See --class.")
            detector.narrow(["person"])
        self.classes, family = detector.classes, options["family"]
        usual = 1 - math.sqrt(1 - sure) if sure else detector.usual_score or _ANY_THRESHOLD
        self.sure, self._unsure = round(1 - (1 - usual) ** 2, 4), max(usual**1.5, _KEPT_SCORE)
        assert detector.path is not None
        self.identity = sha256(detector.path), self.classes, detector.tile, family if isinstance(family, str) else ""
        self._is_cached = family is None or (isinstance(family, str) and ".py:" not in family)  # Code may change.

    def label(self, frames: Sequence[Picked], workers: Workers) -> Generator[Labelled, None, None]:
        """In order. Each is cached as it comes, so a run that is cut short loses none."""
        paths = [cache_path("labels", (self.identity, hashlib.sha256(own.jpeg).hexdigest()), ".json") for own in frames]
        known = [_stored(path) if self._is_cached else None for path in paths]
        opening, needs, _ = on_workers(self._detector, self._options, workers)
        threads = 1 if self._detector.is_large else self._detector.threads
        crew = workers.crew(functools.partial(_labeller, opening), needs, threads)
        fresh = crew.map(own.jpeg for own, rows in zip(frames, known, strict=True) if rows is None)
        for frame, path, rows in zip(frames, paths, known, strict=True):
            if rows is None:
                rows = next(fresh)
                with contextlib.suppress(LowhawkError):  # A read-only home only costs labelling again.
                    write_bytes(path, msgspec.json.encode(rows), durable=False)
            boxes = Boxes(*zip(*rows, strict=True))
            is_sure = boxes.scores >= self.sure
            yield Labelled(frame, boxes[is_sure], boxes[~is_sure & (boxes.scores >= self._unsure)])


def _stored(path: Path) -> _Stored | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Stored)
    except (OSError, msgspec.DecodeError):
        return None


def _labeller(opening: Callable[[], Detector]) -> Callable[[bytes], _Stored]:
    detector = opening()

    def label(jpeg: bytes) -> _Stored:
        found = detector(simplejpeg.decode_jpeg(jpeg))
        columns = found.xyxy.round(2).tolist(), found.scores.round(5).tolist(), found.labels.tolist()
        return list(zip(*columns, strict=True))

    return label
