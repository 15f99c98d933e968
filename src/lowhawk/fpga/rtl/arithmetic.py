"""Products, their sums, and the way from a sum to the next layer's input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed

from lowhawk.fpga.integer import FRACTION_BITS
from lowhawk.fpga.rtl.parts import Setting, Stream, counter, delayed, lanes_of, queued, rom, wire
from lowhawk.fpga.rtl.window import WINDOW_LATENCY, Windows

_DSP_LATENCY = 3
"""A DSP's input, multiplier and output registers, all of which it needs to reach its full clock rate."""


class Late(NamedTuple):
    """A value that is `age` cycles behind the window's word that it was made from."""

    value: Value
    age: int = 0

    def at(self, m: Module, age: int) -> Value:
        return delayed(m, self.value, age - self.age)


def _added(m: Module, terms: Sequence[Late]) -> Late:
    """By a tree with a register after each adder."""
    while len(terms) > 1:
        pairs = [(a, b, max(a.age, b.age)) for a, b in zip(terms[::2], terms[1::2], strict=False)]
        sums = [Late(delayed(m, a.at(m, age) + b.at(m, age)), age + 1) for a, b, age in pairs]
        terms = [*terms[2 * len(pairs) :], *sums]
    return terms[0]


def dot_products(
    m: Module, inputs: Sequence[Value], filters: Sequence[Sequence[Value]], on_dsps: int, in_a_dsp: int
) -> list[Late]:
    """Each filter's sum, for weights as `coding.coded` has them. The first `on_dsps` use DSPs, the rest LUTs."""
    if (weight_bits := len(filters[0][0])) == 1:
        return [
            _added(m, [Late(~(x ^ weight.replicate(len(x)))) for x, weight in zip(inputs, own, strict=True)])
            for own in filters
        ]
    sums: list[Late] = []
    for first in range(0, on_dsps, in_a_dsp):
        sums += _in_dsps(m, inputs, filters[first : min(first + in_a_dsp, on_dsps)])
    triples = [wire(m, (x + (x << 1))[: len(x) + 2]) for x in inputs] if filters[on_dsps:] else []
    sums += [_in_luts(m, inputs, triples, own) for own in filters[on_dsps:]]
    age = max(own.age for own in sums)
    offset = _added(m, [Late(x) for x in inputs]).at(m, age) << weight_bits - 1
    return [Late(delayed(m, own.at(m, age) - offset), age + 1) for own in sums]


def _in_dsps(m: Module, inputs: Sequence[Value], filters: Sequence[Sequence[Value]]) -> list[Late]:
    """One multiplication gives an input's product with each of these filters' weights, side by side."""
    bits, products = len(inputs[0]) + len(filters[0][0]), []
    for x, weights in zip(inputs, zip(*filters, strict=True), strict=True):
        wide = Cat(*(Cat(weight, Const(0, len(x))) for weight in weights[:-1]), weights[-1])
        products.append(lanes_of(delayed(m, delayed(m, wide) * delayed(m, x), _DSP_LATENCY - 1), bits))
    return [_added(m, [Late(own, _DSP_LATENCY) for own in column]) for column in zip(*products, strict=True)]


def _in_luts(m: Module, inputs: Sequence[Value], triples: Sequence[Value], weights: Sequence[Value]) -> Late:
    """Two bits of a weight choose among 0, x, 2x and 3x, which takes one LUT for each bit of the result."""
    planes = []
    for low in range(0, len(weights[0]), 2):
        leaves = []
        for x, triple, weight in zip(inputs, triples, weights, strict=True):
            product = Mux(weight[low], x, 0)
            if low + 1 < len(weight):
                product = Mux(weight[low + 1], Mux(weight[low], triple, x << 1), product)
            leaves.append(Late(delayed(m, product[: len(x) + 2]), 1))
        plane = _added(m, leaves)
        planes.append(Late(plane.value.shift_left(low), plane.age))
    return _added(m, planes)


def accumulated(m: Module, terms: Sequence[Late], words: Windows, bits: int, room: Value, largest: Setting) -> Stream:
    """Each lane's sum over a window, in `bits` with a sign. With `largest` set, it is the largest term instead."""
    age, totals = max(term.age for term in terms), [Signal(signed(bits), reset_less=True) for _ in terms]
    valid, is_last = delayed(m, words.valid, age, is_flag=True), delayed(m, words.is_last, age)
    is_first = Signal(init=1)
    for total, value in zip(totals, [term.at(m, age) for term in terms], strict=True):
        with m.If(valid):
            with m.If(largest):
                m.d.sync += total.eq(Mux(is_first | (value > total), value, total))
            with m.Else():
                m.d.sync += total.eq(Mux(is_first, 0, total) + value)
    with m.If(valid):
        m.d.sync += is_first.eq(is_last)
    return queued(m, Cat(totals), delayed(m, valid & is_last, is_flag=True), room, WINDOW_LATENCY + age + 1)


class Scaling(NamedTuple):
    """`Scales` for each lane, in the cycle after its sum is taken. Outputs run from 0 to `top`, in `bits`."""

    multipliers: Sequence[Value]
    biases: Sequence[Value]
    shift: Setting
    plus_multiplier: Setting
    top: Setting
    bits: int


def rescaled(m: Module, sums: Stream, plus: Stream | None, scaling: Scaling) -> Stream:
    """`plus` has as many lanes as `sums`."""
    room, lanes, outputs = Signal(), len(scaling.biases), []
    m.d.comb += sums.ready.eq(room & (plus.valid if plus else 1))
    if plus:
        m.d.comb += plus.ready.eq(sums.fires)
    for lane, total in enumerate(lanes_of(sums.data, len(sums.data) // lanes)):
        product = delayed(m, delayed(m, total.as_signed(), 2) * delayed(m, scaling.multipliers[lane]))
        fine = delayed(m, product + delayed(m, scaling.biases[lane], 2))
        fine = fine[scaling.shift :].as_signed() if isinstance(scaling.shift, int) else fine >> scaling.shift
        if plus:
            other = delayed(m, lanes_of(plus.data, len(plus.data) // lanes)[lane], 3)
            fine = delayed(m, fine) + delayed(m, other * scaling.plus_multiplier, 2)
        value = delayed(m, fine)[FRACTION_BITS:].as_signed()
        outputs.append(delayed(m, Mux(value < 0, 0, Mux(value > scaling.top, scaling.top, value))[: scaling.bits]))
    latency = 7 if plus else 6
    return queued(m, Cat(outputs), delayed(m, sums.fires, latency, is_flag=True), room, latency)


def table(m: Module, words: Sequence[int], width: int, step: Value, *, in_bram: bool = False) -> Value:
    """In the cycle after each `step`, the next of `words`, round and round."""
    return rom(m, words, width, counter(m, len(words) - 1, step)[0], in_bram=in_bram)
