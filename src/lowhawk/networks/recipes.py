"""Recipes: a detector's design and how to train it, as data."""

from __future__ import annotations

import math

import msgspec
from msgspec.structs import replace

from lowhawk.errors import LowhawkError
from lowhawk.runtime.architecture import INPUT, Conv, FindZoom, Network, Prior, Upsample, Vote


class Augmentation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How far training views stray from the frames.

    Attributes:
        octaves: The largest change of scale, as a power of two.
        stretch_octaves: The same for the ratio of width to height.
        degrees: The largest rotation.
        colour: The strength of changes to brightness, contrast, saturation and white balance.
        mixing: The share of views whose colour channels are mixed at random.
        pasted: The most targets from other frames that are pasted into a view.
        repainting: The share of those that get new colours. A third as many are laid on their side or head.
        any_target: The share of the zoom network's windows that may be of a pasted target, whose box is less true.
    """

    octaves: float = 0.8
    stretch_octaves: float = 0.25
    degrees: float = 12.0
    colour: float = 1.0
    mixing: float = 0.4
    pasted: int = 3
    repainting: float = 0.5
    any_target: float = 0.6


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A design and its training settings.

    Attributes:
        batch: Views in a step.
        view_share: A view's sides, as a share of the finder's. Small views hold more target for their cost.
        crops: Windows around targets that the zoom network gets in a step.
        decoys: Windows that it gets around the finder's best mistakes.
        gentle_share: The last part of training, which uses whole frames and `gentle` augmentation.
        balance: From 0, where every frame is drawn equally often, to 1, where every kind of scene is.
        prior_weight: What the targets' usual place in the frame counts for in the finder's logit.
    """

    design: FindZoom
    batch: int = 32
    view_share: float = 0.62
    crops: int = 96
    decoys: int = 32
    learning_rate: float = 0.02
    weight_decay: float = 0.1
    augmentation: Augmentation = Augmentation()
    gentle: Augmentation = Augmentation(
        octaves=0.5, stretch_octaves=0.15, degrees=5.0, colour=0.7, mixing=0.2, any_target=0.15
    )
    gentle_share: float = 0.15
    balance: float = 0.6
    prior_weight: float = 1.25

    def shaped_for(self, aspect: float) -> Recipe:
        """The recipe with a finder of about the same area, for frames of `aspect` (width / height)."""
        finder = self.design.finder
        area, aspect = finder.width * finder.height, min(max(aspect, 0.25), 4.0)
        width, height = (whole_cells(math.sqrt(area * ratio)) for ratio in (aspect, 1 / aspect))
        return replace(self, design=replace(self.design, finder=replace(finder, width=width, height=height)))


def whole_cells(pixels: float) -> int:
    """The nearest side that a finder takes: its coarsest maps have a stride of 32."""
    return 32 * max(1, round(pixels / 32))


def _pointwise(name: str, source: str, channels: int, plus: str | None = None) -> Conv:
    return Conv(name, source, channels, kernel=1, padding=0, plus=plus)


def _head(source: str, channels: int) -> Conv:
    return Conv("head", source, channels, kernel=1, padding=0, norm=False, ceiling=None, output_bits=None)


_AERIAL_FINDER = Network(
    width=320,
    height=192,
    layers=(
        Conv("stem", INPUT, 16, kernel=4, stride=4, padding=0),
        Conv("down8", "stem", 32, stride=2),
        Conv("body8", "down8", 32),
        Conv("down16", "body8", 64, stride=2),
        Conv("body16", "down16", 64),
        Conv("down32", "body16", 64, stride=2),
        Conv("body32", "down32", 64),
        Conv("context32", "body32", 64),
        Upsample("up16", "context32"),
        _pointwise("merge16", "body16", 64, plus="up16"),
        _pointwise("narrow16", "merge16", 32),
        Upsample("up8", "narrow16"),
        _pointwise("merge8", "body8", 32, plus="up8"),
        _pointwise("mix8", "merge8", 32),
        _head("mix8", 5),
        Prior("prior", "head"),
    ),
)

_AERIAL_ZOOM = Network(
    width=48,
    height=48,
    layers=(
        Conv("stem", INPUT, 32, kernel=3, stride=3, padding=0),
        Conv("down6", "stem", 48, stride=2),
        Conv("body6", "down6", 48),
        Conv("deep6", "body6", 48),
        Conv("down12", "deep6", 64, stride=2),
        Conv("body12", "down12", 64),
        Conv("deep12", "body12", 64),
        Upsample("up6", "deep12"),
        _pointwise("merge6", "deep6", 64, plus="up6"),
        _pointwise("mix6", "merge6", 64),
        _head("mix6", 10),
        Vote("vote", "head"),
    ),
)

RECIPES = {"aerial": Recipe(FindZoom(_AERIAL_FINDER, _AERIAL_ZOOM))}


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise LowhawkError(f"There is no recipe named {name!r}. Choose from: {', '.join(RECIPES)}.")
    return RECIPES[name]
