"""Settling what the options of `watch` leave open."""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import msgspec

from lowhawk.data.same_classes import matching_numbers
from lowhawk.errors import LowhawkError
from lowhawk.people.replay import Replay
from lowhawk.people.scene import Scene, find_time_zone
from lowhawk.people.sources import Source
from lowhawk.runtime.detector import Detector

FILE_SCORE = 0.5
_PEOPLE = ("person", "people", "pedestrian", "human")
_FAINTEST = 0.05


def start_time(start: str | datetime | None, scene: Scene, scene_path: Path, is_live: bool) -> float | None:
    """When the run or the recording starts, if that is known."""
    if is_live and start:
        raise LowhawkError("--start is the date of a recording, and the source is live. Leave it out.")
    if is_live:
        return time.time()
    if not start:
        for name in (name for view in scene.views.values() for name, zone in view.zones.items() if zone.hours):
            raise LowhawkError(
                f"{scene_path}: zones.{name}.hours needs the time of day. Give --start, such as 2027-01-04T22:30."
            )
        return None
    try:
        moment = datetime.fromisoformat(start.strip().replace("Z", "+00:00")) if isinstance(start, str) else start
        if not 1971 < moment.year < 9000:
            raise ValueError
    except ValueError:
        raise LowhawkError(f"--start is {str(start)[:40]!r}. Give a date and time, such as 2027-01-04T09:00.") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=find_time_zone(scene.time_zone))).timestamp()


def aim_at_people(detector: Detector, *, is_narrowed: bool) -> float:
    """Make it give people alone, down to faint ones, and return the score that starts a track."""
    if not is_narrowed and len(detector.classes) > 1:
        numbers = matching_numbers(detector.classes, _PEOPLE)
        if not (people := [name for name, at in zip(detector.classes, numbers, strict=True) if at >= 0]):
            raise LowhawkError(
                f"The model has no class called person, but {', '.join(detector.classes[:8])}. Choose with --class."
            )
        detector.narrow(people)
    sure = detector.min_score or FILE_SCORE
    detector.min_score = min(sure, max(sure**2, _FAINTEST))
    return sure


def starting_score(min_score: float | None, sources: Sequence[Source], replays: dict[str, Replay]) -> float:
    least = FILE_SCORE if min_score is None else min_score
    if not math.isfinite(least):
        raise LowhawkError(f"--min-score is {least}. Give a number.")
    bests = [own.best_score for own in replays.values() if own.best_score is not None]
    if min_score is None and bests and max(bests) < least:
        raise LowhawkError(
            f"{next(own.detections for own in sources if own.detections)}: its best score is {max(bests):g}, "
            f"and it takes {least:g} to start a track. Give the --min-score that suits its detector."
        )
    return least


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()
