"""ONNX Runtime's GPU providers. Their graphs and options are checked with its CPU provider standing in."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import lowhawk
from lowhawk.boxes import paired_iou
from lowhawk.errors import LowhawkError
from lowhawk.runtime import backends, devices
from lowhawk.runtime.providers import CUDA, TENSORRT, gpu_form


@pytest.fixture
def sessions(monkeypatch):
    """The providers that each session was asked for. Those in `broken` are dropped in silence, as the real ones are."""
    runtime, asked = backends._onnxruntime(), type("Asked", (list,), {"broken": ()})()

    class Session(runtime.InferenceSession):
        def __init__(self, network, options, providers, **rest):
            asked.append(dict(providers))
            self.named = [name for name, _ in providers if name not in asked.broken]
            super().__init__(network, options, ["CPUExecutionProvider"], **rest)

        def get_providers(self):
            return [*self.named, "CPUExecutionProvider"]

    present = [f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU")]
    monkeypatch.setattr(runtime, "InferenceSession", Session)
    monkeypatch.setattr(runtime, "get_available_providers", lambda: present)
    monkeypatch.setattr(devices, "_has_torch_gpu", lambda: False)
    return asked


@pytest.mark.parametrize("model", ["aerial", "thermal"])
@pytest.mark.parametrize(("backend", "precision"), [(CUDA, "float16"), (TENSORRT, "float16"), (TENSORRT, "int8")])
def test_each_form_of_a_graph_gives_the_files_boxes(sessions, real_data, model, backend, precision):
    files = sorted((real_data / {"aerial": "dac", "thermal": "hit_uav"}[model]).rglob("*.jpg"))[:8]
    runs = lowhawk.Detector(model, backend=backend, precision=precision), lowhawk.Detector(model, backend="onnxruntime")
    pairs = [(ours.boxes, own.boxes) for ours, own in zip(*(run.stream(files) for run in runs), strict=True)]
    fits = np.concatenate([paired_iou(own.xyxy[:, None], ours.xyxy).max(1, initial=0) for ours, own in pairs])
    assert len(fits) >= 8
    assert np.median(fits) > 0.9


def test_tensorrt_gets_only_the_integers_that_it_has():
    model = onnx.load_from_string(gpu_form(lowhawk.read_model("aerial").network("finder"), TENSORRT, "int8"))
    onnx.checker.check_model(model, full_check=True)
    stored = {own.name: own for own in model.graph.initializer}
    zeros = [stored[node.input[2]] for node in model.graph.node if node.op_type.endswith("uantizeLinear")]
    assert len(zeros) > 20
    assert all(own.data_type == TensorProto.INT8 and not numpy_helper.to_array(own).any() for own in zeros)
    assert [node.op_type for node in model.graph.node if model.graph.input[0].name in node.input] == ["Cast"]


def test_each_network_and_precision_has_its_own_cached_engine(sessions):
    for precision in ("float16", "int8", "int8"):
        lowhawk.Detector("aerial", device="cuda:1", backend=TENSORRT, precision=precision, threads=4)
    assert all(list(own) == ["TensorrtExecutionProvider", "CUDAExecutionProvider"] for own in sessions)
    options = [own["TensorrtExecutionProvider"] for own in sessions]
    assert [own["trt_int8_enable"] for own in options] == [False] * 2 + [True] * 4
    assert all(own["trt_fp16_enable"] and own["trt_engine_cache_enable"] and own["device_id"] == 1 for own in options)
    folders = [Path(own["trt_engine_cache_path"]) for own in options]
    assert (len(set(folders)), folders[2:4], folders[0].is_dir()) == (4, folders[4:], True)


def test_a_provider_that_does_not_start_is_an_error(sessions, tmp_path, monkeypatch):
    monkeypatch.setenv("LOWHAWK_CACHE", str(tmp_path))
    sessions.broken = ("TensorrtExecutionProvider",)
    with pytest.raises(LowhawkError, match="its Tensorrt provider didn't start"):
        lowhawk.Detector("aerial", backend=TENSORRT)
    assert lowhawk.Detector("aerial", device="cuda").engine == (CUDA, "float16")
    sessions.broken += ("CUDAExecutionProvider",)
    with pytest.raises(LowhawkError, match="provider didn't start"):
        lowhawk.Detector("aerial", device="cuda")
    assert lowhawk.Detector("aerial", device="auto").gpu is None


def test_narrow_layers_keep_their_own_graph(sessions):
    assert lowhawk.Detector("aerial-fpga", device="cuda").engine == (CUDA, "int8")
    with pytest.raises(LowhawkError, match="which TensorRT lacks"):
        lowhawk.Detector("aerial-fpga", backend=TENSORRT)
