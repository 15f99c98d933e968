"""One of lowhawk's int8 networks in float, for machines where that is faster."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lowhawk.runtime.onnx_schema import Model

_FLOAT = 1
_TYPES = {_FLOAT: "<f4", 2: "u1", 3: "i1", 6: "<i4"}  # By onnx.proto's numbers.


def in_float(network: bytes) -> bytes:
    """The same weights as real numbers. Activations keep their range, and are no longer rounded."""
    model = Model.FromString(network)
    graph, clipped, spent = model.graph, set(), set()
    stored = {tensor.name: tensor for tensor in graph.initializer}

    def value(name: bytes) -> NDArray[np.float32]:
        tensor = stored[name]
        return np.frombuffer(tensor.raw_data, _TYPES[tensor.data_type]).astype(np.float32).reshape(tensor.dims)

    def constant(name: bytes, array: np.ndarray) -> bytes:
        graph.initializer.add(name=name, dims=array.shape, data_type=_FLOAT, raw_data=array.astype("<f4").tobytes())
        return name

    for node in graph.node:
        if node.op_type == b"QuantizeLinear":
            limits = (constant(node.name + b".%d" % end, end * value(node.input[1])) for end in (0, 255))
            node.op_type, node.input[1:] = b"Clip", list(limits)
            clipped.add(node.output[0])
        elif node.op_type == b"DequantizeLinear" and node.input[0] in clipped:
            node.op_type, node.input[1:] = b"Identity", []
        elif node.op_type == b"DequantizeLinear" and node.input[0] in stored:
            constant(node.output[0], (value(node.input[0]).T * value(node.input[1])).T)
            spent.add(node.name)
    used = {name for node in graph.node if node.name not in spent for name in node.input}
    for items, is_dropped in ((graph.node, spent.__contains__), (graph.initializer, lambda name: name not in used)):
        for index in reversed(range(len(items))):
            if is_dropped(items[index].name):
                del items[index]
    converted: bytes = model.SerializeToString()
    return converted
