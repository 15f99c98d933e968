"""What the circuits' parts are expected to take. The factors are set by Yosys's counts."""

from __future__ import annotations

import math

from lowhawk.fpga.boards import Resources

SHELL = Resources(lut=350, ff=600, bram36=0.5)
_BRAM18_SHAPES = (16384, 1), (8192, 2), (4096, 4), (2048, 9), (1024, 18), (512, 36)
_WINDOW_LUTS, _QUEUE_LUTS, _SCALING_LUTS, _SCALE_BITS = 60, 25, 45, 45


def logic(luts: float, dsp: int = 0) -> Resources:
    """Nearly every LUT has a register after it, and some registers stand alone."""
    return Resources(lut=round(luts), ff=round(1.4 * luts), dsp=dsp)


def ram(width: int, depth: int, in_bram: bool) -> Resources:
    if in_bram:
        return Resources(
            bram36=min(math.ceil(depth / deep) * math.ceil(width / wide) for deep, wide in _BRAM18_SHAPES) / 2
        )
    return Resources(lut=round(width * (0.7 if depth <= 32 else 1.7 * depth / 64)), ff=width)


def rom(width: int, depth: int, in_bram: bool) -> Resources:
    if in_bram:
        return ram(width, depth, in_bram)
    return Resources(lut=round(width * 1.2 * math.ceil(depth / 64)) if depth > 1 else 0, ff=width)


def fifo(width: int, depth: int) -> Resources:
    return ram(width, depth, depth > 64) + logic(_QUEUE_LUTS) if depth else Resources()


def window(width: int, depth: int, rows: int, in_bram: bool) -> Resources:
    ring = ram(width, depth, in_bram)
    return logic(_WINDOW_LUTS + rows * (width + 10)) + Resources(rows * ring.lut, rows * ring.ff, 0, rows * ring.bram36)


def products(inputs: int, filters: int, on_dsps: int, in_a_dsp: int, input_bits: int, weight_bits: int) -> Resources:
    if weight_bits == 1:
        return logic(inputs * filters * (2 * input_bits + 1))
    in_luts = math.ceil(weight_bits / 2) * (2 * input_bits + 7)
    luts = on_dsps * (input_bits + weight_bits + 1) + (filters - on_dsps) * in_luts + 2 * input_bits
    return logic(inputs * luts, inputs * math.ceil(on_dsps / in_a_dsp))


def sums(lanes: int, bits: int) -> Resources:
    return logic(_QUEUE_LUTS + 3 * lanes * bits)


def scaling(lanes: int, sum_bits: int, channels: int, has_plus: bool) -> Resources:
    dsps = lanes * (1 + (sum_bits > 25) + has_plus)
    return logic(_QUEUE_LUTS + lanes * _SCALING_LUTS, dsps) + rom(lanes * _SCALE_BITS, channels // lanes, False)
