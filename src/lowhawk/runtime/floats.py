"""One of lowhawk's int8 or float16 networks in float, for machines where that is faster."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lowhawk.runtime.onnx_schema import ELEMENTS, Model, keep_only

_FLOAT, _HALF = 1, 10


def in_float(network: bytes) -> bytes:
    """The same weights as real numbers. Activations keep their range, and are no longer rounded."""
    model = Model.FromString(network)
    graph, clipped, spent = model.graph, set(), set()
    stored = {tensor.name: tensor for tensor in graph.initializer}

    def value(name: bytes) -> NDArray[np.float32]:
        tensor = stored[name]
        return np.frombuffer(tensor.raw_data, ELEMENTS[tensor.data_type]).astype(np.float32).reshape(tensor.dims)

    def constant(name: bytes, array: np.ndarray) -> bytes:
        graph.initializer.add(name=name, dims=array.shape, data_type=_FLOAT, raw_data=array.astype("<f4").tobytes())
        return name

    for node in graph.node:
        if node.op_type == b"QuantizeLinear":
            step, zero = value(node.input[1]), value(node.input[2])
            limits = (constant(node.name + b".end%d" % end, (end - zero) * step) for end in (0, 255))
            node.op_type, node.input[1:] = b"Clip", list(limits)
            clipped.add(node.output[0])
        elif node.op_type == b"DequantizeLinear" and node.input[0] in clipped:
            node.op_type, node.input[1:] = b"Identity", []
        elif node.op_type == b"DequantizeLinear" and node.input[0] in stored:
            constant(node.output[0], (value(node.input[0]).T * value(node.input[1])).T)
            spent.add(node.name)
        elif node.op_type == b"Cast":
            node.op_type = b"Identity"
            del node.attribute[:]
    for name, tensor in stored.items():
        if tensor.data_type == _HALF:
            tensor.raw_data, tensor.data_type = value(name).astype("<f4").tobytes(), _FLOAT
    used = {name for node in graph.node if node.name not in spent for name in node.input}
    keep_only(graph.node, lambda name: name not in spent)
    keep_only(graph.initializer, used.__contains__)
    converted: bytes = model.SerializeToString()
    return converted
