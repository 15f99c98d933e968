"""The devices that PyTorch has here."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from lowhawk.errors import LowhawkError


def gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def find_device(name: str) -> torch.device:
    """The device that "auto", "cpu", "cuda" or "cuda:N" stands for. A GPU that is asked for must be there."""
    count = gpu_count()
    choices = ["auto", "cpu", *(["cuda"] if count else []), *(f"cuda:{index}" for index in range(count))]
    if name not in choices:
        cause = "PyTorch finds no such GPU" if name.startswith("cuda") else "there is no such device"
        raise LowhawkError(f"The device is {name!r}, but {cause}. Choose from: {', '.join(choices)}.")
    if name == "cpu" or not count:
        return torch.device("cpu")
    return torch.device(name) if ":" in name else torch.device("cuda", torch.cuda.current_device())


def upload(values: NDArray[Any], device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Without waiting for the work that the device has queued."""
    return torch.from_numpy(values).to(dtype=dtype).to(device, non_blocking=True)


@contextmanager
def refusing_a_full_device(remedy: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise LowhawkError(f"The GPU is out of memory. {remedy}") from error


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only PyTorch's own allocator raises `OutOfMemoryError`. CUDA and its libraries say so in other ways."""
    signs = "out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED"
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)
