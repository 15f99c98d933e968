"""Networks described as data. A model file stores this, so that later tools can rebuild them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

INPUT = "input"
"""The name by which a layer reads the network's picture: RGB, scaled to 0..1."""


class _Layer(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="op"):
    name: str
    source: str

    @property
    def sources(self) -> tuple[str, ...]:
        """Every layer that it reads."""
        return (self.source,)


class Conv(_Layer, frozen=True, tag="conv"):
    """A convolution with a bias, then an optional sum with the layer `plus`, then a clip to 0..`ceiling`.

    Attributes:
        norm: It trains with batch norm. Stored weights have that folded in.
        ceiling: None leaves the output unclipped and in float. A ceiling that holds in training too is
            the integer range, so quantising needs no calibration and cuts off nothing.
        output_bits: The width of the clipped output once quantised, from 1 to 16. None keeps it float.
        weight_bits: The same for the weights. The default is 7 because x86 CPUs without VNNI add pairs of
            products in a saturating 16-bit register, which 8-bit weights on 8-bit inputs overflow.
        signed: The clip is from minus the ceiling, which leaves the layer linear inside that range.
    """

    channels: int
    kernel: int = 3
    stride: int = 1
    padding: int = 1
    groups: int = 1
    norm: bool = True
    plus: str | None = None
    ceiling: float | None = 6.0
    output_bits: int | None = 8
    weight_bits: int | None = 7
    signed: bool = False

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source, self.plus) if self.plus else (self.source,)

    @property
    def is_patch(self) -> bool:
        """It cuts the picture into squares that don't overlap."""
        return (self.source, self.stride, self.padding, self.groups) == (INPUT, self.kernel, 0, 1)

    @property
    def is_coarse(self) -> bool:
        """Its rounding is part of what it computes, so it has to train with it."""
        return (self.weight_bits or 7) < 7 or (self.output_bits or 8) < 8


class Pool(_Layer, frozen=True, tag="pool"):
    """The largest of each 2x2 block."""


class Fold(_Layer, frozen=True, tag="fold"):
    """Space to depth: each 2x2 block becomes one position, with all the channels of one corner after another."""


class _Merge(_Layer, frozen=True):
    others: tuple[str, ...] = ()

    @property
    def sources(self) -> tuple[str, ...]:
        return self.source, *self.others


class Join(_Merge, frozen=True, tag="join"):
    """The channels of its sources, one after another."""


class Flatten(_Merge, frozen=True, tag="flatten"):
    """Lines up the guesses of several grids as (5, 1, guesses). Each grid has (5, anchors, rows, columns) values."""


class Upsample(_Layer, frozen=True, tag="upsample"):
    """Nearest-neighbour enlargement."""

    factor: int = 2


class Prior(_Layer, frozen=True, tag="prior"):
    """Adds a stored map that is set from the labels after training, not learned."""


class Vote(_Layer, frozen=True, tag="vote"):
    """Pools 2k maps to k values: the first k are averaged under a softmax of the last k.

    Values 1 to 4 are x1, y1, x2, y2 offsets from each cell's centre, and come out as positions in
    the picture, from -1 to 1.
    """


Layer = Conv | Pool | Fold | Join | Flatten | Upsample | Prior | Vote


class Shape(NamedTuple):
    channels: int
    height: int
    width: int


