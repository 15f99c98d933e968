"""Picking a frame's best guess."""

from __future__ import annotations

from collections.abc import Sequence

from amaranth.hdl import Cat, Module, Mux, Signal, signed

from lowhawk.fpga.coding import packed, signed_bits
from lowhawk.fpga.integer import Integers
from lowhawk.fpga.interface import HEAD_BITS
from lowhawk.fpga.rtl.arithmetic import table
from lowhawk.fpga.rtl.parts import Stream, counter, delayed, queued

_FIELD = 32


def best_guess(m: Module, guesses: Stream, priors: Integers, first: int) -> Stream:
    """For each frame of as many guesses as `priors`, the best as `interface.BEST`. They are numbered from `first`."""
    bits, fires = signed_bits(priors), guesses.fires
    count, is_last = counter(m, len(priors) - 1, fires)
    prior = table(m, packed(priors[:, None], bits), bits, fires, in_bram=len(priors) > 256).as_signed()
    logit, box = delayed(m, delayed(m, guesses.data[:HEAD_BITS]) + prior), delayed(m, guesses.data[HEAD_BITS:], 2)
    valid, is_first = delayed(m, fires, 2, is_flag=True), delayed(m, count == 0, 2)
    best = Signal(_FIELD), Signal(signed(_FIELD)), Signal(len(box))
    number = delayed(m, count + first, 2)
    with m.If(valid & (is_first | (logit > best[1][: len(logit)].as_signed()))):
        m.d.sync += [kept.eq(value) for kept, value in zip(best, (number, logit, box), strict=True)]
    return queued(m, Cat(best), delayed(m, fires & is_last, 3, is_flag=True), guesses.ready, 3)


def best_of(m: Module, answers: Sequence[Stream]) -> Stream:
    """Among the heads' answers for each frame."""
    best = answers[0]
    for other in answers[1:]:
        kept, rival = (own.data[_FIELD : 2 * _FIELD].as_signed() for own in (best, other))
        out = Stream.of(len(best.data))
        takes = best.valid & other.valid & ~out.valid
        m.d.comb += [best.ready.eq(takes), other.ready.eq(takes)]
        m.d.sync += out.valid.eq(takes | (out.valid & ~out.ready))
        with m.If(takes):
            m.d.sync += out.data.eq(Mux(rival > kept, other.data, best.data))
        best = out
    return best
