"""Which back end, and which kind of number, is faster for a model on this machine."""

from __future__ import annotations

import contextlib
import importlib.util
import math
import os
import platform
import time
from collections.abc import Callable, Mapping, Sequence

import msgspec

from lowhawk.cache import cache_path
from lowhawk.errors import LowhawkError
from lowhawk.files import write_bytes
from lowhawk.runtime.backends import BACKENDS
from lowhawk.runtime.runners import Engine, Runner, blank_input

_ROUNDS, _ENOUGH_SECONDS = 8, 2.0
_FLOAT_HANDICAP = 1.1  # The stored graph is the one that was measured, so noise alone mustn't replace it.


def fastest_engine(
    identity: object, engines: Sequence[Engine], start: Callable[[Engine], Mapping[str, Runner]]
) -> tuple[Engine, float | None]:
    """The winner, and how many times as fast as float int8 is, if both ran.

    The times are remembered, so that later runs start sooner and agree. They are taken again for another
    `identity`, machine or installation.
    """
    if len(engines) == 1:
        return engines[0], None
    note = cache_path("races", (identity, platform.node(), [(*own, _installed_at(own.backend)) for own in engines]))
    try:
        seconds = dict(zip(engines, msgspec.json.decode(note.read_bytes(), type=list[float | None]), strict=True))
    except (OSError, ValueError, msgspec.DecodeError):
        seconds = _race(engines, start)
        with contextlib.suppress(LowhawkError):  # A read-only home only costs the race each time.
            write_bytes(note, msgspec.json.encode(list(seconds.values())), durable=False)
    times = {engine: own for engine, own in seconds.items() if own}
    winner = min(times, key=lambda own: times[own] * (_FLOAT_HANDICAP if own.precision == "float" else 1))
    best = [min((own for key, own in times.items() if key.precision == kind), default=0) for kind in ("float", "int8")]
    return winner, best[0] / best[1] if all(best) else None


def _race(engines: Sequence[Engine], start: Callable[[Engine], Mapping[str, Runner]]) -> dict[Engine, float | None]:
    """Each engine's best time, or None for one that can't load the model."""
    entries, faults = {}, []
    for engine in engines:
        try:
            entries[engine] = [(runner, blank_input(runner)) for runner in start(engine).values()]
        except LowhawkError as error:
            faults.append(error)
    if not entries:
        raise faults[0]
    seconds, began = dict.fromkeys(entries, math.inf), time.perf_counter()
    for round_ in range(_ROUNDS):
        for engine, runners in entries.items():
            started = time.perf_counter()
            with contextlib.suppress(Exception):  # It may not take this size. Its first real frame tells the user.
                for runner, batch in runners:
                    runner(batch)
            seconds[engine] = min(seconds[engine], time.perf_counter() - started)
        if round_ and time.perf_counter() - began > _ENOUGH_SECONDS:
            break
    return {engine: seconds.get(engine) for engine in engines}


def _installed_at(backend: str) -> float:
    spec = importlib.util.find_spec(BACKENDS[backend.partition(":")[0]].package)
    return os.path.getmtime(spec.origin) if spec and spec.origin else 0.0
