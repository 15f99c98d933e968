"""By default glibc hands each freed array back to the kernel, and page faults take a third of an evaluation."""

from __future__ import annotations

import contextlib
import functools
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # From glibc's malloc.h.
_LARGEST_KEPT_BYTES = 31 << 20


@functools.cache
def keep_freed_arrays() -> None:
    """Once it has seen a block freed, glibc keeps those up to its size for reuse. This one is never touched."""
    bytes(_LARGEST_KEPT_BYTES)


def tune_allocator() -> None:
    """The same for certain, and across threads. Only a command may do this, as it owns its process."""
    if sys.platform == "linux":
        import ctypes

        settings = {_MMAP_THRESHOLD: _LARGEST_KEPT_BYTES, _TRIM_THRESHOLD: 4 * _LARGEST_KEPT_BYTES, _ARENA_MAX: 1}
        with contextlib.suppress(AttributeError):
            for setting, value in settings.items():
                ctypes.CDLL(None).mallopt(setting, value)
