"""One of lowhawk's networks in other numbers than its file's, for devices that are faster with those."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowhawk.runtime.onnx_schema import ELEMENTS, Model, keep_only

_FLOAT, _INT8, _INT32, _HALF = 1, 3, 6, 10
_WHOLE_ATTRIBUTE = 2


class _Graph:
    def __init__(self, network: bytes) -> None:
        self._model = Model.FromString(network)
        self.graph, self.nodes = self._model.graph, self._model.graph.node
        self.stored = {tensor.name: tensor for tensor in self.graph.initializer}
        self._spent: set[bytes] = set()

    def value(self, name: bytes) -> NDArray[np.float32]:
        tensor = self.stored[name]
        return np.frombuffer(tensor.raw_data, ELEMENTS[tensor.data_type]).astype(np.float32).reshape(tensor.dims)

    def constant(self, name: bytes, array: Any, kind: int = _FLOAT) -> bytes:
        array = np.asarray(array).astype(ELEMENTS[kind])
        self.graph.initializer.add(name=name, dims=array.shape, data_type=kind, raw_data=array.tobytes())
        return name

    def retype(self, name: bytes, kind: int) -> None:
        tensor = self.stored[name]
        tensor.raw_data, tensor.data_type = self.value(name).astype(ELEMENTS[kind]).tobytes(), kind

    def fold(self, node: Any) -> None:
        """Put real numbers in place of a node that dequantises stored ones."""
        self.constant(node.output[0], (self.value(node.input[0]).T * self.value(node.input[1])).T)
        self._spent.add(node.name)

    def insert(self, at: int, op: bytes, inputs: list[bytes], output: bytes) -> Any:
        node = self.nodes.add(name=output + b"." + op, op_type=op, input=inputs, output=[output])
        self.nodes.insert(at, node)
        del self.nodes[-1]
        return self.nodes[at]

    def cast(self, at: int, source: bytes, output: bytes, kind: int) -> None:
        self.insert(at, b"Cast", [source], output).attribute.add(name=b"to", i=kind, type=_WHOLE_ATTRIBUTE)

    def content(self) -> bytes:
        keep_only(self.nodes, lambda name: name not in self._spent)
        keep_only(self.graph.initializer, {name for node in self.nodes for name in node.input}.__contains__)
        content: bytes = self._model.SerializeToString()
        return content


def in_float(network: bytes) -> bytes:
    """The same weights as real numbers. Activations keep their range, and are no longer rounded."""
    graph, clipped = _Graph(network), set()
    for node in graph.nodes:
        if node.op_type == b"QuantizeLinear":
            step, zero = graph.value(node.input[1]), graph.value(node.input[2])
            limits = (graph.constant(node.name + b".end%d" % end, (end - zero) * step) for end in (0, 255))
            node.op_type, node.input[1:] = b"Clip", list(limits)
            clipped.add(node.output[0])
        elif node.op_type == b"DequantizeLinear" and node.input[0] in clipped:
            node.op_type, node.input[1:] = b"Identity", []
        elif node.op_type == b"DequantizeLinear" and node.input[0] in graph.stored:
            graph.fold(node)
        elif node.op_type == b"Cast":
            node.op_type = b"Identity"
            del node.attribute[:]
    for name in (name for name, tensor in graph.stored.items() if tensor.data_type == _HALF):
        graph.retype(name, _FLOAT)
    return graph.content()


def in_signed_int8(network: bytes) -> bytes:
    """As TensorRT takes integers: signed about zero, with float biases. So a ReLU's output keeps 7 of its 8 bits."""
    graph = _Graph(network)
    rounded: dict[bytes, list[bytes]] = {}
    biases = {name for name, tensor in graph.stored.items() if tensor.data_type == _INT32}
    for node in graph.nodes:
        if node.op_type == b"QuantizeLinear":
            step = graph.value(node.input[1]) * (1 if graph.value(node.input[2]) else 255 / 127)
            scale = [graph.constant(node.name + b".step", step), graph.constant(node.name + b".zero", 0, _INT8)]
            node.input[1:] = rounded[node.output[0]] = scale
        elif node.op_type == b"DequantizeLinear" and node.input[0] in rounded:
            node.input[1:] = rounded[node.input[0]]
        elif node.input[0] in biases:
            graph.fold(node)
    return graph.content()


def with_cast_input(network: bytes) -> bytes:
    """TensorRT can do nothing with unsigned bytes but cast them."""
    graph = _Graph(network)
    picture = graph.graph.input[0].name
    shaped = {node.output[0] for node in graph.nodes if node.input[0] == picture}
    for node in graph.nodes:
        if node.input[0] == picture:
            node.input[0] += b".real"
        elif node.input[0] in shaped:
            node.op_type, node.input[2:] = b"Mul", []
    graph.cast(0, picture, picture + b".real", _FLOAT)
    return graph.content()


def in_half(network: bytes) -> bytes:
    """Of a float network whose input is cast. Its output stays float."""
    graph = _Graph(network)
    scales = {node.input[2] for node in graph.nodes if node.op_type == b"Resize"}
    for name in (name for name, tensor in graph.stored.items() if tensor.data_type == _FLOAT and name not in scales):
        graph.retype(name, _HALF)
    graph.nodes[0].attribute[0].i, output = _HALF, graph.graph.output[0].name
    graph.nodes[-1].output[0] = output + b".half"
    graph.cast(len(graph.nodes), output + b".half", output, _FLOAT)
    return graph.content()
