"""Sending the stored alerts, on a thread for each receiver, so that a dead one holds up nothing."""

from __future__ import annotations

import sqlite3
import threading
import time
from pathlib import Path

from lowhawk.errors import LowhawkError
from lowhawk.people.receivers import RECEIVERS, RefusedError
from lowhawk.people.store import opened
from lowhawk.progress import Progress

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 60.0
_QUIET_SECONDS = 5.0


class Sender:
    """An alert leaves the outbox only once it is acknowledged. One that is refused goes behind the others."""

    def __init__(self, database: Path, name: str, url: str, progress: Progress) -> None:
        self._database, self._name, self._receiver, self._progress = database, name, RECEIVERS[name](url), progress
        self._news, self._is_ending, self._has_failed = threading.Event(), False, False
        self._last_sent = 0.0
        self._thread = threading.Thread(target=self._run, name="lowhawk-alerts", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._news.set()

    def finish(self) -> None:
        """Try once more, for as long as alerts are getting through."""
        self._is_ending, self._last_sent = True, time.monotonic()
        self.wake()
        while self._thread.is_alive() and (left := self._last_sent + _QUIET_SECONDS - time.monotonic()) > 0:
            self._thread.join(left)

    def _run(self) -> None:
        wait: float | None = None
        while True:
            is_last = self._is_ending
            self._news.clear()
            try:
                with opened(self._database) as connection:
                    self._drain(connection)
                wait = None
            except (OSError, LowhawkError) as error:
                if not self._has_failed:
                    cause = getattr(error, "strerror", None) or error
                    self._progress.note(f"alerts.{self._name} failed ({cause}). Its alerts are kept, and tried again.")
                self._has_failed, wait = True, min(2 * wait, _LONGEST_WAIT_SECONDS) if wait else _FIRST_WAIT_SECONDS
            finally:
                self._receiver.close()
            if is_last:
                return
            self._news.wait(wait)

    def _drain(self, connection: sqlite3.Connection) -> None:
        query = "SELECT number, id, body FROM outbox WHERE receiver = ? ORDER BY tries, number LIMIT 100"
        while rows := connection.execute(query, (self._name,)).fetchall():
            for number, own, body in rows:
                try:
                    self._receiver.send(own, body)
                except RefusedError:
                    self._change(connection, "UPDATE outbox SET tries = tries + 1", number)
                    raise
                self._change(connection, "DELETE FROM outbox", number)
                self._last_sent = time.monotonic()
        if self._has_failed:
            self._has_failed = False
            self._progress.note(f"alerts.{self._name} works again, and has had every alert.")

    def _change(self, connection: sqlite3.Connection, change: str, number: int) -> None:
        with connection:
            connection.execute(f"{change} WHERE receiver = ? AND number = ?", (self._name, number))
