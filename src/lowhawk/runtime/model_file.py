"""The model file: one ONNX file that holds all that any later command needs. See docs/formats.md."""

from __future__ import annotations

import functools
import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, read_bytes
from lowhawk.runtime.architecture import Design
from lowhawk.runtime.onnx_schema import Model, keep_only
from lowhawk.runtime.versions import check_version

FORMAT_VERSION = 3
MAX_FILE_MB = 1000
BUNDLED = Path(__file__).parent.parent / "models"
HUB_MODELS = {"people": ("hf:facebook/detr-resnet-50", ("person",))}
"""Names for hub models, each with the classes to take from it."""

CARD_KEY, CHECKSUM_KEY = "lowhawk", "lowhawk.sha256"
BLANK_CHECKSUM = b"?" * 64

Weights = dict[str, NDArray[np.float32]]
"""One network's float weights by `layer.weight`, `layer.bias` and `layer.map`, with batch norm folded in."""


class InputHandling(msgspec.Struct, frozen=True):
    """How frames become input, which `views` carries out."""

    colour: Literal["rgb"] = "rgb"
    layout: Literal["uint8 nhwc"] = "uint8 nhwc"
    fit: Literal["centred"] = "centred"
    padding: Literal[114] = 114


class TrainingRecord(msgspec.Struct, frozen=True, kw_only=True):
    """Where the weights came from.

    Attributes:
        settings: The recipe's training settings.
        credits: The data's sources and terms, in the trainer's words.
        fingerprints: A short hash of each file trained on, so that `bench` can tell when it is given one.
        iou: The mean IoU of this file's graph on the validation frames, and `float_iou` that of the float weights.
        ap50: The same for a model of many objects, as is `float_ap50`.
        started_from: The fingerprint of the model whose weights training began with.
        teacher: The model that made the labels, if one did. The figures are then agreement with it.
        imitated: The fingerprint of a larger model whose outputs it learnt from, beside the labels.
    """

    recipe: str
    settings: dict[str, Any]
    seed: int
    steps: int
    seconds: float
    frames: int
    validation_frames: int
    credits: tuple[str, ...]
    fingerprints: tuple[str, ...]
    iou: float | None = None
    float_iou: float | None = None
    ap50: float | None = None
    float_ap50: float | None = None
    started_from: str | None = None
    teacher: str | None = None
    imitated: str | None = None


class ModelCard(msgspec.Struct, frozen=True, kw_only=True):
    """What a model file says of itself. `min_score` is the least score of a box, unless the user gives another."""

    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...]
    input: InputHandling = InputHandling()
    design: Design
    min_score: float = 0.0
    training: TrainingRecord


@dataclass(frozen=True)
class ModelFile:
    """A model in memory. Every name in its graph starts with a network's name and a slash."""

    card: ModelCard
    content: bytes = field(repr=False)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:12]

    def all_weights(self) -> dict[str, Weights]:
        return {name: self.float_weights(name) for name in self.card.design.networks}

    def network(self, name: str) -> bytes:
        """One network as an ONNX model of its own, with one input and one output."""
        model, prefix = Model.FromString(self.content), f"{name}/".encode()
        del model.metadata_props[:], model.training_info[:]
        for items in (model.graph.node, model.graph.initializer, model.graph.input, model.graph.output):
            keep_only(items, lambda name: name.startswith(prefix))
        network: bytes = model.SerializeToString()
        return network

    def float_weights(self, name: str) -> Weights:
        """The weights of one network before they were quantised."""
        prefix = f"{name}/".encode()
        return {
            tensor.name.removeprefix(prefix).decode(): np.frombuffer(tensor.raw_data, "<f4").reshape(tensor.dims)
            for tensor in Model.FromString(self.content).training_info[0].initialization.initializer
            if tensor.name.startswith(prefix)
        }


def sealed(content: bytes) -> bytes:
    """Fill in the blank checksum with the hash of the whole file as it is with the blank."""
    before, _, after = content.rpartition(BLANK_CHECKSUM)
    return before + hashlib.sha256(content).hexdigest().encode() + after


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.onnx"))


def find_model(model: PathLike | None) -> Path:
    """The file that a path or a bundled model's name stands for."""
    names = ", ".join([*bundled_names(), *HUB_MODELS])
    choices = f"Give an ONNX or TFLite file, hf:NAME for a hub model, or one of: {names}."
    if not model:
        raise LowhawkError(f"No model was chosen. {choices}")
    if isinstance(model, str) and model in bundled_names():
        return BUNDLED / f"{model}.onnx"
    if os.path.isdir(model):
        raise LowhawkError(f"{os.fspath(model)}: is a folder with no accelerator.json or config.json. {choices}")
    if not os.path.isfile(model):
        raise LowhawkError(f"{os.fspath(model)}: there is no such model. {choices}")
    return Path(model)


def read_model(model: PathLike) -> ModelFile:
    """Open a model that lowhawk wrote, by its path or bundled name. Nothing in the file is run or unpickled."""
    return as_model(path := find_model(model), read_bytes(path, MAX_FILE_MB))


def as_model(path: Path, content: bytes) -> ModelFile:
    remedy = "Give a file that `lowhawk train` or `lowhawk distill` wrote."
    if not (own := own_model(path, content, parse_onnx(path, content, remedy))):
        raise LowhawkError(f"{path}: is an ONNX model from another tool. {remedy}")
    return own


def parse_onnx(path: Path, content: bytes, remedy: str) -> Any:
    try:
        proto = Model.FromString(content)
    except DecodeError as error:
        raise LowhawkError(f"{path}: is no ONNX model, or is cut short. {remedy}") from error
    if not proto.graph.node:
        raise LowhawkError(f"{path}: is no ONNX model. {remedy}")
    return proto


def own_model(path: Path, content: bytes, proto: Any) -> ModelFile | None:
    """None if another tool wrote the file."""
    properties = {entry.key: entry.value for entry in proto.metadata_props}
    if (text := properties.get(CARD_KEY.encode())) is None:
        return None
    try:
        check_version(path, functools.partial(msgspec.json.decode, text), FORMAT_VERSION)
        card = msgspec.json.decode(text, type=ModelCard)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise LowhawkError(f"{path}: its description is damaged ({error}). Restore it from a copy.") from error
    # A changed weight would otherwise load, and quietly give wrong boxes.
    checksum = properties.get(CHECKSUM_KEY.encode(), b"")
    is_whole = len(checksum) == len(BLANK_CHECKSUM) and sealed(content.replace(checksum, BLANK_CHECKSUM)) == content
    if not is_whole or any(tensor.data_location for tensor in proto.graph.initializer):
        raise LowhawkError(f"{path}: was damaged or edited after it was written. Restore it from a copy.")
    return ModelFile(card, content)
