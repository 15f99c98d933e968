"""The ways to build each layer of a streaming pipeline."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from lowhawk.fpga import costs
from lowhawk.fpga.boards import Board, Resources, total
from lowhawk.fpga.coding import coded, products_in_a_dsp
from lowhawk.fpga.integer import IntegerNetwork, Step
from lowhawk.fpga.interface import BEAT_VALUES, GUESS_VALUES
from lowhawk.fpga.scans import Scan, is_channelwise
from lowhawk.runtime.architecture import INPUT, Conv, Join

_MOST_LANES = 128
_DSP_SHARES = 0, 0.25, 0.5, 0.67, 0.75, 0.88, 1
_SPARE_WORDS = 32


@dataclass(frozen=True, slots=True, kw_only=True)
class Unit:
    """One layer's circuit.

    Attributes:
        lanes: The channels that it takes in a cycle, and `out_lanes` those that it gives.
        filters: How many it works on at once. `on_dsps` of them multiply there, and the rest in LUTs.
        waits: For each source, the words of a FIFO in which it waits for the others.
    """

    name: str
    lanes: int
    out_lanes: int
    cycles: int
    estimate: Resources
    scan: Scan | None = None
    filters: int = 0
    on_dsps: int = 0
    ring_in_bram: bool = False
    weights_in_bram: bool = False
    waits: tuple[int, ...] = (0,)

    @property
    def products(self) -> int:
        """In each cycle."""
        return self.filters * _inputs(self.scan, self.lanes) if self.scan else 0


class Choices:
    """For one layer. `slack` is how many frames sooner than it is needed each source comes."""

    def __init__(self, network: IntegerNetwork, step: Step, board: Board, slack: tuple[float, ...]) -> None:
        self._step, self._layer, self._slack = step, step.layer, slack
        self._sources = [network.steps[name] for name in step.layer.sources]
        self._source, self._bits = self._sources[0].shape, self._sources[0].span.bits
        self._values = math.prod(step.shape)
        is_head = step.layer.name in network.heads
        self._answer_cycles = is_head * self._values // (GUESS_VALUES if network.priors else BEAT_VALUES)
        if isinstance(layer := step.layer, Conv):
            assert layer.weight_bits
            self._weight_bits, self._sum_bits = layer.weight_bits, coded(network, step, layer.weight_bits).sum_bits
            self._in_a_dsp = 1 if layer.groups > 1 else products_in_a_dsp(self._bits, layer.weight_bits, board.dsp_bits)

    def within(self, cycles: float) -> Iterator[Unit]:
        """Those that take no more for a frame, and have no plainly needless lanes."""
        if isinstance(self._layer, Join):
            common = math.gcd(*(own.shape.channels for own in self._sources))
            for lanes in itertools.islice(self._enough(common, cycles), 1):
                yield self._unit(lanes, lanes, costs.logic(20 + lanes * self._bits))
        elif self._answer_cycles <= cycles:
            for lanes, scan, filters in self._scans(cycles):
                for in_bram in (False, True):
                    ring = costs.window(lanes * self._bits, scan.ring_words, scan.rows_at_once, in_bram)
                    if isinstance(self._layer, Conv):
                        units = list(self._convolutions(lanes, scan, filters, cycles, ring))
                    else:
                        units = [self._unit(lanes, lanes, ring + costs.sums(lanes, self._bits), scan)]
                    yield from (replace(own, ring_in_bram=in_bram) for own in units)

    def _enough(self, channels: int, cycles: float) -> Iterator[int]:
        return (lanes for lanes in _divisors(channels) if self._values / lanes <= cycles)

    def _scans(self, cycles: float) -> Iterator[tuple[int, Scan, int]]:
        step, layer, (channels, _, width) = self._step, self._layer, self._source
        # A patch's row of pixels comes in one run, so it can be read as the channels of one.
        across = layer.kernel if isinstance(layer, Conv) and layer.is_patch and not width % layer.kernel else 1
        for lanes in _divisors(channels * across):
            scan = Scan.of(step, self._source, channels * across // lanes, 1)
            if across > 1:
                scan = replace(scan, width=width // across, kernel=(across, 1), stride=(across, 1))
            for rows in {1, scan.kernel[0] if isinstance(layer, Conv) else 1}:
                if is_channelwise(step, self._source):
                    ways = [(replace(scan, again=scan.words), lanes)]
                elif isinstance(layer, Conv):
                    ways = [
                        (replace(scan, again=step.shape.channels // own), own) for own in _divisors(step.shape.channels)
                    ]
                else:
                    ways = [(scan, 0)]
                ways = [(replace(own, rows_at_once=rows), filters) for own, filters in ways]
                yield from [(lanes, own, filters) for own, filters in ways if own.cycles <= cycles][:2]

    def _convolutions(self, lanes: int, scan: Scan, filters: int, cycles: float, ring: Resources) -> Iterator[Unit]:
        if not (out_lanes := next(self._enough(filters, cycles), 0)):
            return
        inputs, group = _inputs(scan, lanes), self._in_a_dsp
        rest = ring + costs.sums(filters, self._sum_bits)
        rest += costs.scaling(out_lanes, self._sum_bits, self._step.shape.channels, len(self._sources) > 1)
        shares = _DSP_SHARES if self._weight_bits > 1 else (0,)
        for on_dsps in {min(filters, group * math.ceil(share * filters / group)) for share in shares}:
            products = costs.products(inputs, filters, on_dsps, group, self._bits, self._weight_bits)
            for in_bram in (False, True):
                weights = costs.rom(inputs * filters * self._weight_bits, scan.window_words * scan.again, in_bram)
                unit = self._unit(lanes, out_lanes, rest + products + weights, scan)
                yield replace(unit, filters=filters, on_dsps=on_dsps, weights_in_bram=in_bram)

    def _unit(self, lanes: int, out_lanes: int, estimate: Resources, scan: Scan | None = None) -> Unit:
        waits, fifos = [], []
        for at, (source, slack) in enumerate(zip(self._sources, self._slack, strict=True)):
            own = out_lanes if at else lanes
            words = math.prod(source.shape) / own
            waits.append(math.ceil((slack + 1 / source.shape.height) * words) + _SPARE_WORDS if slack else 0)
            fifos.append(costs.fifo(own * source.span.bits, waits[-1]))
        cycles = max(scan.cycles if scan else 0, self._values // out_lanes, self._answer_cycles)
        sizes = {"lanes": lanes, "out_lanes": out_lanes, "cycles": cycles, "waits": tuple(waits)}
        return Unit(name=self._layer.name, scan=scan, estimate=estimate + total(fifos), **sizes)  # type: ignore[arg-type]


def slacks(network: IntegerNetwork) -> Mapping[str, tuple[float, ...]]:
    """For each layer, the frames by which each source would be early if every layer took a whole frame's time.

    FIFOs that allow that schedule allow any faster one, so no branch can hold up the others.
    """
    comes, early = {INPUT: 0.0}, {}
    for step in network.working:
        layer = step.layer
        own = 0 if isinstance(layer, Join) else Scan.of(step, network.steps[layer.source].shape, 1, 1).delay
        # A convolution's `plus` is needed only as its output is made.
        arrivals = [comes[layer.source] + own, *(comes[name] for name in layer.sources[1:])]
        comes[layer.name] = max(arrivals)
        early[layer.name] = tuple(max(arrivals) - arrival for arrival in arrivals)
    return early


def _inputs(scan: Scan, lanes: int) -> int:
    """How many each filter takes in a cycle."""
    return scan.rows_at_once * (1 if scan.is_channelwise else lanes)


def _divisors(count: int) -> list[int]:
    return [own for own in range(1, min(count, _MOST_LANES) + 1) if count % own == 0]
