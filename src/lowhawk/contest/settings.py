"""A contest's `contest.toml`, which its host may edit between rounds."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import msgspec

from lowhawk.data.documents import read_toml
from lowhawk.errors import LowhawkError
from lowhawk.measure.rules import ContestRules, rules_from

FORMAT_VERSION = 1
FILE_NAME = "contest.toml"
Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e6)]


class Limits(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What an entry may use.

    Attributes:
        devices: Device files that it may open, such as a GPU's. `read_only` is folders that it may read.
        hide: Folders that it may not read, even if they lie within the system's or Python's.
    """

    start_seconds: Seconds = 60
    frame_seconds: Seconds = 1
    memory_mb: Annotated[int, msgspec.Meta(ge=16, le=10**8)] = 4000
    processes: Annotated[int, msgspec.Meta(ge=1)] = 64
    submission_mb: Annotated[int, msgspec.Meta(ge=1)] = 1000
    devices: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format_version: int = FORMAT_VERSION
    title: str
    meter: str = "auto"
    rules: ContestRules
    limits: Limits = Limits()


def read_settings(folder: Path) -> Settings:
    if not (path := folder / FILE_NAME).is_file():
        raise LowhawkError(f"{folder}: is no contest, as it has no {FILE_NAME}. `lowhawk contest create` makes one.")
    table = read_toml(path)
    if isinstance(version := table.get("format_version"), int) and version > FORMAT_VERSION:
        raise LowhawkError(f"{path}: has format version {version}, newer than {FORMAT_VERSION}. Upgrade lowhawk.")
    if isinstance(table.get("rules"), dict):
        table["rules"] = msgspec.to_builtins(rules_from(table["rules"], path))
    try:
        return msgspec.convert(table, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise LowhawkError(f"{path}: {error}. Correct it.") from error


def settings_text(settings: Settings) -> bytes:
    """These values are written alike in JSON and TOML."""
    lines = []
    for key, value in msgspec.to_builtins(settings).items():
        pairs = value.items() if isinstance(value, dict) else [(key, value)]
        lines += [f"\n[{key}]"] * isinstance(value, dict)
        lines += [f"{name} = {json.dumps(own, ensure_ascii=False)}".replace("\x7f", r"\u007f") for name, own in pairs]
    return "\n".join([*lines, ""]).encode(errors="replace")
