"""The processes of one training. Each draws batches of its own, and they share their gradients."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, distributed

from lowhawk.errors import LowhawkError
from lowhawk.training.launch import Launch


class Team:
    """Waits for the others, and refuses unless all have the same `plan`. The leader keeps the clock and the files."""

    def __init__(self, launch: Launch, device: torch.device, plan: bytes = b"") -> None:
        self.rank, self.size, self.is_leader = launch.rank, launch.size, launch.rank == 0
        if self.size > 1 and not distributed.is_initialized():
            if sys.platform == "linux" and launch.local_size == self.size:
                for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):  # They would listen on the network.
                    os.environ.setdefault(name, "lo")
            if device.type == "cuda":
                torch.cuda.set_device(device)
            distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
            atexit.register(distributed.destroy_process_group)
        if self.leaders_bytes(plan) != plan:
            raise LowhawkError(
                f"Process {self.rank} has other data, other options or another checkpoint than process 0. "
                "Give every machine the same ones, and an --out in a folder that they share."
            )

    def average(self, tensors: Sequence[Tensor]) -> None:
        """In place, and in one message."""
        if self.size > 1:
            distributed.all_reduce(flat := torch.cat([own.flatten() for own in tensors]) / self.size)
            for own, mean in zip(tensors, torch.split(flat, [own.numel() for own in tensors]), strict=True):
                own.copy_(mean.view(own.shape))

    def follow(self, tensors: Iterable[Tensor]) -> None:
        """Take the leader's values, in place."""
        for own in tensors if self.size > 1 else ():
            distributed.broadcast(sent := own.contiguous(), 0)
            own.copy_(sent)

    def leaders(self, *values: float) -> Sequence[float]:
        self.follow([sent := torch.tensor(values, dtype=torch.float64)])
        return sent.tolist()

    def leaders_bytes(self, content: bytes) -> bytes:
        if self.size == 1:
            return content
        length = int(self.leaders(len(content))[0])
        self.follow([sent := torch.frombuffer(bytearray(content.ljust(length)[:length]), dtype=torch.uint8)])
        return sent.numpy().tobytes()
