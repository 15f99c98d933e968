"""From a model file to its integer network, or to the reason why it has none."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from lowhawk.errors import LowhawkError
from lowhawk.fpga.integer import FRACTION_BITS, IntegerNetwork, Integers, Scales, Span, Step
from lowhawk.fpga.interface import BEAT_VALUES, GUESS_VALUES, HEAD_LOW, HEAD_STEP
from lowhawk.networks.numbers import Grid, activation_grids, largest, quantise_weights
from lowhawk.runtime.architecture import (
    INPUT,
    Anchored,
    Conv,
    Design,
    FindZoom,
    Flatten,
    Network,
    Pool,
    Prior,
    Shape,
    Vote,
)
from lowhawk.runtime.model_file import Weights

MOST_BITS = 8
_MULTIPLIER_BITS = 17
"""The widest unsigned number that a DSP's narrow port takes."""
_LONGEST_SHIFT = 22
_RETRAIN = "Train one with --recipe aerial-fpga, or see docs/fpga.md#which-models for what a recipe may have."


def check_design(design: Design, origin: object) -> None:
    """Refuse one that the accelerator can't run."""
    for network in design.networks.values():
        for conv in network.convs:
            if cause := _obstacle(conv, network, design.precision):
                raise LowhawkError(f"{origin}: the layer {cause} {_RETRAIN}")


def _obstacle(conv: Conv, network: Network, precision: str) -> str | None:
    if not conv.weight_bits or (conv.ceiling and not conv.output_bits):
        return f"{conv.name} is in {precision}, and the accelerator works in integers."
    if (bits := max(conv.weight_bits, conv.output_bits or 0)) > MOST_BITS:
        return f"{conv.name} has {bits} bits, and the limit is {MOST_BITS}."
    if conv.groups > 1 and not conv.groups == conv.channels == network.shapes()[conv.source].channels:
        return f"{conv.name} has {conv.groups} groups, but is not depthwise."
    if 2 * conv.padding >= conv.kernel:
        return f"{conv.name} pads by {conv.padding}, which is half of its kernel or more."
    if mixed := [name for name in conv.sources if name not in activation_grids(network)]:
        return f"{mixed[0]} joins maps of different bit widths. Give its sources the same bits."
    return None


def picks(design: Design, name: str) -> bool:
    """Whether only the best guess of this network is ever needed, so that the chip can pick it."""
    return design.candidates == 1 and name == "finder" if isinstance(design, FindZoom) else isinstance(design, Anchored)


def ends_of(network: Network) -> tuple[str, ...]:
    """The last layer of each of its grids."""
    return last.sources if isinstance(last := network.layers[-1], Flatten) else (last.name,)


def lower(design: Design, weights: Mapping[str, Weights]) -> list[IntegerNetwork]:
    """Each network of a design that has passed `check_design`."""
    return [_lowered(design, name, weights[name]) for name in design.networks]


def _lowered(design: Design, own_name: str, weights: Weights) -> IntegerNetwork:
    network, is_picking = design.networks[own_name], picks(design, own_name)
    shapes, grids, layers = network.shapes(), activation_grids(network), {own.name: own for own in network.layers}
    steps = {INPUT: Step(Pool(INPUT, INPUT), shapes[INPUT], _span(grids[INPUT]))}
    for name, layer in layers.items():
        if isinstance(layer, Conv):
            own = weights[f"{name}.weight"], weights[f"{name}.bias"]
            if name not in grids:
                own = _head_rows(own[0], is_picking), _head_rows(own[1], is_picking)
            steps[name] = _convolution(layer, Shape(len(own[1]), *shapes[name][1:]), grids, *own)
        elif not isinstance(layer, Prior | Flatten | Vote):
            steps[name] = Step(layer, shapes[name], _span(grids[name]))
    heads, priors = [], []
    for name in ends_of(network):
        added = weights.get(f"{name}.map", np.zeros(shapes[name]))
        logits = added[: len(added) // GUESS_VALUES].transpose(1, 2, 0).ravel()
        heads.append(name if name in steps else layers[name].source)
        priors.append(np.rint(logits / HEAD_STEP).astype(np.int64))
    # A zoom network looks at each candidate, and may look at the winner again.
    runs = design.candidates + 1 if isinstance(design, FindZoom) and own_name == "zoom" else 1
    return IntegerNetwork(own_name, runs, steps, tuple(heads), tuple(priors) if is_picking else None)


def _span(grid: Grid) -> Span:
    return Span(-largest(grid.bits), largest(grid.bits)) if grid.signed else Span(0, 2**grid.bits - 1)


def _head_rows(rows: np.ndarray, is_picking: bool) -> np.ndarray:
    """A head's filters in the order in which they stream: a guess at a time, or filled out to whole beats."""
    if is_picking:
        return rows.reshape(GUESS_VALUES, -1, *rows.shape[1:]).swapaxes(0, 1).reshape(rows.shape)
    return np.concatenate((rows, np.zeros((-len(rows) % BEAT_VALUES, *rows.shape[1:]), rows.dtype)))


def _convolution(layer: Conv, shape: Shape, grids: Mapping[str, Grid], filters: np.ndarray, bias: np.ndarray) -> Step:
    assert layer.weight_bits
    grid = grids.get(layer.name)
    step, span = (grid.step, _span(grid)) if grid else (HEAD_STEP, Span(HEAD_LOW, -HEAD_LOW - 1))
    integers, weight_steps = quantise_weights(filters, layer.weight_bits)
    ratios = weight_steps.astype(np.float64) * grids[layer.source].step / step
    bits = _MULTIPLIER_BITS - math.frexp(1.0001 * ratios.max())[1]
    shift = min(max(bits - FRACTION_BITS, 0), _LONGEST_SHIFT)

    def fixed(values: np.ndarray) -> Integers:
        return np.asarray(np.rint(values * 2.0 ** (shift + FRACTION_BITS)), np.int64)

    plus = round(grids[layer.plus].step / step * 2**FRACTION_BITS) if layer.plus else 0
    scales = Scales(fixed(ratios), fixed(bias.astype(np.float64) / step + 0.5), shift, plus)
    return Step(layer, shape, span, integers.astype(np.int64).transpose(0, 2, 3, 1), scales)
