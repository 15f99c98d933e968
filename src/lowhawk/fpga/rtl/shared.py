"""One engine for all layers, with weights and maps in DRAM."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from lowhawk.fpga.boards import Board
from lowhawk.fpga.coding import products_in_a_dsp, signed_bits
from lowhawk.fpga.integer import IntegerNetwork
from lowhawk.fpga.interface import BEAT_VALUES, GUESS_VALUES, HEAD_BITS
from lowhawk.fpga.passes import GUESS_LANES, Extent
from lowhawk.fpga.program import SCALE_BYTES, Program
from lowhawk.fpga.rtl.arithmetic import Scaling, accumulated, dot_products, rescaled
from lowhawk.fpga.rtl.best import best_guess
from lowhawk.fpga.rtl.dram import Dram, Transfer
from lowhawk.fpga.rtl.parts import Stream, chosen, counter, delayed, lanes_of, ram, regrouped, rom, routed, wire
from lowhawk.fpga.rtl.shell import Shell
from lowhawk.fpga.rtl.window import Ring, windows

Fields = Mapping[str, Value]


def build_engine(shell: Shell, network: IntegerNetwork, program: Program, board: Board) -> Stream:
    """Gives the answers. Every pass's output goes by one tap."""
    m, lanes, busy = shell.part("engine"), program.lanes, Signal()
    loads, runs, number = _sequence(m, len(program.passes), busy, shell.pictures.valid)
    fields, dram = _instruction(m, program, number), Dram(shell, m, lanes, program.memory_bytes // lanes)

    def transfer(name: str) -> Transfer:
        return Transfer(runs, *(fields[f"{name}_{field}"] for field in Extent._fields))

    either = (Mux(loads, fields[f"parameters_{field}"], fields[f"source_{field}"]) for field in Extent._fields)
    has_plus = any(own.plus.runs for own in program.passes)
    fetched, *others = dram.read([Transfer(loads | runs, *either), *[transfer("plus")] * has_plus])
    wants_weights, wants_scales, wants_picture, is_working = (Signal() for _ in range(4))
    weights, scales, stored = routed(m, fetched, [wants_weights, wants_scales, ~wants_weights & ~wants_scales])
    pixels = routed(m, regrouped(m, shell.pictures, 24), [wants_picture])[0]
    source = chosen(m, [stored, pixels], is_copy := ~fields["source_runs"].any())

    sums, has_weights = _sums(m, source, weights, fields, runs, program, board)
    out, has_scales = _outputs(m, sums, scales, others[0] if others else None, fields, program)
    shell.tap(out.data, out.fires, HEAD_BITS, (own.stretch for own in program.passes))
    is_head = wire(m, ~fields["target_runs"].any())
    kept, head = routed(m, out, [~is_head, is_head])
    kept = kept._replace(data=Cat(own[:8] for own in lanes_of(kept.data, HEAD_BITS)))
    dram.write(transfer("target"), regrouped(m, kept, 8 * lanes))
    answers, is_answering = _answers(m, head, fields, network)
    if network.priors:
        answers = best_guess(shell, answers, network, range(len(network.heads)))

    _, is_last_half = counter(m, Cat(Const(1), fields["last_out"]), out.fires)
    _, is_last_pixel = counter(m, fields["last_out"], pixels.fires)
    for flag, begins, ends in (
        (wants_weights, loads, has_weights),
        (wants_scales, has_weights, has_scales),
        (wants_picture, runs & is_copy, pixels.fires & is_last_pixel),
        (is_working, runs, out.fires & is_last_half),
    ):
        m.d.sync += flag.eq(begins | (flag & ~ends))
    m.d.comb += busy.eq(Cat(wants_weights, wants_scales, is_working, is_answering, *dram.busy).any())
    return answers


def _sequence(m: Module, passes: int, busy: Value, has_picture: Value) -> tuple[Value, Value, Value]:
    """A pulse to load each pass's parameters, one to run it, and its number. Between frames it waits."""
    loads, runs, ends = Signal(), Signal(), Signal()
    number, _ = counter(m, passes - 1, ends)
    with m.FSM():
        with m.State("choose"), m.If(number.any() | has_picture):
            m.next = "fetch"
        with m.State("fetch"):
            m.next = "load"
        with m.State("load"):
            m.d.comb += loads.eq(1)
            m.next = "loading"
        with m.State("loading"), m.If(~busy):
            m.next = "run"
        with m.State("run"):
            m.d.comb += runs.eq(1)
            m.next = "running"
        with m.State("running"), m.If(~busy):
            m.d.comb += ends.eq(1)
            m.next = "choose"
    return loads, runs, number


def _instruction(m: Module, program: Program, number: Value) -> Fields:
    """Each field is as wide as its values need."""
    fields = {}
    for name in program.instructions[0]:
        values = np.array([own[name] for own in program.instructions], np.int64)
        bits = max(1, signed_bits(values) - int(values.min() >= 0))
        field = delayed(m, rom(m, (values % (1 << bits)).tolist(), bits, number))
        fields[name] = field.as_signed() if values.min() < 0 else field
    return fields


def _banks(m: Module, given: Stream, count: int, last: Value, depth: int, step: Value) -> tuple[list[Value], Value]:
    """`given` fills `count` memories in turn, up to the address `last`. Each `step` reads on through them all.

    Gives what they read, and a pulse as the last word is stored.
    """
    bank, is_last_bank = counter(m, count - 1, given.valid)
    address, is_last = counter(m, last, given.valid & is_last_bank)
    m.d.comb += given.ready.eq(1)
    read, _ = counter(m, last, step)
    words = [
        ram(m, depth, (address, given.data, given.valid & (bank == at)), read, in_bram=depth > 64)
        for at in range(count)
    ]
    return words, given.valid & is_last_bank & is_last


def _sums(
    m: Module, source: Stream, weights: Stream, fields: Fields, start: Value, program: Program, board: Board
) -> tuple[Stream, Value]:
    lanes, bits, room = program.lanes, program.weight_bits, Signal()
    blank = Cat(fields["blank"], Const(0, 8))[:8].replicate(lanes)
    words = windows(m, source, Ring(program.ring_words, in_bram=True), fields, blank, room, start)
    weights = weights._replace(data=Cat(own[:bits] for own in lanes_of(weights.data, 8)))
    held, is_loaded = _banks(m, weights, lanes, fields["last_weight"], program.weight_depth, words.issued)
    filters = [lanes_of(delayed(m, own), bits) for own in held]
    terms = dot_products(
        m, lanes_of(words.data, 8), filters, program.on_dsps, products_in_a_dsp(8, bits, board.dsp_bits)
    )
    words = words._replace(is_last=words.is_last | fields["only_moves"])
    sums = accumulated(m, terms, words, program.sum_bits, room, fields["keeps_largest"])
    return regrouped(m, sums, lanes // 2 * program.sum_bits), is_loaded


def _outputs(
    m: Module, sums: Stream, scales: Stream, plus: Stream | None, fields: Fields, program: Program
) -> tuple[Stream, Value]:
    """Half of a word in each cycle, which is about what the DRAM takes."""
    every = [own.scales for own in program.passes]
    wide = max(signed_bits(own.multipliers) for own in every)
    wider = max(signed_bits(own.biases) for own in every)
    lanes, scales = program.lanes // 2, regrouped(m, scales, 8 * SCALE_BYTES)
    scales = scales._replace(data=Cat(scales.data[:wide], scales.data[4 * SCALE_BYTES :][:wider]))
    held, is_loaded = _banks(
        m, scales, lanes, fields["last_scale"], max(len(own.biases) for own in every) // lanes, sums.fires
    )
    if plus:
        nothing = Stream(Const(0, 8 * lanes), Const(1), Signal())
        plus = chosen(m, [nothing, regrouped(m, plus, 8 * lanes)], fields["plus_runs"].any())
    columns = [own[:wide].as_signed() for own in held], [own[wide:].as_signed() for own in held]
    scaling = Scaling(*columns, fields["shift"], fields["plus_multiplier"], fields["top"], HEAD_BITS)
    return rescaled(m, sums, plus, scaling), is_loaded


def _answers(m: Module, head: Stream, fields: Fields, network: IntegerNetwork) -> tuple[Stream, Value]:
    """Drops the fillers. Also gives whether any piece is still here, for which the instruction must stay."""
    pieces = regrouped(m, head, HEAD_BITS * (GUESS_LANES if network.priors else BEAT_VALUES))
    is_real = wire(m, counter(m, fields["last_piece"], pieces.fires)[0] < fields["pieces"])
    real, filler = routed(m, pieces, [is_real, ~is_real])
    m.d.comb += filler.ready.eq(1)
    if network.priors:
        real = real._replace(data=real.data[: GUESS_VALUES * HEAD_BITS])
    return real, pieces.valid
