import json
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import film

import lowhawk
from lowhawk.media.listing import NamedFile
from lowhawk.media.pictures import read_picture
from lowhawk.media.sources import rough_count
from lowhawk.runtime.backends import installed_backends

BASE_INSTALL = "import sys; sys.modules.update(torch=None, onnx=None, safetensors=None)"


def test_detect_evaluate_and_bench_agree_on_the_base_install(cli, flight, tmp_path):
    def run(*arguments):
        done = cli(*arguments, "--json", before=BASE_INSTALL)
        assert done.returncode == 0
        return json.loads(done.stdout)

    assert run("detect", flight, "--model", "aerial", "--out", "new/r.json")["frames"] == 12
    records = json.loads((tmp_path / "new/r.json").read_text())
    assert [(record["image_id"], record["file_name"]) for record in records] == [(n, f"{n}.jpg") for n in range(12)]
    assert set(records[0]) == {"image_id", "file_name", "category_id", "category_name", "bbox", "score"}
    score = run("evaluate", flight, "new/r.json", "--protocol", "dac")
    bench = run("bench", "aerial", flight, "--out", "run.json")
    assert 0 < score["iou"] == pytest.approx(bench["iou"], abs=1e-4)
    assert (bench["frames"], bench["trained_frames"], bench["joules"], bench["protocol"]) == (12, 0, None, "dac")
    assert 0 < bench["latency_p50_ms"] <= bench["latency_p99_ms"]
    stored = json.loads((tmp_path / "run.json").read_text())
    assert stored.pop("per_frame")["files"] == [record["file_name"] for record in records]
    assert stored == bench


def test_a_video_scores_the_same_both_ways(cli, flight, tmp_path):
    video = film(flight, tmp_path / "videos" / "v.mp4", unlabelled={5})
    cli("detect", video, "--model", "aerial", "--draw", "drawn")
    last = json.loads((tmp_path / "results.json").read_text())[-1]
    assert (last["frame"], last["time"]) == (12, 1.1)
    assert [path.name for path in (tmp_path / "drawn").iterdir()] == ["v.boxes.mp4"]
    score = json.loads(cli("evaluate", "videos", "results.json", "--json").stdout)
    bench = json.loads(cli("bench", "aerial", "videos", "--json").stdout)
    assert (score["frames"], score["iou"]) == (11, pytest.approx(bench["iou"], abs=1e-4))


def test_a_video_that_ends_before_its_labels_is_named(cli, flight, tmp_path):
    labels = film(flight, tmp_path / "v.mkv").with_suffix(".txt")  # MKV's header has no count to check first.
    labels.write_text(labels.read_text() + "13,1,5,5,9,9\n")
    for command in (["bench", "aerial", "v.mkv"], ["train", "v.mkv", "--out=m.onnx", "--steps=1", "--validation=0.3"]):
        done = cli(*command)
        assert (done.returncode, done.stderr.count("v.mkv: has 12 frames, but v.txt labels frame 13")) == (1, 1)


def test_a_damaged_picture_is_named_once_and_counts_as_a_miss(cli, frames, tmp_path):
    (frames / "3.jpg").write_bytes((frames / "3.jpg").read_bytes()[:4000])
    detected, benched = cli("detect", frames, "--model", "aerial"), cli("bench", "aerial", frames, "--json")
    for done in (detected, benched):
        assert (done.returncode, done.stderr.count("3.jpg: is damaged")) == (1, 1)
    assert len(json.loads((tmp_path / "results.json").read_text())) == 11
    run, score = json.loads(benched.stdout), json.loads(cli("evaluate", frames, "results.json", "--json").stdout)
    assert (run["frames"], run["missed"], run["iou"]) == (12, 1, pytest.approx(score["iou"], abs=1e-4))


