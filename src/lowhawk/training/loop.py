"""The training loop."""

from __future__ import annotations

import math
import time
from pathlib import Path

from lowhawk.errors import LowhawkError
from lowhawk.progress import Progress
from lowhawk.training.checkpoint import Checkpoint, save_checkpoint
from lowhawk.training.learner import Learner

_CHECKPOINT_SECONDS = 10.0


def fit(
    learner: Learner, checkpoint: Checkpoint, path: Path, started: float, reserve_seconds: float, progress: Progress
) -> None:
    """Step until the checkpoint's budget is spent, and save to `path` along the way and at the end.

    `started` is when the job began on the monotonic clock, less the time of any earlier run.
    """
    position, budget = checkpoint.position, checkpoint.budget
    position.seconds = time.monotonic() - started
    position.rebase(budget, reserve_seconds)
    saved, recent = -math.inf, None
    while position.progress < 1:
        loss = learner.step(position.step, position.progress)
        if not math.isfinite(loss):
            raise LowhawkError(
                f"Training diverged at step {position.step}. Delete {path}, and start again with another --seed."
            )
        position.advance(budget, time.monotonic() - started, reserve_seconds)
        recent = loss if recent is None else 0.95 * recent + 0.05 * loss
        if position.progress >= 1 or position.seconds - saved > _CHECKPOINT_SECONDS:
            save_checkpoint(path, checkpoint, learner.state())
            saved = position.seconds
        progress.update("Training", position.progress, 1, f"step {position.step}, loss {recent:.2f}")
