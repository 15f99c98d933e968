"""Networks described as data. A model file stores this, so that later tools can rebuild them."""

from __future__ import annotations

from typing import NamedTuple

import msgspec

INPUT = "input"
"""The name by which a layer reads the network's picture: RGB, scaled to 0..1."""


class _Layer(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="op"):
    name: str
    source: str


class Conv(_Layer, frozen=True, tag="conv"):
    """A convolution with a bias, then an optional sum with the layer `plus`, then a clip to 0..`ceiling`.

    Attributes:
        norm: It trains with batch norm. Stored weights have that folded in.
        ceiling: None leaves the output unclipped and in float. A ceiling that holds in training too is
            the integer range, so quantising needs no calibration and cuts off nothing.
        output_bits: The width of the clipped output once quantised, from 1 to 8. None keeps it float.
        weight_bits: The same for the weights, from 2 to 8. The default is 7 because x86 CPUs without VNNI
            add pairs of products in a saturating 16-bit register, which 8-bit weights overflow.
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


Layer = Conv | Upsample | Prior | Vote


class Shape(NamedTuple):
    channels: int
    height: int
    width: int


class Network(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Layers in running order, over a picture of a fixed size. The last layer is the output.

    Attributes:
        channels_last: The output is (rows, columns, channels), as runtimes hold it. Putting the channels of a
            large one first can take as long as all the convolutions.
    """

    width: int
    height: int
    layers: tuple[Layer, ...]
    channels_last: bool = False

    def shapes(self) -> dict[str, Shape]:
        """The output shape of the input and of every layer."""
        shapes = {INPUT: Shape(3, self.height, self.width)}
        for layer in self.layers:
            channels, *sides = shapes[layer.source]
            match layer:
                case Conv():
                    channels = layer.channels
                    sides = [(side + 2 * layer.padding - layer.kernel) // layer.stride + 1 for side in sides]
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

    @property
    def macs(self) -> int:
        """Multiply-accumulates for one picture."""
        shapes = self.shapes()
        return sum(
            shapes[conv.source].channels // conv.groups * conv.kernel**2 * channels * height * width
            for conv in self.convs
            for channels, height, width in [shapes[conv.name]]
        )


class FindZoom(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind", tag="find-zoom"):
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


class Dense(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind", tag="dense"):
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


Design = FindZoom | Dense