def test_odd_names_and_drawing_into_the_source_folder(cli, frames, tmp_path):
    names = ['[b]"é 飞" 100%.JPG', os.fsdecode(b"caf\xe9.jpg"), "sub/0.jpg", "0.png", "n" * 250 + ".jpg"]
    (frames / "sub").mkdir()
    for name in names:
        (frames / name).write_bytes((frames / "0.jpg").read_bytes())
    originals = {path: path.read_bytes() for path in frames.rglob("*.*")}
    for _ in range(2):
        assert cli("detect", frames, "--model", "aerial", "--draw", frames).returncode == 0
    records = {record["file_name"]: record for record in json.loads((tmp_path / "results.json").read_text())}
    assert len({record["image_id"] for record in records.values()}) == len(list(frames.rglob("*.boxes.jpg"))) == 17
    assert [records[name]["bbox"] for name in names] == [records["0.jpg"]["bbox"]] * 5
    assert all(path.read_bytes() == content for path, content in originals.items())
    x, y, _, height = np.round(records["0.jpg"]["bbox"]).astype(int)
    change = read_picture(frames / "0.boxes.jpg").astype(int) - read_picture(frames / "0.jpg")
    assert np.abs(change[y : y + height, x - 2 : x]).mean() > 10 * np.abs(change).mean()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("detect frames", "No model was chosen.* aerial, aerial-fpga, thermal, people"),
        ("detect frames --model arial", "arial: there is no such model.* aerial"),
        ("detect frames --model frames/0.jpg", "0.jpg: is no ONNX model"),
        ("detect empty --model aerial", "empty: holds no pictures"),
        ("detect nowhere --model aerial", "nowhere: there is no such file"),
        ("detect rtmp://me:secret@camera/a --model aerial", "^Error: rtmp:// is no kind of stream [A-Za-z ,.]+$"),
        ("detect frames/0.xml --model aerial", "^Error: frames/0.xml: is damaged or is no picture"),
        ("detect frames --model aerial --out frames/0.xml", "ends in .json"),
        ("bench aerial frames --out other.onnx", "ends in .json"),
        ("detect results.json --model aerial", "is also an input"),
        ("bench aerial empty", "empty: holds no pictures"),
        ("evaluate empty results.json", "empty: holds no labels"),
        ("train empty --out m.onnx", "empty: holds no pictures"),
        ("train frames --out m.onnx", r'needs torch.*pip install "\.\[train\]"'),
    ],
)
def test_refusals_exit_with_2_and_lose_nothing(cli, frames, tmp_path, arguments, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "results.json").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    done = cli(*arguments.split(), before=BASE_INSTALL)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.search(message, done.stderr)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_keeps_the_earlier_results(frames, tmp_path, number):
    os.mkfifo(frames / "5.5.jpg")  # Reading it waits for this test, which holds the run midway.
    (out := tmp_path / "r.json").write_text("earlier")
    command = [sys.executable, "-m", "lowhawk", "detect", frames, "--model", "aerial", "--out", out]
    process = subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with open(frames / "5.5.jpg", "wb"):
        process.send_signal(number)
        time.sleep(0.2)
    assert process.wait(60) in (128 + number, -number)
    assert out.read_text() == "earlier"
    assert number == signal.SIGKILL or not list(tmp_path.glob(".*.part"))


@pytest.mark.parametrize("backend", installed_backends())
def test_usage_reporting_is_off_before_a_runtime_is_imported(cli, flight, monkeypatch, backend):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    guard = """
import os, sys
def watch(event, arguments):
    name = arguments[0] if event == "import" else None
    if (
        event.startswith(("socket.connect", "socket.getaddr", "socket.sendto"))
        or name == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1"
        or name == "openvino" and sys.modules.get("openvino_telemetry", 1) is not None
    ):
        os._exit(99)
sys.addaudithook(watch)
"""
    assert cli("detect", flight, "--model", "aerial", "--backend", backend, before=guard).returncode == 0
    assert cli("--version", before=f"{guard}\nimport {backend}").returncode == 99


def test_the_demo_learns_and_says_that_it_is_synthetic(cli, tmp_path):
    done = cli("demo", "--out", "here")
    assert done.returncode == 0
    assert "synthetic" in done.stdout
    assert "lowhawk train " in done.stdout
    assert len(list(tmp_path.glob("here/pictures/*.jpg"))) == 60
    assert float(re.search(r"Mean IoU +([\d.]+)", done.stdout)[1]) > 0.5


def test_the_demo_does_not_overwrite_a_users_files(cli, tmp_path):
    (tmp_path / "model.onnx").write_text("mine")
    assert cli("demo", "--out", ".").returncode == 2
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_only_train_runs_under_torchrun(cli, flight, monkeypatch):
    for name in ("TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"):
        monkeypatch.setenv(name, "1" if "RANK" in name else "2")
    assert "Only `train` runs under torchrun" in cli("detect", flight, "--model", "aerial").stderr


def test_a_video_has_a_total_for_its_progress(flight, tmp_path):
    class Last(lowhawk.Progress):
        def update(self, stage, done, total, detail=""):
            seen[stage] = done, total

    seen, video = {}, film(flight, tmp_path / "v.mp4")
    (tmp_path / "s.toml").write_text("[lines.a]\npoints = [[0, 9], [9, 9]]")
    lowhawk.detect(video, "aerial", tmp_path / "r.json", progress=Last())
    lowhawk.watch(video, scene=tmp_path / "s.toml", model="thermal", progress=Last())
    assert (seen["Detecting"], seen["Watching"][1]) == ((12, 12), 12)


def test_a_video_in_a_pipe_is_not_opened_for_its_length(tmp_path):
    os.mkfifo(tmp_path / "v.ts")  # It has no writer, so opening it would never return.
    assert rough_count([NamedFile(tmp_path, "v.ts")]) == 0
