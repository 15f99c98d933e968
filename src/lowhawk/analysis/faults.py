"""Labels that can be read, but are probably wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from lowhawk.analysis.traits import Shot
from lowhawk.boxes import paired_iou
from lowhawk.data.dataset import check_inside, check_size
from lowhawk.errors import LowhawkError
from lowhawk.metrics.overlaps import overlaps
from lowhawk.objects import Objects

_SAME_IOU = 0.95
_SLACK_PIXELS, _THINNEST_PIXELS = 2, 2
_USUAL_SHARE = 0.9


def label_faults(shots: Sequence[Shot], likenesses: np.ndarray) -> Iterator[str]:
    has_one_target = np.mean([len(shot.corners) == 1 for shot in shots]) >= _USUAL_SHARE
    for shot in shots:
        annotation = shot.clip.frames[shot.number]
        if has_one_target and len(shot.corners) != 1:
            yield f"{_place(shot)}: has {len(shot.corners)} objects, where nearly all frames have one."
        if not shot.size:
            continue
        try:
            check_size(annotation, shot.clip.file.name, shot.size)
            check_inside(annotation, *shot.size)
        except LowhawkError as error:
            yield str(error)
            continue
        for x1, y1, x2, y2 in shot.corners:
            if min(x2 - x1, y2 - y1) < _THINNEST_PIXELS:
                yield f"{_place(shot)}: the box at ({x1:g}, {y1:g}) is only {x2 - x1:g} by {y2 - y1:g} pixels."
            elif max(-x1, -y1, x2 - shot.size[0], y2 - shot.size[1]) > _SLACK_PIXELS:
                yield f"{_place(shot)}: the box ({x1:g}, {y1:g}) to ({x2:g}, {y2:g}) reaches past the frame's edge."
    yield from _doubled(shots)
    yield from _contradicting(shots, likenesses)


def _place(shot: Shot) -> str:
    origin = shot.clip.frames[shot.number].origin
    return f"{origin}" + ("" if origin.stem == shot.clip.file.path.stem and not shot.number else f", {shot}")


def _doubled(shots: Sequence[Shot]) -> Iterator[str]:
    owners = np.repeat(np.arange(len(shots)), [len(shot.corners) for shot in shots])
    objects = Objects.of(xyxy=[box for shot in shots for box in shot.corners], pictures=owners)
    first, second, _ = overlaps(objects, owners, objects, owners, _SAME_IOU)
    for row in dict.fromkeys(second[first < second].tolist()):
        x, y = objects.xyxy[row, :2]
        yield f"{_place(shots[owners[row]])}: the object at ({x:g}, {y:g}) is labelled twice."


def _contradicting(shots: Sequence[Shot], likenesses: np.ndarray) -> Iterator[str]:
    """Copies of one picture whose labels differ. A still camera's video frames may well be alike, so are left out."""
    seen: dict[bytes, Shot] = {}
    for shot, own in zip(shots, likenesses, strict=True):
        if shot.size and not shot.number and (other := seen.setdefault(own.tobytes(), shot)) is not shot:
            boxes, others = sorted(shot.corners), sorted(other.corners)
            if boxes != others and (len(boxes) != len(others) or paired_iou(boxes, others).min() < 0.5):
                yield f"{_place(shot)}: its picture is a copy of {other}, whose labels differ."
