"""CUDA graphs. Launching a small network's kernels one by one takes longer than running them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

Output = TypeVar("Output")


class Replayed(Generic[Output]):
    """Calls `work` as it is for a new set of shapes, and replays its kernels from the second time on.

    So `work` may only queue kernels, and what it gives is the caller's until the next call. The tensors
    of that second call become the graph's own, and later ones are copied into them.
    """

    def __init__(self, work: Callable[..., Output]) -> None:
        self._work = work
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, Sequence[Tensor], Output] | None] = {}

    def __call__(self, *inputs: Tensor) -> Output:
        if not inputs[0].is_cuda:
            return self._work(*inputs)
        if (shapes := tuple(own.shape for own in inputs)) not in self._graphs:
            self._graphs[shapes] = None
            return self._work(*inputs)
        with torch.cuda.device(inputs[0].device):
            if not (known := self._graphs[shapes]):
                graph = torch.cuda.CUDAGraph()
                # Other threads go on decoding meanwhile.
                with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):  # type: ignore[no-untyped-call]
                    output = self._work(*inputs)
                known = self._graphs[shapes] = graph, inputs, output
            graph, kept, output = known
            for own, new in zip(kept, inputs, strict=True):
                if own.data_ptr() != new.data_ptr():
                    own.copy_(new)
            graph.replay()
        return output
