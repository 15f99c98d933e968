"""Other makers' files."""

import json
import re
import shutil

import numpy as np
import onnx
import pytest
from helpers import picture, write
from onnx import helper, numpy_helper

import lowhawk
from lowhawk import LowhawkError
from lowhawk.runtime.backends import installed_backends

CELLS = 40**2 + 20**2 + 10**2
NAMES = {"names": "{0: 'cat', 1: 'dog'}", "stride": "32"}
RED = np.full((1082, 1920, 3), (255, 0, 0), np.uint8)
# In a 320x320 input the frame is 180 high, from row 70. This is its middle quarter.
CENTRE, CORNERS, IN_FRAME = (160, 160, 160, 90), (80, 115, 240, 205), [480, 270.5, 1440, 811.5]


def table(family, row=0):
    if family == "yolo26":
        values = np.zeros((300, 6))
        values[0] = *CORNERS, 0.8, 1
        return values
    values = np.zeros((3 * CELLS, 7) if family == "yolov5" else (CELLS, 6))
    values[row] = (*CENTRE, 0.8, 0.1, 1) if family == "yolov5" else (*CENTRE, 0.1, 0.8)
    values[row + 1] = values[row] * (1, 1, 1, 1, *[0.9] * (values.shape[1] - 4))  # A twin, to suppress.
    return values if family == "yolov5" else values.T


