"""Recipes: a detector's design and how to train it, as data. `outlines` makes them from their descriptions."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from lowhawk.networks.parts import head_layer
from lowhawk.runtime.architecture import Anchored, Dense, Design, FindZoom, with_networks

Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Factor = Annotated[float, Meta(ge=1, le=100)]
_Octaves = Annotated[float, Meta(ge=0, le=3)]
_Self = TypeVar("_Self", bound="_Recipe")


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

    octaves: _Octaves = 0.8
    stretch_octaves: _Octaves = 0.25
    degrees: Annotated[float, Meta(ge=0, le=45)] = 12.0
    colour: _Octaves = 1.0
    mixing: Share = 0.4
    pasted: Annotated[int, Meta(ge=0, le=50)] = 3
    repainting: Share = 0.5
    any_target: Share = 0.6


class _Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A design and its training settings.

    Attributes:
        gentle_share: The last part of training, which uses larger views and `gentle` augmentation.
        balance: From 0, where every frame is drawn equally often, to 1, where every kind of scene is.
        mining: The share of late views that go back to where the network was most wrong.
        aware: Layers of 7 bits and more also train with their rounding, as narrower ones always do.
        strided_pools: At the share `shrink_at` of the training, this many of the first pools give way to a stride.
        tucker: Then Tucker decomposition divides the MACs by this.
        prune: Then pruning divides them by this, and the parameters by `prune_parameters` if that is given.
        fits_frames: The input's size is adapted to the data.
        imitation: What a teacher's outputs count for, beside the labels.
    """

    design: Design
    learning_rate: Annotated[float, Meta(gt=0, le=1e30)] = 0.02
    weight_decay: Weight = 0.1
    augmentation: Augmentation = Augmentation()
    gentle: Augmentation = Augmentation(
        octaves=0.5, stretch_octaves=0.15, degrees=5.0, colour=0.7, mixing=0.2, any_target=0.15
    )
    gentle_share: Share = 0.15
    balance: Share = 0.6
    mining: Share = 0.0
    aware: bool = False
    strided_pools: Annotated[int, Meta(ge=0, le=5)] = 0
    tucker: Factor = 1.0
    prune: Factor = 1.0
    prune_parameters: Factor | None = None
    shrink_at: Annotated[float, Meta(ge=0, le=0.9)] = 0.3
    fits_frames: bool = True
    imitation: Weight = 1.0

    @property
    def shrinks(self) -> bool:
        return max(self.tucker, self.prune, self.prune_parameters or 1) > 1 or self.strided_pools > 0

    @property
    def settings(self) -> dict[str, Any]:
        """All but the design, as plain data."""
        return {key: value for key, value in msgspec.to_builtins(self).items() if key != "design"}

    def sized(self: _Self, width: int, height: int) -> _Self:
        name, network = next(iter(self.design.networks.items()))
        return replace(self, design=with_networks(self.design, {name: replace(network, width=width, height=height)}))


class OneTargetRecipe(_Recipe, frozen=True, kw_only=True):
    """For one target in each frame.

    Attributes:
        batch: Views in a step.
        view_share: A view's sides, as a share of the network's. Small views hold more target for their cost.
        box_scale: What the box's loss counts for, beside that of the scores.
        prior_weight: What the targets' usual place in the frame counts for in the logit, with a zoom or cell head.
    """

    batch: Annotated[int, Meta(ge=4, le=1024)] = 32
    view_share: Annotated[float, Meta(ge=0.2, le=1)] = 0.62
    box_scale: Weight = 2.0
    prior_weight: Weight = 1.25

    def shape_for(self, aspect: float) -> tuple[int, int]:
        """An input of about the same area, for frames of `aspect` (width / height)."""
        area, aspect = self.design.main.width * self.design.main.height, min(max(aspect, 0.25), 4.0)
        return whole_cells(math.sqrt(area * aspect)), whole_cells(math.sqrt(area / aspect))


