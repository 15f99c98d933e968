"""Number formats of weights and activations."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from lowhawk.errors import LowhawkError
from lowhawk.runtime.architecture import INPUT, Conv, Design, Fold, Join, Layer, Network, Pool, Upsample, with_networks

Numbers = Literal["int8", "float16", "float"]
Bits = Mapping[str, tuple[int, int]]
"""The widths of weights and activations, by patterns of layer names. A later pattern overrides an earlier."""

_CEILINGS = {1: 2.0, 2: 3.0, 3: 3.5, 4: 4.0, 5: 5.0}
"""With few levels, clipping the rare large values costs less than coarse steps do. Batch norm gives a spread of 1."""


class Grid(NamedTuple):
    """A layer's quantised output: whole numbers of `step`."""

    step: float
    bits: int
    signed: bool = False


def with_numbers(design: Design, numbers: Numbers, bits: Bits | None = None) -> Design:
    """The design in another format. `bits` overrides it for some layers. A head's output stays float."""
    names, bits = [conv.name for network in design.networks.values() for conv in network.convs], bits or {}
    if not isinstance(bits, Mapping):
        raise LowhawkError(f'bits is {bits!r}. Give widths by patterns of layer names, such as "*" with [4, 4].')
    if bits and numbers != "int8":
        raise LowhawkError(f"bits are widths of integers, but numbers is {numbers!r}. Make it int8, or drop the bits.")
    for pattern, widths in bits.items():
        if not (isinstance(widths, tuple | list) and [type(width) for width in widths] == [int, int]):
            raise LowhawkError(
                f"The bits for {pattern!r} are {widths!r}. Give the widths of weights and activations, such as [4, 4]. "
                "In a file, other keys go above [bits]."
            )
        if not all(1 <= width <= 16 for width in widths):
            raise LowhawkError(f"The bits for {pattern!r} are {'/'.join(map(str, widths))}. Give widths from 1 to 16.")
        if not any(fnmatchcase(name, pattern) for name in names):
            raise LowhawkError(
                f"No layer's name fits {pattern!r} in bits. They are: {', '.join(dict.fromkeys(names))}."
            )

    def changed(layer: Layer) -> Layer:
        if not isinstance(layer, Conv):
            return layer
        if numbers != "int8":
            return replace(layer, weight_bits=None, output_bits=None)
        weights, output = [(7, 8), *(own for pattern, own in bits.items() if fnmatchcase(layer.name, pattern))][-1]
        if not layer.ceiling:
            return replace(layer, weight_bits=weights)
        if layer.signed:
            return replace(layer, weight_bits=weights, output_bits=max(2, output))
        return replace(layer, weight_bits=weights, output_bits=output, ceiling=_CEILINGS.get(output, layer.ceiling))

    networks = {
        name: replace(network, layers=tuple(map(changed, network.layers)), half=numbers == "float16")
        for name, network in design.networks.items()
    }
    return with_networks(design, networks)


def largest(bits: int) -> int:
    """The largest size of a signed integer of `bits`. Its range is symmetric, and one bit stands for 1 or -1."""
    return max(1, (1 << bits - 1) - 1)


def quantise_weights(weights: NDArray[np.float32], bits: int) -> tuple[NDArray[np.int16], NDArray[np.float32]]:
    """Symmetric integers of `bits`, and the step of each output channel. Weights on such a grid stay as they are."""
    if bits == 1:
        return np.where(weights < 0, -1, 1).astype(np.int16), np.abs(weights).mean((1, 2, 3)).clip(1e-6)
    steps = np.abs(weights).max((1, 2, 3)).clip(1e-6) / np.float32(largest(bits))
    return np.rint(weights / steps[:, None, None, None]).astype(np.int16), steps


def activation_grids(network: Network) -> dict[str, Grid]:
    """Of the input, and of each layer whose output is quantised."""
    grids = {INPUT: Grid(1 / 255, 8)}
    for layer in network.layers:
        if isinstance(layer, Conv) and layer.ceiling and (bits := layer.output_bits):
            grids[layer.name] = Grid(
                layer.ceiling / (largest(bits) if layer.signed else 2**bits - 1), bits, layer.signed
            )
        elif isinstance(layer, Upsample | Pool | Fold | Join):
            own = {grids.get(name) for name in layer.sources}
            if len(own) == 1 and (grid := own.pop()):
                grids[layer.name] = grid
    return grids
