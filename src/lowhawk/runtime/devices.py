"""From `--device` and `--backend` to the back ends that may run a model."""

from __future__ import annotations

import importlib.util
import re

from lowhawk.errors import LowhawkError, missing_extras, require_extra
from lowhawk.runtime.backends import BACKENDS
from lowhawk.runtime.opening import Opened
from lowhawk.runtime.providers import GPU_BACKENDS, PROVIDERS_REMEDY

TORCH = "torch"


def gpu_index(device: str | None) -> int | None:
    """None for the CPU. "auto" counts as the first GPU."""
    if not (named := re.fullmatch(r"cpu|auto|cuda(?::([0-9]{1,3}))?", device or "cpu")):
        raise LowhawkError(f"--device can't be {device!r}. Choose from: cpu, cuda, cuda:N, auto.")
    return None if named[0] == "cpu" else int(named[1] or 0)


def gpu_backends(model: Opened, backend: str, device: str | None, has_tail: bool) -> list[str]:
    """Those to try, or none for the CPU. A GPU that was asked for is never given up for it."""
    if backend in GPU_BACKENDS and device == "cpu":
        raise LowhawkError(f"--backend {backend} runs on a GPU, and --device is cpu. Leave out one of them.")
    if backend in GPU_BACKENDS or gpu_index(device) is None:
        return []
    if backend in ("auto", TORCH) and model.file and not has_tail and _has_torch_gpu():
        return [TORCH]
    if backend in ("auto", "onnxruntime") and model.format == "onnx" and not model.circuit:
        present = [f"onnxruntime:{name}" for name in BACKENDS["onnxruntime"].devices()]
        if providers := [name for name in GPU_BACKENDS if name in present]:
            return providers
    if device == "auto":
        return []
    if model.circuit or model.format != "onnx":
        raise LowhawkError(f"{model.origin}: is no ONNX model, so it can't run on CUDA. Leave out --device.")
    if backend not in ("auto", TORCH, "onnxruntime"):
        raise LowhawkError(f"--backend {backend} doesn't run on CUDA. Leave out --backend or --device.")
    if backend == "onnxruntime" or not model.file or has_tail:
        raise LowhawkError(
            f"{model.origin}: needs ONNX Runtime's CUDA provider for that. To get it, {PROVIDERS_REMEDY}."
        )
    if importlib.util.find_spec("torch") and not _gpu_count():
        raise LowhawkError(
            f"--device is {device}, but PyTorch finds no GPU. Check the driver with nvidia-smi, "
            f"and that this is a CUDA build of PyTorch, or {PROVIDERS_REMEDY}."
        )
    require_extra("gpu")
    raise AssertionError("PyTorch has a GPU, and would have been chosen")


def _has_torch_gpu() -> bool:
    return not missing_extras()["gpu"] and _gpu_count() > 0


def _gpu_count() -> int:
    from lowhawk.gpu.devices import gpu_count

    return gpu_count()
