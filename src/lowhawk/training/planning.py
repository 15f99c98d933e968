"""Choosing the task, the classes and the input size from the data."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from lowhawk.boxes import Corners
from lowhawk.data.dataset import Clip
from lowhawk.data.labels import Size
from lowhawk.data.same_classes import matching_numbers
from lowhawk.errors import LowhawkError
from lowhawk.media.sources import frame_size
from lowhawk.networks.recipes import RECIPES, DenseRecipe, FindZoomRecipe, Recipe, find_recipe
from lowhawk.runtime.architecture import Dense
from lowhawk.runtime.model_file import ModelFile, Weights

MAX_CLASSES = 200
_SIZE_SAMPLES = 200
_NEARLY_ALL = 0.9
_SMALL_PERCENTILE = 20
_TUNING_RATE = 0.3
_LARGEST_SIDE = 4096

Sized = tuple[Size, Sequence[Corners]]
"""A frame's size, and its objects."""


def recipe_name(clips: Sequence[Clip], start: ModelFile | None) -> str:
    """`aerial` if every frame has one object, and otherwise `many`. A model of many objects stays one."""
    if start and isinstance(start.card.design, Dense):
        return "many"
    counts = np.array([len(own.corners) for clip in clips for own in clip.frames.values()])
    if (share := (counts == 1).mean()) < _NEARLY_ALL:
        return "many"
    if share < 1:  # It may be either task, and the wrong one would make a model that does another job.
        try:
            for clip in clips:
                clip.targets()
        except LowhawkError as error:
            raise LowhawkError(f"{error} Or give --recipe many, for any number of objects.") from None
    return "aerial"


def class_names(clips: Sequence[Clip], recipe: Recipe, wanted: Sequence[str]) -> tuple[str, ...]:
    """Those with objects: in the order of `wanted`, or else of the alphabet."""
    names = sorted({name for clip in clips for own in clip.frames.values() for name in own.names}, key=str.casefold)
    if not names:
        raise LowhawkError(f"{clips[0].label_path}: labels no objects, and nor does any other file. Label some.")
    if isinstance(recipe, FindZoomRecipe):
        return (names[0] or "target" if len(names) == 1 else "target",)
    if "" in names and len(names) > 1:
        bare = next(own.origin for clip in clips for own in clip.frames.values() if "" in own.names)
        raise LowhawkError(f"{bare}: has no classes, and other labels have. Name its class with --class.")
    if len(names) > MAX_CLASSES:
        raise LowhawkError(f"The labels have {len(names):,} classes, and the limit is {MAX_CLASSES}. See --class.")
    places = matching_numbers(names, wanted or names)
    return tuple(names[at] or "object" for at in np.unique(places, return_index=True)[1])


def sized_frames(clips: Sequence[Clip]) -> list[Sized]:
    """Those of a sample of the clips."""
    sizes = ((frame_size(clip.file), clip) for clip in clips[:: -(-len(clips) // _SIZE_SAMPLES)])
    return [(size, own.corners) for size, clip in sizes if size for own in clip.frames.values()]


def fitted(name: str, frames: Iterable[Sized], classes: int, size: Size | None, start: ModelFile | None) -> Recipe:
    """The recipe with an input that suits the frames and their objects, unless `size` gives one."""
    recipe = find_recipe(name)
    if start:
        if type(start.card.design) is not type(recipe.design):
            other = next(own for own in RECIPES if type(RECIPES[own].design) is type(start.card.design))
            raise LowhawkError(f"The model to start from has the design of {other}, not {name}. Give another --from.")
        recipe = replace(recipe, design=start.card.design, learning_rate=_TUNING_RATE * recipe.learning_rate)
    if isinstance(recipe, DenseRecipe):
        recipe = replace(recipe.with_classes(classes), gentle_share=1.0 if start else recipe.gentle_share)
    if size:
        if any(side % 32 or not 64 <= side <= _LARGEST_SIDE for side in size):
            raise LowhawkError("--size is {}x{}. Give multiples of 32, from 64 to {}.".format(*size, _LARGEST_SIDE))
        return recipe.sized(*size)
    frames = list(frames) or [((640, 360), ())]
    usual = statistics.median_low((width / height, width, height) for (width, height), _ in frames)
    if isinstance(recipe, FindZoomRecipe):
        return recipe.shaped_for(usual[0])
    shares = [(x2 - x1) * (y2 - y1) / math.prod(own) for own, boxes in frames for x1, y1, x2, y2 in boxes]
    small_side = math.sqrt(np.percentile(shares or [1], _SMALL_PERCENTILE) * usual[1] * usual[2])
    return recipe.shaped_for(usual[1:], max(small_side, 1.0))


def first_weights(start: ModelFile, classes: Sequence[str]) -> dict[str, Weights]:
    """Its weights, with a head for these classes. A new class starts from the mean of the old ones."""
    weights = {name: start.float_weights(name) for name in start.card.design.networks}
    if isinstance(design := start.card.design, Dense):
        old = matching_numbers(classes, start.card.classes)
        for key in ("head.weight", "head.bias"):
            rows = weights["dense"][key].reshape(-1, design.split**2, *weights["dense"][key].shape[1:])
            own = [rows[4 + at] if at >= 0 else rows[4:].mean(0) for at in old]
            weights["dense"][key] = np.concatenate([*rows[:4], *own])
    return weights
