"""The backbones, necks and heads that recipes are made of."""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lowhawk.errors import LowhawkError
from lowhawk.runtime.architecture import (
    INPUT,
    Anchored,
    Conv,
    Dense,
    Design,
    FindZoom,
    Flatten,
    Fold,
    Join,
    Layer,
    Network,
    Pool,
    Prior,
    Upsample,
    Vote,
)

BACKBONES = {
    "aerial": "patch 16, down 32, conv 32, down 64, conv 64, down 64, conv 64, conv 64",
    "aerial-fpga": "patch 16, down 24, conv 24, down 48, conv 48, down 48, conv 48, conv 48",
    "many": "patch 16, conv 16, down 64, conv 64, down 64, conv 64, down 64, conv 64, conv 64",
    "tiny-yolo": "conv 16, pool, conv 32, pool, conv 64, pool, conv 128, pool, conv 256, pool, "
    "conv 512, conv 1024, conv 512",
    "darknet": "conv 32, pool, conv 64, pool, conv 128, point 64, conv 128, pool, conv 256, point 128, conv 256, pool, "
    "conv 512, point 256, conv 512, point 256, conv 512, conv 1024, point 512, conv 1024, point 512, conv 1024, "
    "conv 1024, conv 1024, conv 1024",
    "vgg16": "conv 64, conv 64, pool, conv 128, conv 128, pool, conv 256, conv 256, conv 256, pool, "
    "conv 512, conv 512, conv 512, pool, conv 512, conv 512, conv 512",
    "half-squeezenet": "down 32, pool, pool, fire 96, pool" + ", fire 96" * 7,
    "mobilenet": "separable 48, pool, separable 96, pool, separable 192, pool, separable 384",
    "skynet": "separable 48, pool, separable 96, pool, separable 192, pool, separable 384, separable 512",
    "ultranet": "conv 16, pool, conv 32, pool, conv 64, pool, conv 64, pool, conv 64, conv 64, conv 64, conv 64",
    "cnv": "conv 64, conv 64, pool, conv 128, conv 128, pool, conv 256, conv 256, pool, point 512, point 512",
}
_KINDS = "conv", "point", "down", "patch", "separable", "fire"
_MOST_BLOCKS, _MOST_CHANNELS, _COARSEST = 100, 4096, 32
_DENSE_CELL = 4


class Block(NamedTuple):
    kind: str
    channels: int


def whole_channels(count: float) -> int:
    """The nearest number that fills a CPU's vectors."""
    return 8 * max(1, round(count / 8)) if count < 56 else 16 * round(count / 16)


