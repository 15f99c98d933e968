"""Sizing the shared engine, laying out its memory, and predicting its cycles."""

from __future__ import annotations

import math
from dataclasses import dataclass

from lowhawk.fpga import costs
from lowhawk.fpga.boards import Board, Resources
from lowhawk.fpga.coding import products_in_a_dsp
from lowhawk.fpga.integer import IntegerNetwork
from lowhawk.fpga.interface import BEAT_VALUES
from lowhawk.fpga.passes import BURST_WORDS, GUESS_LANES, Compiler, Extent, Pass

LANES = 32, 16, 8
READ_AHEAD_WORDS = 128
OPEN_BURSTS = 8
"""How many a Zynq's port takes in each direction before it answers the first."""
SCALE_BYTES = 16
_PASS_CYCLES = 60
_CONTROL_LUTS, _VARIABLE_SCALING_LUTS, _INSTRUCTION_BITS = 2200, 250, 450


@dataclass(frozen=True, slots=True, kw_only=True)
class Program:
    """One engine of `lanes` filters by `lanes` inputs, and what it does for each frame.

    Attributes:
        parameters: The start of its memory. The maps follow.
        instructions: Each pass's settings, which a ROM holds.
    """

    lanes: int
    on_dsps: int
    weight_bits: int
    sum_bits: int
    weight_depth: int
    ring_words: int
    passes: tuple[Pass, ...]
    pass_cycles: tuple[int, ...]
    instructions: tuple[dict[str, int], ...]
    parameters: bytes
    memory_bytes: int
    engine: Resources

    @property
    def estimate(self) -> Resources:
        return costs.SHELL + self.engine

    @property
    def cycles(self) -> int:
        return sum(self.pass_cycles)


def program_for(network: IntegerNetwork, board: Board, lanes: int, room: Resources) -> Program:
    compiler = Compiler(network, lanes)
    passes, bits, depth = compiler.passes, compiler.weight_bits, compiler.weight_depth
    blocks = [own.parameters() for own in passes]
    maps_at = BURST_WORDS * math.ceil(sum(map(len, blocks)) / lanes / BURST_WORDS)
    instructions, address = [], 0
    for own, block in zip(passes, blocks, strict=True):
        piece = GUESS_LANES if network.priors else BEAT_VALUES
        instructions.append(_instruction(own, Extent(address, 1, len(block) // lanes), maps_at, lanes, piece))
        address += len(block) // lanes
    ring_words, has_plus = max(own.scan.ring_words for own in passes), any(own.plus.runs for own in passes)
    rest = costs.logic(_CONTROL_LUTS + lanes // 2 * _VARIABLE_SCALING_LUTS, lanes // 2 * (compiler.sum_bits > 24))
    rest += costs.window(8 * lanes, ring_words, 1, True) + costs.sums(lanes, 2 * compiler.sum_bits)
    rest += costs.scaling(lanes // 2, 0, lanes, has_plus) + costs.rom(_INSTRUCTION_BITS, len(passes), False)
    rest += costs.ram(lanes // 2 * 72, 512, True) + costs.fifo(8 * lanes * (2 + has_plus), READ_AHEAD_WORDS)
    rest += Resources(bram36=lanes * costs.ram(lanes * bits, depth, True).bram36)
    in_a_dsp = products_in_a_dsp(8, bits, board.dsp_bits)
    on_dsps = min(lanes, max(0, room.dsp - rest.dsp) // lanes * in_a_dsp)
    return Program(
        lanes=lanes,
        on_dsps=on_dsps,
        weight_bits=bits,
        sum_bits=compiler.sum_bits,
        weight_depth=depth,
        ring_words=ring_words,
        passes=tuple(passes),
        pass_cycles=tuple(_cycles(own, len(block), board, lanes) for own, block in zip(passes, blocks, strict=True)),
        instructions=tuple(instructions),
        parameters=b"".join(blocks),
        memory_bytes=(maps_at + compiler.words) * lanes,
        engine=rest + costs.products(lanes, lanes, on_dsps, in_a_dsp, 8, bits),
    )


def _instruction(own: Pass, parameters: Extent, maps_at: int, lanes: int, piece: int) -> dict[str, int]:
    extents = {"source": own.source, "target": own.target, "plus": own.plus}
    extents = {name: extent._replace(address=maps_at + extent.address) for name, extent in extents.items()}
    filters = len(own.scales.biases)
    return {
        **own.scan.settings(),
        **{
            f"{name}_{field}": value
            for name, extent in (extents | {"parameters": parameters}).items()
            for field, value in extent._asdict().items()
        },
        "last_weight": len(own.weights) - 1,
        "last_scale": 2 * filters // lanes - 1,
        "last_out": own.out_words - 1,
        "last_piece": filters // piece - 1,
        "pieces": own.pieces,
        "shift": own.scales.shift,
        "plus_multiplier": own.scales.plus_multiplier,
        "blank": own.blank,
        "top": own.top,
        "keeps_largest": own.keeps_largest,
        "only_moves": own.only_moves,
    }


def _cycles(own: Pass, parameter_bytes: int, board: Board, lanes: int) -> int:
    """Its parameters are loaded first. Then reading, working and writing go on together, at the slowest's pace."""
    scan, latency = own.scan, board.dram_latency_cycles
    word = max(1, lanes / board.dram_bytes_per_cycle)
    first_words = (scan.kernel[0] - 1 - scan.padding) * scan.row_words
    working = word * first_words + max(math.prod(scan.counts), 2 * own.out_words)
    moving = (own.source.words + own.plus.words + own.target.words) * lanes / board.dram_bytes_per_cycle
    waiting = own.target.runs * latency / OPEN_BURSTS
    return round(_PASS_CYCLES + 3 * latency + word * parameter_bytes / lanes + max(working, moving, waiting))
