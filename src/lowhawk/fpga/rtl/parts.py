"""Registers, counters, memories and streams."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.fifo import SyncFIFO, SyncFIFOBuffered
from amaranth.lib.memory import Memory

Setting: TypeAlias = Value | int
"""Fixed in a streaming pipeline, and a field of the current instruction in the shared engine."""
_QUEUE_DEPTH = 32
"""The depth of a LUT as memory: fewer places would cost the same."""


class Stream(NamedTuple):
    """A word passes in each cycle in which both flags are set. The source drives `data` and `valid`."""

    data: Value
    valid: Value
    ready: Value

    @classmethod
    def of(cls, width: int) -> Stream:
        return cls(Signal(width), Signal(), Signal())

    @property
    def fires(self) -> Value:
        return self.valid & self.ready


def connect(m: Module, source: Stream, sink: Stream) -> None:
    m.d.comb += [sink.data.eq(source.data), sink.valid.eq(source.valid), source.ready.eq(sink.ready)]


def wire(m: Module, value: Value) -> Signal:
    """Amaranth builds an expression anew wherever it is used, unless it has a name."""
    m.d.comb += (signal := Signal(value.shape())).eq(value)
    return signal


def delayed(m: Module, value: Value, cycles: int = 1, *, is_flag: bool = False) -> Value:
    """Only a flag is cleared by a reset. Data without one fits a DSP's own registers, and shift registers."""
    for _ in range(cycles):
        m.d.sync += (register := Signal(value.shape(), name="r", reset_less=not is_flag)).eq(value)
        value = register
    return value


def counter(m: Module, last: Setting, step: Value) -> tuple[Value, Value]:
    """Counts from 0 to `last`, round and round. Gives the count, and whether it is at `last`."""
    if isinstance(last, int) and not last:
        return Const(0), Const(1)
    is_last = wire(m, (count := Signal(len(Value.cast(last)))) == last)
    with m.If(step):
        m.d.sync += count.eq(Mux(is_last, 0, count + 1))
    return count, is_last


def lanes_of(word: Value, bits: int) -> list[Value]:
    return [word[start : start + bits] for start in range(0, len(word), bits)]


def _memory(m: Module, width: int, depth: int, contents: Sequence[int], style: dict[str, str]) -> Memory:
    m.submodules += (memory := Memory(shape=width, depth=depth, init=contents, attrs=style))
    return memory


def rom(m: Module, words: Sequence[int], width: int, address: Value, *, in_bram: bool = False) -> Value:
    """The word that was at `address` in the cycle before."""
    if len(set(words)) == 1:
        return Const(words[0], width)
    port = _memory(m, width, len(words), words, {"rom_style": "block" if in_bram else "logic"}).read_port()
    m.d.comb += port.addr.eq(address)
    return Value.cast(port.data)


def ram(m: Module, depth: int, written: tuple[Value, Value, Value], address: Value, *, in_bram: bool) -> Value:
    """The same of a memory into which `written` goes: an address, data and an enable."""
    memory = _memory(m, len(written[1]), depth, (), {"ram_style": "block" if in_bram else "distributed"})
    writer, reader = memory.write_port(), memory.read_port()
    m.d.comb += [writer.addr.eq(written[0]), writer.data.eq(written[1]), writer.en.eq(written[2])]
    m.d.comb += reader.addr.eq(address)
    return Value.cast(reader.data)


def _ends(m: Module, fifo: Any) -> tuple[Stream, Stream]:
    m.submodules += fifo
    return Stream(fifo.w_data, fifo.w_en, fifo.w_rdy), Stream(fifo.r_data, fifo.r_rdy, fifo.r_en)


def buffered(m: Module, source: Stream, depth: int) -> Stream:
    entrance, out = _ends(m, SyncFIFOBuffered(width=len(source.data), depth=depth))
    connect(m, source, entrance)
    return out


def queued(m: Module, data: Value, valid: Value, room: Value, latency: int) -> Stream:
    """The end of a pipeline that never stops. Work may enter that only while there is `room`, `latency` cycles ahead.

    So no stall has to reach the thousands of registers between.
    """
    depth = max(_QUEUE_DEPTH, 1 << (latency + 8).bit_length())
    entrance, out = _ends(m, fifo := SyncFIFO(width=len(data), depth=depth))
    m.d.comb += [entrance.data.eq(data), entrance.valid.eq(valid)]
    m.d.sync += room.eq(fifo.level < depth - latency - 2)
    return out


def regrouped(m: Module, source: Stream, width: int) -> Stream:
    """The same bits in words of `width`, as fast as the narrower side can go."""
    common = math.lcm(given := len(source.data), width)
    if common > given:
        source = _gathered(m, source, common // given)
    if common > max(given, width):
        source = registered(m, source)  # The next is gathered while this one is handed out.
    if common == width:
        return source
    out = Stream.of(width)
    count, is_last = counter(m, common // width - 1, out.fires)
    connect(m, Stream(Array(lanes_of(source.data, width))[count], source.valid, Signal()), out)
    m.d.comb += source.ready.eq(out.ready & is_last)
    return out


def registered(m: Module, source: Stream) -> Stream:
    return _gathered(m, source, 1)


def _gathered(m: Module, source: Stream, count: int) -> Stream:
    out = Stream(Signal(count * len(source.data), reset_less=True), Signal(), Signal())
    _, is_last = counter(m, count - 1, source.fires)
    m.d.comb += source.ready.eq(~out.valid | out.ready)
    with m.If(source.ready):
        m.d.sync += out.valid.eq(source.valid & is_last)
    with m.If(source.fires):
        m.d.sync += out.data.eq(Cat(out.data[len(source.data) :], source.data))
    return out


def forked(m: Module, source: Stream, count: int) -> list[Stream]:
    """Each word goes to every branch, each in its own time."""
    if count == 1:
        return [source]
    branches, taken = [Stream(source.data, Signal(), Signal()) for _ in range(count)], Signal(count)
    done = wire(m, taken | Cat(branch.fires for branch in branches))
    m.d.comb += [branch.valid.eq(source.valid & ~taken[at]) for at, branch in enumerate(branches)]
    m.d.comb += source.ready.eq(done.all())
    m.d.sync += taken.eq(Mux(source.ready, 0, done))
    return branches


def chosen(m: Module, sources: Sequence[Stream], which: Value) -> Stream:
    out = Stream.of(len(sources[0].data))
    for at, source in enumerate(sources):
        with m.If(which == at):
            connect(m, source, out)
    return out


def routed(m: Module, source: Stream, is_open: Sequence[Value]) -> list[Stream]:
    """A branch for each flag. At most one of those may be set."""
    branches = [Stream(source.data, wire(m, source.valid & flag), Signal()) for flag in is_open]
    m.d.comb += source.ready.eq(Cat(own.ready & flag for own, flag in zip(branches, is_open, strict=True)).any())
    return branches
