"""Keeping to one target from frame to frame."""

from __future__ import annotations

import math
from typing import NamedTuple

from lowhawk.boxes import Boxes, Corners
from lowhawk.runtime.find_zoom import FindZoomPipeline, Survey, sigmoid

_USUAL_SECONDS = 0.1
"""The time between frames that the figures below are for."""
_PATHS = 2
_SWITCH = 60.0
_FADING = 0.85
_STEADINESS = 12.0
_SAME_PLACE = 0.15
_PRESENCE_RATE = 0.5
_USUAL_RATE = 0.06
_GONE, _BACK = 0.3, 0.35
"""Shares of the target's usual score. A model scores an unfamiliar target low even while it is right on it."""
_NOTHING = 0.03


class _Path(NamedTuple):
    """One account of where the target has been.

    Attributes:
        merit: The networks' logits along it, less the cost of its jumps, beside the best path's.
        guess: Where the zoom network started from. It gave `logit` and `box`.
        presence: A running mean of its scores.
    """

    merit: float
    guess: Corners
    logit: float
    box: Corners
    presence: float


class TargetLock:
    """Keeps the best few paths, as Viterbi's algorithm would, and reports the end of the best.

    A look-alike that wins one frame doesn't take the lock, and one that keeps winning soon does, so a
    wrong start mends itself. The last boxes are always looked at again, even if the finder has lost them.
    """

    def __init__(self, min_score: float) -> None:
        self._min_score = min_score
        self.release()

    def release(self) -> None:
        self._paths: list[_Path] = []
        self._time: float | None = None
        self._is_gone, self._usual, self._frames = False, 0.0, 0.0

    def follow(self, pipeline: FindZoomPipeline, survey: Survey, time: float | None) -> Boxes:
        """The target's box in the next frame, or none if it is gone."""
        steps = 1.0 if time is None or self._time is None else max(time - self._time, 1e-3) / _USUAL_SECONDS
        self._time, weight = time, min(steps, 1.0)
        paths: list[_Path] = []
        for guess in [place for _, place in survey.places] + [path.box for path in self._paths]:
            if any(_distance(guess, path.box) < _SAME_PLACE for path in paths):
                continue
            logit, box = pipeline.look_closer(survey.working, guess)
            evidence = _finder_logit(survey, box, pipeline.stride) + pipeline.design.zoom_weight * logit
            merit, presence = -_SWITCH, sigmoid(logit)
            for earlier in self._paths:
                if (
                    own := earlier.merit * _FADING**steps - _STEADINESS * _distance(earlier.box, box) / max(steps, 1)
                ) > merit:
                    merit = own
                    presence = earlier.presence + (sigmoid(logit) - earlier.presence) * _PRESENCE_RATE * weight
            paths.append(_Path(merit + weight * evidence, guess, logit, box, presence))
        best, *others = sorted(paths, reverse=True)
        logit, box = pipeline.settle(survey.working, best.guess, best.logit, best.box)
        rivals = [path._replace(merit=path.merit - best.merit) for path in others if _distance(path.box, box) > 0.5]
        self._paths = [best._replace(merit=0.0, box=box), *rivals][:_PATHS]
        self._is_gone = best.presence < max(_NOTHING, self._usual * (_BACK if self._is_gone else _GONE))
        self._frames += weight
        self._usual += (
            (best.presence - self._usual) * weight * max(1 / self._frames, _USUAL_RATE * (0.3 if self._is_gone else 1))
        )
        return Boxes() if self._is_gone or sigmoid(logit) < self._min_score else survey.boxes(box, sigmoid(logit))


def _distance(first: Corners, second: Corners) -> float:
    """How far the corners lie apart, in sides of the boxes."""
    side = math.sqrt((first[2] - first[0] + second[2] - second[0]) * (first[3] - first[1] + second[3] - second[1])) / 2
    return math.dist(first, second) / (1.4 * side + 4)


def _finder_logit(survey: Survey, box: Corners, stride: float) -> float:
    """The best of the four cells around the box's centre."""
    assert survey.logits is not None
    column, row = (max(0, round(((box[at] + box[at + 2]) / 2 + survey.origin[at]) / stride) - 1) for at in (0, 1))
    return float(survey.logits[row : row + 2, column : column + 2].max())
