from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import draw_shapes
from hypothesis import given
from hypothesis import strategies as st

from lowhawk import LowhawkError, read_model
from lowhawk.networks.packing import pack
from lowhawk.runtime import onnx_schema
from lowhawk.runtime.backends import installed_backends
from lowhawk.runtime.detector import Detector
from lowhawk.runtime.model_file import find_model

AERIAL = find_model("aerial").read_bytes()


@pytest.mark.parametrize(("name", "credit"), [("aerial", "UAV123"), ("aerial-fpga", "UAV123"), ("thermal", "HIT-UAV")])
def test_a_bundled_model_is_small_valid_int8_and_credited(name, credit):
    model = onnx.load(find_model(name))
    onnx.checker.check_model(model, full_check=True)
    assert find_model(name).stat().st_size < 3_000_000
    makers = {node.output[0]: node.op_type for node in model.graph.node}
    assert {makers.get(node.input[1]) for node in model.graph.node if node.op_type == "Conv"} == {"DequantizeLinear"}
    filters = [onnx.numpy_helper.to_array(t) for t in model.graph.initializer if t.data_type == t.INT8]
    assert max(np.abs(values).max() for values in filters) == 63  # More would saturate on x86 without VNNI.
    assert credit in " ".join(read_model(name).card.training.credits)


def test_the_description_and_float_weights_rebuild_the_detector(detector, flight):
    model = read_model("aerial")
    rebuilt = Detector(pack(model.card, model.all_weights(), quantised=False))
    pairs = zip(rebuilt.stream(flight), detector.stream(flight), strict=True)
    assert np.median([np.abs(a.boxes.xyxy - b.boxes.xyxy).max() for a, b in pairs]) < 1


@pytest.mark.parametrize("backend", installed_backends())
def test_a_stored_model_of_format_1_gives_the_box_that_it_always_gave(backend):
    stored = Path(__file__).parent / "stored"
    (result,) = Detector(stored / "model-v1.onnx", backend=backend).stream(stored / "frame.jpg")
    assert result.boxes.xyxy[0] == pytest.approx([526.86, 235.09, 549.23, 281.59], abs=0.3)
    assert read_model(stored / "model-v1.onnx").float_weights("zoom")["stem.weight"].shape == (12, 3, 3, 3)


@pytest.mark.parametrize("backend", installed_backends())
def test_a_stored_model_of_format_2_gives_the_boxes_that_it_always_gave(backend):
    pixels, objects = draw_shapes(np.random.default_rng(0), places=[(0, 40, 40), (1, 120, 80)])
    found = Detector(Path(__file__).parent / "stored" / "model-v2.onnx", backend=backend)(pixels)
    assert sorted(found.labels) == [kind for kind, _ in objects]
    assert found.xyxy[found.labels.argsort()].ravel() == pytest.approx(
        [32.7, 31.8, 49.0, 48.1, 106.9, 67.0, 132.9, 92.3], abs=0.5
    )


@pytest.mark.parametrize("backend", installed_backends())
def test_a_stored_model_of_format_3_gives_the_box_that_it_always_gave(backend):
    stored = Path(__file__).parent / "stored"
    (result,) = Detector(stored / "model-v3.onnx", backend=backend).stream(stored / "frame.jpg")
    assert result.boxes.xyxy[0] == pytest.approx([523.8, 238.9, 548.0, 286.5], abs=1)


def test_the_partial_schema_agrees_with_onnx():
    def compare(ours, theirs):
        for field in ours.fields:
            original = theirs.fields_by_name[field.name]
            assert (field.number, field.is_repeated) == (original.number, original.is_repeated)
            if field.message_type:
                compare(field.message_type, original.message_type)

    compare(onnx_schema.Model.DESCRIPTOR, onnx.ModelProto.DESCRIPTOR)


@given(st.integers(0, len(AERIAL) - 1), st.integers(0, 7))
def test_any_flipped_bit_is_refused(tmp_path_factory, at, bit):
    path = tmp_path_factory.getbasetemp() / "flipped.onnx"
    path.write_bytes(AERIAL[:at] + bytes([AERIAL[at] ^ 1 << bit]) + AERIAL[at + 1 :])
    with pytest.raises(LowhawkError, match=r"flipped\.onnx: "):
        read_model(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is no ONNX model"),
        (b"just some text", "is no ONNX model"),
        (AERIAL[:100_000], "is cut short"),
        (read_model("aerial").network("zoom"), "is an ONNX model from another tool"),
        (AERIAL.replace(b'"format_version":1', b'"format_version":9'), "format version 9, newer than 3. Upgrade"),
    ],
    ids=range(5),
)
def test_files_that_are_no_model(tmp_path, content, message):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(LowhawkError, match=message):
        read_model(tmp_path / "m.onnx")
