"""Two processes on gloo."""

import json
import os
import signal
import subprocess
import sys

import pytest
from helpers import eventually

import lowhawk

pytestmark = pytest.mark.usefixtures("_only_loopback")
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
WATCHED = """
import hashlib, json, os, sys, torch, lowhawk
from lowhawk.training import learner, loop
seen, fit, run = {"pictures": []}, loop.fit, learner.Learner._run
digest = lambda tensors: hashlib.sha256(b"".join(own.detach().numpy().tobytes() for own in tensors)).hexdigest()
def watched_run(self, name, module, pictures):
    seen["pictures"].append(digest([pictures]))
    return run(self, name, module, pictures)
def watched_fit(own, *rest):
    fit(own, *rest)
    seen["weights"] = digest(value for module in own.modules.values() for value in module.parameters())
loop.fit, learner.Learner._run = watched_fit, watched_run
recipe = {"base": "aerial", "batch": 8, "crops": 24, "decoys": 8, "prune": 1.5}
summary = lowhawk.train(sys.argv[1], "m.onnx", recipe=recipe, steps=40, device="cpu")
json.dump(seen | {"iou": summary.iou, "device": summary.device}, open(os.environ["RANK"] + ".json", "w"))
"""


def test_processes_see_other_views_and_end_with_the_same_weights(flight, tmp_path):
    (tmp_path / "watched.py").write_text(WATCHED)
    subprocess.run([*TORCHRUN, "watched.py", flight], cwd=tmp_path, check=True)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert len(first["pictures"]) == 80
    assert not set(first.pop("pictures")) & set(second.pop("pictures"))
    assert first == second
    assert (first["device"], first["iou"]) == ("2 x cpu", lowhawk.read_model(tmp_path / "m.onnx").card.training.iou)


def test_a_training_is_resumed_and_reported_once(shapes, tmp_path):
    command = [
        *TORCHRUN,
        "-m",
        "lowhawk",
        "train",
        shapes,
        "--out",
        "m.onnx",
        "--steps",
        "25",
        "--minutes",
        "9",
        "--device",
        "cpu",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        eventually((tmp_path / "m.onnx.checkpoint").exists)
        os.kill(first.pid, signal.SIGTERM)
    done = subprocess.run([*command, "--resume", "--json"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stderr.count("Resuming from step") == 1
    assert json.loads(done.stdout)["steps"] == 25
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
