"""Which back end is faster for a model on this machine."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import math
import os
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec
import platformdirs

from lowhawk.errors import LowhawkError
from lowhawk.files import write_bytes
from lowhawk.runtime.architecture import FindZoom
from lowhawk.runtime.find_zoom import Runner

_ROUNDS = 8


def fastest_backend(design: FindZoom, names: Sequence[str], start: Callable[[str], Mapping[str, Runner]]) -> str:
    """Race the back ends once, and remember the winner, so that later runs start sooner and agree.

    `start` gives a back end's runners. The race is run again for another design, machine or installation.
    """
    if len(names) == 1:
        return names[0]
    identity = msgspec.json.encode((design, platform.node(), [(name, _installed_at(name)) for name in names]))
    note = _cache_folder() / "backends" / hashlib.sha256(identity).hexdigest()[:24]
    with contextlib.suppress(OSError, ValueError):
        if (winner := note.read_text()) in names:
            return winner
    entries = {name: start(name) for name in names}
    seconds = dict.fromkeys(names, math.inf)
    for _ in range(_ROUNDS):
        for name, runners in entries.items():
            started = time.perf_counter()
            for runner in runners.values():
                runner()
            seconds[name] = min(seconds[name], time.perf_counter() - started)
    winner = min(names, key=seconds.__getitem__)
    with contextlib.suppress(LowhawkError):  # A read-only home only costs the race each time.
        write_bytes(note, winner.encode(), durable=False)
    return winner


def _cache_folder() -> Path:
    return Path(os.environ.get("LOWHAWK_CACHE") or platformdirs.user_cache_dir("lowhawk"))


def _installed_at(package: str) -> float:
    spec = importlib.util.find_spec(package)
    return os.path.getmtime(spec.origin) if spec and spec.origin else 0.0
