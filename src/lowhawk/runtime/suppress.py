"""From a network's many guesses to one box for each object."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lowhawk.boxes import Boxes, Floats
from lowhawk.objects import Ints
from lowhawk.runtime.runners import Array

LOWEST_SCORE = 0.001
"""Boxes that score less are never given: nearly every cell of a network would be one."""
AP_FLOOR = 0.01
"""The least score of the boxes that lowhawk measures AP on."""
MOST_CANDIDATES = 8000
_CLASS_GAP = 1e6


def least_logit(min_score: float) -> float:
    return math.log(min_score / (1 - min_score)) if min_score < 1 else math.inf


def best_rows(rows: Ints, scores: Array) -> Ints:
    """Those of `rows` that go on to suppression, whose time grows with the square of their number."""
    if len(rows) <= MOST_CANDIDATES:
        return rows
    return rows[np.argpartition(scores[rows], -MOST_CANDIDATES)[-MOST_CANDIDATES:]]


def suppress(xyxy: Floats, scores: Array, labels: Ints, overlap: float | None) -> Boxes:
    """Best first, without empty boxes and those whose IoU with a better one of their class is over `overlap`."""
    sides = xyxy[:, 2:] - xyxy[:, :2]
    if len(sides) and not sides.min() > 0:
        rows = np.flatnonzero((sides > 0).all(1))
        xyxy, sides, scores, labels = xyxy[rows], sides[rows], scores[rows], labels[rows]
    if overlap is None or len(xyxy) < 2:
        kept = np.argsort(-scores, kind="stable")
    else:
        apart = np.concatenate((xyxy[:, :2] + _CLASS_GAP * labels[:, None], sides), 1)
        kept = np.asarray(cv2.dnn.NMSBoxes(apart, scores, 0.0, overlap), np.intp)  # type: ignore[arg-type]
    return Boxes(xyxy[kept], scores[kept], labels[kept])
