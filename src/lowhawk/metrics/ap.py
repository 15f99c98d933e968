"""Average precision under the COCO and VOC protocols, with the figures that go with it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.errors import check_choice
from lowhawk.metrics.curves import Curves, Lanes, Ranking, SizeRanking
from lowhawk.metrics.matching import Matches
from lowhawk.metrics.operating import Counts, Goal, OperatingPoint, Operation, Sweep
from lowhawk.metrics.rules import SIZES
from lowhawk.metrics.scores import Score, Weights, defined, mean, share
from lowhawk.workers import map_parts, run_all

_CACHED_CANDIDATES = 400_000


@dataclass(frozen=True, slots=True, eq=False)
class PrCurve:
    """One class's precision and recall after each detection, by falling score.

    `smoothed` raises each precision to the highest at any greater recall.
    """

    scores: Floats
    precision: Floats
    recall: Floats
    smoothed: Floats


@dataclass(frozen=True, slots=True, kw_only=True)
class ClassScore:
    """One class's figures, as in `ApScore`. `counts` is at the operating point."""

    name: str
    truths: int
    detections: int
    ap: float | None
    ap50: float | None = None
    ap75: float | None = None
    ap_all_point: float | None = None
    ap_11_point: float | None = None
    log_average_miss_rate: float | None = None
    counts: Counts | None = None


@dataclass(frozen=True, kw_only=True)
class ApScore(Score):
    """Means over the classes that have truth. A figure is None if it is undefined, or is not the protocol's.

    Attributes:
        ap: The protocol's own AP, averaged over `iou_thresholds`.
        ar_100: The recall with `max_detections` for each picture and class, which is 100 unless it says otherwise.
        ap_all_point: Under the VOC protocols, this and `ap_11_point` are both given.
        truths: Those that have to be found.
        operating_point: None unless details were asked for. So is `log_average_miss_rate`.
    """

    ap: float | None
    ap50: float | None = None
    ap75: float | None = None
    ap_small: float | None = None
    ap_medium: float | None = None
    ap_large: float | None = None
    ar_1: float | None = None
    ar_10: float | None = None
    ar_100: float | None = None
    ar_small: float | None = None
    ar_medium: float | None = None
    ar_large: float | None = None
    ap_all_point: float | None = None
    ap_11_point: float | None = None
    log_average_miss_rate: float | None = None
    iou_thresholds: tuple[float, ...]
    pixels: str
    counts_difficult: bool
    max_detections: int | None
    masks: bool
    pictures: int
    truths: int
    detections: int
    operating_point: OperatingPoint | None
    classes: tuple[ClassScore, ...]

    if TYPE_CHECKING:  # No field, so that the fields stay plain data.

        @property
        def _scoring(self) -> ApScoring: ...

    def curve(self, name: str) -> PrCurve:
        """A class's precision-recall curve at the first of `iou_thresholds`."""
        names = self._scoring.class_names
        return self._scoring.curve(names.index(check_choice("The class", name, names)))


