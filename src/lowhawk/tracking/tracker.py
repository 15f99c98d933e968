"""Identities for one camera's boxes, decided with a few seconds of hindsight."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lowhawk.boxes import Boxes, Floats
from lowhawk.errors import LowhawkError
from lowhawk.tracking import joining
from lowhawk.tracking.assignment import pair_up
from lowhawk.tracking.motion import Motions
from lowhawk.tracking.track import SCORE, TIME, Point, Track

MOST_BOXES = 2000
_COAST_SECONDS = 0.35
_CONFIRMING_SECONDS = 0.45
_SMOOTHING_SECONDS = 0.25
_ROAMING_SECONDS = 1.5
_LEAST_SCORE = 1e-9
_CLEARLY_OTHER = 3.0


@dataclass(slots=True)
class Tracked:
    """One frame, with its identities settled. Someone who is missing from it has gone for good.

    Attributes:
        number: Counts from 0, and again after each `flush`.
        step: The seconds until the next frame, or for the last one the usual. A lone frame has 0.
        corners: x1, y1, x2, y2 for each id, smoothed over its neighbouring frames unless the id was given.
        scores: 0 where someone was hidden, and the box lies on the line between two that were seen.
        tag: Whatever was given with the frame.
    """

    number: int
    time: float
    tag: Any = None
    step: float = 0.0
    ids: list[int] = field(default_factory=list)
    corners: list[Sequence[float]] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list, repr=False)

    @property
    def boxes(self) -> Boxes:
        return Boxes(self.corners, self.scores)


class Tracker:
    """Gives each object an id, and keeps it through up to 3 s out of sight.

    Boxes are chained from frame to frame only while that is clear. A new chain is watched for a second, and then joined
    to the lost track that its path leads back to, if there is one. So a frame comes out of `update` late: by under
    a second while nobody is hidden, and by about 4.5 s at the most.

    Args:
        min_score: A box that scores less can carry a track on, but starts none.
        ids: Where new ids come from. The default counts from 1.
        is_patient: Watch every new chain for the whole second, so as to know its appearance.
    """

    _time: float
    _number: int
    _step: float

    def __init__(self, min_score: float = 0.5, *, ids: Iterator[int] | None = None, is_patient: bool = False) -> None:
        self._min_score, self._ids, self._is_patient = min_score, ids or itertools.count(1), is_patient
        self._reset()

    def update(
        self,
        boxes: Boxes,
        time: float,
        *,
        ids: Sequence[int] | None = None,
        looks: Floats | None = None,
        tag: object = None,
    ) -> list[Tracked]:
        """Take a frame's boxes, and give the earlier frames that are now settled, in order.

        Args:
            time: In seconds. It must grow from frame to frame.
            ids: For each box, an id to use as it is, or -1 to track it.
            looks: A unit vector of each box's appearance, for every frame or for none.
        """
        if not isinstance(boxes, Boxes):
            raise LowhawkError(f"The tracker was given a {type(boxes).__name__}. Give lowhawk.Boxes(xyxy, scores).")
        if not self._time < time < math.inf:
            raise LowhawkError(f"A frame's time is {time}, after one of {self._time}. Give times that grow.")
        if len(boxes) > MOST_BOXES:
            raise LowhawkError(f"A frame has {len(boxes):,} boxes, and the limit is {MOST_BOXES:,}. Raise --min-score.")
        seconds, self._time, self._number = (time - self._time if self._number >= 0 else 0.0), time, self._number + 1
        self._step += (seconds - self._step) * max(0.1, 1 / max(1, self._number))
        self._waiting.append(Tracked(self._number, time, tag))
        if len(boxes) or self._followed:
            table = np.empty((len(boxes), 6))
            table[:, :4], table[:, SCORE], table[:, TIME] = boxes.xyxy, np.maximum(boxes.scores, _LEAST_SCORE), time
            is_free = (table[:, 2:4] > table[:, :2]).all(1)
            if ids is not None:
                self._take_given(table.tolist(), ids)
                is_free &= np.less(ids, 0)
            if not is_free.all():
                table, looks = table[is_free], None if looks is None else looks[is_free]
            if len(table) or self._followed:
                self._follow(table, looks, seconds)
        if self._new:
            self._decide(is_final=False)
        return self._settle(self._unsettled_from())

    def flush(self) -> list[Tracked]:
        """End every track, and give the frames that were held back. Call it at the end, and at a break in the video."""
        self._decide(is_final=True)
        settled = self._settle(math.inf)
        self._reset()
        return settled

    def latest(self, seconds: float) -> list[tuple[int | None, Sequence[float]]]:
        """The last corners of all who were seen this recently, each with an id, or None until that is settled."""
        points = ((own.id, own.points[-1]) for own in (*self._known, *self._new))
        return [(own, point[:4]) for own, point in points if point[TIME] >= self._time - seconds]

    def whereabouts(self) -> list[Sequence[float]]:
        """Corners that hold everyone who was seen lately. They widen by how far someone unseen may have walked."""
        places: list[Sequence[float]] = []
        for x1, y1, x2, y2, _, time in (own.points[-1] for own in (*self._known, *self._new)):
            reach = min(self._time - time, _ROAMING_SECONDS) * max(x2 - x1, y2 - y1)
            places.append((x1 - reach, y1 - reach / 3, x2 + reach, y2 + reach / 3))
        return places

    def _reset(self) -> None:
        self._motions, self._time, self._number, self._step = Motions(), -math.inf, -1, 0.0
        self._waiting: deque[Tracked] = deque()
        self._followed: list[Track] = []
        self._new: list[Track] = []
        self._known: list[Track] = []

    def _frames(self, seconds: float) -> int:
        return int(seconds / self._step + 0.25) if self._step else 0

    def _time_of(self, number: int) -> float:
        return self._waiting[number - self._number - 1].time

    def _take_given(self, points: list[Point], ids: Sequence[int]) -> None:
        tracks = {track.id: track for track in self._known if track.is_given and not self._is_over(track, self._time)}
        for point, own in zip(points, ids, strict=True):
            if own in tracks:
                tracks[own].bridge(self._number, point, self._time_of)
                tracks[own].points.append(point)
            elif own >= 0:
                self._known.append(Track(self._number, own))
                self._known[-1].points.append(point)

    def _follow(self, table: Floats, looks: Floats | None, seconds: float) -> None:
        is_sure, number, followed = table[:, SCORE] >= self._min_score, self._number, self._followed
        rows, columns, new = self._motions.follow(table[:, :4], is_sure, looks, seconds)
        count, points, sure = len(followed), table.tolist(), is_sure.tolist()
        started = [Track(number) for _ in range(len(new))]
        followed += started
        self._new += started
        for row, column in zip(
            [*rows.tolist(), *range(count, len(followed))], [*columns.tolist(), *new.tolist()], strict=True
        ):
            track = followed[row]
            if track.first + len(track.points) < number:
                track.bridge(number, points[column], self._time_of)
            track.points.append(points[column])
            track.sure_frames += sure[column]
            if looks is not None:
                track.add_look(looks[column])
        if len(rows) < count:
            limit = max(_COAST_SECONDS, 1.5 * self._step)
            if not all(is_kept := (self._motions.unseen_seconds <= limit).tolist()):
                for track, kept in zip(followed, is_kept, strict=True):
                    track.is_followed = kept
                self._motions.keep(is_kept)
                self._followed = list(itertools.compress(followed, is_kept))

    def _decide(self, *, is_final: bool) -> None:
        """Name the new chains that have been watched long enough, or that no lost track could be."""
        needed = max(2, self._frames(_CONFIRMING_SECONDS))
        self._new = [own for own in self._new if own.is_followed or own.sure_frames >= needed]
        latest = self._number - (0 if is_final else max(3, self._frames(joining.STRETCH_SECONDS)))
        due = [own for own in self._new if own.first <= latest]
        for track in due:
            if track.sure_frames < needed:
                self._new.remove(track)
                self._stop_following(track)
        ripe = (
            []
            if self._is_patient
            else [own for own in self._new if own.sure_frames == needed and own.last == self._number]
        )
        if not (asked := [own for own in self._new if own in due or own in ripe]):
            return
        chains = [own for own in self._new if own.sure_frames >= needed]
        lost = [own for own in (*self._known, *chains) if own.last < chains[-1].first and not own.is_given]
        costs = joining.joining_costs(lost, chains) if lost else np.zeros((0, len(chains)))
        origins = {chains[column]: lost[row] for row, column in zip(*pair_up(costs), strict=True)}
        heirs: dict[Track, Track] = {}
        for track in asked:
            if track not in due and (costs[:, chains.index(track)] < _CLEARLY_OTHER).any():
                continue
            self._new.remove(track)
            if earlier := origins.get(track):
                heirs[track] = earlier = heirs.get(earlier, earlier)
                self._join(earlier, track)
            else:
                track.id = next(self._ids)
                self._known.append(track)

    def _join(self, earlier: Track, track: Track) -> None:
        self._stop_following(earlier)
        earlier.bridge(track.first, track.points[0], self._time_of)
        earlier.points += track.points
        if track.look is not None:
            earlier.add_look(track.look)
        if track.is_followed:
            self._followed[self._followed.index(track)], earlier.is_followed = earlier, True

    def _stop_following(self, track: Track) -> None:
        if track.is_followed:
            self._motions.keep([own is not track for own in self._followed])
            self._followed.remove(track)
            track.is_followed = False

    def _is_over(self, track: Track, time: float) -> bool:
        """Whether nothing that starts at `time` or later can carry it on."""
        is_missed = not track.is_followed and track.last < self._number - 1
        return is_missed and time - track.points[-1][TIME] > joining.HIDDEN_SECONDS

    def _unsettled_from(self) -> int:
        """The number of the first frame that may yet change."""
        number, time = (
            (self._new[0].first, self._new[0].points[0][TIME]) if self._new else (self._number + 1, self._time)
        )
        smoothing = self._frames(_SMOOTHING_SECONDS)
        for track in self._known:
            if (following := track.first + len(track.points)) < number and not self._is_over(track, time):
                number = following
        return min(number - smoothing, self._number)  # The newest waits to learn its step.

    def _settle(self, before: float) -> list[Tracked]:
        settled: list[Tracked] = []
        smoothing, kept = self._frames(_SMOOTHING_SECONDS), 2 + self._frames(joining.STRETCH_SECONDS)
        while self._waiting and (number := self._waiting[0].number) < before:
            settled.append(frame := self._waiting.popleft())
            frame.step = self._waiting[0].time - frame.time if self._waiting else self._step
            self._known = [track for track in self._known if track.first + len(track.points) > number]
            frame.tracks = [track for track in self._known if track.first <= number]
            for track in frame.tracks:
                points, at = track.points, number - track.first
                # The window stays centred, or it would pull the ends of a track inward.
                if reach := 0 if track.is_given else min(smoothing, at, len(points) - 1 - at):
                    x1 = y1 = x2 = y2 = 0.0
                    for a, b, c, d, _, _ in points[at - reach : at + reach + 1]:
                        x1, y1, x2, y2 = x1 + a, y1 + b, x2 + c, y2 + d
                    count = 2 * reach + 1
                    frame.corners.append((x1 / count, y1 / count, x2 / count, y2 / count))
                else:
                    frame.corners.append(points[at][:4])
                frame.scores.append(points[at][SCORE])
                frame.ids.append(track.id or 0)
                if at > 4 * kept:
                    track.forget_before(number - kept)
        return settled
