"""Saving what was drawn on the page into the scene file, with its comments and other settings kept."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Callable, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table

from lowhawk.errors import LowhawkError
from lowhawk.files import fingerprint, write_bytes
from lowhawk.people.scene import Point, View, scene_from


class Shape(msgspec.Struct):
    """`was` is its name in the file, or None if it is new."""

    name: str
    was: str | None
    points: list[Point]


class Drawn(msgspec.Struct):
    """One camera's shapes. `revision` is that of the file on which they were drawn."""

    revision: str
    lines: list[Shape]
    zones: list[Shape]
    pixels: list[Point]
    metres: list[Point]


class SceneFile:
    def __init__(self, path: Path) -> None:
        self._path, self._lock, self.revision = path, threading.Lock(), fingerprint(path)

    def save(self, camera: str, drawn: Drawn, size: tuple[int, int] | None, use: Callable[[str, View], None]) -> None:
        """A mistake leaves the file as it was. `revision` changes only once `use` has had the new view."""
        with self._lock:
            if fingerprint(self._path) != self.revision:
                raise LowhawkError(
                    f"{self._path.name} was edited after this run read it. Restart `lowhawk watch` first."
                )
            if drawn.revision != self.revision:
                raise LowhawkError("The scene was saved from another page meanwhile. Reload this one.")
            text = _redrawn(self._path.read_bytes().decode("utf-8-sig") if self.revision else "", camera, drawn, size)
            view = scene_from(msgspec.toml.decode(text), Path(self._path.name)).views[camera]
            write_bytes(self._path, text.encode())
            use(camera, view)
            self.revision = fingerprint(self._path)


def _redrawn(text: str, camera: str, drawn: Drawn, size: tuple[int, int] | None) -> str:
    def edit(document: Any, is_dotted: bool) -> Any:
        table = document.get("cameras", {}).get(camera, document)
        if size and "size" not in table:
            table["size"] = list(size)
        _put_shapes(table, "lines", "points", drawn.lines, is_dotted)
        _put_shapes(table, "zones", "polygon", drawn.zones, is_dotted)
        if drawn.pixels:
            _put(table.setdefault("ground", _new_table(is_dotted)), "pixels", drawn.pixels)
            _put(table["ground"], "metres", drawn.metres)
        else:
            table.pop("ground", None)
        return document

    # A table's header among dotted keys would take the keys after it for its own. Inline tables go anywhere.
    for is_dotted in (False, True):
        with contextlib.suppress(ValueError, TOMLKitError):
            edited = tomlkit.dumps(document := edit(tomlkit.parse(text), is_dotted))
            if _filled(msgspec.toml.decode(edited)) == _filled(document.unwrap()):
                return edited
    raise LowhawkError(
        "The scene file can't be edited as it is laid out. Give each line and zone a [table] of its own."
    )


def _filled(value: Any) -> Any:
    """Without its empty tables, which may or may not be written."""
    if not isinstance(value, dict):
        return value
    return {key: own for key, given in value.items() if (own := _filled(given)) != {}}


def _put_shapes(table: Any, kind: str, key: str, shapes: Sequence[Shape], is_dotted: bool) -> None:
    names, earlier = [shape.name.strip() for shape in shapes], dict(table.get(kind, {}))
    for name in (name for at, name in enumerate(names) if name in names[:at]):
        raise LowhawkError(f"Two {kind} are called {name!r}. Rename one.")
    kept = {name for name, shape in zip(names, shapes, strict=True) if name == shape.was and name in earlier}
    moved = {name: copy.deepcopy(own) for name, own in earlier.items() if name not in kept}
    for name in moved:
        del table[kind][name]
    for name, shape in zip(names, shapes, strict=True):
        if name in kept:
            _put(table[kind][name], key, shape.points)
            continue
        own = moved.get(shape.was)
        if is_dotted or not isinstance(own, Table):
            (own := _new_table(is_dotted)).update(moved[shape.was].unwrap() if shape.was in moved else {})
        own.display_name = None
        _put(own, key, shape.points)
        if kind not in table:
            table[kind] = _new_table(is_dotted)
        table[kind][name] = own


def _new_table(is_dotted: bool) -> Any:
    return tomlkit.inline_table() if is_dotted else tomlkit.table()


def _put(table: MutableMapping[str, Any], key: str, points: Sequence[Point]) -> None:
    if table.get(key) != (plain := [[int(own) if own.is_integer() else own for own in point] for point in points]):
        table[key] = plain
