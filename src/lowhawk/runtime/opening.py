"""Any model that a user can name, read into memory."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, read_bytes
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.foreign import hub_cache
from lowhawk.runtime.foreign.signs import Signs, is_tflite, onnx_signs, tflite_signs
from lowhawk.runtime.model_file import (
    HUB_MODELS,
    MAX_FILE_MB,
    ModelCard,
    ModelFile,
    bundled_names,
    find_model,
    own_model,
    parse_onnx,
)
from lowhawk.runtime.runners import Runners

MANIFEST = "accelerator.json"
_EXPORT = "Export it as ONNX or TFLite with its maker's tool."


@dataclass(frozen=True, slots=True)
class Opened:
    """A model's networks, with lowhawk's `card` or else with what another maker's file says of itself.

    Attributes:
        origin: What messages call it.
        file: One of lowhawk's own models, whole.
        only: The classes that its name stands for, if that is not all of them.
        circuit: Starts an accelerator's cores, for a back end's name and a number of threads.
    """

    origin: str
    path: Path | None
    networks: Mapping[str, bytes] = field(repr=False)
    format: str = "onnx"
    card: ModelCard | None = None
    file: ModelFile | None = None
    signs: Signs = field(default_factory=Signs)
    only: tuple[str, ...] = ()
    circuit: Callable[[str, int], Runners] | None = None


def open_model(model: PathLike | ModelFile | None, progress: Progress = SILENT) -> Opened:
    """A hub model is fetched and converted, if it is not yet cached. No file is run or unpickled."""
    if isinstance(model, ModelFile):
        return _own("The new model", None, model)
    origin = os.fspath(model or "")
    source, only = HUB_MODELS.get(model, (origin, ())) if isinstance(model, str) else (origin, ())
    if source and model not in bundled_names() and os.path.isfile(Path(source, MANIFEST)):
        # Its driver builds on this package, so it is found by name.
        opened: Opened = importlib.import_module("lowhawk.fpga.driver").open_accelerator(Path(source))
        return opened
    if source.startswith(hub_cache.PREFIX) or (os.path.isfile(Path(source, "config.json")) and source):
        path = hub_cache.converted(source if source.startswith(hub_cache.PREFIX) else Path(source), progress)
    else:
        path = find_model(model)
    if path.suffix.lower() in (".pt", ".pth", ".pkl", ".bin", ".ckpt"):
        raise LowhawkError(f"{path}: is a PyTorch file, which can run code when it is opened. {_EXPORT}")
    if is_tflite(content := read_bytes(path, MAX_FILE_MB)):
        return Opened(origin, path, {"network": content}, "tflite", signs=tflite_signs(path, content))
    proto = parse_onnx(path, content, "Give an ONNX or TFLite file.")
    if own := own_model(path, content, proto):
        return _own(origin, path, own)
    if any(tensor.data_location for tensor in proto.graph.initializer):
        raise LowhawkError(
            f"{path}: keeps its weights in other files. Save it as one, with onnx.save(onnx.load(path), …)."
        )
    return Opened(origin, path, {"network": content}, signs=onnx_signs(path, proto), only=only)


def _own(origin: str, path: Path | None, file: ModelFile) -> Opened:
    networks = {name: file.network(name) for name in file.card.design.networks}
    return Opened(origin, path, networks, card=file.card, file=file)
