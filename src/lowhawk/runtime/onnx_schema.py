"""The few fields of ONNX's protobuf schema that reading a model file needs.

The `onnx` package has the whole schema, but importing it takes longer than all the rest of a detection
run. Protobuf carries the fields that are not listed here through parsing and writing unchanged.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"bytes": _Field.TYPE_BYTES, "int64": _Field.TYPE_INT64}

# Names and numbers are onnx.proto's. A trailing * marks a repeated field, and text is read as bytes.
_MESSAGES = {
    "Model": {"graph": (7, "Graph"), "metadata_props": (14, "Entry*"), "training_info": (20, "TrainingInfo*")},
    "Graph": {"node": (1, "Node*"), "initializer": (5, "Tensor*"), "input": (11, "Value*"), "output": (12, "Value*")},
    "Node": {
        "input": (1, "bytes*"),
        "output": (2, "bytes*"),
        "name": (3, "bytes"),
        "op_type": (4, "bytes"),
        "attribute": (5, "Attribute*"),
    },
    "Attribute": {"name": (1, "bytes"), "i": (3, "int64"), "type": (20, "int64")},
    "Tensor": {
        "dims": (1, "int64*"),
        "data_type": (2, "int64"),
        "name": (8, "bytes"),
        "raw_data": (9, "bytes"),
        "data_location": (14, "int64"),
    },
    "Value": {"name": (1, "bytes"), "type": (2, "Type")},
    "Type": {"tensor_type": (1, "TensorType")},
    "TensorType": {"elem_type": (1, "int64"), "shape": (2, "Shape")},
    "Shape": {"dim": (1, "Side*")},
    "Side": {"dim_value": (1, "int64")},
    "Entry": {"key": (1, "bytes"), "value": (2, "bytes")},
    "TrainingInfo": {"initialization": (1, "Graph")},
}


def _model_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="lowhawk_onnx.proto")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind = declared.rstrip("*")
            label = _Field.LABEL_OPTIONAL if kind == declared else _Field.LABEL_REPEATED
            field = message.field.add(
                name=name, number=number, label=label, type=_SCALARS.get(kind, _Field.TYPE_MESSAGE)
            )
            if kind not in _SCALARS:
                field.type_name = f".{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))


def keep_only(items: Any, is_kept: Callable[[bytes], bool]) -> None:
    """Delete from a repeated field those whose names aren't kept."""
    for index in reversed(range(len(items))):
        if not is_kept(items[index].name):
            del items[index]


Model = _model_class()
ELEMENTS = {1: "<f4", 2: "u1", 3: "i1", 6: "<i4", 10: "<f2"}
"""NumPy's types, by onnx.proto's numbers."""
