"""A job's parts as Ray tasks. Ray runs a task again elsewhere if its process or machine is lost."""

from __future__ import annotations

import functools
import itertools
import os
import platform
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import ray

import lowhawk
from lowhawk.cache import cache_path
from lowhawk.cluster.connection import check_address
from lowhawk.cluster.workers import Crew, Item, Needs, Outcome, Setup, Workers
from lowhawk.errors import LowhawkError
from lowhawk.files import read_bytes, sha256, write_bytes
from lowhawk.progress import Progress
from lowhawk.workers import limit_cores

_RETRIES = 5
_POLL_SECONDS, _PATIENCE_SECONDS = 2.0, 120.0
_LARGEST_PARCEL_MB = 20_000
_KEPT = "Finished work is kept."
_ready: dict[str, Callable[[Any], Any]] = {}
"""On a worker, what the last crew's set-up gave."""


class RayWorkers(Workers):
    is_remote = True

    def __init__(self, home: str | None, progress: Progress) -> None:
        self._home, self._progress = home, progress

    def crew(self, setup: Setup[Item, Outcome], needs: Needs, threads_here: int = 1) -> Crew[Item, Outcome]:
        if not (nodes := _nodes(needs.gpu)):
            remedy = "Add a node with one, or give --device cpu" if needs.gpu else "Add a worker with `ray start`"
            raise LowhawkError(f"The cluster has no {'GPU' if needs.gpu else 'cores for tasks'}. {remedy}.")
        if needs.gpu:
            needs = Needs(max(1, min(int(own["CPU"] // own["GPU"]) for own in nodes)), gpu=True)
        else:
            needs = Needs(min(needs.cores, *(int(own["CPU"]) for own in nodes)))
        return _Tasks(setup, needs, self._home, self._progress)

    def parcel(self, path: Path) -> Callable[[], Path]:
        return functools.partial(_unpack, path.absolute(), sha256(path), ray.put(read_bytes(path, _LARGEST_PARCEL_MB)))

    def has_gpus(self) -> bool:
        return bool(_nodes(with_gpu=True))


class _Tasks:
    def __init__(self, setup: Setup[Any, Any], needs: Needs, home: str | None, progress: Progress) -> None:
        self._needs, self._progress, self.size = needs, progress, _slots(needs)
        self._head = str(ray.get_runtime_context().gcs_address)
        # A task with a GPU would otherwise get a new process each time. In a list, the set-up is fetched only once.
        task = ray.remote(num_cpus=needs.cores, num_gpus=int(needs.gpu), max_calls=0, max_retries=_RETRIES)(_run)
        self._submit = functools.partial(
            task.remote, lowhawk.__version__, uuid.uuid4().hex, [ray.put(setup)], needs.cores, home
        )

    def map(self, items: Iterable[Any], *, in_order: bool = True) -> Iterator[Any]:
        rest, pending, checked = iter(items), list[Any](), time.monotonic()
        staffed = checked
        try:
            while True:
                pending += map(self._submit, itertools.islice(rest, max(0, 2 * self.size - len(pending))))
                if not pending:
                    return
                for done in ray.wait(pending[:1] if in_order else pending, timeout=_POLL_SECONDS)[0]:
                    pending.remove(done)
                    yield _outcome(done)
                if (now := time.monotonic()) > checked + _POLL_SECONDS:  # Nodes come and go.
                    self._check_head()
                    if slots := _slots(self._needs):
                        if slots < self.size:
                            self._progress.note(f"The cluster lost a node. Its work goes to the {slots} workers left.")
                        self.size, staffed = slots, now
                    elif staffed == checked:
                        self._progress.note(
                            f"The cluster has no workers left. Waiting {_PATIENCE_SECONDS:.0f} s for one."
                        )
                    elif now > staffed + _PATIENCE_SECONDS:
                        raise LowhawkError(f"The cluster has no workers left. {_KEPT} Add some, and run it again.")
                    checked = now
        finally:
            for own in pending:
                ray.cancel(own, force=True)

    def _check_head(self) -> None:
        """Without it, Ray would wait a minute in silence and then end this process."""
        try:
            check_address(self._head)
        except LowhawkError as error:
            raise LowhawkError(f"The cluster's head at {self._head} is gone. {_KEPT} Run it again.") from error


def _nodes(with_gpu: bool) -> list[dict[str, float]]:
    alive = (own["Resources"] for own in ray.nodes() if own["Alive"])  # type: ignore[no-untyped-call]
    return [own for own in alive if own.get("CPU", 0) >= 1 and own.get("GPU", 0) >= with_gpu]


def _slots(needs: Needs) -> int:
    nodes = _nodes(needs.gpu)
    return int(sum(min(own["CPU"] // needs.cores, own["GPU"] if needs.gpu else own["CPU"]) for own in nodes))


def _outcome(done: Any) -> Any:
    try:
        outcome, refusal = ray.get(done)
    except ray.exceptions.RayError as error:
        lines = str(error).strip().splitlines()
        if missing := re.search(r"No module named '[\w.]+'", str(error)):
            remedy = "Install the same lowhawk, with the same extras, on every node."
            node = re.search(r"ip=([\w.:]+)", str(error))
            worker = f"The worker at {node[1]}" if node else "A worker"
            raise LowhawkError(f"{worker} lacks a package ({missing[0]}). {remedy}") from error
        cause = lines[-1] if isinstance(error, ray.exceptions.RayTaskError) else lines[0]
        raise LowhawkError(f"A task failed on the cluster ({cause[:300]}). {_KEPT} See Ray's logs.") from error
    if refusal:
        raise LowhawkError(refusal)
    return outcome


def _run(version: str, crew: str, setup: list[Any], cores: int, home: str | None, item: Any) -> tuple[Any, str | None]:
    """On a worker: the outcome, or why it was refused."""
    try:
        if version != lowhawk.__version__:
            raise LowhawkError(f"lowhawk is {lowhawk.__version__}, and {version} on the driver. Install the same.")
        if crew not in _ready:
            _ready.clear()
            os.environ.update({"HOME": home, "USERPROFILE": home} if home else {})
            limit_cores(cores)
            _ready[crew] = ray.get(setup[0])()
        return _ready[crew](item), None
    except LowhawkError as error:
        return None, f"On the worker {platform.node()}: {error}"


def _unpack(path: Path, digest: str, content: Any) -> Path:
    if sha256(path) == digest:
        return path
    if not (copy := cache_path("parcels", digest) / path.name).exists():
        write_bytes(copy, ray.get(content))
    return copy
