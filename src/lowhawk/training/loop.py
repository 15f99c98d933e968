"""The training loop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from pathlib import Path

from lowhawk.errors import DivergedError
from lowhawk.training.checkpoint import Checkpoint, save_checkpoint
from lowhawk.training.learner import Learner

_CHECKPOINT_SECONDS = 10.0
_RUNAWAY = 1000.0


def fit(
    learner: Learner,
    checkpoint: Checkpoint,
    path: Path,
    started: float,
    reserve_seconds: float,
    shrink_at: float | None,
    on_step: Callable[[float], None],
) -> None:
    """Step until the checkpoint's budget is spent, and save to `path` along the way and at the end.

    `started` is when the job began on the monotonic clock, less the time of any earlier run. `on_step` hears
    the recent loss.
    """
    position, budget = checkpoint.position, checkpoint.budget
    (position.seconds,) = learner.team.leaders(time.monotonic() - started)
    position.rebase(budget, reserve_seconds)
    saved, saved_step, recent, lowest = -math.inf, position.step, None, math.inf

    def diverged() -> DivergedError:
        return DivergedError(
            f"Training diverged at step {position.step}. {path} holds the last good state, from step {saved_step}. "
            "Lower the recipe's learning_rate and add --resume, or delete it and start again with another --seed."
        )

    while True:
        if shrink_at is not None and not checkpoint.shrunk and position.progress >= shrink_at:
            learner.shrink()
            checkpoint.shrunk, lowest = learner.design, math.inf
        if position.progress >= 1 or position.seconds - saved > _CHECKPOINT_SECONDS:
            state = learner.state()
            if not all(own.isfinite().all() for own in state.values()):
                raise diverged()
            if learner.team.is_leader:
                save_checkpoint(path, checkpoint, state)
            saved, saved_step = position.seconds, position.step
        if position.progress >= 1:
            return
        loss, seconds = learner.team.leaders(learner.step(position.step, position.progress), time.monotonic() - started)
        if not loss < _RUNAWAY * (lowest + 1):
            raise diverged()
        position.advance(budget, seconds, reserve_seconds)
        recent = loss if recent is None else 0.95 * recent + 0.05 * loss
        lowest = min(lowest, max(loss, recent))
        on_step(recent)
