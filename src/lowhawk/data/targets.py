"""Labels with one target in each frame, as the contest has them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lowhawk.boxes import Corners
from lowhawk.data.labels import Labels
from lowhawk.data.names import stem_of
from lowhawk.errors import LowhawkError
from lowhawk.objects import Bools, Kind


def is_one_target(labels: Labels) -> bool:
    """Whether labels are the contest's kind: XML or MOT, with one object in each picture or labelled frame."""
    return labels.format in ("voc", "mot") and bool(len(labels.objects)) and not _misfits(labels).any()


def targets_only(labels: Labels) -> Labels:
    """Without crowds and regions. Refuses labels that have more or fewer targets."""
    labels = labels.keeping(labels.objects.kinds <= Kind.DIFFICULT)
    objects, misfits = labels.objects, _misfits(labels)
    misfits[objects.pictures[objects.box_areas <= 0]] = True
    for at in np.flatnonzero(misfits)[:1].tolist():
        picture = labels.pictures[at]
        check_target(objects.xyxy[objects.pictures == at].tolist(), picture.origin, picture.name, picture.frame)
    return labels


def _misfits(labels: Labels) -> Bools:
    """A video's frame without a target is one where it is out of sight."""
    counts = np.bincount(labels.objects.pictures, minlength=len(labels.pictures))
    is_still = np.array([picture.frame is None for picture in labels.pictures], bool)
    misfits: Bools = (counts > 1) | ((counts == 0) & is_still)
    return misfits


def check_target(boxes: Sequence[Corners], origin: Path, name: str, frame: int | None) -> None:
    if len(boxes) == 1 and boxes[0][2] > boxes[0][0] and boxes[0][3] > boxes[0][1]:
        return
    is_own_file = stem_of(name).rpartition("/")[2] == origin.stem
    place = f"{origin}" + (f", frame {frame}" if frame else "" if is_own_file else f", {name}")
    if len(boxes) == 1:
        x1, y1, x2, y2 = boxes[0]
        raise LowhawkError(f"{place}: the box is {x2 - x1:g} wide and {y2 - y1:g} high. Both must be above 0.")
    raise LowhawkError(
        f"{place}: has {len(boxes)} objects, and this task has one target in each frame. "
        "Label that target alone, or take the frame out."
    )