class ApScoring:
    """Turns matches into an `ApScore`. Without a `goal`, it leaves out the operating point and miss rates."""

    def __init__(self, matches: Matches, names: Sequence[str], goal: Goal | None) -> None:
        self.matches, self.class_names, self._rules = matches, list(names), matches.rules
        jobs: list[Callable[[], Any]] = [lambda: Ranking(matches), lambda: goal and Operation(matches, goal)]
        ranking, operation = run_all(jobs)
        self._ranking: Ranking = ranking
        self.operation: Operation | None = operation
        self._sizes = map_parts(functools.partial(SizeRanking, ranking), range(len(self._rules.sizes)))
        thresholds = self._rules.thresholds
        self._averaged = [thresholds.index(threshold) for threshold in self._rules.averaged]
        self._fixed = {name: thresholds.index(at) for name, at in (("ap50", 0.5), ("ap75", 0.75)) if at in thresholds}
        self._resampled = self._fixed if self._rules.is_coco else {}
        self.figure_names = ["ap", *self._resampled, *(("precision", "recall", "f1") if goal else ())]

    def figures(self, weights: Weights) -> Floats:
        ap = self._ap(self._all_lanes.curves(weights)).reshape(len(self._rules.thresholds), -1)
        classes = ap[self._averaged].mean(0)
        at_point = self.operation.figures(weights) if self.operation else ()
        return np.concatenate([[mean(classes), *(mean(ap[at]) for at in self._resampled.values())], at_point, classes])

    @functools.cached_property
    def point(self) -> OperatingPoint | None:
        return self.operation.point(self.class_names) if self.operation else None

    @functools.cached_property
    def _all_lanes(self) -> Lanes:
        return Lanes(self._sizes[0], range(len(self._rules.thresholds)))

    def _ap(self, curves: Curves) -> Floats:
        if self._rules.protocol == "voc":
            return curves.all_point_ap()
        return curves.sampled_ap(101 if self._rules.is_coco else 11)

    def score(self, **shared: Any) -> ApScore:
        """The score, with `Score`'s own fields from `shared`."""
        matches, rules, operation = self.matches, self._rules, self.operation
        figures = self._class_figures()
        if operation:
            rates = [sweep.log_average_miss_rate(matches.pictures) for sweep in self.sweeps]
            figures["log_average_miss_rate"] = np.array(rates)
        of_classes = {name: values.tolist() for name, values in figures.items() if name in ClassScore.__slots__}
        classes = tuple(
            ClassScore(
                name=name,
                truths=int(truths),
                detections=int(detections),
                counts=operation and Counts.of(*self.sweeps[label].counts(operation.threshold), truths),  # type: ignore[arg-type]
                **{figure: defined(values[label]) for figure, values in of_classes.items()},
            )
            for label, (name, truths, detections) in enumerate(
                zip(self.class_names, self._sizes[0].truths, np.diff(self._ranking.bounds), strict=True)
            )
        )
        means: dict[str, Any] = {name: defined(mean(values)) for name, values in figures.items()}
        score = ApScore(
            protocol=rules.protocol,
            iou_thresholds=tuple(round(threshold, 12) for threshold in rules.averaged),
            pixels=rules.pixels,
            counts_difficult=rules.counts_difficult,
            max_detections=matches.cap,
            masks=matches.truth.masks is not None,
            pictures=matches.pictures,
            truths=int(self._sizes[0].truths.sum()),
            detections=len(matches.found),
            operating_point=self.point,
            classes=classes,
            **means | shared,
        )
        object.__setattr__(score, "_scoring", self)
        return score

    def _class_figures(self) -> dict[str, Floats]:
        """Each of the protocol's figures, for each class."""
        count, classes = len(self._rules.thresholds), self.matches.classes
        tables: dict[str, Floats] = {}
        jobs = list(self._jobs())
        for (_, thresholds), figures in zip(jobs, map_parts(lambda job: self._figures_at(*job), jobs), strict=True):
            for name, values in figures.items():
                tables.setdefault(name, np.empty((count, classes)))[thresholds] = values.reshape(len(thresholds), -1)
        averages = {name: table[self._averaged].mean(0) for name, table in tables.items()}
        return averages | {name: tables["ap"][at] for name, at in self._fixed.items()}

    def _jobs(self) -> Iterator[tuple[int, range]]:
        """Each size with a few thresholds at a time, so that their arrays fit the cache."""
        count = len(self._rules.thresholds)
        for size, ranking in enumerate(self._sizes):
            step = math.ceil(_CACHED_CANDIDATES / (len(ranking.rows) + 101 * self.matches.classes + 1))
            yield from ((size, range(start, min(start + step, count))) for start in range(0, count, step))

    def _figures_at(self, size: int, thresholds: range) -> dict[str, Floats]:
        lanes = Lanes(self._sizes[size], thresholds)
        curves = lanes.curves()
        if size:
            name = list(SIZES)[size - 1]
            return {f"ap_{name}": self._ap(curves), f"ar_{name}": curves.recall()}
        if not self._rules.is_coco:
            return {"ap": self._ap(curves), "ap_all_point": curves.all_point_ap(), "ap_11_point": curves.sampled_ap(11)}
        recalls = {f"ar_{cap}": lanes.recall_within(curves, cap) for cap in (1, 10)}
        return {"ap": self._ap(curves), "ar_100": curves.recall(), **recalls}

    @functools.cached_property
    def _ranked(self) -> tuple[np.ndarray, ...]:
        """In the ranking's order: scores, and which detections are true and false."""
        matches = self.matches
        scores, true, false = (
            column.take(self._ranking.order) for column in (matches.found.scores, matches.partners >= 0, matches.false)
        )
        return scores, true, false

    def _of_class(self, label: int) -> tuple[np.ndarray, ...]:
        start, end = self._ranking.bounds[label : label + 2]
        return tuple(column[start:end] for column in self._ranked)

    @functools.cached_property
    def sweeps(self) -> list[Sweep]:
        return [
            Sweep(scores[true][::-1], scores[false][::-1], int(truths))
            for label, truths in enumerate(self._sizes[0].truths)
            for scores, true, false in [self._of_class(label)]
        ]

    def curve(self, label: int) -> PrCurve:
        scores, true, false = self._of_class(label)
        found = np.cumsum(true[true | false])
        precision = found / np.arange(1, len(found) + 1)
        recall = share(found, self._sizes[0].truths[label])
        return PrCurve(scores[true | false], precision, recall, np.maximum.accumulate(precision[::-1])[::-1])
