"""accelerator.json: what the driver and the simulation need to know of the Verilog beside it."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

import msgspec

from lowhawk.errors import LowhawkError
from lowhawk.files import read_bytes
from lowhawk.fpga.lowering import check_design
from lowhawk.runtime.architecture import Anchored, Dense
from lowhawk.runtime.model_file import ModelFile, read_model

FORMAT_VERSION = 1
MANIFEST, MODEL, VERILOG, MEMORY, BITSTREAM = "accelerator.json", "model.onnx", "lowhawk.v", "memory.bin", "lowhawk.bit"
Engine = Literal["streaming", "shared"]


class Stretch(msgspec.Struct, frozen=True):
    """A layer's output as it passes. `channels` is which of them each pixel has, in order, with -1 for a filler."""

    layer: str
    channels: tuple[int, ...]


class Tap(msgspec.Struct, frozen=True):
    """A stream inside the circuit, on which these stretches pass for each frame."""

    lanes: int
    bits: int
    stretches: tuple[Stretch, ...]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The folder's other files are made with it.

    Attributes:
        identity: What the circuit's register of that name holds.
        model: The model file's fingerprint.
        memory_bytes: What the shared engine needs of DRAM. memory.bin is the start of it.
    """

    format_version: int = FORMAT_VERSION
    identity: int
    model: str
    board: str
    mhz: float
    engine: Engine
    predicted_cycles: int
    memory_bytes: int
    taps: tuple[Tap, ...]


class _Version(msgspec.Struct):
    format_version: int


def read_folder(folder: Path) -> tuple[Manifest, ModelFile, Anchored | Dense]:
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
    if (model := read_model(folder / MODEL)).fingerprint != manifest.model:
        raise LowhawkError(f"{folder / MODEL}: is not the model whose weights are in the circuit. {remedy}")
    return manifest, model, check_design(model.card.design, folder / MODEL)
