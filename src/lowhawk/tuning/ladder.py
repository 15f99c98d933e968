"""The order in which `compress` tries its methods, each on the best result so far."""

from __future__ import annotations

import math
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from lowhawk.errors import DivergedError
from lowhawk.networks.numbers import Bits, Numbers, with_numbers
from lowhawk.networks.shrinking import decomposable, narrowed, pruned_counts, stridable
from lowhawk.runtime.model_file import ModelFile
from lowhawk.training import planning
from lowhawk.training.budget import Budget
from lowhawk.training.export import measured
from lowhawk.tuning.gauge import Gauge
from lowhawk.tuning.limits import Limits, Measurement
from lowhawk.tuning.workshop import Workshop

_FACTOR, _SMALL_FACTOR, _NEARLY = 2.0, 1.4, 1.1
_POOLS, _MOST_ROUNDS = 2, 6
_SHARE = 1 / 14
"""Of the time, for the fine-tuning after each change. Once the layers are settled, the rest goes to winning back."""
_WINNABLE, _STILL_WINNABLE = 0.07, 0.01
"""How far over the limit of loss a candidate may be before that, and halfway through it."""
_LEAST_GAIN, _WORTHWHILE_GAIN = 1.04, 1.2
"""Toward a limit any gain will do. Otherwise a further halving that gains little only risks accuracy."""
_ACCURACY_PER_OCTAVE = 0.15
_MINING = 0.3
_ROUNDING_LOSS = 0.01


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """One row of `compress`'s table.

    Attributes:
        method: What was done to the candidate numbered `parent`. Number 0 is the model that was given.
        loss: The accuracy given up beside that model. It is below 0 for a gain.
        speedup: Over that model, with the two taking turns so that the machine's slow spells fall on both.
    """

    number: int
    parent: int | None
    method: str
    measured: Measurement
    loss: float
    speedup: float
    meets: bool


