"""A described network as an ONNX graph, in plain float or in its own number formats."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from lowhawk.networks.numbers import Grid, activation_grids, largest, quantise_weights
from lowhawk.runtime.architecture import INPUT, Conv, Flatten, Fold, Join, Network, Pool, Prior, Upsample, Vote
from lowhawk.runtime.model_file import Weights

_SAFE_BITS = 15
"""Two products of a weight and an input that have this many bits between them still fit a 16-bit sum."""


def build_graph(network: Network, weights: Weights, *, quantised: bool = False) -> onnx.GraphProto:
    """The graph from a (1, height, width, 3) uint8 `picture` to its last layer's `output`, with a batch of 1.

    `quantised` asks for the network's own number formats. Integers of up to 8 bits are in the quantise-dequantise
    form, which every runtime reads. Wider ones are floats on their grid.
    """
    graph = _Builder(network, weights, quantised)
    for layer in network.layers:
        sources = [graph.values.get(name, "") for name in layer.sources]
        match layer:
            case Conv():
                result = graph.conv(layer)
            case Pool():
                result = graph.add("MaxPool", *sources, kernel_shape=[2, 2], strides=[2, 2])
            case Fold():
                result = graph.add("SpaceToDepth", *sources, blocksize=2)
            case Join():
                result = graph.add("Concat", *sources, axis=1)
            case Flatten():
                rows = [graph.add("Reshape", source, np.array([1, 5, 1, -1], np.int64)) for source in sources]
                result = graph.add("Concat", *rows, axis=3) if layer.others else rows[0]
            case Upsample():
                result = graph.upsample(layer)
            case Prior():
                result = graph.add("Add", *sources, graph.real(weights[f"{layer.name}.map"][None]))
            case Vote():
                result = graph.vote(layer)
        if (grid := graph.grids.get(layer.name)) and grid.bits <= 8:
            result = graph.rounded(result, grid)
        graph.values[layer.name] = result
    if graph.is_half:
        result = graph.add("Cast", result, to=TensorProto.FLOAT)
    if network.channels_last:
        graph.add("Transpose", result, perm=[0, 2, 3, 1])
    graph.nodes[-1].output[0] = "output"
    picture = helper.make_tensor_value_info("picture", TensorProto.UINT8, (1, network.height, network.width, 3))
    channels, *sides = network.output
    shape = (1, *sides, channels) if network.channels_last else (1, channels, *sides)
    output = helper.make_tensor_value_info("output", TensorProto.FLOAT, shape)
    return helper.make_graph(graph.nodes, "network", [picture], [output], graph.constants)


class _Builder:
    def __init__(self, network: Network, weights: Weights, quantised: bool) -> None:
        self._network, self._weights, self._is_quantised = network, weights, quantised
        self.grids, self.is_half = activation_grids(network) if quantised else {}, quantised and network.half
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.values: dict[str, str] = {}

    def add(self, op: str, *inputs: str | NDArray[Any] | np.generic, **attributes: Any) -> str:
        """Append a node, and return its output's name. Inputs that are arrays become constants."""
        name, names = f"{op}{len(self.nodes)}", []
        for index, value in enumerate(inputs):
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), f"{name}.{index}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def real(self, values: Any) -> NDArray[Any]:
        return np.asarray(values, np.float16 if self.is_half else np.float32)

    def rounded(self, value: str, grid: Grid) -> str:
        scale = np.float32(grid.step), np.uint8(128 * grid.signed)
        return self.add("DequantizeLinear", self.add("QuantizeLinear", value, *scale), *scale)

    def conv(self, layer: Conv) -> str:
        filters, bias = self._weights[f"{layer.name}.weight"], self._weights[f"{layer.name}.bias"]
        strides = [layer.stride] * 2
        if layer.source != INPUT:
            source = self.values[layer.source]
        elif layer.is_patch:
            # Runtimes are slow on 3 channels. A patch's row of pixels is contiguous, so read it as channels.
            source, strides = self._picture(layer.stride), [layer.stride, 1]
            filters = filters.transpose(0, 3, 1, 2).reshape(layer.channels, -1, layer.kernel, 1)
        else:
            source = self._picture(1)
        given, bits = self.grids.get(layer.source), layer.weight_bits if self._is_quantised else None
        operands: tuple[Any, Any] = self.real(filters), self.real(bias)
        is_integer = bool(given and bits and max(given.bits, bits) <= 8 and given.bits + bits <= _SAFE_BITS)
        if given and bits and is_integer:
            operands = self._integers(filters, bias, bits, given.step)
        elif bits:
            integers, steps = quantise_weights(filters, bits)
            operands = integers * steps[:, None, None, None], bias
        result = self.add("Conv", source, *operands, strides=strides, pads=[layer.padding] * 4, group=layer.groups)
        if layer.plus:
            result = self.add("Add", result, self.values[layer.plus])
        if (grid := self.grids.get(layer.name)) and is_integer and grid.bits == 8:
            return result if layer.signed else self.add("Relu", result)  # Rounding to 8 bits stops at the ceiling.
        if layer.ceiling:
            result = self.add("Clip", result, self.real(-layer.ceiling * layer.signed), self.real(layer.ceiling))
        # This also keeps a runtime from quantising, in a way of its own, a float layer between two integer ones.
        if grid and (grid.bits > 8 or not is_integer):
            whole = self.add("Round", self.add("Mul", result, self.real(1 / grid.step)))
            result = self.add("Mul", whole, self.real(grid.step))
        return result

    def _integers(self, filters: NDArray[Any], bias: NDArray[Any], bits: int, input_step: float) -> tuple[str, str]:
        integers, steps = quantise_weights(filters, bits)
        # A bias is a whole number of the products' steps. Narrow weights are spread over 7 bits, to keep those fine.
        spread = max(1, largest(7) // largest(bits))
        integers, steps = integers * spread, steps / np.float32(spread)
        bias_steps = steps * np.float32(input_step)
        whole_bias = np.rint(bias / bias_steps).clip(-(2**30), 2**30).astype(np.int32)
        return (
            self.add("DequantizeLinear", integers.astype(np.int8), steps, np.zeros(len(steps), np.int8), axis=0),
            self.add("DequantizeLinear", whole_bias, bias_steps, axis=0),
        )

    def _picture(self, pixels_across: int) -> str:
        """The input from 0 to 1, with each run of `pixels_across` pixels as the channels of one position."""
        shape = np.array([1, self._network.height, -1, 3 * pixels_across], np.int64)
        # In the other order, OpenVINO converts the picture to float and runs the first layer in float.
        scaled = self.add("DequantizeLinear", self.add("Reshape", "picture", shape), np.float32(1 / 255), np.uint8(0))
        planes = self.add("Transpose", scaled, perm=[0, 3, 1, 2])
        return self.add("Cast", planes, to=TensorProto.FLOAT16) if self.is_half else planes

    def upsample(self, layer: Upsample) -> str:
        scales = np.array([1, 1, layer.factor, layer.factor], np.float32)
        modes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.add("Resize", self.values[layer.source], "", scales, **modes)

    def vote(self, layer: Vote) -> str:
        centres = self._weights[f"{layer.name}.map"]
        count = len(centres)
        maps = self.add("Reshape", self.values[layer.source], np.array([1, 2 * count, 1, -1], np.int64))
        offsets, logits = (
            self.add("Slice", maps, *(np.array([value], np.int64) for value in (start, start + count, 1)))
            for start in (0, count)
        )
        positions = self.add("Add", offsets, self.real(centres.reshape(1, count, 1, -1)))
        votes = self.add("Mul", positions, self.add("Softmax", logits, axis=3))
        return self.add("ReduceSum", votes, np.array([3], np.int64))
