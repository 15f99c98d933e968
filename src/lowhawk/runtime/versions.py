"""Telling a stored file's format version before the rest of it is read."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from lowhawk.errors import LowhawkError


class _Version(msgspec.Struct):
    format_version: int


def check_version(path: Path, decode: Callable[..., Any], newest: int) -> None:
    """Refuse a later format than `newest`. `decode` reads the file as a `type`, and raises if it is damaged."""
    if (version := decode(type=_Version).format_version) > newest:
        raise LowhawkError(f"{path}: has format version {version}, newer than {newest}. Upgrade lowhawk.")
