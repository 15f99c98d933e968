"""Scores, order and significance for a set of entries."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lowhawk.contest.entries import Entry, check_comparable
from lowhawk.data.labels import some
from lowhawk.errors import LowhawkError
from lowhawk.measure.rules import ContestRules
from lowhawk.metrics.bootstrap import Resampling
from lowhawk.metrics.means import percentile_intervals, resampled_means
from lowhawk.metrics.scores import Interval
from lowhawk.objects import Ints
from lowhawk.pages.charts import pareto_front

if TYPE_CHECKING:
    from lowhawk.analysis.accuracy import SliceAccuracy
    from lowhawk.measure.record import BenchRun

ROUNDS, CONFIDENCE = 20_000, 0.999


@dataclass(frozen=True, slots=True, kw_only=True)
class Standing:
    """One entry's place. Equal scores share a rank.

    Attributes:
        real_iou: IoU after the FPS penalty. It is `total_score` if the ranking doesn't use energy.
        joules: For a run of the ranking's `energy_frames`.
        on_pareto_front: Whether no other entry is as good in IoU, FPS and energy, and better in one.
        gap_interval: Of its IoU minus that of the next entry down. They really differ if it leaves out 0.
    """

    rank: int
    team: str
    total_score: float
    iou: float
    real_iou: float
    fps: float
    joules: float | None
    on_pareto_front: bool
    iou_interval: Interval | None = None
    gap_interval: Interval | None = None
    differs_from_next: bool | None = None


@dataclass(frozen=True, slots=True)
class Resampled:
    """How the intervals were found: `units` frames or groups, and `unit` says which."""

    rounds: int
    confidence: float
    units: int
    unit: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Ranking:
    """The entries, best first. `slices` and `hard_examples` (counts by cause) are None without the data."""

    rules: str
    uses_energy: bool
    energy_frames: int
    entries: Sequence[Standing]
    resampling: Resampled | None
    slices: Mapping[str, SliceAccuracy] | None = None
    hard_examples: Mapping[str, int] | None = None
    notes: tuple[str, ...]


def rank_entries(
    entries: Sequence[Entry],
    rules: ContestRules,
    groups: tuple[Ints, str] | None,
    settings: Resampling,
    *,
    ignore_energy: bool,
) -> Ranking:
    """`groups` is each frame's group and what those are, if the entries have frames."""
    energies = [entry.joules for entry in entries if entry.joules is not None]
    uses_energy = len(energies) == len(entries) and not ignore_energy and rules.energy != "none"
    check_comparable(entries, by_energy=uses_energy)
    if uses_energy and rules.energy == "absolute" and min(energies) <= 1:
        source = entries[energies.index(min(energies))].source
        raise LowhawkError(f"{source}: has {min(energies):g} J for {rules.frames:,} frames. The score needs over 1 J.")
    mean_joules = statistics.fmean(energies) if uses_energy else 0

    def score(entry: Entry) -> float:
        if uses_energy and entry.joules:
            return rules.total_score(entry.iou, entry.fps, entry.joules, mean_joules)
        return rules.real_iou(entry.iou, entry.fps)

    ordered = sorted(entries, key=lambda entry: (-score(entry), -entry.iou, -entry.fps, entry.team))
    scores = list(map(score, ordered))
    front = pareto_front([(entry.iou, entry.fps, -(entry.joules or 0) * uses_energy) for entry in ordered])
    resampled, spans, gaps = _significance(ordered, groups, settings)
    standings = [
        Standing(
            rank=scores.index(scores[at]) + 1,
            team=entry.team,
            total_score=scores[at],
            iou=entry.iou,
            real_iou=rules.real_iou(entry.iou, entry.fps),
            fps=entry.fps,
            joules=entry.joules,
            on_pareto_front=front[at],
            iou_interval=spans.get(at),
            gap_interval=gaps.get(at),
            differs_from_next=gaps[at][0] > 0 or gaps[at][1] < 0 if at in gaps else None,
        )
        for at, entry in enumerate(ordered)
    ]
    notes = tuple(_notes(entries, rules, ignore_energy))
    return Ranking(
        rules=rules.name,
        uses_energy=uses_energy,
        energy_frames=rules.frames,
        entries=standings,
        resampling=resampled,
        notes=notes,
    )


def _significance(
    ordered: Sequence[Entry], groups: tuple[Ints, str] | None, settings: Resampling
) -> tuple[Resampled | None, dict[int, Interval], dict[int, Interval]]:
    """By place: the interval of each entry's IoU, and of its gap to the next."""
    places = [at for at, entry in enumerate(ordered) if entry.ious is not None]
    if not groups or not places or not settings.rounds or (units := int(groups[0].max()) + 1) < 2:
        return None, {}, {}
    ious = np.array([ordered[at].ious for at in places])
    points, draws = ious.mean(1), resampled_means(ious, groups[0], settings)
    own = percentile_intervals(points, draws, units, settings.confidence)
    gaps = percentile_intervals(-np.diff(points), -np.diff(draws), units, settings.confidence)
    return (
        Resampled(settings.rounds, settings.confidence, units, groups[1]),
        {at: (max(low, 0), min(high, 1)) for at, (low, high) in zip(places, own, strict=True)},
        {
            at: (max(low, -1), min(high, 1))
            for at, (low, high) in zip(places, np.round(gaps, 6).tolist(), strict=False)
            if at + 1 in places
        },
    )


def _notes(entries: Sequence[Entry], rules: ContestRules, ignore_energy: bool) -> Iterator[str]:
    def teams(is_meant: Callable[[BenchRun], object]) -> str:
        return some([entry.team for entry in entries if entry.run and is_meant(entry.run)])

    if (
        (lacking := [entry.team for entry in entries if entry.joules is None])
        and not ignore_energy
        and rules.energy != "none"
    ):
        who = "any entry" if len(lacking) == len(entries) else some(lacking)
        yield f"Energy was not measured for {who}, so all are ranked by IoU after the FPS penalty."
    if names := teams(lambda run: run.trained_frames):
        yield f"These trained on some of the frames, which flatters their IoU: {names}."
    if names := teams(lambda run: run.skipped):
        yield f"These could not read some of the frames, which count as missed: {names}."
    if names := teams(lambda run: run.data_sha256 is None):
        yield f"These records have no frames or hash of their data, so only its size was compared: {names}."
    if teams(lambda run: run.clock != rules.clock):
        yield f"The runs were not timed as {rules.name} times them. `lowhawk bench --rules` does that."
    if len({(run.machine.processor, run.machine.cores) for entry in entries if (run := entry.run) and run.machine}) > 1:
        yield "The runs were on different machines, so this ranks each model together with its machine."
