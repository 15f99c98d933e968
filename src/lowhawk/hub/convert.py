"""The program that turns a hub detector into an ONNX file: `python -m lowhawk.hub.convert SOURCE OUT`."""

from __future__ import annotations

import io
import sys
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
import torch
import transformers
from torch import Tensor

from lowhawk.errors import LowhawkError
from lowhawk.files import write_bytes
from lowhawk.hub.weights import download, load
from lowhawk.runtime.backends import OnnxRuntimeRunner
from lowhawk.runtime.foreign.families import HUB_KEY, HubCard
from lowhawk.runtime.foreign.hub_cache import REFUSED
from lowhawk.workers import usable_cores

_TRACED_SIZE, _CHECKED_SIZE = (160, 224), (272, 192)
_TOLERANCE = 0.001
_SOFTMAX_THRESHOLD, _SIGMOID_THRESHOLD = 0.9, 0.5  # Models trained with a softmax are far surer of themselves.


class _Whole(torch.nn.Module):
    """From (1, height, width, 3) bytes to each query's centre, sides and class scores."""

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__()
        self.model, self.is_softmax = model, False
        self._scale = processor.rescale_factor if processor.do_rescale else 1.0
        statistics = (processor.image_mean, processor.image_std) if processor.do_normalize else (0.0, 1.0)
        self._mean, self._deviation = (torch.tensor(own).reshape(-1, 1, 1) for own in statistics)

    def forward(self, picture: Tensor) -> Tensor:
        pixels = (picture.permute(0, 3, 1, 2).float() * self._scale - self._mean) / self._deviation
        found = self.model(pixel_values=pixels)
        self.is_softmax = bool(found.logits.shape[-1] > self.model.config.num_labels)  # One more, for "no object".
        scores = found.logits.softmax(-1)[..., :-1] if self.is_softmax else found.logits.sigmoid()
        return torch.cat((found.pred_boxes, scores), -1)


@torch.no_grad()
def convert(source: str, out: Path) -> None:
    folder = download(source)
    model = load(source, folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    size = dict(processor.size)
    fixed = (size["height"], size["width"]) if size.get("height") else None
    if not (short := min(fixed) if fixed else size.get("shortest_edge")):
        raise LowhawkError(f"{source}: sizes its pictures by {size}, which lowhawk can't follow. Choose another model.")
    whole, buffer, rng = _Whole(model, processor).eval(), io.BytesIO(), np.random.default_rng(0)
    traced, checked = (
        rng.integers(256, size=(1, *(fixed or own), 3), dtype=np.uint8) for own in (_TRACED_SIZE, _CHECKED_SIZE)
    )
    torch.onnx.export(
        whole,
        (torch.from_numpy(traced),),
        buffer,  # type: ignore[arg-type]
        dynamo=False,
        opset_version=17,
        input_names=["picture"],
        output_names=["output"],
        dynamic_axes=None if fixed else {"picture": {1: "height", 2: "width"}},
    )
    card = HubCard(
        source,
        tuple(model.config.id2label[at] for at in range(model.config.num_labels)),
        short,
        size.get("longest_edge") or 2 * short,
        _SOFTMAX_THRESHOLD if whole.is_softmax else _SIGMOID_THRESHOLD,
    )
    proto = onnx.load_from_string(buffer.getvalue())
    onnx.helper.set_model_props(proto, {HUB_KEY: msgspec.json.encode(card).decode()})
    content = proto.SerializeToString()
    # Tracing can freeze a size or a branch, so check at another size. Queries that tie may change places.
    wanted, got = whole(torch.from_numpy(checked)).numpy(), OnnxRuntimeRunner(content, usable_cores())(checked)[0]
    if not np.abs(np.sort(wanted, 1) - np.sort(got, 1)).mean() < _TOLERANCE:
        raise LowhawkError(f"{source}: gives other boxes once it is converted to ONNX. Choose another model.")
    write_bytes(out, content)


if __name__ == "__main__":
    try:
        convert(sys.argv[1], Path(sys.argv[2]))
    except LowhawkError as refusal:
        print(f"\n{refusal}", file=sys.stderr)
        sys.exit(REFUSED)
