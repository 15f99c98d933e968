"""Who does a job's parts: threads here, or the processes of a Ray cluster. The job's code is the same."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from lowhawk.errors import require_extra
from lowhawk.progress import Progress
from lowhawk.workers import ordered_map

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Setup = Callable[[], Callable[[Item], Outcome]]
"""Runs once in each process, and gives the function for the items. It, they and their outcomes may be pickled."""


class Needs(NamedTuple):
    """What one item takes. With a GPU, it also gets that GPU's share of its machine's cores."""

    cores: int = 1
    gpu: bool = False


class Crew(Protocol[Item, Outcome]):  # type: ignore[misc]
    """Workers that are set up for one kind of item. They can take `size` at once."""

    size: int

    def map(self, items: Iterable[Item], *, in_order: bool = True) -> Iterator[Outcome]:
        """`items` is read only a little ahead. Each gives one outcome, even if it had to be done again."""


class Workers:
    """This process."""

    is_remote = False

    def crew(self, setup: Setup[Item, Outcome], needs: Needs, threads_here: int = 1) -> Crew[Item, Outcome]:
        return _Threads(setup, threads_here)

    def parcel(self, path: Path) -> Callable[[], Path]:
        """A function that gives a worker the path of this file, or of a copy."""
        return lambda: path

    def has_gpus(self) -> bool | None:
        """None for this process, whose jobs find out for themselves."""
        return None


class _Threads:
    def __init__(self, setup: Setup[Any, Any], size: int) -> None:
        self._setup, self.size = functools.cache(setup), size

    def map(self, items: Iterable[Any], *, in_order: bool = True) -> Iterator[Any]:
        if self.size == 1:  # On the caller's thread, where Ctrl-C can stop it.
            return map(self._setup(), items)
        return ordered_map(self._setup(), items, self.size, is_slow=True)


def check_cluster(address: str | None) -> None:
    """Refuses at once, before a job's other work, if it could never be reached."""
    if address is not None:
        require_extra("cluster")
        from lowhawk.cluster.connection import check_address

        check_address(address)


@contextmanager
def workers_at(address: str | None, progress: Progress) -> Iterator[Workers]:
    """`address` is "local" for a Ray of its own on this machine, "auto" or HOST:PORT for one that runs, or None."""
    if address is None:
        yield Workers()
        return
    from lowhawk.cluster.connection import connected

    progress.update("Connecting to the cluster", 0, None)
    with connected(address) as home:
        from lowhawk.cluster.tasks import RayWorkers

        yield RayWorkers(home, progress)
