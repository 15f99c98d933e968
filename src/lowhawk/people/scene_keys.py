"""Turning a scene's TOML into typed tables, and naming the key of any mistake."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

_LONGEST_NAME = 100


class Table(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    def faults(self) -> Iterator[tuple[str, str]]:
        """Each key that is wrong although its type is right, with the cause and remedy."""
        yield from ()


_Kind = TypeVar("_Kind", bound=Table)
_EXAMPLES = {
    "points": "two points, like [[0, 100], [640, 100]]",
    "polygon": "up to 1,000 corners, like [[0, 0], [300, 0], [300, 200]]",
    "pixels": "points, like [[12, 400], [630, 410], [500, 150], [140, 150]]",
    "size": "a width and height, like [1280, 720]",
    "position": '"feet" or "centre"',
    "hours": 'text in quotes, like ["22:00-06:00", "sat-sun"]',
    "congestion": "a table, like { people = 10, seconds = 30 }",
    "distancing": "a table, like { metres = 2, seconds = 5 }",
    "falls": "a table, like { seconds = 2 }",
    "intrusion": "true or false",
    "routes": "a [[routes]] table for each",
}


def converted(kind: type[_Kind], table: object, place: str) -> _Kind:
    """Table by table, as msgspec's own messages leave out the names of zones and lines."""
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    if not isinstance(table, Mapping):
        example = _EXAMPLES.get(place.rpartition(".")[2], f"a [{place}] table with {', '.join(list(fields)[:3])}")
        raise ValueError(f"{place} is no table. Give {example}.")
    values = {}
    for key, value in table.items():
        if key not in fields:
            near = difflib.get_close_matches(key.lower(), fields, 1)
            remedy = f"Did you mean {near[0]}?" if near else f"The keys here are: {', '.join(fields)}."
            raise ValueError(f"{_within(place, quoted(key[:60]))} is no key of a scene. {remedy}")
        values[key] = _value(key, fields[key].type, value, _within(place, key))
    for key in (key for key, field in fields.items() if field.required and key not in values):
        raise ValueError(f"{_within(place, key)} is missing. Give {_EXAMPLES.get(key, 'it')}.")
    for key, cause in (result := kind(**values)).faults():
        raise ValueError(f"{_within(place, key)} {cause}")
    return result


def _value(key: str, kind: Any, value: object, place: str) -> object:
    inner = next((own for own in (kind, *getattr(kind, "__args__", ())) if _is_table(own)), None)
    origin = getattr(kind, "__origin__", None)
    if inner and origin is dict:
        if not isinstance(value, Mapping) or not all(isinstance(own, Mapping) for own in value.values()):
            raise ValueError(f"{place} needs a name for each. Give each its own table, like [{place}.door].")
        for name in value:
            if not name.strip() or len(name) > _LONGEST_NAME or not name.isprintable():
                raise ValueError(
                    f"{place}.{quoted(name[:40])} is no name. Use 1 to {_LONGEST_NAME} printable characters."
                )
        return {name: converted(inner, own, f"{place}.{quoted(name)}") for name, own in value.items()}
    if inner and origin is tuple and isinstance(value, list):
        return tuple(converted(inner, own, f"{place}[{at}]") for at, own in enumerate(value, 1))
    if inner and origin is not tuple:
        return converted(inner, value, place)
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        cause = str(error).split(" - at")[0].replace("`", "").replace(" | null", "")
        remedy = f"Give {_EXAMPLES[key]}." if key in _EXAMPLES else "Correct it."
        raise ValueError(f"{place} is wrong ({cause[0].lower()}{cause[1:80]}). {remedy}") from None


def _is_table(kind: object) -> bool:
    return type(kind) is type(Table)


def _within(place: str, key: str) -> str:
    return ".".join(filter(None, (place, key)))


def quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name) else msgspec.json.encode(name).decode()
