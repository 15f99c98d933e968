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
from lowhawk.networks.shrinking import decomposable
from lowhawk.runtime.model_file import ModelFile
from lowhawk.training import planning
from lowhawk.training.budget import Budget
from lowhawk.training.export import measured
from lowhawk.tuning.gauge import Gauge
from lowhawk.tuning.limits import Limits, Measurement
from lowhawk.tuning.workshop import Workshop

_FACTOR, _SMALL_FACTOR, _MOST_ROUNDS = 2.0, 1.4, 6
_NEARLY = 1.1
_SHARES = 6
"""A fine-tuning gets one of this many shares of the time."""
_LEAST_GAIN = 1.04
_ACCURACY_PER_OCTAVE = 0.03
_MINING = 0.5
_ROUNDING_LOSS = 0.005


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """One row of `compress`'s table.

    Attributes:
        method: What was done to the candidate numbered `parent`. Number 0 is the model that was given.
        loss: The accuracy given up beside that model. It is below 0 for a gain.
        speedup: Its FPS over that model's.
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
        self._share = 60 * (budget.minutes or 0) / _SHARES
        self._has_bits = True
        self.candidates: list[Candidate] = []
        self.models: list[ModelFile] = []

    def climb(self, model: ModelFile, methods: Collection[str], bits: Bits) -> None:
        self._methods, self._has_bits = methods, not bits
        current = self._add(None, "as given", model)
        if "float16" in methods and model.card.design.precision == "float" and not bits:
            self._convert(current, "float16")
        if bits:
            self._has_bits = True
            design = with_numbers(model.card.design, "int8", bits)
            words = ", ".join(
                f"{pattern}={weights}/{output}".removeprefix("*=") for pattern, (weights, output) in bits.items()
            )
            if not (narrow := self._tune(current, f"{words} bits", design=design, aware=True)):
                return
            current = narrow
        elif "int8" in methods and model.card.design.precision != "int8":
            current = self._convert(current, "int8")
            if current.loss > max(_ROUNDING_LOSS, self._max_loss or 0):
                aware = self._tune(current, "training with its rounding", aware=True)
                current = aware if aware and aware.loss < current.loss else current
        factor = _FACTOR
        for round_ in range(_MOST_ROUNDS if self._limits or self._max_loss is not None else 0):
            if self._limits and (excess := self._limits.excess(current.measured)) < _NEARLY:
                if excess <= 1:
                    break
                factor = _SMALL_FACTOR
            if not (smaller := self._shrink(current, factor, is_first=not round_)):
                break
            if not self._is_too_poor(smaller) or not self._is_too_poor(smaller := self._mend(smaller)):
                current = smaller
            elif factor == _SMALL_FACTOR:
                break
            else:
                factor = _SMALL_FACTOR
        if self._limits.excess(current.measured) <= 1 and current.number:
            self._mend(current, with_all_time=True)

    def best(self) -> Candidate | None:
        """Under a limit of accuracy alone the fastest, and otherwise the most accurate."""
        fit = [own for own in self.candidates if own.meets]
        if self._limits or self._max_loss is None:
            return min(fit, key=lambda own: own.loss, default=None)
        fit = [own for own in fit if own.number]
        top = max((own.speedup for own in fit), default=0)
        return min((own for own in fit if own.speedup * _LEAST_GAIN >= top), key=lambda own: own.loss, default=None)

    def _is_too_poor(self, candidate: Candidate) -> bool:
        return self._max_loss is not None and candidate.loss > self._max_loss

    def _shrink(self, parent: Candidate, factor: float, *, is_first: bool) -> Candidate | None:
        """Both methods are tried once. From then on it prunes, if it may: decomposing again only adds layers."""
        networks, tried = self.models[parent.number].card.design.networks.values(), []
        if (
            "tucker" in self._methods
            and (is_first or "prune" not in self._methods)
            and any(map(decomposable, networks))
        ):
            tried.append(self._tune(parent, f"Tucker {factor:g}x", tucker=factor))
        if "prune" in self._methods:
            tried.append(self._tune(parent, f"pruning {factor:g}x", prune=factor))

        def gain(own: Candidate) -> float:
            if self._limits:
                return self._limits.excess(parent.measured) / self._limits.excess(own.measured)
            return own.speedup / parent.speedup

        useful = [own for own in tried if own and gain(own) >= _LEAST_GAIN]
        return max(useful, key=lambda own: _ACCURACY_PER_OCTAVE * math.log2(gain(own)) - own.loss, default=None)

    def _mend(self, parent: Candidate, *, with_all_time: bool = False) -> Candidate:
        """Win back accuracy without changing the layers."""
        names, tried = [name for name in ("distillation", "mining") if name in self._methods], [parent]
        for at, name in enumerate(names):
            seconds = (
                min((self._end - time.monotonic()) / (len(names) - at), 2 * self._share) if with_all_time else None
            )
            best = min(tried, key=lambda own: own.loss)
            if name == "distillation":
                own = self._tune(best, name, seconds, imitated=self.models[0])
            else:
                own = self._tune(best, "hard-example mining", seconds, mining=_MINING)
            tried += [own] if own else []
        return min(tried, key=lambda own: own.loss)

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
        recipe = replace(planning.continued(planning.own_recipe(start), start), shrink_at=0.0, **settings)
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
        self._measuring_seconds = min(time.monotonic() - started, self._share / 4)
        first = self.candidates[0].measured if self.candidates else figures
        loss = (first.accuracy or 0) - (figures.accuracy or 0)
        is_within = self._limits.excess(figures) <= 1 and (self._max_loss is None or loss <= self._max_loss)
        candidate = Candidate(
            number=len(self.candidates),
            parent=parent.number if parent else None,
            method=method,
            measured=figures,
            loss=loss,
            speedup=figures.fps / first.fps,
            meets=is_within and self._has_bits,
        )
        self.candidates.append(candidate)
        self.models.append(model)
        return candidate
