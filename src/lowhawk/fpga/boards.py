"""The boards, and what a circuit takes of one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import astuple, dataclass

from lowhawk.errors import check_choice

LUT_SHARE = 0.8
"""The rest is for the DMAs and the interconnect, and lets the router finish."""
_DMA_BRAM = 6


@dataclass(frozen=True, slots=True)
class Resources:
    """`lut` includes those that hold memories and shift registers. A half of `bram36` is a BRAM18."""

    lut: int = 0
    ff: int = 0
    dsp: int = 0
    bram36: float = 0

    def __add__(self, other: Resources) -> Resources:
        return Resources(self.lut + other.lut, self.ff + other.ff, self.dsp + other.dsp, self.bram36 + other.bram36)

    def over(self, room: Resources) -> list[str]:
        """In words, each kind of which this is more than `room`."""
        kinds = zip(("LUTs", "flip-flops", "DSPs", "BRAM36"), astuple(self), astuple(room), strict=True)
        return [f"{used:,g} {kind} of {most:,g}" for kind, used, most in kinds if used > most]


def total(parts: Iterable[Resources]) -> Resources:
    return sum(parts, Resources())


@dataclass(frozen=True, slots=True, kw_only=True)
class Board:
    """What the generator, the simulation and the Vivado script need to know of one.

    Attributes:
        family: Its name in Yosys.
        dsp_bits: The widest unsigned number that a DSP multiplies: one less than its signed port.
        mhz: The clock that is assumed, unless the user gives another.
        dram_gb_per_second: 70% of the memory's peak, as refreshes and turns from reading to writing take the rest.
        port_bytes: The width of the processor's AXI port to it.
        dram_latency_ns: Assumed, from an address to its first data, through the interconnect.
    """

    name: str
    part: str
    vivado_board: str
    family: str
    has: Resources
    dsp_bits: int
    mhz: float
    dram_gb_per_second: float
    port_bytes: int
    dram_latency_ns: float = 250

    @property
    def room(self) -> Resources:
        """What an accelerator may take."""
        has = self.has
        return Resources(int(LUT_SHARE * has.lut), int(LUT_SHARE * has.ff), has.dsp, has.bram36 - _DMA_BRAM)

    @property
    def dram_bytes_per_cycle(self) -> float:
        """For reads and writes together."""
        return min(self.port_bytes, 1000 * self.dram_gb_per_second / self.mhz)

    @property
    def dram_latency_cycles(self) -> int:
        return round(self.dram_latency_ns * self.mhz / 1000)


BOARDS = {
    "pynq-z1": Board(
        name="pynq-z1",
        part="xc7z020clg400-1",
        vivado_board="*:pynq-z1:*",
        family="xc7",
        has=Resources(53_200, 106_400, 220, 140),
        dsp_bits=24,
        mhz=125,
        dram_gb_per_second=0.7 * 2.1,  # DDR3: 16 bits at 1,050 MT/s.
        port_bytes=8,
    ),
    "ultra96": Board(
        name="ultra96",
        part="xczu3eg-sbva484-1-i",
        vivado_board="*:ultra96v2:*",
        family="xcup",
        has=Resources(70_560, 141_120, 360, 216),
        dsp_bits=26,
        mhz=250,
        dram_gb_per_second=0.7 * 4.26,  # LPDDR4: 32 bits at 1,066 MT/s.
        port_bytes=16,
    ),
}


def find_board(name: str) -> Board:
    return BOARDS[check_choice("--board", name, BOARDS)]