class Ladder:
    """Each of its `candidates` has its file at the same place in `models`."""

    def __init__(
        self,
        workshop: Workshop,
        gauge: Gauge,
        limits: Limits,
        max_loss: float | None,
        budget: Budget,
        folder: Path,
        started: float,
    ) -> None:
        self._workshop, self._gauge, self._limits, self._max_loss = workshop, gauge, limits, max_loss
        self._budget, self._folder = budget, folder
        self._end = started + 60 * (budget.minutes or math.inf)
        self._share = 60 * (budget.minutes or 0) * _SHARE
        self.candidates: list[Candidate] = []
        self.models: list[ModelFile] = []

    def climb(self, model: ModelFile, methods: Collection[str], bits: Bits) -> None:
        self._methods, self._bits = methods, bits
        given = self._add(None, "as given", model)
        if not (first := self._narrowed(given, bits) if bits else self._quantised(given)):
            return
        path = self._descend(first) if self._limits or self._max_loss is not None else [first]
        if self._limits.excess((last := path.pop()).measured) > 1 or not last.number:
            return
        if path or bits:
            last = self._better(last, "more fine-tuning", 0.6)
        if not self._limits and path[1:] and self._is_over(last, _STILL_WINNABLE):
            last = self._better(path[-1], "more fine-tuning", 0.7)
        if "distillation" in methods:
            last = self._better(last, "distillation", 0.55 if "mining" in methods else 1, imitated=model)
        if "mining" in methods:
            self._better(last, "hard-example mining", 1, mining=_MINING)

    def best(self) -> Candidate | None:
        """Under a limit of accuracy alone the fastest, and otherwise the most accurate."""
        fit = [own for own in self.candidates if own.meets]
        if self._limits or self._max_loss is None:
            return min(fit, key=lambda own: own.loss, default=None)
        fit = [own for own in fit if own.number]
        top = max((own.speedup for own in fit), default=0)
        return min((own for own in fit if own.speedup * _LEAST_GAIN >= top), key=lambda own: own.loss, default=None)

    def _is_over(self, candidate: Candidate, allowance: float) -> bool:
        return self._max_loss is not None and candidate.loss > self._max_loss + allowance

    def _is_too_large(self, measured: Measurement) -> bool:
        """Whether size is what is furthest from its limit."""
        return measured.size_bytes / 1e6 / (self._limits.max_mb or math.inf) >= self._limits.excess(measured) > 0

    def _narrowed(self, given: Candidate, bits: Bits) -> Candidate | None:
        words = ", ".join("{}={}/{}".format(pattern, *widths).removeprefix("*=") for pattern, widths in bits.items())
        design = with_numbers(self.models[0].card.design, "int8", bits)
        return self._tune(given, f"{words} bits", design=design, aware=True)

    def _quantised(self, given: Candidate) -> Candidate:
        precision = self.models[0].card.design.precision
        half = self._convert(given, "float16") if "float16" in self._methods and precision == "float" else given
        if "int8" not in self._methods or precision == "int8":
            return half
        if (whole := self._convert(given, "int8")).loss <= max(_ROUNDING_LOSS, self._max_loss or 0):
            return whole
        return self._better(whole, "training with its rounding", None, aware=True)

    def _descend(self, first: Candidate) -> list[Candidate]:
        """Ever cheaper candidates, until one meets the limits, or the next would lose more than can be won back."""
        path, factor = [first], _FACTOR
        for round_ in range(_MOST_ROUNDS):
            if self._limits:
                if (excess := self._limits.excess(path[-1].measured)) <= 1:
                    break
                # A file shrinks at least as its MACs do, but much of a frame's time is not the network's.
                is_near = excess < (_SMALL_FACTOR if self._is_too_large(path[-1].measured) else _NEARLY)
                factor = _SMALL_FACTOR if is_near else _FACTOR
            if not (smaller := self._shrunk(path[-1], round_, factor)):
                if round_:
                    break
            elif self._limits or not self._is_over(smaller, _WINNABLE):
                path.append(smaller)
            elif round_ and (path[-1].number or factor == _SMALL_FACTOR):
                return path if path[-1].number else [*path, smaller]  # With nothing else to offer, it is worth a try.
            elif round_:
                factor = _SMALL_FACTOR
        return path

    def _shrunk(self, parent: Candidate, round_: int, factor: float) -> Candidate | None:
        """First it strides, then it tries both Tucker and pruning, and from then on it prunes if it may."""
        networks, methods, tried = self.models[parent.number].card.design.networks.values(), self._methods, []
        is_for_time = self._limits.min_fps or self._limits.max_joules or not self._limits
        may_decompose = "tucker" in methods and any(map(decomposable, networks))
        if not round_ and "stride" in methods and is_for_time and any(map(stridable, networks)):
            tried.append(self._tune(parent, "strides for pools", strided_pools=_POOLS))
        if round_ and may_decompose and (round_ == 1 or "prune" not in methods):
            tried.append(self._tune(parent, f"Tucker {factor:g}x", tucker=factor))
        if (
            round_
            and "prune" in methods
            and any(narrowed(own, pruned_counts(own, factor, None)) != own for own in networks)
        ):
            tried.append(self._tune(parent, f"pruning {factor:g}x", prune=factor))

        def gain(own: Candidate) -> float:
            """In what is furthest from its limit."""
            before, after = parent.measured, own.measured
            if self._is_too_large(before):
                return before.size_bytes / after.size_bytes
            return own.speedup / parent.speedup

        least = _WORTHWHILE_GAIN if parent.number and round_ and not self._limits else _LEAST_GAIN
        useful = [own for own in tried if own and gain(own) >= least]
        return max(useful, key=lambda own: _ACCURACY_PER_OCTAVE * math.log2(gain(own)) - own.loss, default=None)

    def _better(self, parent: Candidate, method: str, share: float | None, **settings: Any) -> Candidate:
        """It, or what a fine-tuning for this share of the time left makes of it."""
        tuned = self._tune(parent, method, share and share * (self._end - time.monotonic()), **settings)
        return tuned if tuned and tuned.loss < parent.loss else parent

    def _convert(self, parent: Candidate, numbers: Numbers) -> Candidate:
        self._workshop.progress.update(f"Converting to {numbers}", 0, None)
        model = self.models[parent.number]
        card = replace(model.card, design=with_numbers(model.card.design, numbers))
        validation = self._workshop.split(card.design).validation
        return self._add(parent, numbers, measured(card, model.all_weights(), validation))

    def _tune(
        self,
        parent: Candidate,
        method: str,
        seconds: float | None = None,
        imitated: ModelFile | None = None,
        **settings: Any,
    ) -> Candidate | None:
        """None if there is no time left for it, or if it diverges."""
        seconds = min(seconds or self._share, self._end - time.monotonic()) - self._measuring_seconds
        if self._budget.minutes and seconds < self._share / 2:
            return None
        start, number = self.models[parent.number], len(self.candidates)
        recipe = replace(
            planning.continued(planning.own_recipe(start), start), shrink_at=0.0, gentle_share=1.0, **settings
        )
        budget = Budget(seconds / 60 if self._budget.minutes else None, self._budget.steps)
        out, name = self._folder / f"{number}-{time.monotonic_ns()}.onnx", start.card.training.recipe
        try:
            model = self._workshop.train(
                f"{number}, {method}", name, recipe, out, budget, start=start, imitated=imitated
            )
        except DivergedError:
            self._workshop.progress.note(f"Training diverged after {method}, so that candidate is left out.")
            return None
        return self._add(parent, method, model)

    def _add(self, parent: Candidate | None, method: str, model: ModelFile) -> Candidate:
        started = time.monotonic()
        self._workshop.progress.update("Measuring", 0, None)
        figures = self._gauge(
            model, self._workshop.validation_clips, self._workshop.split(model.card.design).validation
        )
        first = self.candidates[0].measured if self.candidates else figures
        loss = (first.accuracy or 0) - (figures.accuracy or 0)
        is_within = self._limits.excess(figures) <= 1 and (self._max_loss is None or loss <= self._max_loss)
        candidate = Candidate(
            number=len(self.candidates),
            parent=parent.number if parent else None,
            method=method,
            measured=figures,
            loss=loss,
            speedup=self._gauge.speedup(model, self.models[0], self._workshop.validation_clips) if parent else 1.0,
            meets=is_within and (parent is not None or not self._bits),  # Every other one has the bits.
        )
        self.candidates.append(candidate)
        self.models.append(model)
        self._measuring_seconds = min(time.monotonic() - started, self._share / 4)
        return candidate
