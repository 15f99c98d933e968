"""The model file: one ONNX file that holds all that any later command needs. See docs/model-file.md."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, read_bytes
from lowhawk.runtime.architecture import FindZoom

FORMAT_VERSION = 1
MAX_FILE_MB = 500
BUNDLED = Path(__file__).parent.parent / "models"

_CARD_KEY, _CHECKSUM_KEY = "lowhawk", "lowhawk.sha256"
_OPSET, _IR_VERSION = 17, 8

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


class ModelCard(msgspec.Struct, frozen=True, kw_only=True):
    """What a model file says of itself."""

    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...]
    input: InputHandling = InputHandling()
    design: FindZoom
    training: TrainingRecord


class _Version(msgspec.Struct):
    format_version: int


@dataclass(frozen=True)
class ModelFile:
    """A model in memory. Every name in its graph starts with a network's name and a slash."""

    card: ModelCard
    proto: onnx.ModelProto

    @classmethod
    def build(cls, card: ModelCard, graphs: Mapping[str, onnx.GraphProto], weights: Mapping[str, Weights]) -> ModelFile:
        """Put each network's graph side by side in one model, with its float weights."""
        whole = onnx.GraphProto(name="lowhawk")
        for name, graph in graphs.items():
            part = onnx.compose.add_prefix_graph(graph, f"{name}/")
            part.ClearField("name")
            whole.MergeFrom(part)
        proto = _as_model(whole)
        # ONNX's place for what training needs and inference ignores.
        stored = proto.training_info.add().initialization
        stored.name = "float weights"
        for name, arrays in weights.items():
            stored.initializer.extend(numpy_helper.from_array(array, f"{name}/{key}") for key, array in arrays.items())
        text = msgspec.json.encode(card).decode()
        helper.set_model_props(proto, {_CARD_KEY: text, _CHECKSUM_KEY: _checksum(text, proto)})
        return cls(card, proto)

    def network(self, name: str) -> bytes:
        """One network as an ONNX model of its own, with one input and one output."""
        graph, prefix = self.proto.graph, f"{name}/"
        inputs, outputs, tensors = (
            [item for item in items if item.name.startswith(prefix)]
            for items in (graph.input, graph.output, graph.initializer)
        )
        nodes = [node for node in graph.node if node.output[0].startswith(prefix)]
        model: bytes = _as_model(helper.make_graph(nodes, name, inputs, outputs, tensors)).SerializeToString()
        return model

    def float_weights(self, name: str) -> Weights:
        """The weights of one network before they were quantised."""
        prefix, stored = f"{name}/", self.proto.training_info[0].initialization.initializer
        return {t.name.removeprefix(prefix): numpy_helper.to_array(t) for t in stored if t.name.startswith(prefix)}


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.onnx"))


def find_model(model: PathLike | None) -> Path:
    """The file that a path or a bundled model's name stands for."""
    choices = f"Give a file from `lowhawk train`, or a bundled model: {', '.join(bundled_names())}."
    if not model:
        raise LowhawkError(f"No model was chosen. {choices}")
    if isinstance(model, str) and model in bundled_names():
        return BUNDLED / f"{model}.onnx"
    if not os.path.isfile(model):
        raise LowhawkError(f"{os.fspath(model)}: there is no such model. {choices}")
    return Path(model)


def read_model(model: PathLike) -> ModelFile:
    """Open a model by its path or bundled name. Nothing in the file is run or unpickled."""
    path = find_model(model)
    remedy = "Give a file that `lowhawk train` wrote."
    try:
        proto = onnx.load_model_from_string(read_bytes(path, MAX_FILE_MB))
    except DecodeError as error:
        raise LowhawkError(f"{path}: is no ONNX model, or is cut short. {remedy}") from error
    properties = {entry.key: entry.value for entry in proto.metadata_props}
    if not isinstance(text := properties.get(_CARD_KEY), str):
        kind = "is an ONNX model from another tool" if proto.graph.node else "is no ONNX model"
        raise LowhawkError(f"{path}: {kind}. {remedy}")
    try:
        if (version := msgspec.json.decode(text, type=_Version).format_version) > FORMAT_VERSION:
            raise LowhawkError(f"{path}: has format version {version}, newer than {FORMAT_VERSION}. Upgrade lowhawk.")
        card = msgspec.json.decode(text, type=ModelCard)
    except msgspec.DecodeError as error:
        raise LowhawkError(f"{path}: its description is damaged ({error}). Restore it from a copy.") from error
    has_outside_data = any(tensor.data_location == tensor.EXTERNAL for tensor in proto.graph.initializer)
    if has_outside_data or properties.get(_CHECKSUM_KEY) != _checksum(text, proto):
        raise LowhawkError(f"{path}: was damaged or edited after it was written. Restore it from a copy.")
    return ModelFile(card, proto)


def _as_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="lowhawk")


def _checksum(card: str, proto: onnx.ModelProto) -> str:
    """A changed weight would otherwise load, and quietly give wrong boxes."""
    digest = hashlib.sha256(card.encode())
    for graph in (proto.graph, *(info.initialization for info in proto.training_info)):
        for tensor in graph.initializer:
            digest.update(tensor.raw_data)
    return digest.hexdigest()
