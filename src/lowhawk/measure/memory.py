"""The process's peak memory."""

from __future__ import annotations

import re
import sys
from pathlib import Path

from lowhawk.files import MEGABYTE


def peak_memory_mb() -> float | None:
    """The most memory that this process has had resident since it started, or None on Windows."""
    if sys.platform == "linux":
        # getrusage would not do here: Linux starts its count at the size of the parent process.
        match = re.search(rb"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_bytes())
        return int(match[1]) * 1024 / MEGABYTE if match else None
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MEGABYTE
    return None
