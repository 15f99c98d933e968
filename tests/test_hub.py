import http.server
import socket
import threading

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from helpers import picture, write

import lowhawk
from lowhawk import LowhawkError
from lowhawk.hub.weights import load
from lowhawk.runtime.foreign import hub_cache


@pytest.fixture
def folder(tmp_path):
    """A tiny DETR with random weights."""
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], out_indices=[2])
    sizes = {"d_model": 32, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "encoder_layers": 1, "decoder_layers": 1}
    config = transformers.DetrConfig(
        backbone_config=backbone, num_queries=5, id2label={0: "cat", 1: "dog"}, init_std=0.3, **sizes
    )
    transformers.DetrForObjectDetection(config).save_pretrained(tmp_path / "tiny")
    settings = {"image_processor_type": "DetrImageProcessor", "size": {"shortest_edge": 96, "longest_edge": 200}}
    return write(tmp_path / "tiny", {"preprocessor_config.json": settings})


def test_a_folder_is_converted_once_and_gives_its_own_librarys_boxes(folder, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(96, 160, 3), dtype=np.uint8)
    found = lowhawk.Detector(folder, min_score=0)(pixels)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    outputs = transformers.AutoModelForObjectDetection.from_pretrained(folder)(**processor(pixels, return_tensors="pt"))
    (wanted,) = processor.post_process_object_detection(outputs, 0, [(96, 160)])
    order = wanted["scores"].argsort(descending=True)
    assert found.scores == pytest.approx(wanted["scores"][order].detach().numpy(), abs=1e-4)
    assert found.xyxy == pytest.approx(wanted["boxes"][order].detach().numpy().clip(0, (160, 96) * 2), abs=0.05)
    monkeypatch.delattr(hub_cache, "_convert")
    assert lowhawk.Detector(str(folder)).classes == ("cat", "dog")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: {name: own for name, own in weights.items() if "backbone" not in name}, "weights are missing"),
        (lambda weights: weights | {"class_labels_classifier.bias": torch.zeros(9)}, "1 of its weights"),
    ],
)
def test_weights_that_do_not_load_are_an_error(folder, change, message):
    path = folder / "model.safetensors"
    safetensors.torch.save_file(change(safetensors.torch.load(path.read_bytes())), path)
    with pytest.raises(LowhawkError, match=message):
        load("tiny", folder)


def test_pickled_weights_are_never_opened(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(LowhawkError, match="never unpickles"):
        load("tiny", folder)


def test_an_unreachable_hub_and_an_unknown_model_each_get_their_message(cli, tmp_path, monkeypatch):
    class Missing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    write(tmp_path, {"a.jpg": picture()})
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    with socket.socket() as closed, http.server.HTTPServer(("127.0.0.1", 0), Missing) as server:
        closed.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for port, message in ((closed.getsockname()[1], "hub can't be reached"), (server.server_port, "no such model")):
            monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{port}")
            done = cli("detect", "a.jpg", "--model", "hf:some/model")
            assert (done.returncode, message in done.stderr.splitlines()[-1]) == (2, True), done.stderr
        server.shutdown()


def test_people_finds_people(pets):
    detector, (frames, truth) = lowhawk.Detector("people"), pets
    assert (detector.classes, detector.min_score) == (("person",), 0.9)
    found = [own.boxes for own in detector.stream(frames[:3])]
    point = lowhawk.average_precision(truth[:3], found, iou=0.4, threshold=0.9).operating_point
    assert min(point.precision, point.recall) > 0.6  # With weights that failed to load, both would be near 0.
