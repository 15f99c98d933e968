"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

from lowhawk.cli.output import tell
from lowhawk.progress import Progress

if TYPE_CHECKING:
    import rich.progress

_FIRST_BAR_SECONDS, _BAR_SECONDS, _LINE_SECONDS = 0.5, 0.1, 10.0


class ConsoleProgress(Progress):
    """A context manager. A job that ends quickly shows nothing."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (_FIRST_BAR_SECONDS if self._is_terminal else _LINE_SECONDS)
        self._bar: rich.progress.Progress | None = None
        self._stage = ""

    def __enter__(self) -> ConsoleProgress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def note(self, message: str) -> None:
        tell(message)

    def update(self, stage: str, done: float, total: float | None, detail: str = "") -> None:
        now = time.monotonic()
        if now < self._due and not (self._bar and stage != self._stage):
            return
        self._due = now + (_BAR_SECONDS if self._is_terminal else _LINE_SECONDS)
        if not total and done:
            detail = f"{done:,} frame{'s' * (done != 1)}"
        if self._is_terminal:
            self._draw(stage, done, total, detail)
        else:
            tell(" ".join(filter(None, (stage, f"{done / total:.0%}" if total else "", detail))))

    def _draw(self, stage: str, done: float, total: float | None, detail: str) -> None:
        if self._bar is None:
            from rich import console, progress

            columns = *progress.Progress.get_default_columns(), progress.TextColumn("{task.fields[detail]}")
            self._bar = progress.Progress(
                *columns, console=console.Console(stderr=True), transient=True, refresh_per_second=4
            )
            self._bar.start()
        if stage != self._stage:
            for task in self._bar.task_ids:
                self._bar.remove_task(task)
            self._bar.add_task(stage, total=total, completed=done, detail=detail)  # type: ignore[arg-type]
            self._stage = stage
        self._bar.update(self._bar.task_ids[0], completed=done, detail=detail)
