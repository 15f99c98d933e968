"""Recipes as they are written: a few keys, in the catalogue or in a user's TOML file."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import os
import re
import typing
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from lowhawk.data.documents import read_toml
from lowhawk.errors import LowhawkError, check_choice
from lowhawk.files import PathLike
from lowhawk.networks.numbers import Numbers, with_numbers
from lowhawk.networks.parts import HEADS, NECKS, backbone
from lowhawk.networks.recipes import KINDS, Augmentation, Recipe
from lowhawk.networks.shrinking import stridable
from lowhawk.runtime.architecture import Design, FindZoom, with_networks

RecipeSource = PathLike | Mapping[str, Any]
"""A name in the catalogue, a TOML file, or such a file's keys."""

LARGEST_SIDE = 4096
_MOST_PARAMETERS, _MOST_MACS = 10**8, 10**11
_Side = Annotated[int, Meta(ge=64, le=LARGEST_SIDE, multiple_of=32)]
_Struct = TypeVar("_Struct", bound=msgspec.Struct)


class Parts(msgspec.Struct, frozen=True, kw_only=True):
    """The keys that make the design. docs/recipes.md explains them, and the others are a `Recipe`'s."""

    about: str = ""
    left_open: str = ""
    backbone: str | list[str] = "aerial"
    neck: str = "none"
    head: str = "yolo"
    width: Annotated[float, Meta(ge=0.05, le=8)] = 1.0
    depth: Annotated[float, Meta(ge=0.25, le=4)] = 1.0
    size: tuple[_Side, _Side] = (320, 192)
    anchors: Annotated[int, Meta(ge=1, le=16)] = 5
    looks: Annotated[int, Meta(ge=1, le=10)] = 3
    numbers: Numbers = "int8"
    bits: Any = None
    tail: Annotated[int, Meta(ge=1, le=100)] = 1

    def design(self) -> Design:
        blocks = self.backbone if isinstance(self.backbone, str) else ", ".join(self.backbone)
        body = backbone(blocks, self.size, self.width, self.depth)
        maps = NECKS[check_choice("neck", self.neck, NECKS)](body)
        design = HEADS[check_choice("head", self.head, HEADS)](body, maps, self.anchors, self.width)
        for count, unit, most in (
            (design.parameters, "parameters", _MOST_PARAMETERS),
            (design.macs, "MACs", _MOST_MACS),
        ):
            if count > most:
                raise LowhawkError(f"It has {count:,} {unit}, and the limit is {most:,}. Make it smaller.")
        if self.tail >= len(design.main.convs):
            raise LowhawkError(f"tail is {self.tail}, and there are {len(design.main.convs)} layers. Give fewer.")
        if isinstance(design, FindZoom):
            design = replace(design, candidates=self.looks)
        design = with_networks(design, {next(iter(design.networks)): replace(design.main, tail=self.tail)})
        return with_numbers(design, self.numbers, self.bits)


_SHRINKING_KEYS = "strided_pools", "tucker", "prune", "prune_parameters"
_DESIGN_KEYS = {*Parts.__struct_fields__, *_SHRINKING_KEYS} - {"about", "left_open", "size"}


