"""Recipes: a detector's design and how to train it, as data."""

from __future__ import annotations

import math

import msgspec
from msgspec.structs import replace

from lowhawk.errors import LowhawkError
from lowhawk.runtime.architecture import INPUT, Conv, Dense, FindZoom, Network, Prior, Upsample, Vote


class Augmentation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How far training views stray from the frames.

    Attributes:
        octaves: The largest change of scale, as a power of two.
        stretch_octaves: The same for the ratio of width to height.
        degrees: The largest rotation.
        colour: The strength of changes to brightness, contrast, saturation and white balance.
        mixing: The share of views whose colour channels are mixed at random.
        pasted: The most targets from other frames that are pasted into a view, or for many objects
            into each 128x128 pixels of it.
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


class _Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A design and its training settings.

    Attributes:
        gentle_share: The last part of training, which uses larger views and `gentle` augmentation.
        balance: From 0, where every frame is drawn equally often, to 1, where every kind of scene is.
    """

    learning_rate: float = 0.02
    weight_decay: float = 0.1
    augmentation: Augmentation = Augmentation()
    gentle: Augmentation = Augmentation(
        octaves=0.5, stretch_octaves=0.15, degrees=5.0, colour=0.7, mixing=0.2, any_target=0.15
    )
    gentle_share: float = 0.15
    balance: float = 0.6


class FindZoomRecipe(_Recipe, frozen=True, kw_only=True):
    """For one target in each frame.

    Attributes:
        batch: Views in a step.
        view_share: A view's sides, as a share of the finder's. Small views hold more target for their cost.
        crops: Windows around targets that the zoom network gets in a step.
        decoys: Windows that it gets around the finder's best mistakes.
        prior_weight: What the targets' usual place in the frame counts for in the finder's logit.
    """

    design: FindZoom
    batch: int = 32
    view_share: float = 0.62
    crops: int = 96
    decoys: int = 32
    prior_weight: float = 1.25

    def shaped_for(self, aspect: float) -> FindZoomRecipe:
        """The recipe with a finder of about the same area, for frames of `aspect` (width / height)."""
        finder = self.design.finder
        return self.sized(*_sides(finder.width * finder.height, aspect))

    def sized(self, width: int, height: int) -> FindZoomRecipe:
        return replace(
            self, design=replace(self.design, finder=replace(self.design.finder, width=width, height=height))
        )


class DenseRecipe(_Recipe, frozen=True, kw_only=True):
    """For any number of objects and classes. The design's size is the least that a model gets.

    Attributes:
        step_pixels: The area of all the views in a step.
        focus: The share of views that are placed on an object. The rest fall anywhere.
        revisits: The share of gentle views that go back to where the network was most wrong.
        small_side: Frames are scaled so that their smaller objects have about this side, in pixels.
    """

    design: Dense
    step_pixels: int = 700_000
    focus: float = 0.6
    revisits: float = 0.5
    small_side: float = 20.0

    def shaped_for(self, frame_size: tuple[int, int], small_side: float) -> DenseRecipe:
        """The recipe with an input that suits frames whose smaller objects have `small_side` pixels."""
        network, (width, height) = self.design.network, frame_size
        wanted = max(network.width * network.height, width * height * (self.small_side / small_side) ** 2)
        scale = math.sqrt(min(wanted, width * height, _LARGEST_AREA) / (width * height))
        # Whole and half sizes are the quickest to make, and the sharpest.
        scale = next((even for even in (1, 0.5, 0.25) if 0.88 < scale / even < 1.12), scale)
        return self.sized(*(32 * math.ceil(scale * side / 32 - 0.1) or 32 for side in frame_size))

    def sized(self, width: int, height: int) -> DenseRecipe:
        return self._with(replace(self.design.network, width=width, height=height))

    def with_classes(self, count: int) -> DenseRecipe:
        *body, head = (network := self.design.network).layers
        return self._with(replace(network, layers=(*body, _head(head.source, (4 + count) * self.design.split**2))))

    def _with(self, network: Network) -> DenseRecipe:
        return replace(self, design=replace(self.design, network=network))


Recipe = FindZoomRecipe | DenseRecipe
_LARGEST_AREA = 1920 * 1088


def _sides(area: float, aspect: float) -> tuple[int, int]:
    aspect = min(max(aspect, 0.25), 4.0)
    return whole_cells(math.sqrt(area * aspect)), whole_cells(math.sqrt(area / aspect))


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

_MANY = Network(
    width=384,
    height=288,
    layers=(
        Conv("stem", INPUT, 16, kernel=4, stride=4, padding=0),
        Conv("body4", "stem", 16),
        Conv("down8", "body4", 64, stride=2),
        Conv("body8", "down8", 64),
        Conv("down16", "body8", 64, stride=2),
        Conv("body16", "down16", 64),
        Conv("down32", "body16", 64, stride=2),
        Conv("body32", "down32", 64),
        Conv("context32", "body32", 64),
        Upsample("up16", "context32"),
        _pointwise("merge16", "body16", 64, plus="up16"),
        _pointwise("narrow16", "merge16", 48),
        Upsample("up8", "narrow16"),
        _pointwise("merge8", "body8", 48, plus="up8"),
        Conv("mix8", "merge8", 48),
        _head("mix8", 20),
    ),
    channels_last=True,
)

RECIPES: dict[str, Recipe] = {
    "aerial": FindZoomRecipe(design=FindZoom(_AERIAL_FINDER, _AERIAL_ZOOM)),
    "many": DenseRecipe(
        design=Dense(_MANY),
        augmentation=Augmentation(octaves=0.6, stretch_octaves=0.2, degrees=8.0, pasted=3, repainting=0.75),
        gentle=Augmentation(
            octaves=0.2,
            stretch_octaves=0.05,
            degrees=0.0,
            colour=0.4,
            mixing=0.2,
            pasted=2,
            repainting=0.75,
        ),
        gentle_share=0.3,
        balance=0.3,
    ),
}


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise LowhawkError(f"There is no recipe named {name!r}. Choose from: {', '.join(RECIPES)}.")
    return RECIPES[name]
