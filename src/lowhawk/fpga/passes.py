"""A network as the shared engine's passes over maps in DRAM."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lowhawk.fpga.coding import coded
from lowhawk.fpga.integer import FRACTION_BITS, IntegerNetwork, Integers, Scales, Step
from lowhawk.fpga.interface import BEAT_VALUES, GUESS_VALUES
from lowhawk.fpga.manifest import Stretch
from lowhawk.fpga.scans import Scan
from lowhawk.runtime.architecture import INPUT, Conv, Fold, Join, Pool

BURST_WORDS = 16
"""The longest that a Zynq-7000's AXI3 ports take. Bursts are aligned to it, so none crosses a 4 kB boundary."""
GUESS_LANES = 8
"""The channels that each guess is filled out to, so that words hold whole guesses."""


class Extent(NamedTuple):
    """`runs` of `length` words in DRAM, which start `pitch` apart."""

    address: int = 0
    runs: int = 0
    length: int = 0
    pitch: int = 0

    @property
    def words(self) -> int:
        return self.runs * self.length


_NOWHERE = Extent()


class _Map(NamedTuple):
    """Stored pixel by pixel, in `words` for each, with a byte for each channel at its one of `places`."""

    address: int
    pixels: int
    words: int
    places: Integers

    def extent(self, first: int = 0, words: int | None = None) -> Extent:
        if words in (None, self.words):
            return Extent(self.address, 1, self.pixels * self.words)
        return Extent(self.address + first, self.pixels, words or 0, self.words)


@dataclass(frozen=True, slots=True, kw_only=True)
class Pass:
    """One reading of a map, for as many of a layer's filters as the engine can hold.

    Attributes:
        weights: (words, filters, inputs), as `coding.coded` has them.
        source: Empty for the picture, which comes on the stream. `target` is empty for a head.
        pieces: How many of a head's guesses or beats in each pixel are no filler.
    """

    stretch: Stretch
    scan: Scan
    weights: Integers
    scales: Scales
    out_words: int
    source: Extent
    target: Extent
    plus: Extent = _NOWHERE
    blank: int = 0
    top: int = 255
    pieces: int = 1
    keeps_largest: bool = False
    only_moves: bool = False

    def parameters(self) -> bytes:
        """As they lie in DRAM: a byte for each weight, then each filter's multiplier and bias."""
        scales = np.stack((self.scales.multipliers, self.scales.biases), 1)
        return self.weights.astype(np.uint8).tobytes() + scales.astype("<i8").tobytes()


