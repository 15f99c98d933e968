"""Anchors that suit the labels."""

from __future__ import annotations

import numpy as np

from lowhawk.boxes import Floats

_ROUNDS = 50


def cluster_anchors(sides: Floats, count: int) -> Floats:
    """(count, 2) widths and heights for (n, 2) boxes, smallest first: k-means with IoU as nearness, as in YOLOv2."""
    by_area = sides[sides.prod(1).argsort()]
    anchors = by_area[((np.arange(count) + 0.5) / count * len(sides)).astype(int)]
    for _ in range(_ROUNDS):
        shared = np.minimum(sides[:, None], anchors).prod(2)
        nearest = (shared / (sides.prod(1)[:, None] + anchors.prod(1) - shared)).argmax(1)
        for at in np.unique(nearest):
            anchors[at] = np.median(sides[nearest == at], 0)
    ordered: Floats = anchors[anchors.prod(1).argsort()]
    return ordered
