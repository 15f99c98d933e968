"""A ring of rows, and the loops that read windows from it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed

from lowhawk.fpga.rtl.parts import Setting, Stream, counter, delayed, ram, wire
from lowhawk.fpga.scans import LOOPS

WINDOW_LATENCY = 2


class Ring(NamedTuple):
    """`words` is a power of two. Each of `offsets` reads a copy of its own, that many words further on."""

    words: int
    in_bram: bool
    offsets: tuple[int, ...] = (0,)


class Windows(NamedTuple):
    """`is_last` marks a window's last word. `issued` is `valid`, `WINDOW_LATENCY` cycles sooner."""

    data: Value
    valid: Value
    is_last: Value
    issued: Value


def windows(
    m: Module,
    source: Stream,
    ring: Ring,
    settings: Mapping[str, Setting],
    blank: Setting,
    room: Value,
    start: Value | None = None,
) -> Windows:
    """Follows a `Scan`, giving `blank` beyond the map's edges. With a `start` pulse it reads only one frame for each.

    Positions count on without end and wrap. The writer stays within a ring's length of the `tail`, which is the top
    row in use, and a word is read as soon as it is written.
    """
    position = signed(ring.words.bit_length() + 1)
    written, address, tail, held_tail = (Signal(position, reset_less=True) for _ in range(4))
    top, left = (Signal(signed(len(Value.cast(settings[side])) + 1), reset_less=True) for side in ("height", "width"))
    is_running, is_held, steps, issued = Signal(), Signal(), Signal(), Signal()
    if is_endless := start is None:
        m.d.sync += (start := Signal(init=1)).eq(0)

    def ahead(first: Value, second: Value) -> Value:
        return (first - second)[: position.width].as_signed()

    counts, ends, jump = {}, {}, Signal(position)
    carry: Value = Const(1)
    for loop in LOOPS:
        counts[loop], is_last = counter(m, settings[f"last_{loop}"], steps & carry)
        with m.If(carry):
            m.d.comb += jump.eq(settings[f"jump_{loop}"])
        ends[loop] = carry = wire(m, carry & is_last)
    with m.If(carry):
        m.d.comb += jump.eq(settings["jump_frame"])
    with m.If(steps):
        m.d.sync += address.eq(address + jump)
        with m.If(ends["again"]):
            m.d.sync += left.eq(Mux(ends["column"], settings["first_place"], left + settings["stride_x"]))
        with m.If(ends["repeat"]):
            m.d.sync += top.eq(Mux(ends["row"], settings["first_place"], top + settings["stride_y"]))
            m.d.sync += tail.eq(tail + Mux(ends["row"], settings["tail_frame"], settings["tail_row"]))
            m.d.sync += is_running.eq(~ends["row"] | is_endless)

    moves, is_last = wire(m, ~is_held | issued), Signal()
    addresses, insides = [Signal(position, reset_less=True) for _ in ring.offsets], [Signal() for _ in ring.offsets]
    x, y = wire(m, left + counts["across"]), wire(m, top + counts["down"])
    m.d.comb += steps.eq(moves & is_running)
    with m.If(moves):
        m.d.sync += [is_held.eq(is_running), is_last.eq(ends["down"]), held_tail.eq(tail)]
        for row, offset in enumerate(ring.offsets):
            is_inside = (x >= 0) & (x < settings["width"]) & (y >= -row) & (y < settings["height"] - row)
            m.d.sync += [addresses[row].eq(address + offset), insides[row].eq(is_inside)]
    is_there = [~inside | (ahead(own, written) < 0) for own, inside in zip(addresses, insides, strict=True)]
    m.d.comb += issued.eq(is_held & room & Cat(is_there).all())
    m.d.comb += source.ready.eq((ahead(written, held_tail) < ring.words) & ~start)
    with m.If(source.fires):
        m.d.sync += written.eq(written + 1)
    with m.If(start):
        m.d.sync += [written.eq(0), is_running.eq(1), address.eq(settings["first_address"])]
        m.d.sync += [own.eq(settings["first_tail"]) for own in (tail, held_tail)]
        m.d.sync += [own.eq(settings["first_place"]) for own in (top, left)]

    stored, width = (written, source.data, source.fires), len(source.data)
    rows = [
        Mux(delayed(m, inside), ram(m, ring.words, stored, own, in_bram=ring.in_bram), blank)[:width]
        for own, inside in zip(addresses, insides, strict=True)
    ]
    valid = delayed(m, issued, WINDOW_LATENCY, is_flag=True)
    return Windows(delayed(m, Cat(rows)), valid, delayed(m, is_last, WINDOW_LATENCY), issued)
