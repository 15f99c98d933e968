"""A network in integers alone, run with NumPy. The hardware must match it in every bit."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lowhawk.fpga.interface import BEST, GUESS_VALUES, HEAD_BITS, HEAD_LOW
from lowhawk.media.pictures import Pixels
from lowhawk.runtime.architecture import INPUT, Conv, Fold, Join, Layer, Pool, Shape, Upsample

Integers = NDArray[np.int64]
FRACTION_BITS = 10
"""What a sum keeps below the point until a layer's `plus` has been added."""


class Span(NamedTuple):
    """The least and the greatest value of a layer."""

    low: int
    high: int

    @property
    def bits(self) -> int:
        return (self.high - self.low).bit_length()


@dataclass(frozen=True, slots=True)
class Scales:
    """From a filter's sum to its output, with batch norm, both steps and the rounding folded in.

    The output is `(((sum * multiplier + bias) >> shift) + plus * plus_multiplier) >> FRACTION_BITS`, clipped.
    """

    multipliers: Integers
    biases: Integers
    shift: int
    plus_multiplier: int = 0


@dataclass(frozen=True, slots=True)
class Step:
    """One layer.

    Attributes:
        filters: A convolution's (filters, rows, columns, channels) weights. Depthwise ones have one channel.
    """

    layer: Layer
    shape: Shape
    span: Span
    filters: Integers | None = None
    scales: Scales | None = None


@dataclass(frozen=True, slots=True)
class IntegerNetwork:
    """Steps in running order, by name. The first is the picture, and has no work to do.

    Attributes:
        runs: The most times that it runs for one frame.
        heads: The layers that make the answer.
        priors: None if the answer is the head's whole map. If it is the best guess, what is added to each head's
            logits, in the order of its guesses. The heads' channels are then (anchors, 5).
    """

    name: str
    runs: int
    steps: Mapping[str, Step]
    heads: tuple[str, ...]
    priors: tuple[Integers, ...] | None

    @property
    def working(self) -> list[Step]:
        return list(self.steps.values())[1:]

    @property
    def answer_bytes(self) -> int:
        return BEST.itemsize if self.priors else math.prod(self.steps[self.heads[0]].shape) * HEAD_BITS // 8

    def outputs(self, picture: Pixels) -> dict[str, Integers]:
        """Every layer's (rows, columns, channels) values, for a picture of the network's size."""
        values = {INPUT: picture.astype(np.int64)}
        for step in self.working:
            layer, (channels, rows, columns) = step.layer, step.shape
            x = values[layer.source]
            match layer:
                case Conv():
                    x = _rescaled(_convolved(x, step, layer), step, values[layer.plus] if layer.plus else 0)
                case Pool() | Fold():
                    blocks = x[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2, -1).swapaxes(1, 2)
                    x = blocks.max((2, 3)) if isinstance(layer, Pool) else blocks.reshape(rows, columns, channels)
                case Upsample():
                    x = x.repeat(layer.factor, 0).repeat(layer.factor, 1)
                case Join():
                    x = np.concatenate([values[name] for name in layer.sources], 2)
            values[layer.name] = x
        return values

    def logits(self, outputs: Mapping[str, Integers], head: str) -> Integers:
        """The (rows, columns, anchors) codes by which a head's guesses are compared."""
        assert self.priors
        codes = outputs[head][..., ::GUESS_VALUES] - HEAD_LOW
        return codes + self.priors[self.heads.index(head)].reshape(codes.shape)

    def answer(self, outputs: Mapping[str, Integers]) -> NDArray[np.uint8]:
        """The bytes that the accelerator sends for a frame with these `outputs`. Of equal guesses, the first wins."""
        codes = np.concatenate([outputs[name].ravel() for name in self.heads]) - HEAD_LOW
        if self.priors is None:
            return codes.astype("<u2").view(np.uint8)
        guesses = codes.reshape(-1, GUESS_VALUES)
        best = (logits := np.concatenate([self.logits(outputs, name).ravel() for name in self.heads])).argmax()
        return np.array([(best, logits[best], guesses[best, 1:])], BEST).view(np.uint8)


def interval(networks: Sequence[IntegerNetwork], cycles: Sequence[int]) -> int:
    """Between frames at worst, for networks that work at the same time and take `cycles` for each run."""
    return max(network.runs * own for network, own in zip(networks, cycles, strict=True))


def _convolved(values: Integers, step: Step, layer: Conv) -> Integers:
    """Floats hold these sums exactly, and multiply many times as fast."""
    assert step.filters is not None
    is_small = np.abs(step.filters).sum((1, 2, 3)).max() * np.abs(values).max() < 1 << 24
    kind, border = np.float32 if is_small else np.float64, (layer.padding,) * 2
    padded, filters = np.pad(values.astype(kind), (border, border, (0, 0))), step.filters.astype(kind)
    windows = sliding_window_view(padded, (layer.kernel,) * 2, (0, 1))[:: layer.stride, :: layer.stride]
    if layer.groups > 1:
        sums = sum(windows[..., y, x] * filters[:, y, x, 0] for y, x in np.ndindex(layer.kernel, layer.kernel))
    else:
        sums = np.tensordot(windows, filters, ((3, 4, 2), (1, 2, 3)))
    return np.asarray(sums, np.int64)


def _rescaled(sums: Integers, step: Step, plus: Integers | int) -> Integers:
    assert step.scales
    scales = step.scales
    fine = ((sums * scales.multipliers + scales.biases) >> scales.shift) + plus * scales.plus_multiplier
    clipped: Integers = np.clip(fine >> FRACTION_BITS, *step.span)
    return clipped
