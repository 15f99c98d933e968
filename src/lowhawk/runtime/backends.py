"""The runtimes that run a network: ONNX Runtime everywhere, OpenVINO on x86, and LiteRT for TFLite files.

Small networks run fastest with one single-threaded runtime for each worker thread.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lowhawk.errors import LowhawkError, check_choice
from lowhawk.runtime.providers import GPU_BACKENDS, PROVIDERS_REMEDY, Providers, gpu_providers
from lowhawk.runtime.runners import FULL_REMEDY, Array, Input, Runner

_PROVIDER = "ExecutionProvider"
_ONNX_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


class OnnxRuntimeRunner:
    def __init__(self, network: bytes, threads: int = 1, device: str = "CPU", providers: Providers = ()) -> None:
        onnxruntime, provider = _onnxruntime(), device + _PROVIDER
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.log_severity_level = 4
        # There are three ways in which it would go on with the CPU: after an error in starting or running, or without.
        providers = providers or [(provider, {})]
        self._session = onnxruntime.InferenceSession(network, options, providers, enable_fallback=False)
        self._session.disable_fallback()
        if provider not in self._session.get_providers():
            raise RuntimeError(f"its {device} provider didn't start")
        source = _only(self._session.get_inputs())
        kind = _ONNX_TYPES.get(source.type, source.type[len("tensor(") : -1])
        self.input = Input(tuple(side if isinstance(side, int) else None for side in source.shape), np.dtype(kind))
        self._name, self._wanted = source.name, [output.name for output in self._session.get_outputs()]

    def __call__(self, batch: Array) -> Sequence[Array]:
        outputs: list[Array] = self._session.run(self._wanted, {self._name: batch})
        return outputs


class GpuRunner(OnnxRuntimeRunner):
    def __init__(self, network: bytes, backend: str, index: int, precision: str | None) -> None:
        onnxruntime = _onnxruntime()
        if hasattr(onnxruntime, "preload_dlls"):  # From 1.21, it can find the CUDA and cuDNN that pip installed.
            with contextlib.redirect_stdout(sys.stderr):
                onnxruntime.preload_dlls()
        providers = gpu_providers(backend, index, precision, network, onnxruntime.__version__)
        super().__init__(network, 1, backend.partition(":")[2], providers)

    def __call__(self, batch: Array) -> Sequence[Array]:
        try:
            return super().__call__(batch)
        except Exception as error:  # The runtime's errors share no narrower base.
            if not re.search("out of memory|Failed to allocate|ALLOC", str(error)):
                raise
            raise LowhawkError(f"The GPU is out of memory. {FULL_REMEDY}") from error


class OpenVinoRunner:
    def __init__(self, network: bytes, threads: int = 1, device: str = "CPU") -> None:
        core = (openvino := _openvino()).Core()
        # Left alone, it would run the float layers in bfloat16 on some CPUs, and shift the boxes.
        options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        compiled = core.compile_model(core.read_model(network), device, options if device == "CPU" else {})
        source = _only(compiled.inputs)
        shape = tuple(side.get_length() if side.is_static else None for side in source.partial_shape)
        self.input = Input(shape, source.element_type.to_dtype())
        self._request, self._tensor = compiled.create_infer_request(), openvino.Tensor
        self._is_static = not any(output.partial_shape.is_dynamic for output in compiled.outputs)
        self._bound: Array | None = None
        self._outputs: list[Array] = []

    def __call__(self, batch: Array) -> Sequence[Array]:
        if batch is not self._bound:
            self._request.set_input_tensor(self._tensor(batch, shared_memory=True))
            self._bound = batch
        self._request.infer(share_outputs=True)
        if not (self._outputs and self._is_static):
            self._outputs = [tensor.data for tensor in self._request.output_tensors]
        return self._outputs


class LiteRtRunner:
    """Takes and gives real numbers, even where the file's own inputs and outputs are quantised."""

    def __init__(self, network: bytes, threads: int = 1, device: str = "CPU") -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._model = Interpreter(model_content=network, num_threads=threads)
        self._model.allocate_tensors()
        self._source, self._results = _only(self._model.get_input_details()), self._model.get_output_details()
        kind = np.float32 if self._source["quantization"][0] else self._source["dtype"]
        self.input = Input(tuple(self._source["shape"].tolist()), np.dtype(kind))

    def __call__(self, batch: Array) -> Sequence[Array]:
        step, zero = self._source["quantization"]
        if step:
            limits = np.iinfo(self._source["dtype"])
            batch = np.rint(batch / step + zero).clip(limits.min, limits.max).astype(limits.dtype)
        self._model.set_tensor(self._source["index"], batch)
        self._model.invoke()
        outputs = []
        for result in self._results:
            values, (step, zero) = self._model.get_tensor(result["index"]), result["quantization"]
            outputs.append((values.astype(np.float32) - zero) * step if step else values)
        return outputs


def _onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read at import, and usage is reported without it.
    import onnxruntime

    return onnxruntime


def _openvino() -> Any:
    # Importing OpenVINO reports usage through this module, and falls back to a stub where it can't.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def _providers() -> list[str]:
    """But for Azure's, which sends the work to a server."""
    names = [name.removesuffix(_PROVIDER) for name in _onnxruntime().get_available_providers()]
    return [name for name in names if name != "Azure"]


def _only(inputs: Sequence[Any]) -> Any:
    if len(inputs) != 1:
        raise ValueError(f"it has {len(inputs)} inputs, and lowhawk gives only the picture")
    return inputs[0]


class Backend(NamedTuple):
    package: str
    format: str
    start: Callable[[bytes, int, str], Runner]
    devices: Callable[[], Sequence[str]]


BACKENDS = {
    "openvino": Backend("openvino", "onnx", OpenVinoRunner, lambda: _openvino().Core().available_devices),
    "onnxruntime": Backend("onnxruntime", "onnx", OnnxRuntimeRunner, _providers),
    "litert": Backend("ai_edge_litert", "tflite", LiteRtRunner, lambda: ["CPU"]),
}


def installed_backends(format: str = "onnx") -> list[str]:
    return [name for name, own in BACKENDS.items() if own.format == format and importlib.util.find_spec(own.package)]


def check_backend(name: str, installed: Sequence[str], *other_choices: str) -> None:
    """`name` is a back end's, alone for the CPU or with a colon and one of its devices."""
    backend, _, device = name.partition(":")
    if backend not in installed:
        choices = ", ".join([*other_choices, *installed])
        raise LowhawkError(f"There is no back end {backend!r} for this model here. Choose from: {choices}.")
    if name in GPU_BACKENDS and device not in _providers():
        raise LowhawkError(f"This ONNX Runtime has no {device} provider. To get it, {PROVIDERS_REMEDY}.")
    if device:
        check_choice(f"On this machine, {backend}'s device", device, BACKENDS[backend].devices())


def start_runner(name: str, network: bytes, threads: int, index: int = 0, precision: str | None = None) -> Runner:
    """`index` and `precision` are for a GPU."""
    if name in GPU_BACKENDS:
        return GpuRunner(network, name, index, precision)
    backend, _, device = name.partition(":")
    return BACKENDS[backend].start(network, threads, device or "CPU")
