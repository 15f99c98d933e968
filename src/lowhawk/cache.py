"""Where lowhawk keeps what it can make again."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

import msgspec
import platformdirs


def cache_path(kind: str, identity: object, suffix: str = "") -> Path:
    """The place for the thing of this kind that `identity`, which is plain data, stands for."""
    folder = Path(os.environ.get("LOWHAWK_CACHE") or platformdirs.user_cache_dir("lowhawk"))
    return folder / kind / (hashlib.sha256(ascii(msgspec.to_builtins(identity)).encode()).hexdigest()[:24] + suffix)
