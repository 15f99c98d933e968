"""Near twins: frames so alike that one in training gives away the other in a test."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from lowhawk.boxes import Floats
from lowhawk.media.pictures import Pixels
from lowhawk.objects import Bools, Ints

Likenesses = NDArray[np.float32]

TWIN_CORRELATION = 0.8
_THUMBNAIL, _SAMPLES = (24, 14), 6
_ALL_PAIRS_UP_TO, _BUCKET, _TREES = 12_000, 2000, 6
_BLOCK = 1000


def likeness(pixels: Pixels) -> Likenesses:
    """A tiny grey copy, whose dot product with another's is their correlation.

    Its broad shading is taken out, as any two frames with sky above ground would otherwise be alike.
    """
    samples = cv2.resize(pixels, (_SAMPLES * _THUMBNAIL[0], _SAMPLES * _THUMBNAIL[1]))
    grey = cv2.cvtColor(samples, cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA)
    detail = (small - cv2.GaussianBlur(small, (0, 0), 2, borderType=cv2.BORDER_REPLICATE)).ravel()
    detail -= detail.mean()
    if (length := float(np.sqrt(detail @ detail))) < 1e-2:  # All blank frames are twins.
        return np.full(len(detail), len(detail) ** -0.5, np.float32)
    return np.asarray(detail / length, np.float32)


def nearest_twins(likenesses: Likenesses, is_first: Bools) -> tuple[Ints, Floats]:
    """For each frame of the second side, its closest twin on the first and their correlation, or -1 and 0."""
    twins, best = np.full(len(likenesses), -1), np.zeros(len(likenesses))
    for bucket in _buckets(likenesses):
        first, second = bucket[is_first[bucket]], bucket[~is_first[bucket]]
        for rows, products in _products(likenesses, second, first):
            closest = products.argmax(1)
            values = products[np.arange(len(rows)), closest]
            is_better = (values >= TWIN_CORRELATION) & (values > best[rows])
            twins[rows[is_better]], best[rows[is_better]] = first[closest[is_better]], values[is_better]
    return twins[~is_first], best[~is_first]


def families(likenesses: Likenesses, units: Ints) -> Ints:
    """A number for each frame, shared by all that a chain of twins or of `units` links."""
    parents = np.arange(units.max() + 1)
    for bucket in _buckets(likenesses):
        for rows, products in _products(likenesses, bucket, bucket):
            own, others = parents[units[rows]], parents[units[bucket]]
            a, b = np.nonzero((products >= TWIN_CORRELATION) & (own[:, None] > others))
            parents = _joined(parents, own[a], others[b])
    return parents[units]


def _joined(parents: Ints, first: Ints, second: Ints) -> Ints:
    """Union-find on many pairs at once. Every entry of `parents` is a root, before and after."""
    while len(first):
        np.minimum.at(parents, np.maximum(first, second), np.minimum(first, second))
        while ((above := parents[parents]) != parents).any():
            parents = above
        first, second = parents[first], parents[second]
        first, second = first[first != second], second[first != second]
    return parents


def _products(likenesses: Likenesses, rows: Ints, columns: Ints) -> Iterator[tuple[Ints, Likenesses]]:
    others = likenesses[columns].T
    for start in range(0, len(rows) if len(columns) else 0, _BLOCK):
        yield rows[start : start + _BLOCK], likenesses[rows[start : start + _BLOCK]] @ others


def _buckets(likenesses: Likenesses) -> Iterator[Ints]:
    """Sets of frames to compare in full: all of a small data set, or else the leaves of a few random trees.

    Each tree halves the frames again and again, along a line on which they differ much. Twins are seldom parted in all.
    """
    everything, rng = np.arange(len(likenesses)), np.random.default_rng(0)
    if len(likenesses) <= _ALL_PAIRS_UP_TO:
        yield everything
        return
    pending = [everything] * _TREES
    while pending:
        if len(rows := pending.pop()) <= _BUCKET:
            yield rows
            continue
        own = likenesses[rows]
        sample = own[rng.integers(0, len(rows), 64)]
        sample -= sample.mean(0)
        line = sample.T @ (sample @ sample[0])  # Drawn towards the direction in which the frames differ most.
        pending += np.array_split(rows[np.argsort(own @ line, kind="stable")], 2)
