"""Saving what was drawn on the page into the scene file, with its comments and other settings kept."""

from __future__ import annotations

import threading
from collections.abc import Callable, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from lowhawk.errors import LowhawkError
from lowhawk.files import sha256, write_bytes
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
        self._path, self._lock, self.revision = path, threading.Lock(), sha256(path)[:12]

    def save(self, camera: str, drawn: Drawn, size: tuple[int, int] | None, use: Callable[[str, View], None]) -> None:
        """A mistake leaves the file as it was. `revision` changes only once `use` has had the new view."""
        with self._lock:
            if sha256(self._path)[:12] != self.revision:
                raise LowhawkError(
                    f"{self._path.name} was edited after this run read it. Restart `lowhawk watch` first."
                )
            if drawn.revision != self.revision:
                raise LowhawkError("The scene was saved from another page meanwhile. Reload this one.")
            document = tomlkit.parse(self._path.read_bytes().decode("utf-8-sig") if self.revision else "")
            table: Any = document.get("cameras", {}).get(camera, document)
            if size and "size" not in table:
                table["size"] = list(size)
            _put_shapes(table, "lines", "points", drawn.lines)
            _put_shapes(table, "zones", "polygon", drawn.zones)
            if drawn.pixels:
                _put(table.setdefault("ground", {}), "pixels", drawn.pixels)
                _put(table["ground"], "metres", drawn.metres)
            else:
                table.pop("ground", None)
            text = tomlkit.dumps(document)
            view = scene_from(msgspec.toml.decode(text), Path(self._path.name)).views[camera]
            write_bytes(self._path, text.encode())
            use(camera, view)
            self.revision = sha256(self._path)[:12]


def _put_shapes(table: Any, kind: str, key: str, shapes: Sequence[Shape]) -> None:
    names, earlier = [shape.name.strip() for shape in shapes], table[kind].unwrap() if kind in table else {}
    for name in (name for at, name in enumerate(names) if name in names[:at]):
        raise LowhawkError(f"Two {kind} are called {name!r}. Rename one.")
    kept = {name for name, shape in zip(names, shapes, strict=True) if name == shape.was and name in earlier}
    for name in set(earlier) - kept:
        del table[kind][name]
    for name, shape in zip(names, shapes, strict=True):
        if name in kept:
            _put(table[kind][name], key, shape.points)
        else:
            _put(own := earlier.get(shape.was, {}).copy(), key, shape.points)
            if kind in table:
                table[kind][name] = own
            else:
                table[kind] = {name: own}


def _put(table: MutableMapping[str, Any], key: str, points: Sequence[Point]) -> None:
    if table.get(key) != (plain := [[int(own) if own.is_integer() else own for own in point] for point in points]):
        table[key] = plain
