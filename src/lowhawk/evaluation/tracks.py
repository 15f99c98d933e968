"""Scoring tracks: the `mot` protocol."""

from __future__ import annotations

import dataclasses

import numpy as np

from lowhawk.data.labels import Labels
from lowhawk.errors import LowhawkError
from lowhawk.evaluation.inputs import Inputs
from lowhawk.metrics.tracking import MotScore, score_tracks
from lowhawk.objects import Ints, Kind, Objects


def score_mot(inputs: Inputs, iou: float | None) -> MotScore:
    if iou is not None and not 0 < iou <= 1:
        raise LowhawkError(f"--iou is {iou:g}. Give a number above 0, up to 1.")
    if len(inputs.truth.classes) > 1:
        raise LowhawkError(f"{inputs.truth.path}: has several classes, and mot scores one. Choose it with --class.")
    names, videos = np.unique([picture.name for picture in inputs.truth.pictures], return_inverse=True)
    sides = [_with_own_ids(labels, videos) for labels in (inputs.truth, *inputs.results)]
    parts = {
        name: score_tracks(
            sides[0][videos[sides[0].pictures] == at], sides[1][videos[sides[1].pictures] == at], iou or 0.5
        )
        for at, name in enumerate(names.tolist() if len(names) > 1 else ())
    }
    return dataclasses.replace(score_tracks(sides[0], sides[1], iou or 0.5), videos=parts, notes=inputs.notes)


def _with_own_ids(labels: Labels, videos: Ints) -> Objects:
    """With ids that no two videos share."""
    objects = labels.objects
    if objects.tracks is None and len(objects):
        raise LowhawkError(f"{labels.path}: has no track ids. Give MOT files, such as `lowhawk watch --tracks` writes.")
    tracks = np.zeros(0, np.int64) if objects.tracks is None else objects.tracks
    rows = np.flatnonzero(objects.kinds < Kind.DISTRACTOR)
    for row in rows[tracks[rows] < 0][:1].tolist():
        raise LowhawkError(
            f"{labels.place(row)}: the id is {tracks[row]}, so these are detections and not tracks. "
            "`lowhawk watch --detections FILE --tracks OUT` tracks them."
        )
    rows = rows[np.lexsort((tracks[rows], objects.pictures[rows]))]
    for row in rows[1:][(np.diff(tracks[rows]) == 0) & (np.diff(objects.pictures[rows]) == 0)][:1].tolist():
        raise LowhawkError(f"{labels.place(row)}: id {tracks[row]} has two boxes in this frame. Keep one.")
    numbers = np.unique(tracks, return_inverse=True)[1]
    return objects.replace(tracks=videos[objects.pictures] * (len(objects) + 1) + numbers)
