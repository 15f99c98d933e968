"""A hub detector's files, and its network with every weight in place."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
import transformers
from huggingface_hub import errors

from lowhawk.errors import LowhawkError
from lowhawk.runtime.foreign.hub_cache import PREFIX

_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
_RESNET_NAMES: tuple[tuple[str, Any], ...] = (
    (r"model\.conv1\.", "model.embedder.embedder.convolution."),
    (r"model\.bn1\.", "model.embedder.embedder.normalization."),
    (r"layer(\d)\.(\d+)\.", lambda found: f"encoder.stages.{int(found[1]) - 1}.layers.{found[2]}."),
    (r"conv(\d)\.", lambda found: f"layer.{int(found[1]) - 1}.convolution."),
    (r"bn(\d)\.", lambda found: f"layer.{int(found[1]) - 1}.normalization."),
    (r"downsample\.0\.", "shortcut.convolution."),
    (r"downsample\.1\.", "shortcut.normalization."),
)


def download(source: str) -> Path:
    """The folder of a model's settings and safetensors. Pickled weights and code are never fetched."""
    if not source.startswith(PREFIX):
        return Path(source)
    name, _, revision = source.removeprefix(PREFIX).partition("@")
    try:
        return Path(
            huggingface_hub.snapshot_download(
                name, revision=revision or None, allow_patterns=["*.json", "*.safetensors"]
            )
        )
    except (OSError, errors.HfHubHTTPError) as error:
        answers = (getattr(own, "response", None) for own in (error, error.__cause__))
        status = next((answer.status_code for answer in answers if answer is not None), None)
        if status in (401, 403, 404):
            raise LowhawkError(
                f"{source}: the hub has no such model, or doesn't let you fetch it (HTTP {status}). "
                "Check the name, and for a private model set HF_TOKEN."
            ) from error
        cause = f"HTTP {status}" if status else type(error.__cause__ or error).__name__
        raise LowhawkError(
            f"{source}: the Hugging Face hub can't be reached ({cause}), and the model is not cached. "
            "Connect once, or give the folder of a copy that was fetched elsewhere."
        ) from error


def load(source: str, folder: Path) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
        raise LowhawkError(
            f"{source}: is a {config.model_type} model, which is no object detector. Choose one that is."
        )
    if not (files := sorted(folder.glob("model*.safetensors"))):
        raise LowhawkError(
            f"{source}: has no model.safetensors, and lowhawk never unpickles weights. Save it again as safetensors."
        )
    try:
        weights = {name: tensor for file in files for name, tensor in safetensors.torch.load_file(file).items()}
    except safetensors.SafetensorError as error:
        raise LowhawkError(f"{source}: its weights are damaged ({error}). Fetch it again.") from error
    model, found = transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING[type(config)].from_pretrained(
        None,
        state_dict=_without_timm(config, weights),
        config=config,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
        attn_implementation="eager",
    )
    # Left to itself, transformers keeps these random and only logs it.
    if wrong := sorted({*found["missing_keys"], *(key for key, *_ in found["mismatched_keys"])}):
        raise LowhawkError(
            f"{source}: {len(wrong)} of its weights are missing or have the wrong shape, such as {wrong[0]}, so its "
            "boxes would be random. Fetch it again, or choose another model."
        )
    return model.float().eval()


def _without_timm(config: Any, weights: dict[str, Any]) -> dict[str, Any]:
    """Put transformers' own ResNet in place of timm's, which is the same network but needs torchvision."""
    backbone = getattr(config, "backbone_config", None)
    depths = _RESNET_DEPTHS.get(getattr(backbone, "backbone", ""))
    if not backbone or not depths or getattr(config, "dilation", False):
        return weights
    config.backbone_config = transformers.ResNetConfig(depths=depths, out_indices=list(backbone.out_indices))

    def renamed(name: str) -> str:
        for pattern, replacement in _RESNET_NAMES if "backbone" in name else ():
            name = re.sub(pattern, replacement, name)
        return name

    return {renamed(name): tensor for name, tensor in weights.items()}
