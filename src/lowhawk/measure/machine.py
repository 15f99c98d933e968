"""What a run was measured on. Nothing here names the machine or its user."""

from __future__ import annotations

import contextlib
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from lowhawk import __version__
from lowhawk.workers import usable_cores


@dataclass(frozen=True, slots=True)
class Machine:
    processor: str
    cores: int
    system: str
    python: str
    lowhawk: str


def this_machine() -> Machine:
    system = f"{platform.system()} {platform.machine()}"
    return Machine(_processor(), usable_cores(), system, platform.python_version(), __version__)


def _processor() -> str:
    """A board's name where it has one, as its CPU often has none."""
    for path, pattern in (("/proc/device-tree/model", r"([^\0]+)"), ("/proc/cpuinfo", r"model name\s*: (.+)")):
        with contextlib.suppress(OSError):
            if name := re.search(pattern, Path(path).read_text(errors="replace")):
                return name[1].strip()
    return platform.processor() or platform.machine()
