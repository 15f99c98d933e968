"""Weights and scales as the circuits hold them: unsigned, with what that adds taken out of the bias."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowhawk.fpga.integer import FRACTION_BITS, IntegerNetwork, Integers, Scales, Step
from lowhawk.runtime.architecture import Conv


class Coded(NamedTuple):
    """A convolution for inputs and outputs that count from their lowest.

    Attributes:
        sum_bits: Enough for any of its sums, with a sign.
    """

    weights: Integers
    scales: Scales
    sum_bits: int


def coded(network: IntegerNetwork, step: Step, weight_bits: int) -> Coded:
    """A weight of one bit is 1 for +1 and 0 for -1. Wider ones are stored with half of their range added."""
    layer, filters, scales = step.layer, step.filters, step.scales
    assert isinstance(layer, Conv)
    assert filters is not None
    assert scales
    given, rows = network.steps[layer.source].span, filters.reshape(len(filters), -1)
    full, extra = (1 << given.bits) - 1, -given.low * rows.sum(1)
    if weight_bits == 1:  # XNOR with -1 gives `full - x`, where the product is -x.
        weights, extra, reach = (filters + 1) // 2, extra + full * (rows < 0).sum(1), rows.shape[1]
    else:
        weights = filters + (1 << weight_bits - 1)
        reach = max(rows.clip(0).sum(1).max(), -rows.clip(None, 0).sum(1).min())
    plus = network.steps[layer.plus].span.low * scales.plus_multiplier if layer.plus else 0
    biases = scales.biases - extra * scales.multipliers + (plus - (step.span.low << FRACTION_BITS) << scales.shift)
    return Coded(weights, replace(scales, biases=biases), int(reach * full).bit_length() + 1)


def signed_bits(values: Integers) -> int:
    return int(max(values.max(), -values.min() - 1, 0)).bit_length() + 1


def packed(fields: Integers, bits: int) -> list[int]:
    """Each row of (words, fields) as one number, with its first field lowest. Negatives are in two's complement."""
    flags = (fields[..., None] >> np.arange(bits) & 1).astype(np.uint8).reshape(len(fields), -1)
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(flags, 1, bitorder="little")]


def unpacked(words: NDArray[np.uint8], lanes: int, bits: int) -> Integers:
    """The (words, lanes) unsigned fields of (words, bytes)."""
    flags = np.unpackbits(words, 1, lanes * bits, bitorder="little").reshape(len(words), lanes, bits)
    fields: Integers = (flags @ 2.0 ** np.arange(bits, dtype=np.float32)).astype(np.int64)
    return fields


def products_in_a_dsp(input_bits: int, weight_bits: int, dsp_bits: int) -> int:
    """Several filters' weights share the wide port, far enough apart for their products not to meet."""
    return (dsp_bits - weight_bits) // (input_bits + weight_bits) + 1
