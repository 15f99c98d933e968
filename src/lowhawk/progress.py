"""How long jobs report to their caller."""

from __future__ import annotations


class Progress:
    """Receives news of a job and ignores it. Subclass it to show a bar or to log."""

    def update(self, stage: str, done: float, total: float | None, detail: str = "") -> None:
        """`done` of `total` (None if unknown) is finished in `stage`."""

    def note(self, message: str) -> None:
        """Something that the user should hear now, such as an input that was skipped."""


SILENT = Progress()
