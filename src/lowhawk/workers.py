"""Map work over threads, in order and in bounded memory."""

from __future__ import annotations

import itertools
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_LARGEST_CHUNK = 16
_LONGEST_WAIT_SECONDS = 0.002


_allowance: list[int] = []


def limit_cores(cores: int) -> None:
    """For a process that a scheduler gave a share of a machine."""
    _allowance[:] = [cores]


def usable_cores() -> int:
    """The cores that this process may run on, which `taskset` can make fewer than the machine's."""
    return min([len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, *_allowance])


def map_parts(work: Callable[[Item], Outcome], parts: Sequence[Item]) -> list[Outcome]:
    """The outcomes for a few large parts of a job, on all cores. One part starts no thread."""
    if len(parts) < 2 or usable_cores() < 2:
        return list(map(work, parts))
    with ThreadPoolExecutor(usable_cores(), "lowhawk") as pool:
        return list(pool.map(work, parts))


def run_all(jobs: Sequence[Callable[[], Outcome]]) -> list[Outcome]:
    return map_parts(lambda job: job(), jobs)


def ordered_map(
    work: Callable[[Item], Outcome], items: Iterable[Item], threads: int, *, is_slow: bool = False
) -> Iterator[Outcome]:
    """Like `map`, on threads. `items` is read on the caller's thread, a few chunks ahead.

    An error in `items` or `work` is raised in its place, after the outcomes before it. Items whose
    work `is_slow` go one by one, so that outcomes come steadily and stopping is prompt.
    """

    def run(chunk: _Chunk[Item]) -> _Chunk[Outcome]:
        outcomes: list[Outcome] = []
        try:
            outcomes.extend(map(work, chunk[0]))
        except Exception as error:
            return outcomes, error
        return outcomes, chunk[1]

    def oldest() -> Iterator[Outcome]:
        outcomes, error = pending.popleft().result()
        yield from outcomes
        if error:
            raise error

    pending: deque[Future[_Chunk[Outcome]]] = deque()
    pool = ThreadPoolExecutor(threads, "lowhawk")
    try:
        for chunk in _chunks(items, threads, 1 if is_slow else _LARGEST_CHUNK):
            pending.append(pool.submit(run, chunk))
            while pending and (len(pending) > 2 * threads or pending[0].done()):
                yield from oldest()
        while pending:
            yield from oldest()
    finally:
        pool.shutdown(cancel_futures=True)


def prompt_map(work: Callable[[Item], Outcome], items: Iterable[Item], threads: int) -> Iterator[Outcome]:
    """Like `ordered_map`, but an item is asked for only when a thread can start on it at once.

    A thread may be waiting in `items` when the caller stops, so the caller must then end them.
    """
    source = iter(items)

    def turn(before: threading.Event, taken: threading.Event) -> list[Outcome]:
        before.wait()
        try:
            own = list(itertools.islice(source, 1))
        finally:
            taken.set()
        return list(map(work, own))

    pending: deque[Future[list[Outcome]]] = deque()
    pool, last = ThreadPoolExecutor(threads, "lowhawk"), threading.Event()
    last.set()
    try:
        while True:
            while len(pending) < threads:
                pending.append(pool.submit(turn, last, last := threading.Event()))
            if not (outcomes := pending.popleft().result()):
                return
            yield from outcomes
    finally:
        pool.shutdown(wait=False)


_Chunk = tuple[list[Item], Exception | None]


def _chunks(items: Iterable[Item], threads: int, largest: int) -> Iterator[_Chunk[Item]]:
    """Group items to spare hand-overs between threads.

    Chunks grow slowly, so that a short job uses every thread to its end. Items that are slow to come (a
    camera, large decoded frames) go out at once, which bounds both their delay and their memory.
    """
    chunk: list[Item] = []
    started = time.perf_counter()
    try:
        for count, item in enumerate(items):
            chunk.append(item)
            is_full = len(chunk) >= min(largest, math.isqrt(count // threads))
            if is_full or time.perf_counter() - started > _LONGEST_WAIT_SECONDS:
                yield chunk, None
                chunk, started = [], time.perf_counter()
    except Exception as error:
        yield chunk, error
    else:
        yield chunk, None
