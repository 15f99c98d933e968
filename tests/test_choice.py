from types import SimpleNamespace

import numpy as np
import pytest

import lowhawk
from lowhawk.boxes import paired_iou
from lowhawk.runtime import choice
from lowhawk.runtime.backends import installed_backends
from lowhawk.runtime.choice import Engine
from lowhawk.runtime.floats import in_float
from lowhawk.runtime.onnx_schema import Model
from lowhawk.runtime.runners import Input


class Costly(SimpleNamespace):
    input = Input((1, 2, 2, 3), np.dtype(np.uint8))

    def __call__(self, batch):
        self.ticks.append(self.cost)


@pytest.fixture
def race(tmp_path, monkeypatch):
    """Runs the race on engines whose runners move a fake clock on by their cost. None can't load the model."""
    monkeypatch.setenv("LOWHAWK_CACHE", str(tmp_path / "cache"))
    ticks = []
    monkeypatch.setattr(choice.time, "perf_counter", lambda: sum(ticks))

    def run(**costs):
        def start(engine):
            if costs[engine.precision] is None:
                raise lowhawk.LowhawkError(f"no {engine.precision}")
            return {"network": Costly(ticks=ticks, cost=costs[engine.precision] / 1000)}

        engine, speedup = choice.fastest_engine("a design", [Engine("onnxruntime", kind) for kind in costs], start)
        return engine.precision, speedup and round(speedup, 6)

    return run


@pytest.mark.parametrize(
    ("costs", "outcome"),
    [((1, 2), ("int8", 2)), ((2, 1), ("float", 0.5)), ((100, 95), ("int8", 0.95)), ((None, 1), ("float", None))],
)
def test_the_faster_wins_with_its_ratio_and_is_remembered(race, costs, outcome):
    assert race(int8=costs[0], float=costs[1]) == outcome
    assert race(int8=costs[1], float=costs[0]) == outcome


def test_a_cache_that_cannot_be_written_is_done_without(race, tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    assert (race(int8=2, float=1)[0], race(int8=1, float=2)[0]) == ("float", "int8")


def test_if_no_engine_can_load_it_the_first_says_why(race):
    with pytest.raises(lowhawk.LowhawkError, match="no int8"):
        race(int8=None, float=None)


@pytest.mark.parametrize("backend", installed_backends())
def test_float_gives_the_boxes_of_int8(flight, backend):
    graph = Model.FromString(in_float(lowhawk.read_model("aerial").network("finder"))).graph
    assert b"QuantizeLinear" not in {node.op_type for node in graph.node}
    found = [
        [result.boxes.xyxy[0] for result in lowhawk.Detector("aerial", backend=backend, precision=kind).stream(flight)]
        for kind in ("int8", "float")
    ]
    assert 0.9 < np.median(paired_iou(*found)) < 1
