"""How long a training may run."""

from __future__ import annotations

import math

import msgspec

from lowhawk.errors import LowhawkError

DEFAULT_MINUTES = 25.0
POOR_FIGURE = 0.2
"""An IoU or AP50 under this says that the budget was too small."""


class Budget(msgspec.Struct, frozen=True):
    """A limit on the whole job's time, on its steps, or on both. The first to run out ends it."""

    minutes: float | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        for name, value in (("minutes", self.minutes), ("steps", self.steps)):
            if value is not None and not 0 < value < math.inf:
                raise LowhawkError(f"{name} is {value}. Give a number above 0.")

    def __bool__(self) -> bool:
        return self.minutes is not None or self.steps is not None


class Position(msgspec.Struct):
    """How far a training has come, over all its runs.

    Attributes:
        progress: From 0 to 1. It drives the learning rate, so that any budget ends on a settled model.
        seconds: The time spent, loading included.
    """

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0

    def rebase(self, budget: Budget, reserve_seconds: float) -> None:
        """Move back if a resumed run has a larger budget than before, so that it uses all of it."""
        by_time = self.seconds / max(60 * budget.minutes - reserve_seconds, 1e-9) if budget.minutes else 0.0
        self.progress = min(self.progress, max(by_time, self.step / budget.steps if budget.steps else 0.0))

    def advance(self, budget: Budget, seconds: float, reserve_seconds: float) -> None:
        """Count a step that ended at `seconds`. `reserve_seconds` of a time budget are kept for the export."""
        by_time = 0.0
        if budget.minutes is not None:
            # The step's share of the time left, so that loading, or resuming, causes no jump.
            left = 60 * budget.minutes - reserve_seconds - self.seconds
            spent = seconds - self.seconds
            by_time = 1.0 if spent >= left else self.progress + (1 - self.progress) * spent / left
        self.step, self.seconds = self.step + 1, seconds
        self.progress = min(1.0, max(by_time, self.step / budget.steps if budget.steps else 0.0))
