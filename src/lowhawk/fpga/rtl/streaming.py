"""The streaming pipeline: a circuit for each layer, with its weights on the chip."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np
from amaranth.hdl import Cat, Module, Signal

from lowhawk.fpga.boards import Board
from lowhawk.fpga.coding import coded, packed, products_in_a_dsp, signed_bits
from lowhawk.fpga.integer import IntegerNetwork, Scales, Step
from lowhawk.fpga.interface import GUESS_VALUES, HEAD_BITS
from lowhawk.fpga.manifest import Stretch
from lowhawk.fpga.rtl.arithmetic import Late, Scaling, accumulated, dot_products, rescaled, table
from lowhawk.fpga.rtl.best import best_guess, best_of
from lowhawk.fpga.rtl.parts import Stream, buffered, chosen, counter, delayed, forked, lanes_of, queued, regrouped, wire
from lowhawk.fpga.rtl.shell import Shell
from lowhawk.fpga.rtl.window import WINDOW_LATENCY, Ring, Windows, windows
from lowhawk.fpga.solver import Pipeline
from lowhawk.fpga.units import Unit
from lowhawk.runtime.architecture import INPUT, Conv, Pool


def build_pipeline(shell: Shell, network: IntegerNetwork, pipeline: Pipeline, board: Board) -> Stream:
    """Gives the answers. Each layer's output is tapped."""
    readers = Counter([*(name for step in network.working for name in step.layer.sources), *network.heads])
    branches = {INPUT: forked(shell.m, shell.pictures, readers[INPUT])}
    for step, unit in zip(network.working, pipeline.units, strict=True):
        m, given = shell.part(unit.name), []
        for at, (name, wait) in enumerate(zip(step.layer.sources, unit.waits, strict=True)):
            width = (unit.out_lanes if at else unit.lanes) * network.steps[name].span.bits
            source = regrouped(m, branches[name].pop(), width)
            given.append(buffered(m, source, wait) if wait else source)
        out = _layer(m, network, step, unit, given, board)
        shell.tap(out.data, out.fires, step.span.bits, [Stretch(unit.name, tuple(range(step.shape.channels)))])
        branches[unit.name] = forked(m, out, readers[unit.name])
    heads, m = [branches[name].pop() for name in network.heads], shell.m
    if network.priors is None:
        return heads[0]
    guesses = [regrouped(m, head, GUESS_VALUES * HEAD_BITS) for head in heads]
    return best_of(m, [best_guess(shell, own, network, range(at, at + 1)) for at, own in enumerate(guesses)])


def _layer(m: Module, network: IntegerNetwork, step: Step, unit: Unit, given: Sequence[Stream], board: Board) -> Stream:
    if not (scan := unit.scan):
        return _joined(m, given, [network.steps[name].shape.channels // unit.lanes for name in step.layer.sources])
    span, room = network.steps[step.layer.source].span, Signal()
    ring = Ring(scan.ring_words, unit.ring_in_bram, tuple(row * scan.row_words for row in range(scan.rows_at_once)))
    words = windows(m, given[0], ring, scan.settings(), packed(np.full((1, unit.lanes), -span.low), span.bits)[0], room)
    if isinstance(step.layer, Conv):
        sums, scales = _convolved(m, network, step, unit, words, room, board)
        return _scaled(m, sums, given[1] if given[1:] else None, scales, step, unit.out_lanes)
    if not isinstance(step.layer, Pool):
        return queued(m, words.data, words.valid, room, WINDOW_LATENCY)
    out = accumulated(m, [Late(own) for own in lanes_of(words.data, span.bits)], words, span.bits + 1, room, largest=1)
    return out._replace(data=wire(m, Cat(own[:-1] for own in lanes_of(out.data, span.bits + 1))))


def _joined(m: Module, sources: Sequence[Stream], words: Sequence[int]) -> Stream:
    step, which = Signal(), Signal(range(len(sources)))
    count, _ = counter(m, sum(words) - 1, step)
    m.d.comb += which.eq(sum(count >= end for end in itertools.accumulate(words[:-1])))
    m.d.comb += step.eq((out := chosen(m, sources, which)).fires)
    return out


def _convolved(
    m: Module, network: IntegerNetwork, step: Step, unit: Unit, words: Windows, room: Signal, board: Board
) -> tuple[Stream, Scales]:
    layer, scan = step.layer, unit.scan
    assert isinstance(layer, Conv)
    assert layer.weight_bits
    assert scan
    bits, weight_bits = network.steps[layer.source].span.bits, layer.weight_bits
    weights, scales, sum_bits = coded(network, step, weight_bits)
    count, across, down, *_ = scan.counts
    shaped = weights.reshape(scan.again, unit.filters, down, scan.rows_at_once, across, count, -1)
    contents = packed(shaped.transpose(0, 2, 4, 5, 1, 3, 6).reshape(-1, unit.products), weight_bits)
    word = delayed(m, table(m, contents, unit.products * weight_bits, words.issued, in_bram=unit.weights_in_bram))
    filters = [lanes_of(own, weight_bits) for own in lanes_of(word, len(word) // unit.filters)]
    inputs = lanes_of(words.data, bits)
    if scan.is_channelwise:
        each = (
            dot_products(m, inputs[at :: unit.lanes], [own], at < unit.on_dsps, 1) for at, own in enumerate(filters)
        )
        terms = [term for own in each for term in own]
    else:
        terms = dot_products(m, inputs, filters, unit.on_dsps, products_in_a_dsp(bits, weight_bits, board.dsp_bits))
    sums = accumulated(m, terms, words, sum_bits, room, largest=0)
    return regrouped(m, sums, unit.out_lanes * sum_bits), scales


def _scaled(m: Module, sums: Stream, plus: Stream | None, scales: Scales, step: Step, lanes: int) -> Stream:
    def column(values: np.ndarray) -> list[Signal]:
        bits = signed_bits(values)
        word = table(m, packed(values.reshape(-1, lanes), bits), lanes * bits, sums.fires)
        return [own.as_signed() for own in lanes_of(word, bits)]

    fixed = scales.shift, scales.plus_multiplier, step.span.high - step.span.low, step.span.bits
    return rescaled(m, sums, plus, Scaling(column(scales.multipliers), column(scales.biases), *fixed))
