"""The inputs that a job had to leave out."""

from __future__ import annotations

from lowhawk.errors import LowhawkError
from lowhawk.progress import Progress


class Skips:
    """Names each skipped input once, as it happens, and keeps the list for the job's summary."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._messages: dict[str, None] = {}

    @property
    def messages(self) -> tuple[str, ...]:
        return tuple(self._messages)

    def add(self, message: str) -> None:
        if message not in self._messages:
            self._messages[message] = None
            self._progress.note(f"Skipped {message}")

    def nothing_read(self, source: object) -> LowhawkError:
        """A job that could read none of its input has failed, and must not replace an earlier output."""
        return LowhawkError(f"{source}: no frame could be read. {next(iter(self._messages), '')}".strip())

    def refuse_if(self, nothing_was_read: bool, source: object) -> None:
        if nothing_was_read:
            raise self.nothing_read(source)
