"""The state of an unfinished training, as a safetensors file: it holds numbers and text, and no code."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from lowhawk.errors import LowhawkError
from lowhawk.files import write_bytes
from lowhawk.runtime.architecture import Design
from lowhawk.training.budget import Budget, Position

FORMAT_VERSION = 2
_KEY = "lowhawk"


class Checkpoint(msgspec.Struct, kw_only=True):
    """What a checkpoint holds beside its tensors.

    Attributes:
        identity: A hash of the data, the split and the recipe.
        shrunk: The design, once it has been decomposed or pruned.
    """

    format_version: int = FORMAT_VERSION
    identity: str
    seed: int
    validation: float
    budget: Budget
    position: Position
    labelled: int = 0
    shrunk: Design | None = None


def checkpoint_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.checkpoint")


def save_checkpoint(path: Path, checkpoint: Checkpoint, state: Mapping[str, Tensor]) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
    write_bytes(path, safetensors.torch.save(tensors, {_KEY: msgspec.json.encode(checkpoint).decode()}))


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "pt") as file:
            checkpoint = msgspec.json.decode((file.metadata() or {}).get(_KEY, ""), type=Checkpoint)
    except (OSError, safetensors.SafetensorError, msgspec.DecodeError) as error:
        raise LowhawkError(f"{path}: is no lowhawk checkpoint ({error}). Delete it to start again.") from error
    if checkpoint.format_version > FORMAT_VERSION:
        raise LowhawkError(f"{path}: comes from a newer lowhawk. Upgrade, or delete it to start again.")
    return checkpoint


@torch.no_grad()
def restore(path: Path, state: Mapping[str, Tensor]) -> None:
    """Copy a checkpoint's tensors into `state`."""
    stored = safetensors.torch.load_file(path)
    for name, tensor in state.items():
        tensor.copy_(stored[name])
