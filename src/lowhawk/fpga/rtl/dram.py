"""The shared engine's AXI4 master."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from amaranth.hdl import Cat, Module, Mux, Signal, Value

from lowhawk.fpga.passes import BURST_WORDS
from lowhawk.fpga.program import READ_AHEAD_WORDS
from lowhawk.fpga.rtl.parts import Setting, Stream, buffered, chosen, connect, counter, forked, registered, routed, wire
from lowhawk.fpga.rtl.shell import Shell, handshakes

_LENGTH_BITS = (BURST_WORDS - 1).bit_length()
_INCREMENTING = 0b01
_NOT_BUFFERABLE = 0b0010
"""The answer to a write must come from the memory itself, as the next pass reads it."""
_ADDRESS = {"id": 1, "addr": 32, "len": 8, "size": 3, "burst": 2, "cache": 4, "prot": 3}


class Transfer(NamedTuple):
    """A `passes.Extent`, to begin on at a pulse of `start`."""

    start: Value
    address: Setting
    runs: Setting
    length: Setting
    pitch: Setting


class Dram:
    """Over `words` of `lanes` bytes, from the address in the shell's register.

    Attributes:
        busy: A flag for each transfer, which is set from the cycle after its start until all of it is through.
    """

    def __init__(self, shell: Shell, m: Module, lanes: int, words: int) -> None:
        self._shell, self._m, self._lanes, self._words, self.busy = shell, m, lanes, words, list[Value]()
        widths = {channel + name: width for channel in ("aw", "ar") for name, width in _ADDRESS.items()}
        widths |= {"wdata": 8 * lanes, "wstrb": lanes, "wlast": 1, "bid": 1, "bresp": 2}
        widths |= {"rid": 1, "rdata": 8 * lanes, "rresp": 2, "rlast": 1}
        self._bus = bus = shell.ports("m_axi", widths | handshakes("aw", "w", "b", "ar", "r"))
        m.d.comb += [bus["rready"].eq(1), bus["bready"].eq(1), bus["wstrb"].eq(-1)]
        with m.If((bus["rvalid"] & bus["rresp"][1]) | (bus["bvalid"] & bus["bresp"][1])):
            m.d.sync += shell.fault.eq(1)

    def read(self, transfers: Sequence[Transfer]) -> list[Stream]:
        """One or two at once. A burst is asked for only when there is room for it, so the bus is never held up."""
        m, bus, requests, streams = self._m, self._bus, list[Stream](), list[Stream]()
        for number, transfer in enumerate(transfers):
            arrived = Stream(bus["rdata"], wire(m, bus["rvalid"] & (bus["rid"] == number)), Signal())
            streams.append(buffered(m, arrived, READ_AHEAD_WORDS))
            owed, bursts = Signal(range(READ_AHEAD_WORDS + 1)), self._bursts(transfer)
            requests.append(_gated(m, bursts, owed <= READ_AHEAD_WORDS - BURST_WORDS))
            m.d.sync += owed.eq(owed + Mux(bursts.fires, _words_in(bursts), 0) - streams[-1].fires)
            self.busy.append(owed.any())
        which = wire(m, Cat(own.valid for own in requests[1:]).any())
        request = chosen(m, requests, which)
        self._address("ar", registered(m, request._replace(data=Cat(request.data, which))))
        return streams

    def write(self, transfer: Transfer, words: Stream) -> None:
        """A burst begins only when all its data is at hand. The transfer is through when the memory says so."""
        m, bus, bursts = self._m, self._bus, self._bursts(transfer)
        spare, unanswered = Signal(range(READ_AHEAD_WORDS + 1)), Signal(8)
        stored = buffered(m, words, READ_AHEAD_WORDS)
        ready = _gated(m, bursts, (spare >= _words_in(bursts)) & ~unanswered[-1])
        addresses, lengths = forked(m, registered(m, ready), 2)
        m.d.sync += spare.eq(spare + words.fires - Mux(bursts.fires, _words_in(bursts), 0))
        m.d.sync += unanswered.eq(unanswered + bursts.fires - bus["bvalid"])
        self.busy.append(unanswered.any())
        self._address("aw", addresses)
        lengths = buffered(m, lengths._replace(data=lengths.data[:_LENGTH_BITS]), 4)
        connect(m, _gated(m, stored, lengths.valid), out := Stream(bus["wdata"], bus["wvalid"], bus["wready"]))
        _, is_last = counter(m, lengths.data, out.fires)
        m.d.comb += [bus["wlast"].eq(is_last), lengths.ready.eq(out.fires & is_last)]

    def _bursts(self, transfer: Transfer) -> Stream:
        """Each is its length less one, and then its address in words."""
        m = self._m
        run, address, left, runs = (Signal(range(self._words + 1)) for _ in range(4))
        to_boundary = wire(m, BURST_WORDS - address[:_LENGTH_BITS])
        ends_run = wire(m, left <= to_boundary)
        length = (Mux(ends_run, left, to_boundary) - 1)[:_LENGTH_BITS]
        bursts = Stream(Cat(length, address), wire(m, runs.any()), Signal())
        with m.If(transfer.start):
            m.d.sync += [run.eq(transfer.address + transfer.pitch), address.eq(transfer.address)]
            m.d.sync += [left.eq(transfer.length), runs.eq(transfer.runs)]
        with m.Elif(bursts.fires & ends_run):
            m.d.sync += [run.eq(run + transfer.pitch), address.eq(run), left.eq(transfer.length), runs.eq(runs - 1)]
        with m.Elif(bursts.fires):
            m.d.sync += [address.eq(address + to_boundary), left.eq(left - to_boundary)]
        held = registered(m, bursts)
        self.busy += [bursts.valid, held.valid]
        return held

    def _address(self, channel: str, bursts: Stream) -> None:
        m, size, end = self._m, self._lanes.bit_length() - 1, _LENGTH_BITS + self._words.bit_length()
        fields = {
            "len": bursts.data[:_LENGTH_BITS],
            "addr": self._shell.memory + bursts.data[_LENGTH_BITS:end].shift_left(size),
            "id": bursts.data[end:],
            "size": size,
            "burst": _INCREMENTING,
            "cache": _NOT_BUFFERABLE,
            "prot": 0,
            "valid": bursts.valid,
        }
        m.d.comb += [self._bus[channel + name].eq(value) for name, value in fields.items()]
        m.d.comb += bursts.ready.eq(self._bus[channel + "ready"])


def _words_in(bursts: Stream) -> Value:
    return bursts.data[:_LENGTH_BITS] + 1


def _gated(m: Module, source: Stream, is_open: Value) -> Stream:
    return routed(m, source, [wire(m, is_open)])[0]