def export(path, values, metadata=NAMES, shape=(1, 3, 320, 320), kind=onnx.TensorProto.FLOAT):
    """A network that gives `values` times the first channel in the middle of its input."""
    constants = {"values": values[None].astype(np.float32), "at": np.array([[0, 0, 160, 160]])}
    nodes = [
        helper.make_node("Cast", ["images"], ["floats"], to=onnx.TensorProto.FLOAT),
        helper.make_node("GatherND", ["floats", "at"], ["red"]),
        helper.make_node("Mul", ["values", "red"], ["output0"]),
    ]
    ends = [helper.make_tensor_value_info("images", kind, shape)], [helper.make_tensor_value_info("output0", 1, None)]
    graph = helper.make_graph(
        nodes, "g", *ends, [numpy_helper.from_array(own, name) for name, own in constants.items()]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("backend", installed_backends())
@pytest.mark.parametrize("family", ["yolov5", "yolov8", "yolo26"])
def test_an_ultralytics_export_is_known_and_maps_back_within_half_a_pixel(tmp_path, family, backend):
    detector = lowhawk.Detector(export(tmp_path / "m.onnx", table(family)), backend=backend)
    found = detector(RED)
    assert found.xyxy.tolist() == [pytest.approx(IN_FRAME, abs=0.5)]
    assert (detector.classes[found.labels[0]], found.scores[0]) == ("dog", pytest.approx(0.8))


@pytest.mark.parametrize("backend", installed_backends())
@pytest.mark.parametrize(
    "options",
    [{"shape": ("n", 3, "h", "w"), "metadata": NAMES | {"imgsz": "[320, 320]"}}, {"kind": onnx.TensorProto.FLOAT16}],
)
def test_dynamic_and_half_exports(tmp_path, options, backend):
    found = lowhawk.Detector(export(tmp_path / "m.onnx", table("yolov8"), **options), backend=backend)(RED)
    assert found.xyxy.tolist() == [pytest.approx(IN_FRAME, abs=0.5)]


def test_a_file_that_does_not_tell_is_asked_about(cli, tmp_path):
    export(tmp_path / "yolov8n.onnx", table("yolov8"), {})
    write(tmp_path, {"a.jpg": picture(), "pets.txt": "cat\r\ndog\r\n", "one.txt": "cat"})
    call = "detect", "a.jpg", "--model", "yolov8n.onnx", "--out", "-"
    done = cli(*call)
    assert (done.returncode, "Give --family as one of yolov5, yolov8" in done.stderr) == (2, True)
    assert "its output has shape (1, 6, 2100), where (1, 6300, 5 + classes)" in cli(*call, "--family", "yolov5").stderr
    assert json.loads(cli(*call, "--family", "yolo11").stdout)["category_name"] == "1"
    assert json.loads(cli(*call, "--family", "yolov8", "--names", "pets.txt").stdout)["category_name"] == "dog"
    assert "has 2 classes, but 1 names" in cli(*call, "--family", "yolov8", "--names", "one.txt").stderr


def test_an_adapter_of_the_users_own(cli, tmp_path):
    source = """import lowhawk
class Mine(lowhawk.Adapter):
    classes, fit, scale = ["thing"], "stretch", 1 / 120
    def decode(self, outputs, width, height):
        return outputs[0][0, :, :4], outputs[0][0, :, 4:]
"""
    write(tmp_path, {"mine.py": source, "a.jpg": picture(640, 160)})
    export(tmp_path / "m.onnx", np.array([[0, 0, 160, 320, 0.5]]), {})
    record = json.loads(cli("detect", "a.jpg", "--model", "m.onnx", "--family", "mine.py:Mine", "--out", "-").stdout)
    assert (record["category_name"], record["bbox"], record["score"]) == ("thing", [0, 0, 320, 160], 0.5)
    for old, new, message in (
        ("stretch", "centered", "fit can't be 'centered'"),
        ("[0][0,", "[3][0,", "mine.py, line 5"),
    ):
        write(tmp_path, {"mine.py": source.replace(old, new)})
        assert message in cli("detect", "a.jpg", "--model", "m.onnx", "--family", "mine.py:Mine").stderr
    assert "has no class Yours" in cli("detect", "a.jpg", "--model", "m.onnx", "--family", "mine.py:Yours").stderr


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("m.pt", lambda path: path.write_bytes(b"PK"), "can run code when it is opened"),
        ("m.tflite", lambda path: path.write_bytes(b"\0\0\0\0TFL3junk"), "nothing in it tells its family"),
        ("m.onnx", lambda path: export(path, table("yolov8"), NAMES | {"task": "obb"}), "no upright boxes"),
        ("m.onnx", lambda path: export(path, table("yolov8") * 300), "not from 0 to 1"),
        ("m.onnx", lambda path: export(path, (table("yolov8") / 2.5).round() * 2.5), "too coarse to hold any score"),
        ("m.onnx", lambda path: export(path, table("yolov8"), shape=(8, 3, 320, 320)), "not one picture"),
    ],
)
def test_refusals(tmp_path, name, make, message):
    make(tmp_path / name)
    with pytest.raises(LowhawkError, match=f"{re.escape(name)}: .*{message}"):
        lowhawk.Detector(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "least"),
    [("yolov8n_int8.tflite", 0.8), ("yolo26n_int8.tflite", 0.8), ("yolox_nano.onnx", 0.8), ("FastestDet.onnx", 0.6)],
)
def test_real_files_are_known_by_their_content_and_find_people(real_data, tmp_path, name, least, pets):
    detector = lowhawk.Detector(
        shutil.copy(real_data.parent / "peers" / name, tmp_path / "model"), classes=["person"], min_score=0.01
    )
    frames, truth = pets
    assert lowhawk.average_precision(truth, [own.boxes for own in detector.stream(frames)]).ap50 > least


@pytest.mark.usefixtures("_sandbox")
def test_a_foreign_file_is_a_contest_entry(cli, real_data, tmp_path):
    (tmp_path / "data").mkdir()
    for path in sorted((real_data / "dac").iterdir())[:60]:
        shutil.copy(path, tmp_path / "data")
    model = real_data.parent / "peers" / "yolov8n_int8.tflite"
    checked = json.loads(cli("contest", "check", model, "data", "--rules", "dac2018-gpu", "--json").stdout)
    assert checked["iou"] == pytest.approx(lowhawk.bench(model, tmp_path / "data", repeats=1).iou, abs=0.03)
    assert checked["iou"] > 0.1
    assert (
        "Submit a program"
        in cli("contest", "check", model.with_name("skynet.onnx"), "data", "--rules", "dac2018-gpu").stderr
    )
