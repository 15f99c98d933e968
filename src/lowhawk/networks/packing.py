"""Writing the model file that `runtime.model_file` reads."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec
import onnx
from onnx import helper, numpy_helper

from lowhawk.networks.graph import build_graph
from lowhawk.runtime.model_file import BLANK_CHECKSUM, CARD_KEY, CHECKSUM_KEY, ModelCard, ModelFile, Weights, sealed

_OPSET, _IR_VERSION = 17, 8


def pack(card: ModelCard, weights: Mapping[str, Weights], *, quantised: bool = True) -> ModelFile:
    """Put each network's graph side by side in one model, with the card and the float weights.

    Without `quantised` the graphs are in plain float whatever the card says, to compare with.
    """
    whole = onnx.GraphProto()
    for name, network in card.design.networks.items():
        graph = build_graph(network, weights[name], quantised=quantised)
        whole.MergeFrom(onnx.compose.add_prefix_graph(graph, f"{name}/"))
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(whole, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="lowhawk")
    # ONNX's place for what training needs and inference ignores.
    stored = model.training_info.add().initialization
    stored.name = "float weights"
    for name, arrays in weights.items():
        stored.initializer.extend(numpy_helper.from_array(array, f"{name}/{key}") for key, array in arrays.items())
    helper.set_model_props(model, {CARD_KEY: msgspec.json.encode(card).decode(), CHECKSUM_KEY: BLANK_CHECKSUM.decode()})
    return ModelFile(card, sealed(model.SerializeToString()))
