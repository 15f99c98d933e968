"""Running a network's last layers on another device than the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lowhawk.errors import LowhawkError
from lowhawk.runtime.backends import check_backend, installed_backends
from lowhawk.runtime.onnx_schema import ELEMENTS, Model, keep_only
from lowhawk.runtime.opening import Opened
from lowhawk.runtime.runners import Array, Runner, blank_input


def check_tail(model: Opened, backend: str | None, layers: int | None) -> int:
    """How many convolutions `backend` gets. Just one map may pass from one device to the other."""
    if backend is None:
        if layers is not None:
            raise LowhawkError("--tail-layers has no meaning without --tail. Give that too.")
        return 0
    if not model.card:
        raise LowhawkError(f"{model.origin}: runs as its maker exported it. Leave out --tail.")
    check_backend(backend, installed_backends())
    network, graph = model.card.design.main, Model.FromString(next(iter(model.networks.values()))).graph
    choices = [count for count in range(1, len(network.convs)) if len(_cut(graph, count)[1]) == 1]
    if layers is None:
        return min(choices, key=lambda count: (count < network.tail, count))
    if layers not in choices:
        raise LowhawkError(
            f"{model.origin}: can't be cut before its last {layers} layers, as just one map must pass the cut. "
            f"For --tail-layers, choose from: {', '.join(map(str, choices))}."
        )
    return layers


class SplitRunner:
    """Runs the last `layers` convolutions, and all that follows them, on a second back end."""

    def __init__(
        self, network: bytes, layers: int, first: str, second: str, start: Callable[[str, bytes], Runner]
    ) -> None:
        body, tail = Model.FromString(network), Model.FromString(network)
        late, (passed,) = _cut(body.graph, layers)
        _keep(body.graph, {node.name for node in body.graph.node} - late)
        _keep(tail.graph, late)
        del body.graph.output[:], tail.graph.input[:]
        body.graph.output.add(name=passed)
        self._body = start(first, body.SerializeToString())
        self.input = self._body.input
        self._passed = np.array(self._body(blank_input(self._body))[0])
        kind = tail.graph.input.add(name=passed).type.tensor_type
        kind.elem_type = next(number for number, dtype in ELEMENTS.items() if self._passed.dtype == dtype)
        for side in self._passed.shape:
            kind.shape.dim.add(dim_value=side)
        self._tail = start(second, tail.SerializeToString())

    def __call__(self, batch: Array) -> Sequence[Array]:
        self._passed[:] = self._body(batch)[0]
        return self._tail(self._passed)


def _cut(graph: Any, layers: int) -> tuple[set[bytes], set[bytes]]:
    """The names of the nodes after the cut, and of the maps that pass it. Integers pass as integers."""
    nodes = list(graph.node)
    first = [at for at, node in enumerate(nodes) if node.op_type == b"Conv"][-layers]
    read = {name for node in nodes[first:] for name in node.input}
    late = nodes[first:] + [
        node for node in nodes[:first] if node.op_type in (b"DequantizeLinear", b"Identity") and node.output[0] in read
    ]
    known = {b"", *(tensor.name for tensor in graph.initializer), *(node.output[0] for node in late)}
    return {node.name for node in late}, {name for node in late for name in node.input} - known


def _keep(graph: Any, names: set[bytes]) -> None:
    read = {name for node in graph.node if node.name in names for name in node.input}
    keep_only(graph.node, names.__contains__)
    keep_only(graph.initializer, read.__contains__)
