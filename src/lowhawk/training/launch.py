"""This process's place among those that `torchrun` started."""

from __future__ import annotations

import os
from typing import NamedTuple

from lowhawk.errors import LowhawkError


class Launch(NamedTuple):
    """Its rank among all the processes, and among those on this machine. By default it is alone."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1

    def own_device(self, name: str, gpus: int) -> str:
        if self.size == 1 or name == "cpu" or not gpus:
            return name
        if ":" in name or self.local_size > gpus:
            raise LowhawkError(
                f"Under torchrun each process needs a GPU of its own, and this machine has {gpus}. "
                f"Give --device cuda, and a --nproc-per-node of {gpus} or less."
            )
        return f"cuda:{self.local_rank}" if name in ("auto", "cuda") else name


ALONE = Launch()


def launched() -> Launch:
    if "TORCHELASTIC_RUN_ID" not in os.environ:  # Schedulers set the others for jobs that have nothing in common.
        return ALONE
    return Launch(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")))


def check_alone() -> None:
    """Any job but `train` would be done once by each process, into the same files."""
    if launched().size > 1:
        raise LowhawkError("Only `train` runs under torchrun. Start this command by itself.")
