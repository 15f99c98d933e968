"""Work that holds the interpreter's lock, such as parsing, shared with forked copies of this process."""

from __future__ import annotations

import contextlib
import io
import mmap
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

from lowhawk.workers import usable_cores

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_HELPERS = 7
_FEWEST_ITEMS_EACH = 4
_MOST_TICKETS = 2000  # Two bytes each, and the smallest pipe holds 4,096.


class SharedMap(Generic[Item, Outcome]):
    """A context manager that starts helpers on the items at once. `outcomes` joins in, and gives all in order.

    Helpers only save time. What they don't finish, for whatever reason, is done again here, and so raises its
    error here. There are none unless `can_fork`.
    """

    def __init__(self, work: Callable[[Item], Outcome], items: Sequence[Item]) -> None:
        self._work, self._items = work, items
        self._step = len(items) // _MOST_TICKETS + 1
        self._helpers: dict[int, io.BufferedRandom] = {}
        self._open = contextlib.ExitStack()
        self._tickets: int | None = None

    def __enter__(self) -> SharedMap[Item, Outcome]:
        count = min(usable_cores() - 1, _MOST_HELPERS, len(self._items) // _FEWEST_ITEMS_EACH - 1)
        with contextlib.suppress(OSError, AttributeError):
            if count > 0 and can_fork():
                self._start(count)
        return self

    def __exit__(self, *_: object) -> None:
        for helper in self._helpers:
            with contextlib.suppress(OSError):
                os.kill(helper, signal.SIGKILL)
                os.waitpid(helper, 0)
        self._open.close()

    def outcomes(self, on_progress: Callable[[int], None] = lambda _: None) -> list[Outcome]:
        """`on_progress` hears about how many items are done."""
        done: dict[int, Outcome] = {}
        with contextlib.suppress(Exception):  # An earlier item's error, if there is one, is the one to raise.
            for at, outcome in self._take_turns():
                done[at] = outcome
                on_progress(at + 1)
        for helper, file in list(self._helpers.items()):
            with contextlib.suppress(OSError, ValueError, EOFError, pickle.UnpicklingError):
                del self._helpers[helper]
                os.waitpid(helper, 0)
                with file, mmap.mmap(file.fileno(), 0) as written:
                    while True:
                        done.update([pickle.load(written)])
        for at, item in enumerate(self._items):
            if at not in done:
                done[at] = self._work(item)
                on_progress(at + 1)
        return [done[at] for at in range(len(done))]

    def _start(self, count: int) -> None:
        if os.environ.get("OPENBLAS_NUM_THREADS") != "1":  # Or each process would start a thread for every core.
            from threadpoolctl import threadpool_limits

            self._open.enter_context(threadpool_limits(1, "blas"))
        self._tickets, writer = os.pipe()
        self._open.callback(os.close, self._tickets)
        with open(writer, "wb") as tickets:
            tickets.writelines(at.to_bytes(2, "big") for at in range(-(-len(self._items) // self._step)))
        for _ in range(count):
            file = self._open.enter_context(open(os.memfd_create("lowhawk"), "r+b"))  # noqa: SIM115
            if helper := os.fork():
                self._helpers[helper] = file
                continue
            try:
                for outcome in self._take_turns():
                    pickle.dump(outcome, file, pickle.HIGHEST_PROTOCOL)
                    file.flush()
            finally:
                os._exit(0)

    def _take_turns(self) -> Iterator[tuple[int, Outcome]]:
        while self._tickets is not None and (ticket := os.read(self._tickets, 2)):
            start = int.from_bytes(ticket, "big") * self._step
            for at in range(start, min(start + self._step, len(self._items))):
                yield at, self._work(self._items[at])


def can_fork() -> bool:
    """OpenBLAS's threads, which importing NumPy starts, don't count: it stops them around a fork."""
    if sys.platform != "linux" or threading.active_count() > 1 or not os.path.isdir("/proc/self/task"):
        return False
    if not (others := len(os.listdir("/proc/self/task")) - 1):
        return True
    from threadpoolctl import threadpool_info

    pools = (own for own in threadpool_info() if own.get("threading_layer") == "pthreads")
    return others == sum(own["num_threads"] - 1 for own in pools if own["internal_api"] == "openblas")


def map_shared(
    work: Callable[[Item], Outcome],
    items: Sequence[Item],
    at_once: int,
    on_progress: Callable[[int, int], None] = lambda *_: None,
) -> list[Outcome]:
    """The outcomes of many small items, which are handed out `at_once`. `on_progress` hears of batches done and due."""
    batches = [items[start : start + at_once] for start in range(0, len(items), at_once)]
    with SharedMap(lambda batch: list(map(work, batch)), batches) as shared:
        done = shared.outcomes(lambda count: on_progress(count, len(batches)))
    return [outcome for batch in done for outcome in batch]
