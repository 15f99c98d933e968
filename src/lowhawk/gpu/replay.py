"""CUDA graphs. Launching a small network's kernels one by one takes longer than running them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from lowhawk.files import paused_collector

Output = TypeVar("Output")

_PERMITS = 8
between_recordings = threading.Semaphore(_PERMITS)
"""For calls that may wait for the whole device, which would spoil a graph that another thread is recording."""
_recorder = threading.Lock()


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Sequence[Tensor]
    output: Any


class Replayed(Generic[Output]):
    """Calls `work` as it is for a new set of shapes, and replays its kernels from the second time on.

    So `work` may only queue kernels, and what it gives is the caller's until the next call. The tensors
    of that second call become the graph's own, and later ones are copied into them.
    """

    def __init__(self, work: Callable[..., Output]) -> None:
        self._work = work
        self._recordings: dict[object, _Recording | None] = {}
        self._memory: tuple[Any, Any] | None = None

    def __call__(self, *inputs: Tensor) -> Output:
        if not inputs[0].is_cuda:
            return self._work(*inputs)
        if (shapes := tuple(own.shape for own in inputs)) not in self._recordings:
            self._recordings[shapes] = None
            return self._work(*inputs)
        with torch.cuda.device(inputs[0].device):
            recording = self._recordings[shapes] = self._recordings[shapes] or self._record(inputs)
            for own, new in zip(recording.inputs, inputs, strict=True):
                if own.data_ptr() != new.data_ptr():
                    own.copy_(new)
            recording.graph.replay()
        output: Output = recording.output
        return output

    def _record(self, inputs: Sequence[Tensor]) -> _Recording:
        # Only one of them runs at a time, so they can share their memory. That takes one pool and one stream.
        pool, stream = self._memory = self._memory or (torch.cuda.graph_pool_handle(), torch.cuda.Stream())  # type: ignore[no-untyped-call]
        graph = torch.cuda.CUDAGraph()
        with _recorder, paused_collector(), ExitStack() as permits:  # Freeing an old graph would spoil this one.
            for _ in range(_PERMITS):
                permits.enter_context(between_recordings)
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                return _Recording(graph, inputs, self._work(*inputs))
