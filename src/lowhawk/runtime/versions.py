"""Telling a stored file's format version before the rest of it is read."""

from __future__ import annotations

from pathlib import Path

import msgspec

from lowhawk.errors import LowhawkError


class _Version(msgspec.Struct):
    format_version: int


def check_version(path: Path, text: bytes | str, newest: int) -> None:
    """Refuse JSON of a later format than `newest`. JSON that is damaged raises msgspec's own error."""
    if (version := msgspec.json.decode(text, type=_Version).format_version) > newest:
        raise LowhawkError(f"{path}: has format version {version}, newer than {newest}. Upgrade lowhawk.")
