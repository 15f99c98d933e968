"""The runtimes that run a network: ONNX Runtime everywhere, and OpenVINO on x86.

Networks this small run fastest with one single-threaded runtime for each worker thread.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lowhawk.runtime.find_zoom import Runner


class OnnxRuntimeRunner:
    def __init__(self, network: bytes) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read at import, and usage is reported without it.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        (source,), (result,) = self._session.get_inputs(), self._session.get_outputs()
        batch = np.zeros(source.shape, np.uint8)
        self.canvas = batch[0]
        self._feed, self._wanted = {source.name: batch}, [result.name]

    def __call__(self) -> NDArray[np.float32]:
        output: NDArray[np.float32] = self._session.run(self._wanted, self._feed)[0][0]
        return output


class OpenVinoRunner:
    def __init__(self, network: bytes) -> None:
        # Importing OpenVINO reports usage through this module, and falls back to a stub where it can't.
        sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
        import openvino

        core = openvino.Core()
        # Left alone, it would run the float layers in bfloat16 on some CPUs, and shift the boxes.
        options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        self._request = core.compile_model(core.read_model(network), "CPU", options).create_infer_request()
        self.canvas = self._request.get_input_tensor().data[0]
        self.canvas.fill(0)
        self._output: NDArray[np.float32] = self._request.get_output_tensor().data[0]

    def __call__(self) -> NDArray[np.float32]:
        self._request.infer(share_outputs=True)
        return self._output


BACKENDS: dict[str, Callable[[bytes], Runner]] = {"openvino": OpenVinoRunner, "onnxruntime": OnnxRuntimeRunner}
"""Each back end, by the name of the package that it needs."""


def installed_backends() -> list[str]:
    return [name for name in BACKENDS if importlib.util.find_spec(name)]
