"""Tuning the C allocator, which a command may do as it owns its process."""

from __future__ import annotations

import contextlib
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # From glibc's malloc.h.


def reuse_freed_memory() -> None:
    """By default glibc hands each freed array back to the kernel, and page faults take a tenth of an evaluation."""
    if sys.platform == "linux":
        import ctypes

        with contextlib.suppress(AttributeError):
            for setting, value in ((_MMAP_THRESHOLD, 32 << 20), (_TRIM_THRESHOLD, 128 << 20), (_ARENA_MAX, 1)):
                ctypes.CDLL(None).mallopt(setting, value)
