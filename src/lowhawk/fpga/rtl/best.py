"""Picking a frame's best guess."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, signed

from lowhawk.fpga.coding import packed, signed_bits
from lowhawk.fpga.integer import IntegerNetwork
from lowhawk.fpga.interface import HEAD_BITS
from lowhawk.fpga.manifest import LOGIT_BITS, Stretch
from lowhawk.fpga.rtl.arithmetic import table
from lowhawk.fpga.rtl.parts import Stream, counter, delayed, queued
from lowhawk.fpga.rtl.shell import Shell

_FIELD = 32


def best_guess(shell: Shell, guesses: Stream, network: IntegerNetwork, heads: range) -> Stream:
    """For each frame, the best as `interface.BEST`. `guesses` are those of the `heads`, one after another."""
    assert network.priors
    priors, first = (
        np.concatenate(network.priors[heads.start : heads.stop]),
        sum(map(len, network.priors[: heads.start])),
    )
    m, bits, fires = shell.m, signed_bits(priors), guesses.fires
    count, is_last = counter(m, len(priors) - 1, fires)
    prior = table(m, packed(priors[:, None], bits), bits, fires, in_bram=len(priors) > 256).as_signed()
    logit, box = delayed(m, delayed(m, guesses.data[:HEAD_BITS]) + prior), delayed(m, guesses.data[HEAD_BITS:], 2)
    valid, is_first = delayed(m, fires, 2, is_flag=True), delayed(m, count == 0, 2)
    best = Signal(_FIELD), Signal(signed(_FIELD)), Signal(len(box))
    number = delayed(m, count + first, 2)
    with m.If(valid & (is_first | (logit > best[1][: len(logit)].as_signed()))):
        m.d.sync += [kept.eq(value) for kept, value in zip(best, (number, logit, box), strict=True)]
    tapped = (logit + Const(0, signed(LOGIT_BITS)))[:LOGIT_BITS]
    shell.tap(tapped, valid, LOGIT_BITS, (Stretch(network.heads[at], ()) for at in heads))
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
