"""accelerator.json: what the driver and the simulation need to know of the Verilog beside it."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Annotated

import msgspec

from lowhawk.errors import LowhawkError
from lowhawk.files import read_bytes
from lowhawk.fpga.boards import BOARDS
from lowhawk.fpga.interface import module_name
from lowhawk.runtime.model_file import ModelFile, read_model
from lowhawk.runtime.opening import MANIFEST
from lowhawk.runtime.versions import check_version

FORMAT_VERSION = 1
MODEL, BITSTREAM = "model.onnx", "lowhawk.bit"
MOST_MHZ, LOGIT_BITS = 500, 24
REMAKE = "Make the folder again with `lowhawk fpga MODEL --out FOLDER`."
_ANEW = "Restore it from a copy, or run `lowhawk fpga` with a new --out."
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Stretch(msgspec.Struct, frozen=True):
    """A layer's output as it passes. `channels` is which of them each pixel has, in order, with -1 for a filler.

    Without channels it is a head's logits with their prior added, in two's complement.
    """

    layer: str
    channels: tuple[int, ...]


class Tap(msgspec.Struct, frozen=True):
    """A stream inside the circuit, on which these stretches pass for each frame."""

    lanes: Annotated[int, msgspec.Meta(ge=1, le=1024)]
    bits: Annotated[int, msgspec.Meta(ge=1, le=LOGIT_BITS)]
    stretches: tuple[Stretch, ...]


class Core(msgspec.Struct, frozen=True, kw_only=True):
    """One network's circuit.

    Attributes:
        identity: What its register of that name holds.
        memory_bytes: What a shared engine needs of DRAM, and otherwise 0. `memory_crc` is of its .bin file.
    """

    identity: int
    memory_bytes: _Count
    memory_crc: int
    taps: tuple[Tap, ...]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """`model` is the model file's fingerprint, and `cores` go by its networks' names."""

    format_version: int = FORMAT_VERSION
    model: str
    board: str
    mhz: Annotated[float, msgspec.Meta(ge=1, le=MOST_MHZ)]
    cores: dict[str, Core]


def verilog_path(folder: Path, network: str) -> Path:
    return folder / f"{module_name(network)}.v"


def memory_path(folder: Path, network: str) -> Path:
    """Of what a shared engine's memory starts with."""
    return folder / f"{module_name(network)}.bin"


def read_manifest(folder: Path) -> Manifest:
    if not (path := folder / MANIFEST).is_file():
        raise LowhawkError(f"{folder}: has no {MANIFEST}. Give a folder that `lowhawk fpga` wrote.")
    try:
        text = read_bytes(path, 100).decode("utf-8-sig")
        check_version(path, functools.partial(msgspec.json.decode, text), FORMAT_VERSION)
        manifest = msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise LowhawkError(f"{path}: is damaged ({error}). {_ANEW}") from error
    if manifest.board not in BOARDS:
        raise LowhawkError(f"{path}: is damaged (there is no board {manifest.board!r}). {_ANEW}")
    return manifest


def read_folder(folder: Path) -> tuple[Manifest, ModelFile]:
    manifest = read_manifest(folder)
    if not (path := folder / MODEL).is_file():
        raise LowhawkError(f"{path}: is missing. {REMAKE}")
    model = read_model(path)
    if model.fingerprint != manifest.model or set(model.card.design.networks) != set(manifest.cores):
        raise LowhawkError(f"{path}: is not the model whose weights are in the circuit. {REMAKE}")
    return manifest, model
