"""A described network as an ONNX graph, in float or with quantised convolutions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from lowhawk.networks.numbers import activation_steps, quantise_weights
from lowhawk.runtime.architecture import INPUT, Conv, Network, Prior, Upsample, Vote
from lowhawk.runtime.model_file import Weights


def build_graph(network: Network, weights: Weights, *, quantised: bool = False) -> onnx.GraphProto:
    """The graph from a (1, height, width, 3) uint8 `picture` to its last layer's `output`, with a batch of 1.

    A quantised graph is in the quantise-dequantise form, which every runtime reads.
    """
    steps = activation_steps(network) if quantised else {}
    graph = _Builder(network, weights, steps)
    for layer in network.layers:
        match layer:
            case Conv():
                result = graph.conv(layer)
            case Upsample():
                result = graph.upsample(layer)
            case Prior():
                result = graph.add("Add", graph.values[layer.source], weights[f"{layer.name}.map"][None])
            case Vote():
                result = graph.vote(layer)
        if layer.name in steps:
            result = graph.rounded(result, steps[layer.name])
        graph.values[layer.name] = result
    if network.channels_last:
        graph.add("Transpose", result, perm=[0, 2, 3, 1])
    graph.nodes[-1].output[0] = "output"
    picture = helper.make_tensor_value_info("picture", TensorProto.UINT8, (1, network.height, network.width, 3))
    channels, *sides = network.output
    shape = (1, *sides, channels) if network.channels_last else (1, channels, *sides)
    output = helper.make_tensor_value_info("output", TensorProto.FLOAT, shape)
    return helper.make_graph(graph.nodes, "network", [picture], [output], graph.constants)


class _Builder:
    def __init__(self, network: Network, weights: Weights, steps: Mapping[str, float]) -> None:
        self._network, self._weights, self._steps = network, weights, steps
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

    def rounded(self, value: str, step: float) -> str:
        grid = np.float32(step), np.uint8(0)
        return self.add("DequantizeLinear", self.add("QuantizeLinear", value, *grid), *grid)

    def conv(self, layer: Conv) -> str:
        filters, bias = self._weights[f"{layer.name}.weight"], self._weights[f"{layer.name}.bias"]
        strides = [layer.stride] * 2
        if layer.source != INPUT:
            source = self.values[layer.source]
        elif layer.kernel == layer.stride and layer.padding == 0:
            # Runtimes are slow on 3 channels. A patch's row of pixels is contiguous, so read it as channels.
            source, strides = self._picture(layer.stride), [layer.stride, 1]
            filters = filters.transpose(0, 3, 1, 2).reshape(layer.channels, -1, layer.kernel, 1)
        else:
            source = self._picture(1)
        operands: tuple[Any, Any] = filters, bias
        if layer.source in self._steps and layer.weight_bits:
            integers, steps = quantise_weights(filters, layer.weight_bits)
            bias_steps = steps * np.float32(self._steps[layer.source])
            whole_bias = np.rint(bias / bias_steps).clip(-(2**30), 2**30).astype(np.int32)
            operands = (
                self.add("DequantizeLinear", integers, steps, np.zeros(layer.channels, np.int8), axis=0),
                self.add("DequantizeLinear", whole_bias, bias_steps, axis=0),
            )
        result = self.add("Conv", source, *operands, strides=strides, pads=[layer.padding] * 4, group=layer.groups)
        if layer.plus:
            result = self.add("Add", result, self.values[layer.plus])
        if layer.name in self._steps and layer.output_bits == 8:
            return self.add("Relu", result)  # Rounding to 8 bits stops at the ceiling by itself.
        return self.add("Clip", result, np.float32(0), np.float32(layer.ceiling)) if layer.ceiling else result

    def _picture(self, pixels_across: int) -> str:
        """The input from 0 to 1, with each run of `pixels_across` pixels as the channels of one position."""
        shape = np.array([1, self._network.height, -1, 3 * pixels_across], np.int64)
        # In the other order, OpenVINO converts the picture to float and runs the first layer in float.
        scaled = self.add("DequantizeLinear", self.add("Reshape", "picture", shape), np.float32(1 / 255), np.uint8(0))
        return self.add("Transpose", scaled, perm=[0, 3, 1, 2])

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
        positions = self.add("Add", offsets, centres.reshape(1, count, 1, -1))
        votes = self.add("Mul", positions, self.add("Softmax", logits, axis=3))
        return self.add("ReduceSum", votes, np.array([3], np.int64))
