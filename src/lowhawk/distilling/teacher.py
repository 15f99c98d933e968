"""A large model's boxes for frames, kept in the cache."""

from __future__ import annotations

import contextlib
import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from lowhawk.boxes import Boxes, Corners
from lowhawk.cache import cache_path
from lowhawk.distilling.picking import Picked
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, sha256, write_bytes
from lowhawk.progress import Progress
from lowhawk.runtime.detector import Detector, Names
from lowhawk.runtime.foreign.choosing import Family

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
        classes: Sequence[str],
        sure: float | None,
        tile: int | str | None,
        family: Family | None,
        names: Names | None,
        progress: Progress,
    ) -> None:
        if sure is not None and not _KEPT_SCORE < sure < 1:
            raise LowhawkError(f"--sure is {sure:g}. Give a score between {_KEPT_SCORE} and 1.")
        self._detector = detector = Detector(
            model, min_score=_KEPT_SCORE, classes=classes, tile=tile, family=family, names=names, progress=progress
        )
        if not (classes or detector.card) and len(detector.classes) > 1 and "person" in detector.classes:
            progress.note(f"Of the teacher's {len(detector.classes)} classes, the student learns person. See --class.")
            detector.narrow(["person"])
        self.classes, self.threads = detector.classes, 1 if detector.is_large else detector.threads
        usual = 1 - math.sqrt(1 - sure) if sure else detector.usual_score or _ANY_THRESHOLD
        self.sure, self._unsure = round(1 - (1 - usual) ** 2, 4), max(usual**1.5, _KEPT_SCORE)
        assert detector.path is not None
        self.identity = sha256(detector.path), self.classes, detector.tile, family if isinstance(family, str) else ""
        self._is_cached = family is None or (isinstance(family, str) and ".py:" not in family)  # Code may change.

    def label(self, frame: Picked) -> Labelled:
        path = cache_path("labels", (self.identity, hashlib.sha256(frame.jpeg).hexdigest()), ".json")
        rows: _Stored | None = None
        with contextlib.suppress(OSError, msgspec.DecodeError):
            rows = msgspec.json.decode(path.read_bytes(), type=_Stored) if self._is_cached else None
        if rows is None:
            found = self._detector(frame.pixels())
            rows = list(
                zip(found.xyxy.round(2).tolist(), found.scores.round(5).tolist(), found.labels.tolist(), strict=True)
            )
            with contextlib.suppress(LowhawkError):  # A read-only home only costs labelling again.
                write_bytes(path, msgspec.json.encode(rows), durable=False)
        boxes = Boxes(*zip(*rows, strict=True))
        is_sure = boxes.scores >= self.sure
        return Labelled(frame, boxes[is_sure], boxes[~is_sure & (boxes.scores >= self._unsure)])