@dataclasses.dataclass(frozen=True, slots=True)
class Outline:
    """A checked description. `keys` holds its own and those of its base.

    Attributes:
        same_layers_as: Its base, if it changes only how that trains.
    """

    name: str
    keys: Mapping[str, Any]
    parts: Parts
    recipe: Recipe
    same_layers_as: str | None = None

    @classmethod
    def of(cls, name: str, keys: Mapping[str, Any]) -> Outline:
        parts = _converted({key: own for key, own in keys.items() if key in Parts.__struct_fields__}, Parts)
        design = parts.design()
        kind = KINDS[type(design)]
        settings = {key: own for key, own in keys.items() if key not in Parts.__struct_fields__}
        known = ["base", *Parts.__struct_fields__, *(key for key in kind.__struct_fields__ if key != "design")]
        _check_keys(settings, known, f"With a {parts.head} head, there")
        defaults = kind(design=design).settings  # type: ignore[arg-type]
        for key in ("augmentation", "gentle"):
            if isinstance(own := settings.get(key), Mapping):
                _check_keys(own, Augmentation.__struct_fields__, f"In {key}, there")
                settings[key] = defaults[key] | dict(own)
        recipe = _converted(settings | {"design": msgspec.to_builtins(design)}, kind)
        if recipe.strided_pools > (pools := len(stridable(design.main))):
            raise LowhawkError(f"strided_pools is {recipe.strided_pools}, and only {pools} can go. Give fewer.")
        return cls(name, keys, parts, recipe)

    def changed(self, keys: Mapping[str, Any]) -> Outline:
        """Settings that a new head has no use for are dropped, as are bit widths if the numbers change."""
        kept = dict(self.keys)
        if keys.get("head", self.parts.head) != self.parts.head:
            shared = set.intersection(*(set(kind.__struct_fields__) for kind in KINDS.values()))
            if not all(head in ("yolo", "ssd") for head in (keys["head"], self.parts.head)):
                kept = {key: own for key, own in kept.items() if key in shared or key in Parts.__struct_fields__}
        if "numbers" in keys:
            kept.pop("bits", None)
        if "bits" in keys:
            kept.pop("numbers", None)
        return Outline.of(self.name, kept | _as_meant(keys))


@functools.cache
def catalogue() -> dict[str, dict[str, Any]]:
    return read_toml(Path(__file__).with_name("catalogue.toml"))


def find_outline(source: RecipeSource) -> Outline:
    if isinstance(source, str) and source in catalogue():
        return Outline.of(source, catalogue()[source])
    if isinstance(source, Mapping):
        name, place, keys = "custom", "The recipe", dict(source)
    elif os.path.isfile(source):
        name, place, keys = Path(source).stem, os.fspath(source), read_toml(Path(source))
    else:
        raise LowhawkError(
            f"There is no recipe named {os.fspath(source)!r}. Choose from: {', '.join(catalogue())}. "
            "Or give a TOML file."
        )
    try:
        if (base := keys.pop("base", None)) is None:
            if "backbone" not in keys:
                raise LowhawkError(f"Give a backbone, or a base to build on: one of {', '.join(catalogue())}.")
            return Outline.of(name, _as_meant(keys))
        inherited = catalogue()[check_choice("base", str(base), catalogue())]
        outline = Outline.of(name, {**inherited, "about": f"After {base}.", "left_open": ""}).changed(keys)
        return outline if _DESIGN_KEYS & set(keys) else dataclasses.replace(outline, same_layers_as=base)
    except LowhawkError as error:
        raise LowhawkError(f"{place}: {error}") from error


def _as_meant(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A size that a user gives is meant exactly. The catalogue's are for frames like the contest's."""
    return ({"fits_frames": False} if "size" in keys else {}) | dict(keys)


def _check_keys(given: Collection[str], known: Collection[str], lead: str) -> None:
    for key in given:
        if key not in known:
            near = "".join(f" Did you mean {own}?" for own in difflib.get_close_matches(str(key), known, 1))
            raise LowhawkError(f"{lead} is no key {key!r}.{near} Choose from: {', '.join(known)}.")


def _converted(keys: Mapping[str, Any], kind: type[_Struct]) -> _Struct:
    try:
        return msgspec.convert(keys, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        key, inner, *_ = *re.findall(r"\w+", place), "", ""
        hint = typing.get_type_hints(kind).get(key)
        if typing.get_origin(hint) is typing.Literal:
            check_choice(key, str(keys[key]), typing.get_args(hint))
        name, value = (f"{key}.{inner}", keys[key][inner]) if inner.isidentifier() else (key, keys.get(key))
        raise LowhawkError(f"{name} can't be {value!r}. {cause.replace('`', '')}. Correct it.") from error