class FindZoomRecipe(OneTargetRecipe, frozen=True, kw_only=True):
    """With a finder and a zoom network.

    Attributes:
        crops: Windows around targets that the zoom network gets in a step.
        decoys: Windows that it gets around the finder's best mistakes.
    """

    design: FindZoom
    crops: Annotated[int, Meta(ge=1, le=4096)] = 96
    decoys: Annotated[int, Meta(ge=0, le=1024)] = 32


class AnchoredRecipe(OneTargetRecipe, frozen=True, kw_only=True):
    """With a YOLO, SSD or cell head.

    Attributes:
        clustering: The anchors are set from the labels' sizes.
        score_loss: Cross-entropy on every guess, the focal form of it, SSD's on the worst three for each right one,
            or a softmax in which each target competes with its view's background.
        box_loss: Generalised IoU, or smooth L1 on the centre and the logarithms of the sides.
    """

    design: Anchored
    batch: Annotated[int, Meta(ge=4, le=1024)] = 16
    view_share: Annotated[float, Meta(ge=0.2, le=1)] = 0.5
    box_scale: Weight = 5.0
    clustering: bool = True
    score_loss: Literal["cross-entropy", "focal", "hard-negatives", "softmax"] = "cross-entropy"
    box_loss: Literal["offsets", "giou"] = "offsets"


class DenseRecipe(_Recipe, frozen=True, kw_only=True):
    """For any number of objects and classes. The design's size is the least that a model gets.

    Attributes:
        step_pixels: The area of all the views in a step.
        focus: The share of views that are placed on an object. The rest fall anywhere.
        small_side: Frames are scaled so that their smaller objects have about this side, in pixels.
    """

    design: Dense
    augmentation: Augmentation = Augmentation(octaves=0.6, stretch_octaves=0.2, degrees=8.0, repainting=0.75)
    gentle: Augmentation = Augmentation(
        octaves=0.2, stretch_octaves=0.05, degrees=0.0, colour=0.4, mixing=0.2, pasted=2, repainting=0.75
    )
    gentle_share: Share = 0.3
    balance: Share = 0.3
    mining: Share = 0.5
    step_pixels: Annotated[int, Meta(ge=10_000, le=100_000_000)] = 700_000
    focus: Share = 0.6
    small_side: Annotated[float, Meta(ge=2, le=1000)] = 20.0
    box_scale: Weight = 1.0

    def shaped_for(self, frame_size: tuple[int, int], small_side: float) -> DenseRecipe:
        """The recipe with an input that suits frames whose smaller objects have `small_side` pixels."""
        network, (width, height) = self.design.network, frame_size
        wanted = max(network.width * network.height, width * height * (self.small_side / small_side) ** 2)
        scale = math.sqrt(min(wanted, width * height, _LARGEST_AREA) / (width * height))
        # Whole and half sizes are the quickest to make, and the sharpest.
        scale = next((even for even in (1, 0.5, 0.25) if 0.88 < scale / even < 1.12), scale)
        return self.sized(*(32 * math.ceil(scale * side / 32 - 0.1) or 32 for side in frame_size))

    def with_classes(self, count: int) -> DenseRecipe:
        *body, head = (network := self.design.network).layers
        wider = head_layer(head.source, (4 + count) * self.design.split**2)
        wider = replace(wider, weight_bits=network.convs[-1].weight_bits)
        return replace(self, design=replace(self.design, network=replace(network, layers=(*body, wider))))


Recipe = FindZoomRecipe | AnchoredRecipe | DenseRecipe
KINDS: dict[type[Design], type[Recipe]] = {FindZoom: FindZoomRecipe, Anchored: AnchoredRecipe, Dense: DenseRecipe}
_LARGEST_AREA = 1920 * 1088


def whole_cells(pixels: float) -> int:
    """The nearest side that a network takes: a backbone's coarsest maps have a stride of up to 32."""
    return 32 * max(1, round(pixels / 32))
