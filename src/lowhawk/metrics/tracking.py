"""HOTA (Luiten et al.), MOTA (Bernardin and Stiefelhagen) and IDF1 (Ristani et al.), by TrackEval's conventions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from lowhawk.boxes import Floats, paired_iou
from lowhawk.metrics.scores import Score
from lowhawk.objects import Bools, Ints, Kind, Objects

_EPSILON = float(np.finfo(float).eps)
_ALPHAS = np.arange(0.05, 0.99, 0.05)
_STAYING = 1000
_MOSTLY = 0.2, 0.8


@dataclass(frozen=True, kw_only=True)
class MotScore(Score):
    """Tracking figures, pooled over all videos. One is None where it is undefined.

    Attributes:
        hota: The mean over IoU thresholds from 0.05 to 0.95, as are `det_a`, `ass_a` and `loc_a`.
        iou: The threshold for all the others.
        motp: The mean IoU of the matches.
        videos: Each video's own score, if there are several.
    """

    hota: float | None
    det_a: float | None
    ass_a: float | None
    loc_a: float | None
    mota: float | None
    motp: float | None
    idf1: float | None
    id_precision: float | None
    id_recall: float | None
    tp: int
    fp: int
    fn: int
    id_switches: int
    fragmentations: int
    mostly_tracked: int
    partly_tracked: int
    mostly_lost: int
    true_tracks: int
    tracks: int
    iou: float
    videos: Mapping[str, MotScore] = field(default_factory=dict)


class _Frame(NamedTuple):
    """Its rows on both sides, and the IoU of each pair."""

    true: Ints
    found: Ints
    ious: Floats


def score_tracks(truth: Objects, found: Objects, iou: float = 0.5) -> MotScore:
    """Boxes are compared within a picture, in the pictures' order. `tracks` must not be shared between videos."""
    if (is_distractor := truth.kinds >= Kind.DISTRACTOR).any():
        is_excused = np.zeros(len(found), bool)
        for own in _frames(truth, found):
            rows, columns = _assign(np.where(own.ious >= 0.5 - _EPSILON, own.ious, 0))
            is_excused[own.found[columns]] = is_distractor[own.true[rows]]
        truth, found = truth[~is_distractor], found[~is_excused]
    assert truth.tracks is not None
    assert found.tracks is not None
    (_, true_ids, true_counts), (_, found_ids, found_counts) = (
        np.unique(tracks, return_inverse=True, return_counts=True) for tracks in (truth.tracks, found.tracks)
    )
    width = max(1, len(found_counts))
    clear, pairs, shares, hits = _Clear(len(true_counts), iou), [np.zeros(0, int)], [np.zeros(0)], [np.zeros(0, bool)]
    for own in _frames(truth, found):
        clear.add(true_ids[own.true], found_ids[own.found], own.ious)
        rows, columns = own.ious.nonzero()
        ious = own.ious[rows, columns]
        pairs.append(true_ids[own.true[rows]] * width + found_ids[own.found[columns]])
        shares.append(ious / (own.ious.sum(1)[rows] + own.ious.sum(0)[columns] - ious))
        hits.append(ious >= iou)
    # Only pairs of tracks that ever touch are held, so a long video needs no table of all against all.
    keys, places = np.unique(np.concatenate(pairs), return_inverse=True)
    lengths = true_counts[keys // width] + found_counts[keys % width]
    together = np.bincount(places, np.concatenate(shares), len(keys))
    figures = _hota(_frames(truth, found), places, together / (lengths - together), lengths, len(truth) + len(found))
    id_tp = _most_shared(keys // width, keys % width, np.bincount(places, np.concatenate(hits), len(keys)))
    tp, tracked = int(clear.matched.sum()), clear.matched / true_counts
    return MotScore(
        protocol="mot",
        **dict(zip(("hota", "det_a", "ass_a", "loc_a"), figures, strict=True)),  # type: ignore[arg-type]
        mota=_ratio(2 * tp - len(found) - clear.switches, len(truth)),
        motp=_ratio(clear.iou_sum, tp),
        idf1=_ratio(2 * id_tp, len(truth) + len(found)),
        id_precision=_ratio(id_tp, len(found)),
        id_recall=_ratio(id_tp, len(truth)),
        tp=tp,
        fp=len(found) - tp,
        fn=len(truth) - tp,
        id_switches=clear.switches,
        fragmentations=clear.starts - int((clear.matched > 0).sum()),
        mostly_tracked=int((tracked > _MOSTLY[1]).sum()),
        partly_tracked=int(((tracked >= _MOSTLY[0]) & (tracked <= _MOSTLY[1])).sum()),
        mostly_lost=int((tracked < _MOSTLY[0]).sum()),
        true_tracks=len(true_counts),
        tracks=len(found_counts),
        iou=iou,
    )


class _Clear:
    """Matches frame by frame, and keeps the last frame's pairs wherever they still overlap enough."""

    def __init__(self, tracks: int, iou: float) -> None:
        self.matched, self.switches, self.starts, self.iou_sum = np.zeros(tracks, int), 0, 0, 0.0
        self._iou, self._latest, self._current = iou, np.full(tracks, -1), np.full(tracks, -1)
        self._held: Ints = np.zeros(0, np.int64)

    def add(self, true_ids: Ints, found_ids: Ints, ious: Floats) -> None:
        merits = _STAYING * (self._current[true_ids, None] == found_ids) + ious
        rows, columns = _assign(np.where(ious >= self._iou - _EPSILON, merits, 0))
        true, found = true_ids[rows], found_ids[columns]
        self.switches += int(((self._latest[true] >= 0) & (self._latest[true] != found)).sum())
        self.starts += int((self._current[true] < 0).sum())
        self.iou_sum += float(ious[rows, columns].sum())
        self.matched[true] += 1
        self._current[self._held] = -1
        self._latest[true], self._current[true], self._held = found, found, true


def _frames(truth: Objects, found: Objects) -> Iterator[_Frame]:
    """Those with boxes on both sides."""
    shared, sides = np.intersect1d(truth.pictures, found.pictures), []
    for pictures in (truth.pictures, found.pictures):
        order = pictures.argsort(kind="stable")
        ends = (pictures.searchsorted(shared, side, order).tolist() for side in ("left", "right"))
        sides.append(map(order.__getitem__, itertools.starmap(slice, zip(*ends, strict=True))))
    for true, own in zip(*sides, strict=True):
        yield _Frame(true, own, paired_iou(truth.xyxy[true, None], found.xyxy[own]))


def _assign(merits: Floats) -> tuple[Ints, Ints]:
    rows, columns = linear_sum_assignment(-merits)
    is_kept: Bools = merits[rows, columns] > _EPSILON
    return rows[is_kept], columns[is_kept]


def _hota(
    frames: Iterator[_Frame], places: Ints, alignments: Floats, lengths: Ints, boxes: int
) -> Sequence[float | None]:
    """HOTA, DetA, AssA and LocA. `places` gives the pair of tracks for each overlap, in the frames' order."""
    if not boxes:
        return [None] * 4
    pairs, overlaps, start = [np.zeros(0, int)], [np.zeros(0)], 0
    for own in frames:
        touching, table = own.ious.nonzero(), np.zeros(own.ious.shape, int)
        table[touching] = places[start : (start := start + len(touching[0]))]
        if len(touching[0]):
            matches = _assign(alignments[table] * own.ious)
            pairs.append(table[matches])
            overlaps.append(own.ious[matches])
    matched, ious, rows = np.concatenate(pairs), np.concatenate(overlaps), []
    for alpha in _ALPHAS:
        is_hit = ious >= alpha - _EPSILON
        counts, tp = np.bincount(matched[is_hit], minlength=len(lengths)), is_hit.sum()
        detection, association = tp / (boxes - tp), (counts**2 / (lengths - counts)).sum() / max(1, tp)
        rows.append(((detection * association) ** 0.5, detection, association, ious[is_hit].mean() if tp else 1))
    means: list[float] = np.mean(rows, 0).tolist()
    return means


def _most_shared(true: Ints, found: Ints, frames: np.ndarray) -> int:
    """The most frames that a one-to-one pairing of tracks can share."""
    if not len(frames):
        return 0
    shared = sparse.csr_matrix((frames + 1, (true, found)))
    options = sparse.hstack((shared, sparse.identity(shared.shape[0])), "csr")  # Any track may stay single.
    rows, columns = sparse.csgraph.min_weight_full_bipartite_matching(options, maximize=True)
    return int(options[rows, columns].sum()) - len(rows)


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None
