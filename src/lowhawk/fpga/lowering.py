"""From a model file to its integer network, or to the reason why it has none."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from lowhawk.errors import LowhawkError
from lowhawk.fpga.integer import FRACTION_BITS, IntegerNetwork, Integers, Scales, Span, Step
from lowhawk.fpga.interface import BEAT_VALUES, GUESS_VALUES, HEAD_LOW, HEAD_STEP
from lowhawk.networks.numbers import Grid, activation_grids, largest, quantise_weights
from lowhawk.runtime.architecture import INPUT, Anchored, Conv, Dense, Design, Flatten, Pool, Prior, Shape, Vote
from lowhawk.runtime.model_file import Weights

MOST_BITS = 8
_MULTIPLIER_BITS = 17
"""The widest unsigned number that a DSP's narrow port takes."""
_LONGEST_SHIFT = 22
_RETRAIN = "Train one with --recipe aerial-fpga, or see docs/fpga.md#which-models for what a recipe may have."


def check_design(design: Design, origin: object) -> Anchored | Dense:
    """The design, if the accelerator can run it."""

    def refuse(cause: str) -> LowhawkError:
        return LowhawkError(f"{origin}: {cause} {_RETRAIN}")

    for name, network in design.networks.items():
        if votes := [layer.name for layer in network.layers if isinstance(layer, Vote)]:
            raise refuse(
                f"the layer {votes[0]} of its {name} network is a softmax over a crop of the frame, which the "
                "accelerator can't do. The bundled aerial-fpga finds one target in a single pass."
            )
    assert isinstance(design, Anchored | Dense)
    shapes, grids = design.network.shapes(), activation_grids(design.network)
    for conv in design.network.convs:
        if not conv.weight_bits or (conv.ceiling and not conv.output_bits):
            raise refuse(f"the layer {conv.name} is in {design.precision}, and the accelerator works in integers.")
        if (bits := max(conv.weight_bits, conv.output_bits or 0)) > MOST_BITS:
            raise refuse(f"the layer {conv.name} has {bits} bits, and the limit is {MOST_BITS}.")
        if conv.groups > 1 and not conv.groups == conv.channels == shapes[conv.source].channels:
            raise refuse(f"the layer {conv.name} has {conv.groups} groups, but is not depthwise.")
        if 2 * conv.padding >= conv.kernel:
            raise refuse(f"the layer {conv.name} pads by {conv.padding}, which is half of its kernel or more.")
        if mixed := [name for name in conv.sources if name not in grids]:
            raise refuse(f"the layer {mixed[0]} joins maps of different bit widths. Give its sources the same bits.")
    return design


def lower(design: Anchored | Dense, weights: Weights) -> IntegerNetwork:
    """For a design that has passed `check_design`."""
    network = design.network
    shapes, grids, layers = network.shapes(), activation_grids(network), {own.name: own for own in network.layers}
    steps = {INPUT: Step(Pool(INPUT, INPUT), shapes[INPUT], _span(grids[INPUT]))}
    for name, layer in layers.items():
        if isinstance(layer, Conv):
            own = weights[f"{name}.weight"], weights[f"{name}.bias"]
            if name not in grids:
                own = _head_rows(own[0], design), _head_rows(own[1], design)
            steps[name] = _convolution(layer, Shape(len(own[1]), *shapes[name][1:]), grids, *own)
        elif not isinstance(layer, Prior | Flatten):
            steps[name] = Step(layer, shapes[name], _span(grids[name]))
    if isinstance(design, Dense):
        return IntegerNetwork(steps, (network.layers[-1].name,), None)
    heads, priors = [], []
    for name in network.layers[-1].sources:
        added = weights.get(f"{name}.map", np.zeros(shapes[name]))
        logits = added[: len(added) // GUESS_VALUES].transpose(1, 2, 0).ravel()
        heads.append(name if name in steps else layers[name].source)
        priors.append(np.rint(logits / HEAD_STEP).astype(np.int64))
    return IntegerNetwork(steps, tuple(heads), tuple(priors))


def _span(grid: Grid) -> Span:
    return Span(-largest(grid.bits), largest(grid.bits)) if grid.signed else Span(0, 2**grid.bits - 1)


def _head_rows(rows: np.ndarray, design: Anchored | Dense) -> np.ndarray:
    """A head's filters in the order in which they stream: a guess at a time, or filled out to whole beats."""
    if isinstance(design, Anchored):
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
