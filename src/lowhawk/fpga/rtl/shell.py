"""The accelerator's ports, named so that Vivado infers its AXI interfaces, and its registers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from amaranth.back import verilog
from amaranth.hdl import ClockDomain, Module, Signal, Value

from lowhawk.fpga.interface import BEAT_BYTES, Register
from lowhawk.fpga.manifest import Stretch, Tap
from lowhawk.fpga.rtl.parts import Stream, connect, counter, delayed, regrouped

_ADDRESS_BITS = 12
_LITE = {"awaddr": _ADDRESS_BITS, "araddr": _ADDRESS_BITS, "wdata": 32, "wstrb": 4, "rdata": 32, "bresp": 2, "rresp": 2}


def handshakes(*channels: str) -> dict[str, int]:
    return {channel + flag: 1 for channel in channels for flag in ("valid", "ready")}


class Shell:
    """A top module to build in.

    Attributes:
        parts: The name in Verilog of each module that `part` gave.
        pictures: Frames as they come, RGB and row by row.
        memory: Where the driver has put the shared engine's weights and maps.
        fault: For that engine to set if the memory answers with an error.
    """

    def __init__(self, name: str, identity: int, has_memory: bool) -> None:
        self._name = name
        self.m, self._ports, self.taps = Module(), list[Signal](), list[Tap]()
        self.parts: dict[str, str] = {}
        buses = "s_axi:s_axis:m_axis" + ":m_axi" * has_memory
        clock = Signal(
            name="aclk", attrs={"X_INTERFACE_PARAMETER": f"ASSOCIATED_BUSIF {buses}, ASSOCIATED_RESET aresetn"}
        )
        reset = Signal(name="aresetn", attrs={"X_INTERFACE_PARAMETER": "POLARITY ACTIVE_LOW"})
        self._ports += [clock, reset]
        self.m.domains.sync = domain = ClockDomain()
        self.m.d.comb += [domain.clk.eq(clock), domain.rst.eq(delayed(self.m, ~reset))]
        given = self.ports("s_axis", {"tdata": 8 * BEAT_BYTES} | handshakes("t"))
        self.pictures = Stream(given["tdata"], given["tvalid"], given["tready"])
        self.memory, self.fault, self._batch, self._frames = Signal(32), Signal(), Signal(32, init=1), Signal(32)
        self._registers(identity)

    def ports(self, bus: str, widths: Mapping[str, int]) -> dict[str, Signal]:
        """Those that the design drives become outputs."""
        signals = {name: Signal(width, name=f"{bus}_{name}") for name, width in widths.items()}
        self._ports += signals.values()
        return signals

    def part(self, name: str) -> Module:
        """A module whose resources are counted on their own."""
        own = f"part{len(self.parts)}_{re.sub('[^A-Za-z0-9]', '_', name)[:40]}"
        self.parts[name] = f"{self._name}.{own}"
        self.m.submodules[own] = module = Module()
        return module

    def tap(self, data: Value, fires: Value, bits: int, stretches: Iterable[Stretch]) -> None:
        """Name a stream for the simulation to record. Synthesis drops these wires."""
        name = f"tap{len(self.taps)}"
        self.m.d.comb += [Signal(len(data), name=name).eq(data), Signal(name=f"{name}_fires").eq(fires)]
        self.taps.append(Tap(len(data) // bits, bits, tuple(stretches)))

    def send(self, answers: Stream, answer_bytes: int) -> None:
        """A DMA's transfer ends only at TLAST, which comes with the last answer of each batch."""
        m, port = (
            self.m,
            self.ports("m_axis", {"tdata": 8 * BEAT_BYTES, "tkeep": BEAT_BYTES, "tlast": 1} | handshakes("t")),
        )
        out = Stream(port["tdata"], port["tvalid"], port["tready"])
        connect(m, regrouped(m, answers, 8 * BEAT_BYTES), out)
        _, ends_frame = counter(m, answer_bytes // BEAT_BYTES - 1, out.fires)
        _, ends_batch = counter(m, delayed(m, (self._batch - 1)[:32]), out.fires & ends_frame)
        m.d.comb += [port["tkeep"].eq(-1), port["tlast"].eq(ends_frame & ends_batch)]
        m.d.sync += self._frames.eq(self._frames + (out.fires & ends_frame))

    def verilog(self) -> str:
        return str(verilog.convert(self.m, name=self._name, ports=self._ports, emit_src=False))

    def _registers(self, identity: int) -> None:
        """AXI4-Lite. A write waits for both its address and its data, and no output follows an input at once."""
        m, bus = self.m, self.ports("s_axi", _LITE | handshakes("aw", "w", "b", "ar", "r"))
        writable = {Register.BATCH: self._batch, Register.MEMORY: self.memory}
        readable: dict[Register, Value | int] = {Register.IDENTITY: identity, Register.FRAMES: self._frames}
        m.d.sync += bus["awready"].eq(bus["awvalid"] & bus["wvalid"] & ~bus["awready"] & ~bus["bvalid"])
        m.d.sync += bus["bvalid"].eq(bus["awready"] | (bus["bvalid"] & ~bus["bready"]))
        m.d.comb += [bus["wready"].eq(bus["awready"]), bus["arready"].eq(~bus["rvalid"])]
        m.d.comb += [bus["bresp"].eq(0), bus["rresp"].eq(0)]
        for register, value in writable.items():
            for byte in range(4):
                with m.If(bus["awready"] & (bus["awaddr"][2:] == register // 4) & bus["wstrb"][byte]):
                    m.d.sync += value.word_select(byte, 8).eq(bus["wdata"].word_select(byte, 8))
        with m.If(bus["rvalid"]):
            m.d.sync += bus["rvalid"].eq(~bus["rready"])
        with m.Elif(bus["arvalid"]):
            m.d.sync += [bus["rvalid"].eq(1), bus["rdata"].eq(0)]
            for register, shown in (readable | writable | {Register.FAULT: self.fault}).items():
                with m.If(bus["araddr"][2:] == register // 4):
                    m.d.sync += bus["rdata"].eq(shown)
