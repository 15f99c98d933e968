"""ONNX Runtime's providers for NVIDIA GPUs, which come with its onnxruntime-gpu package."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from lowhawk.cache import cache_path
from lowhawk.files import check_output_folder
from lowhawk.runtime import floats
from lowhawk.runtime.onnx_schema import Model

CUDA, TENSORRT = "onnxruntime:CUDA", "onnxruntime:Tensorrt"
GPU_BACKENDS = (TENSORRT, CUDA)
PROVIDERS_REMEDY = "install onnxruntime-gpu in place of onnxruntime"
Providers = Sequence[tuple[str, dict[str, Any]]]


def gpu_precisions(backend: str, own: str | None) -> list[str | None]:
    """For a model whose numbers are `own`, or None for another maker's. The first is the default."""
    if own is None:
        return [None, "float16"] if backend == TENSORRT else [None]
    return ["float16", "float", "int8"] if backend == TENSORRT and own == "int8" else ["float16", "float"]


def gpu_form(network: bytes, backend: str, precision: str | None) -> bytes:
    """One of lowhawk's networks as the provider needs it. TensorRT picks its own half floats."""
    if precision == "int8":
        return floats.with_cast_input(floats.in_signed_int8(network))
    network = floats.with_cast_input(floats.in_float(network))
    return floats.in_half(network) if backend == CUDA and precision == "float16" else network


def gpu_providers(backend: str, index: int, precision: str | None, network: bytes, version: str) -> Providers:
    """With their options. CUDA's takes the layers that TensorRT can't."""
    # The default search for a convolution's kernel takes seconds, for no gain at these sizes.
    cuda: Providers = [("CUDAExecutionProvider", {"device_id": index, "cudnn_conv_algo_search": "HEURISTIC"})]
    if backend == CUDA:
        return cuda
    # The provider knows an engine by its graph's names, and would take an old one for new weights.
    folder = cache_path("tensorrt", (hashlib.sha256(network).hexdigest(), precision, index, version))
    check_output_folder(folder)
    options = {
        "device_id": index,
        "trt_fp16_enable": precision in ("float16", "int8"),
        "trt_int8_enable": any(node.op_type == b"QuantizeLinear" for node in Model.FromString(network).graph.node),
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(folder),
    }
    return [("TensorrtExecutionProvider", options), *cuda]
