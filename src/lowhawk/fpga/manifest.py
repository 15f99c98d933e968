"""accelerator.json: what the driver and the simulation need to know of the Verilog beside it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import msgspec

from lowhawk.errors import LowhawkError
from lowhawk.files import read_bytes
from lowhawk.fpga.interface import module_name
from lowhawk.runtime.model_file import ModelFile, read_model
from lowhawk.runtime.opening import MANIFEST

FORMAT_VERSION = 1
MODEL, BITSTREAM = "model.onnx", "lowhawk.bit"
MOST_MHZ = 500


class Stretch(msgspec.Struct, frozen=True):
    """A layer's output as it passes. `channels` is which of them each pixel has, in order, with -1 for a filler."""

    layer: str
    channels: tuple[int, ...]


class Tap(msgspec.Struct, frozen=True):
    """A stream inside the circuit, on which these stretches pass for each frame."""

    lanes: int
    bits: int
    stretches: tuple[Stretch, ...]


class Core(msgspec.Struct, frozen=True, kw_only=True):
    """One network's circuit.

    Attributes:
        identity: What its register of that name holds.
        memory_bytes: What a shared engine needs of DRAM, and otherwise 0.
    """

    identity: int
    memory_bytes: int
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


class _Version(msgspec.Struct):
    format_version: int


def read_folder(folder: Path) -> tuple[Manifest, ModelFile]:
    path, remedy = folder / MANIFEST, "Make the folder again with `lowhawk fpga MODEL --out FOLDER`."
    if not path.is_file():
        raise LowhawkError(f"{folder}: has no {MANIFEST}. Give a folder that `lowhawk fpga` wrote.")
    try:
        text = read_bytes(path, 100).decode("utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Version).format_version) > FORMAT_VERSION:
            raise LowhawkError(f"{path}: has format version {version}, newer than {FORMAT_VERSION}. Upgrade lowhawk.")
        manifest = msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise LowhawkError(f"{path}: is damaged ({error}). {remedy}") from error
    model = read_model(folder / MODEL)
    if model.fingerprint != manifest.model or set(model.card.design.networks) != set(manifest.cores):
        raise LowhawkError(f"{folder / MODEL}: is not the model whose weights are in the circuit. {remedy}")
    return manifest, model
