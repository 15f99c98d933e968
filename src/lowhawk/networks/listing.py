"""`recipes`: what each recipe makes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lowhawk.networks.outlines import Outline, RecipeSource, catalogue, find_outline
from lowhawk.networks.shrinking import expected_design


@dataclass(frozen=True, slots=True, kw_only=True)
class RecipeInfo:
    """Sizes are of the model that ships, at `input_size`, with each network run once.

    Attributes:
        weight_bytes: The filters at their own bit widths. A model file also holds them in float.
        unshrunk_macs: Before any decomposition and pruning, as is `unshrunk_parameters`.
        left_open: What the design's authors don't say, and where this departs from them.
        layers: The convolutions' names, for `bits`.
        keys: Its description, as in a file.
    """

    name: str
    macs: int
    parameters: int
    weight_bytes: int
    unshrunk_macs: int
    unshrunk_parameters: int
    precision: str
    input_size: tuple[int, int]
    about: str
    left_open: str
    layers: tuple[str, ...]
    keys: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class RecipeList:
    recipes: tuple[RecipeInfo, ...]


def recipes(*which: RecipeSource) -> RecipeList:
    """Describe these recipes, by name or file, or else all that are bundled. It needs no extra."""
    return RecipeList(tuple(_info(find_outline(own)) for own in which or catalogue()))


def _info(outline: Outline) -> RecipeInfo:
    before, after = outline.recipe.design, expected_design(outline.recipe)
    return RecipeInfo(
        name=outline.name,
        macs=after.macs,
        parameters=after.parameters,
        weight_bytes=after.weight_bytes,
        unshrunk_macs=before.macs,
        unshrunk_parameters=before.parameters,
        precision=after.precision,
        input_size=(after.main.width, after.main.height),
        about=outline.parts.about,
        left_open=outline.parts.left_open,
        layers=tuple(dict.fromkeys(conv.name for network in before.networks.values() for conv in network.convs)),
        keys=dict(outline.keys),
    )