class Compiler:
    """For an engine of `lanes` filters by `lanes` inputs. All that is no convolution goes through an identity matrix.

    Attributes:
        words: Of DRAM, for all the maps. Addresses count from the first of those.
        weight_depth: The words of weights that the engine must hold.
    """

    def __init__(self, network: IntegerNetwork, lanes: int) -> None:
        convs = [step for step in network.working if isinstance(step.layer, Conv)]
        self._network, self._lanes, self._maps, self.words = network, lanes, dict[str, _Map](), 0
        self.weight_bits = max(2, *(int(np.abs(step.filters).max()).bit_length() + 1 for step in convs))  # type: ignore[arg-type]
        self.sum_bits = max(9, *(coded(network, step, self.weight_bits).sum_bits for step in convs))
        self.weight_depth = 512
        picture = network.steps[INPUT]
        self._place(picture, np.arange(3), 1)
        self.passes = [
            self._moved(picture, Scan(height=picture.shape.height, width=picture.shape.width, words=1), None)
        ]
        for step in network.working:
            self.passes += self._convolved(step, step.layer) if isinstance(step.layer, Conv) else self._rearranged(step)

    def _place(self, step: Step, places: Integers, words: int) -> _Map:
        self._maps[step.layer.name] = own = _Map(self.words, step.shape.height * step.shape.width, words, places)
        self.words += BURST_WORDS * math.ceil(own.pixels * words / BURST_WORDS)
        return own

    def _channels(self, own: _Map, first: int, words: int) -> Integers:
        channels = np.full(own.words * self._lanes, -1)
        channels[own.places] = np.arange(len(own.places))
        return channels[first * self._lanes : (first + words) * self._lanes]

    def _moved(self, step: Step, scan: Scan, source: _Map | None, first: int = 0, words: int | None = None) -> Pass:
        own, ones = self._maps[step.layer.name], np.ones(self._lanes, np.int64)
        return Pass(
            stretch=Stretch(step.layer.name, tuple(self._channels(own, first, words or own.words).tolist())),
            scan=scan,
            weights=np.diag(ones)[None] + (1 << self.weight_bits - 1),
            scales=Scales(ones << FRACTION_BITS, 0 * ones, 0),
            out_words=own.pixels * (words or own.words),
            source=source.extent() if source else _NOWHERE,
            target=own.extent(first, words),
            keeps_largest=scan.is_channelwise,
            only_moves=not scan.is_channelwise,
        )

    def _rearranged(self, step: Step) -> Iterator[Pass]:
        layer = step.layer
        sources = [self._maps[name] for name in layer.sources] * (4 if isinstance(layer, Fold) else 1)
        firsts = np.cumsum([0, *(own.words for own in sources)]).tolist()
        places = [own.places + first * self._lanes for own, first in zip(sources, firsts, strict=False)]
        self._place(step, np.concatenate(places), firsts[-1])
        if isinstance(layer, Join):
            for source, first in zip(sources, firsts, strict=False):
                scan = Scan(height=step.shape.height, width=step.shape.width, words=source.words)
                yield self._moved(step, scan, source, first, source.words)
        else:
            words, shape = sources[0].words, self._network.steps[layer.source].shape
            yield self._moved(step, Scan.of(step, shape, words, words if isinstance(layer, Pool) else 1), sources[0])

    def _convolved(self, step: Step, layer: Conv) -> Iterator[Pass]:
        network, lanes, source = self._network, self._lanes, self._maps[layer.source]
        is_head, places = layer.name in network.heads, np.arange(step.shape.channels)
        piece = GUESS_VALUES if network.priors else BEAT_VALUES
        if layer.plus or layer.groups > 1:
            places = self._maps[layer.plus or layer.source].places
        elif is_head and network.priors:
            places = places // GUESS_VALUES * GUESS_LANES + places % GUESS_VALUES
        own = self._place(step, places, math.ceil((places.max() + 1) / lanes))
        weights, scales, _ = coded(network, step, self.weight_bits)
        whole = Scan.of(step, network.steps[layer.source].shape, source.words, own.words)
        filters = np.full((own.words * lanes, layer.kernel**2, whole.counts[0] * lanes), 1 << self.weight_bits - 1)
        if layer.groups > 1:
            filters[places, :, places % lanes] = weights.reshape(len(places), -1)
        else:
            taps = np.arange(layer.kernel**2)
            filters[np.ix_(places, taps, source.places)] = weights.reshape(len(places), len(taps), -1)
        words = filters.reshape(own.words, lanes, -1, lanes).swapaxes(1, 2)
        needed = whole.window_words * (own.words if is_head else 1)
        self.weight_depth = max(self.weight_depth, 1 << (needed - 1).bit_length())
        for first in range(0, own.words, most := self.weight_depth // whole.window_words):
            channels = self._channels(own, first, count := min(most, own.words - first))
            multipliers, biases = (np.append(values, 0)[channels] for values in (scales.multipliers, scales.biases))
            yield Pass(
                stretch=Stretch(layer.name, tuple(channels.tolist())),
                scan=replace(whole, again=count, first=first * whole.is_channelwise),
                weights=words[first : first + count].reshape(-1, lanes, lanes),
                scales=replace(scales, multipliers=multipliers, biases=biases),
                out_words=own.pixels * count,
                source=source.extent(),
                target=_NOWHERE if is_head else own.extent(first, count),
                plus=self._maps[layer.plus].extent(first, count) if layer.plus else _NOWHERE,
                blank=-network.steps[layer.source].span.low,
                top=step.span.high - step.span.low,
                pieces=step.shape.channels // piece if is_head else 1,
            )