class Body:
    """Layers as they are added. A layer's name is its role and its stride, such as body8, with a letter if need be.

    Attributes:
        maps: The last layer at each stride.
    """

    def __init__(self, width: int, height: int) -> None:
        self._size, self.layers, self.maps = (width, height), list[Layer](), dict[int, str]()
        self.last, self.stride = INPUT, 1

    def network(self, *more: Layer, channels_last: bool = False) -> Network:
        return Network(*self._size, (*self.layers, *more), channels_last)

    def channels(self, name: str | None = None) -> int:
        return self.network().shapes()[name or self.last].channels

    def add(self, kind: Callable[..., Layer], role: str, source: str | None = None, **fields: Any) -> str:
        self.stride = self.network(kind(role + "?", source := source or self.last, **fields)).strides()[role + "?"]
        taken, letters = {layer.name for layer in self.layers}, string.ascii_lowercase
        endings = ("", *letters[1:], *(first + second for first in letters for second in letters))
        names = (f"{role}{self.stride}{ending}" for ending in endings)
        self.last = self.maps[self.stride] = next(name for name in names if name not in taken) if taken else "stem"
        self.layers.append(kind(self.last, source, **fields))
        return self.last

    def conv(self, role: str, channels: int, kernel: int = 3, source: str | None = None, **fields: Any) -> str:
        return self.add(Conv, role, source, **{"channels": channels, "kernel": kernel, "padding": kernel // 2} | fields)

    def block(self, kind: str, channels: int) -> None:
        match kind:
            case "pool":
                self.add(Pool, "pool")
            case "conv" | "point":
                self.conv("body", channels, 3 if kind == "conv" else 1)
            case "down":
                self.conv("down", channels, stride=2)
            case "patch":
                self.conv("down", channels, 4, stride=4, padding=0)
            case "separable":
                self.conv("depthwise", self.channels(), groups=self.channels())
                self.conv("body", channels, 1)
            case "fire":  # SqueezeNet's, with only the 3x3 half of its second part.
                self.conv("fire-squeeze", whole_channels(channels / 3))
                self.conv("fire-expand", channels)

    def map_at(self, stride: int, part: str) -> str:
        if stride not in self.maps:
            strides = ", ".join(map(str, self.maps))
            raise LowhawkError(f"{part} needs a map of stride {stride}, and the backbone has {strides}. Change either.")
        return self.maps[stride]


def backbone(text: str, size: tuple[int, int], width: float, depth: float) -> Body:
    """`text` is a name in `BACKBONES`, or blocks written as those are."""
    body = Body(*size)
    for kind, channels in _deepened(_blocks(text), depth):
        body.block(kind, whole_channels(channels * width))
        if body.stride > _COARSEST:
            raise LowhawkError(f"The backbone reaches a stride of {body.stride}, and the limit is {_COARSEST}.")
    return body


def _blocks(text: str) -> list[Block]:
    blocks: list[Block] = []
    for item in BACKBONES.get(text, text).strip().rstrip(",").split(","):
        found = re.fullmatch(rf"pool|({'|'.join(_KINDS)}) +([1-9]\d{{0,3}})", item.strip())
        if not found or int(found[2] or 0) > _MOST_CHANNELS or not (blocks or found[1]):
            raise LowhawkError(
                f"backbone can't have {item.strip()!r} there. Choose from: {', '.join(BACKBONES)}. Or list blocks, as "
                f"in 'conv 16, pool, conv 32': {', '.join(_KINDS)} with up to {_MOST_CHANNELS} channels, or after one "
                "of those, pool."
            )
        blocks.append(Block(found[1] or "pool", int(found[2] or 0)))
    if len(blocks) > _MOST_BLOCKS:
        raise LowhawkError(f"backbone has {len(blocks):,} blocks, and the limit is {_MOST_BLOCKS}.")
    return blocks


def _deepened(blocks: Sequence[Block], depth: float) -> list[Block]:
    """From the deep end, repeat blocks or drop them. Those that set a stride or a stride's channels stay."""
    places = [at for at, block in enumerate(blocks) if block.kind != "pool"][:0:-1]
    change, counts = round((depth - 1) * (len(places) + 1)), [1] * len(blocks)
    for turn in range(change if places else 0):
        counts[places[turn % len(places)]] += 1
    spare = [at for at in places if blocks[at].kind != "down" and blocks[at - 1].kind != "pool"]
    for at in (spare[::2] + spare[1::2])[: max(0, -change)]:
        counts[at] = 0
    again = {"down": "conv", "patch": "conv"}
    return [
        Block(again.get(kind, kind) if turn else kind, channels)
        for (kind, channels), count in zip(blocks, counts, strict=True)
        for turn in range(count)
    ]


def _pyramid(body: Body, share: float, kernel: int) -> list[str]:
    """Deep maps are enlarged and added to finer ones, down to a stride of 8."""
    body.map_at(16, "A pyramid")
    finest, maps = whole_channels(share * body.channels(body.map_at(8, "A pyramid"))), dict(body.maps)
    while body.stride > 8:
        if body.stride == 16:
            body.conv("narrow", finest, 1)
        above = body.add(Upsample, "up")
        body.conv("merge", body.channels(), 1, maps[body.stride], plus=above)
    return [body.conv("mix", finest, kernel)]


def _bypass(body: Body) -> list[str]:
    """The map before the last pool is folded to the last one's size, and joined to it."""
    last, finer = body.last, body.map_at(body.stride // 2, "A bypass")
    body.add(Join, "join", body.add(Fold, "fold", finer), others=(last,))
    body.block("separable", whole_channels(body.channels(finer) / 2))
    return [body.last]


def _extras(body: Body, pairs: int) -> list[str]:
    """SSD's: two wide layers, then pairs that each halve the map. Boxes come from every stride, from 8 up."""
    channels, finer = body.channels(), [name for stride, name in body.maps.items() if 8 <= stride < body.stride]
    body.conv("extra", 2 * channels)
    maps = [body.conv("extra", 2 * channels, 1)]
    for share in (1, *[0.5] * (pairs - 1)):
        body.conv("extra", whole_channels(share * channels / 2), 1)
        maps.append(body.conv("extra", whole_channels(share * channels), stride=2))
    return finer + maps


NECKS: dict[str, Callable[[Body], list[str]]] = {
    "none": lambda body: [body.last],
    "pyramid": lambda body: _pyramid(body, 1, 1),
    "smoothed-pyramid": lambda body: _pyramid(body, 0.75, 3),
    "bypass": _bypass,
    "extras": lambda body: _extras(body, 4),
    "short-extras": lambda body: _extras(body, 3),
}
"""Each adds its layers, and gives the maps for the head, finest first."""


def head_layer(source: str, channels: int, name: str = "head", kernel: int = 1) -> Conv:
    return Conv(name, source, channels, kernel, padding=kernel // 2, norm=False, ceiling=None, output_bits=None)


def _anchored(body: Body, maps: Sequence[str], coding: Any, count: int) -> Design:
    """Until they are clustered, anchors are SSD's: of about twice a cell's side, in a few shapes and sizes."""
    strides = [body.network().strides()[name] for name in maps]
    names = [f"head{stride}" for stride in strides] if maps[1:] else ["head"]
    heads = [
        head_layer(own, 5 * count, name, 3 if coding == "ssd" else 1) for own, name in zip(maps, names, strict=True)
    ]
    forms = [(2 ** (0.5 * (at // 3)), (1, 0.5**0.5, 2**0.5)[at % 3]) for at in range(count)]
    sides = [2 * stride if maps[1:] else body.network().width / 20 for stride in strides]
    anchors = tuple(tuple((side * scale * wide, side * scale / wide) for scale, wide in forms) for side in sides)
    return Anchored(body.network(*heads, Flatten("guesses", names[0], tuple(names[1:]))), coding, anchors)


def _cell(body: Body, maps: Sequence[str]) -> Design:
    """A finder that stands alone. With this one anchor, SSD's coding is `views.cell_box`."""
    layers = head_layer(_finest(body, maps), 5), Prior("prior", "head"), Flatten("guesses", "prior")
    return Anchored(body.network(*layers), "ssd", (((2.0 * body.stride,) * 2,),))


def _finest(body: Body, maps: Sequence[str]) -> str:
    if maps[1:]:
        raise LowhawkError("This head reads one map, and the neck gives several. Change either.")
    return maps[0]


def _zoom(body: Body, maps: Sequence[str], width: float) -> Design:
    finder = body.network(head_layer(_finest(body, maps), 5), Prior("prior", "head"))
    narrow, middle, wide = (whole_channels(width * channels) for channels in (32, 48, 64))
    layers = (
        Conv("stem", INPUT, narrow, kernel=3, stride=3, padding=0),
        Conv("down6", "stem", middle, stride=2),
        Conv("body6", "down6", middle),
        Conv("deep6", "body6", middle),
        Conv("down12", "deep6", wide, stride=2),
        Conv("body12", "down12", wide),
        Conv("deep12", "body12", wide),
        Upsample("up6", "deep12"),
        Conv("merge6", "deep6", wide, kernel=1, padding=0, plus="up6"),
        Conv("mix6", "merge6", wide, kernel=1, padding=0),
        head_layer("mix6", 10),
        Vote("vote", "head"),
    )
    return FindZoom(finder, Network(48, 48, layers))


def _many(body: Body, maps: Sequence[str]) -> Design:
    split = max(1, body.stride // _DENSE_CELL)
    return Dense(body.network(head_layer(_finest(body, maps), 5 * split**2), channels_last=True), split)


HEADS: dict[str, Callable[[Body, Sequence[str], int, float], Design]] = {
    "zoom": lambda body, maps, anchors, width: _zoom(body, maps, width),
    "cell": lambda body, maps, anchors, width: _cell(body, maps),
    "many": lambda body, maps, anchors, width: _many(body, maps),
    "yolo": lambda body, maps, anchors, width: _anchored(body, maps, "yolo", anchors),
    "ssd": lambda body, maps, anchors, width: _anchored(body, maps, "ssd", anchors),
}
"""Each makes the design from a body, its maps, the number of anchors and the width."""
