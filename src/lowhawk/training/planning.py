"""Choosing the task, the classes and the input size from the data."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from lowhawk.boxes import Corners
from lowhawk.data.dataset import Clip
from lowhawk.data.labels import Size
from lowhawk.data.same_classes import matching_numbers
from lowhawk.errors import LowhawkError
from lowhawk.media.sources import frame_size
from lowhawk.networks.outlines import LARGEST_SIDE, Outline, RecipeSource, find_outline
from lowhawk.networks.recipes import KINDS, AnchoredRecipe, DenseRecipe, FindZoomRecipe, Recipe
from lowhawk.runtime.architecture import Anchored, Dense, Design
from lowhawk.runtime.model_file import ModelFile, Weights

MAX_CLASSES = 200
_SIZE_SAMPLES = 200
_NEARLY_ALL = 0.9
_SMALL_PERCENTILE = 20
_TUNING_RATE = 0.3

Sized = tuple[Size, Sequence[Corners]]
"""A frame's size, and its objects."""


def chosen(recipe: RecipeSource | None, clips: Sequence[Clip], start: ModelFile | None) -> tuple[str, Recipe]:
    """The recipe and its name. Without one, a model to start from gives its own, and otherwise the labels decide."""
    if recipe is None and start:
        name, own = start.card.training.recipe, own_recipe(start)
    else:
        name, own = (outline := outline_for(recipe, clips)).name, outline.recipe
        if start and (theirs := start.card.training.recipe) not in (name, outline.same_layers_as):
            raise LowhawkError(
                f"The model to start from has the design of {theirs}, not {name}, and keeps its layers. Leave out "
                "--recipe, or give its own with only training settings changed. To shrink it, use `lowhawk compress`."
            )
    check_task(own.design, clips, name)
    return name, own


def outline_for(recipe: RecipeSource | None, clips: Sequence[Clip]) -> Outline:
    return find_outline(_recipe_name(clips) if recipe is None else recipe)


def check_task(design: Design, clips: Sequence[Clip], name: str) -> None:
    try:
        for clip in () if isinstance(design, Dense) else clips:
            clip.targets()
    except LowhawkError as error:
        raise LowhawkError(
            f'{error} {name} finds one target: for any number, take a recipe with head = "many", such as many.'
        ) from None


def own_recipe(model: ModelFile) -> Recipe:
    """The usual recipe for a model's design, with the losses that it trained on."""
    design, settings = model.card.design, model.card.training.settings
    kept = {key: settings[key] for key in ("score_loss", "box_loss", "box_scale", "view_share") if key in settings}
    return msgspec.convert(kept | {"design": msgspec.to_builtins(design)}, KINDS[type(design)])


def _recipe_name(clips: Sequence[Clip]) -> str:
    """`aerial` if every frame has one object, and otherwise `many`."""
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
    if not isinstance(recipe, DenseRecipe):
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


def usual_size(frames: Sequence[Sized]) -> Size:
    """That of the frame with the middle shape."""
    return statistics.median_low([(size[0] / size[1], size) for size, _ in frames] or [(0, (640, 360))])[1]


def labels_of(clips: Sequence[Clip]) -> object:
    """Plain data that changes if the labels do."""
    return [[(number, own.corners, own.names, own.ignored) for number, own in clip.frames.items()] for clip in clips]


def continued(recipe: Recipe, start: ModelFile) -> Recipe:
    """For going on from a model, which gives the layers and their number formats. They are not shrunk again."""
    if type(design := start.card.design) is not type(recipe.design):
        raise LowhawkError(
            f"The model to start from has the design of {start.card.training.recipe}, with another kind of head "
            "than the recipe's. Give another --from, or leave out --recipe."
        )
    recipe = replace(_with_anchors_of(recipe, design), design=design, learning_rate=_TUNING_RATE * recipe.learning_rate)
    # A network that sees far has settled on whole frames, and a short run on small views would upset it.
    gentle_share = recipe.gentle_share if isinstance(recipe, FindZoomRecipe) else 1.0
    return replace(recipe, strided_pools=0, tucker=1.0, prune=1.0, prune_parameters=None, gentle_share=gentle_share)


def fitted(recipe: Recipe, frames: Iterable[Sized], classes: int, size: Size | None, start: ModelFile | None) -> Recipe:
    """The recipe with an input that suits the frames and their objects, unless `size` gives one."""
    if start:
        recipe = continued(recipe, start)
    if isinstance(recipe, DenseRecipe):
        recipe = recipe.with_classes(classes)
    if size:
        if any(side % 32 or not 64 <= side <= LARGEST_SIDE for side in size):
            raise LowhawkError("--size is {}x{}. Give multiples of 32, from 64 to {}.".format(*size, LARGEST_SIDE))
        return recipe.sized(*size)
    if not recipe.fits_frames:
        return recipe
    usual = usual_size(frames := list(frames))
    if not isinstance(recipe, DenseRecipe):
        return recipe.sized(*recipe.shape_for(usual[0] / usual[1]))
    shares = [(x2 - x1) * (y2 - y1) / math.prod(own) for own, boxes in frames for x1, y1, x2, y2 in boxes]
    small_side = math.sqrt(np.percentile(shares or [1], _SMALL_PERCENTILE) * usual[0] * usual[1])
    return recipe.shaped_for(usual, max(small_side, 1.0))


def as_student(
    recipe: Recipe, classes: tuple[str, ...], teacher: ModelFile, origin: object, size: Size | None
) -> Recipe:
    """The recipe with the teacher's input size and anchors. Their outputs must then match, place for place."""
    theirs = teacher.card.design
    if size and tuple(size) != (theirs.main.width, theirs.main.height):
        raise LowhawkError(
            f"{origin}: has an input of {theirs.main.width}x{theirs.main.height}, as its student must. "
            "Leave out --size."
        )
    recipe = recipe.sized(theirs.main.width, theirs.main.height)
    forms = [(type(own), getattr(own, "coding", None), own.main.output) for own in (recipe.design, theirs)]
    if forms[0] != forms[1] or (isinstance(theirs, Dense) and classes != teacher.card.classes):
        raise LowhawkError(
            f"{origin}: has other classes, or another head, stride or number of anchors than the recipe, so their "
            "outputs can't be compared. Train a wider or deeper teacher from this recipe, or see `distill`."
        )
    return _with_anchors_of(recipe, theirs)


def _with_anchors_of(recipe: Recipe, design: Design) -> Recipe:
    if isinstance(recipe, AnchoredRecipe) and isinstance(design, Anchored):
        return replace(recipe, design=replace(recipe.design, anchors=design.anchors), clustering=False)
    return recipe


def first_weights(start: ModelFile, classes: Sequence[str]) -> dict[str, Weights]:
    """Its weights, with a head for these classes. A new class starts from the mean of the old ones."""
    weights = start.all_weights()
    if isinstance(design := start.card.design, Dense):
        old = matching_numbers(classes, start.card.classes)
        for key in ("head.weight", "head.bias"):
            rows = weights["dense"][key].reshape(-1, design.split**2, *weights["dense"][key].shape[1:])
            own = [rows[4 + at] if at >= 0 else rows[4:].mean(0) for at in old]
            weights["dense"][key] = np.concatenate([*rows[:4], *own])
    return weights
