"""CUDA graphs. Launching a small network's kernels one by one takes longer than running them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Generic, TypeVar

import torch
from torch import Tensor

from lowhawk.files import paused_collector

Output = TypeVar("Output")

_PERMITS = 8
between_recordings = threading.Semaphore(_PERMITS)
"""For calls that may wait for the whole device, which would spoil a graph that another thread is recording."""
_recorder = threading.Lock()


@contextmanager
def _recording(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    with _recorder, paused_collector(), ExitStack() as permits:  # Freeing an old graph would spoil it too.
        for _ in range(_PERMITS):
            permits.enter_context(between_recordings)
        with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):  # type: ignore[no-untyped-call]
            yield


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
                with _recording(graph):
                    output = self._work(*inputs)
                known = self._graphs[shapes] = graph, inputs, output
            graph, kept, output = known
            for own, new in zip(kept, inputs, strict=True):
                if own.data_ptr() != new.data_ptr():
                    own.copy_(new)
            graph.replay()
        return output
