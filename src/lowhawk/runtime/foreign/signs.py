"""What another maker's file says of itself. Nothing here runs it."""

from __future__ import annotations

import ast
import contextlib
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from lowhawk.errors import LowhawkError
from lowhawk.runtime.foreign.families import HUB_KEY, HubCard

_MOST_METADATA_BYTES = 1_000_000
_UNREADABLE = (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError)
_NO_BOXES = ("classify", "obb", "semantic")
_ULTRALYTICS = ("yolov8", "yolov5", "yolo26")


@dataclass(frozen=True, slots=True)
class Signs:
    """`families` are those that its metadata or layers point to. Its output's shape then tells those apart."""

    families: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    size: tuple[int, int] | None = None
    hub: HubCard | None = None


def is_tflite(content: bytes) -> bool:
    return content[4:8] == b"TFL3"


def tflite_signs(path: Path, content: bytes) -> Signs:
    """Ultralytics appends its metadata as a zip archive: JSON of late, and a Python dictionary before."""
    with contextlib.suppress(*_UNREADABLE), zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            is_metadata = "meta" in member.filename and member.file_size < _MOST_METADATA_BYTES
            if is_metadata and isinstance(metadata := _literal(archive.read(member)), dict):
                return _ultralytics_signs(path, metadata)
    return Signs()


def onnx_signs(path: Path, proto: Any) -> Signs:
    """An output's shape alone is no sign: YOLOv6 has YOLOX's, and wants other pixels."""
    properties = {entry.key.decode(errors="replace"): entry.value for entry in proto.metadata_props}
    if HUB_KEY in properties:
        try:
            return Signs(hub=msgspec.json.decode(properties[HUB_KEY], type=HubCard))
        except msgspec.DecodeError as error:
            raise LowhawkError(f"{path}: its description is damaged ({error}). Delete it.") from error
    signs = _ultralytics_signs(path, {key: _literal(value) for key, value in properties.items()})
    steps = b" ".join(node.op_type for node in proto.graph.node if node.op_type != b"Constant")
    # YOLOX starts by slicing the picture into four, and ends with each level's box, objectness and classes.
    if not signs.families and steps.startswith(b"Slice Slice") and b"Sigmoid Sigmoid Concat" in steps[-1500:]:
        return Signs(("yolox",))
    if not signs.families and steps.startswith(b"Conv Relu MaxPool") and b"Sigmoid" in steps[-200:]:
        return Signs(("fastestdet",) if steps.endswith((b"Softmax Transpose Concat", b"Softmax Concat")) else ())
    return signs


def _ultralytics_signs(path: Path, metadata: Mapping[str, Any]) -> Signs:
    names, size = metadata.get("names"), metadata.get("imgsz")
    if isinstance(names, dict) and all(str(key).isdecimal() for key in names):
        names = [names[key] for key in sorted(names, key=int)]
    if not isinstance(names, list):
        return Signs()
    if (task := metadata.get("task")) in _NO_BOXES:
        raise LowhawkError(f"{path}: is a model for the task {task!r}, which gives no upright boxes. Give a detector.")
    is_size = isinstance(size, list) and len(size) == 2 and all(type(side) is int and 0 < side < 8192 for side in size)
    families = _ULTRALYTICS if "stride" in metadata and "RT-DETR" not in str(metadata.get("description")) else ()
    return Signs(families, tuple(map(str, names)), (size[1], size[0]) if is_size else None)  # type: ignore[index]


def _literal(raw: bytes) -> object:
    text = raw[:_MOST_METADATA_BYTES].decode(errors="replace")
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return text