class Network(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Layers in running order, over a picture of a fixed size. The last layer is the output.

    Attributes:
        channels_last: The output is (rows, columns, channels), as runtimes hold it. Putting the channels of a
            large one first can take as long as all the convolutions.
        half: Weights and activations are 16-bit floats.
        tail: How many of the last convolutions go to a second device, if one is given.
    """

    width: int
    height: int
    layers: tuple[Layer, ...]
    channels_last: bool = False
    half: bool = False
    tail: int = 1

    def shapes(self) -> dict[str, Shape]:
        """The output shape of the input and of every layer."""
        shapes = {INPUT: Shape(3, self.height, self.width)}
        for layer in self.layers:
            channels, *sides = shapes[layer.source]
            match layer:
                case Conv():
                    channels = layer.channels
                    sides = [(side + 2 * layer.padding - layer.kernel) // layer.stride + 1 for side in sides]
                case Pool():
                    sides = [side // 2 for side in sides]
                case Fold():
                    channels, sides = 4 * channels, [side // 2 for side in sides]
                case Join():
                    channels = sum(shapes[name].channels for name in layer.sources)
                case Flatten():
                    channels, sides = 5, [1, sum(math.prod(shapes[name]) for name in layer.sources) // 5]
                case Upsample():
                    sides = [side * layer.factor for side in sides]
                case Vote():
                    channels, sides = channels // 2, [1, 1]
            shapes[layer.name] = Shape(channels, *sides)
        return shapes

    @property
    def output(self) -> Shape:
        return self.shapes()[self.layers[-1].name]

    @property
    def convs(self) -> list[Conv]:
        return [layer for layer in self.layers if isinstance(layer, Conv)]

    def strides(self) -> dict[str, int]:
        """The pixels between two positions of each layer's output."""
        side = 1 << 16
        return {name: side // own.width for name, own in replace(self, width=side, height=side).shapes().items()}

    def filter_sizes(self) -> dict[str, int]:
        """How many weights each convolution has."""
        shapes = self.shapes()
        return {
            conv.name: shapes[conv.source].channels // conv.groups * conv.kernel**2 * conv.channels
            for conv in self.convs
        }

    @property
    def macs(self) -> int:
        """Multiply-accumulates for one picture."""
        shapes = self.shapes()
        return sum(size * shapes[name].height * shapes[name].width for name, size in self.filter_sizes().items())

    @property
    def parameters(self) -> int:
        return sum(self.filter_sizes().values()) + sum(conv.channels for conv in self.convs)

    @property
    def weight_bytes(self) -> int:
        """The filters at their own bit widths, as an accelerator would hold them."""
        sizes, float_bits = self.filter_sizes(), 16 if self.half else 32
        return math.ceil(sum(sizes[conv.name] * (conv.weight_bits or float_bits) for conv in self.convs) / 8)


class _Design(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    @property
    def networks(self) -> dict[str, Network]:
        raise NotImplementedError

    @property
    def main(self) -> Network:
        """The network that sees the whole frame."""
        return next(iter(self.networks.values()))

    @property
    def macs(self) -> int:
        """With each network run once."""
        return sum(network.macs for network in self.networks.values())

    @property
    def parameters(self) -> int:
        return sum(network.parameters for network in self.networks.values())

    @property
    def weight_bytes(self) -> int:
        return sum(network.weight_bytes for network in self.networks.values())

    @property
    def is_coarse(self) -> bool:
        return any(conv.is_coarse for network in self.networks.values() for conv in network.convs)

    @property
    def precision(self) -> str:
        """The kind of number that holds its widest layer: int8, int16, float16 or float."""
        convs = [conv for network in self.networks.values() for conv in network.convs]
        widest = max(bits or 0 for conv in convs for bits in (conv.weight_bits, conv.output_bits))
        return "int16" if widest > 8 else "int8" if widest else "float16" if self.main.half else "float"


class FindZoom(_Design, frozen=True, tag="find-zoom"):
    """A detector of one target: a finder proposes boxes, and a zoom network checks and refines them.

    Attributes:
        finder: Gives five maps: a logit, then the four numbers that `views.cell_box` takes.
        zoom: Gives five values: the logit of its box's IoU with the target, then the box.
        candidates: The most places in a frame that get a closer look.
        margin: A place gets one only if its logit is within this of the best, so easy frames cost less.
        zoom_weight: What the zoom network's logit counts for, beside the finder's, in the choice.
        settled: The winner is zoomed again if an edge moved by more than this share of the box's side.
    """

    finder: Network
    zoom: Network
    candidates: int = 3
    margin: float = 2.0
    zoom_weight: float = 1.0
    settled: float = 0.12

    @property
    def networks(self) -> dict[str, Network]:
        return {"finder": self.finder, "zoom": self.zoom}


class Anchored(_Design, frozen=True, tag="anchored"):
    """A detector of one target in one pass, as YOLO and SSD are: each cell adjusts a few preset boxes.

    Attributes:
        network: Ends in a `Flatten`, of a logit and the four numbers that `views.anchor_box` takes.
        anchors: For each grid, the preset (width, height) pairs in the network's pixels.
    """

    network: Network
    coding: Literal["yolo", "ssd"]
    anchors: tuple[tuple[tuple[float, float], ...], ...]

    @property
    def networks(self) -> dict[str, Network]:
        return {"anchored": self.network}


class Dense(_Design, frozen=True, tag="dense"):
    """A detector of many objects: every cell of one grid scores each class and guesses a box.

    Attributes:
        network: Gives, channels last, the four numbers that `views.cell_box` takes and then a logit for each
            class, each `split` squared times.
        split: Each position of the output stands for this many cells across and down. Small objects
            that stand close then get a cell each, without any layer running at that finer stride.
        overlap: A box is dropped if its IoU with a better one of its class is over this.
        sharpness: A score is the sigmoid of this many logits. The focal loss leaves the background at a few
            per cent, which would otherwise flood every low threshold with boxes.
    """

    network: Network
    split: int = 2
    overlap: float = 0.55
    sharpness: float = 2.0

    @property
    def networks(self) -> dict[str, Network]:
        return {"dense": self.network}

    @property
    def stride(self) -> float:
        """The side of a cell, in the network's pixels."""
        return self.network.width / self.network.output.width / self.split


Design = FindZoom | Anchored | Dense


def with_networks(design: Design, networks: Mapping[str, Network]) -> Design:
    """The design with these in place of its own of the same names."""
    if isinstance(design, FindZoom):
        return replace(design, **networks)
    return replace(design, network=next(iter(networks.values())))
