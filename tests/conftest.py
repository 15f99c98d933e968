import itertools
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from filelock import FileLock
from helpers import write, write_shapes
from hypothesis import settings

import lowhawk
from lowhawk.data.dataset import labelled_frames, read_dataset
from lowhawk.data.synthetic import draw_flight
from lowhawk.training.job import TrainSummary

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOWHAWK_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("LOWHAWK_SYSFS", str(tmp_path_factory.mktemp("no_sensors")))
        yield


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that no process is left with one at the end."""
    items.sort(key=lambda item: item.path.stem not in ("test_fpga", "test_offline", "test_tuning"))


def lacking(reason):
    (pytest.fail if os.environ.get("LOWHAWK_REQUIRE_DATA") else pytest.skip)(reason)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        lacking("needs Chromium on the PATH, such as Debian's package chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic", "--disable-gpu"])


@pytest.fixture(scope="session")
def real_data():
    folder = ROOT.parent / "shared" / "data"
    if not (folder / "dac").is_dir():
        lacking("needs the data sets in ../shared/data, which lowhawk may not redistribute")
    return folder


@pytest.fixture(scope="session")
def flight(tmp_path_factory):
    """12 synthetic frames with labels. Tests must not change it."""
    folder = tmp_path_factory.mktemp("flight")
    draw_flight(folder, 12, seed=7)
    return folder


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """40 pictures of discs and squares, with a COCO file. Tests must not change it."""
    return write_shapes(tmp_path_factory.mktemp("shapes"), 40, seed=1)


@pytest.fixture(scope="session")
def shapes_model(shapes, tmp_path_factory):
    """Trained once for all the processes of a run."""
    folder = tmp_path_factory.getbasetemp()
    kept = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "shapes.json"
    with FileLock(kept.with_suffix(".lock")):
        if not kept.exists():
            summary = lowhawk.train(shapes, kept.with_suffix(".onnx"), steps=130, validation=0.2)
            kept.write_bytes(msgspec.json.encode(summary, enc_hook=str))
    return msgspec.json.decode(kept.read_bytes(), type=TrainSummary, dec_hook=lambda kind, text: kind(text))


@pytest.fixture
def frames(flight, tmp_path):
    """A copy of `flight` to change."""
    return Path(shutil.copytree(flight, tmp_path / "frames"))


@pytest.fixture(scope="session")
def detector():
    return lowhawk.Detector("aerial")


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in a scratch folder. `before` is Python to run in its process first."""

    def run(*arguments, before=""):
        start = ["-c", f"{before}\nfrom lowhawk.cli import main; main()"] if before else ["-m", "lowhawk"]
        done = subprocess.run(
            [sys.executable, *start, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True, timeout=600
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Writes truth and results to a scratch folder, and scores them there. A dict of files becomes a folder."""
    monkeypatch.chdir(tmp_path)

    def place(name, content):
        if isinstance(content, Path):
            return content
        if isinstance(content, dict) and "annotations" not in content:
            shutil.rmtree(name, ignore_errors=True)
            return write(Path(name), content)
        name += ".txt" if isinstance(content, str) else ".json"
        return write(Path(), {name: content}) / name

    return lambda truth, results, **options: lowhawk.evaluate(place("gt", truth), place("dt", results), **options)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page in the scratch folder. It must ask for nothing but other pages, and raise no error."""
    page, troubles = browser.new_page(), []
    page.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    yield lambda name="report.html": page.goto((tmp_path / name).as_uri()) and page
    page.close()
    assert not troubles


@pytest.fixture(scope="session")
def _sandbox():
    from lowhawk.contest.sandbox import sandbox_trouble

    if trouble := sandbox_trouble():
        lacking(f"needs a sandbox: {trouble}")


@pytest.fixture
def sysfs(tmp_path):
    """Writes sensor files to a tree of their own, each swapped in whole as the kernel's are."""

    def put(files):
        for name, value in files.items():
            write(tmp_path / "sys", {f"{name}.new": f"{value}\n"})
            (tmp_path / "sys" / f"{name}.new").replace(tmp_path / "sys" / name)
        return tmp_path / "sys"

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOWHAWK_SYSFS", str(tmp_path / "sys"))
        yield put


@pytest.fixture(scope="session")
def pets(real_data):
    """Six frames of PETS09, and their true boxes."""
    (clip,) = read_dataset(real_data / "pets09" / "video.avi")
    frames = list(itertools.islice(labelled_frames(clip), 10, 70, 10))
    return [frame.load() for frame in frames], [lowhawk.Boxes(clip.frames[frame.number].corners) for frame in frames]


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """Watches the text of a MOT file with the text of a scene, at 10 FPS, in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(scene, rows, **options):
        write(tmp_path, {"scene.toml": scene, "boxes.txt": rows})
        return lowhawk.watch(**{"scene": "scene.toml", "detections": "boxes.txt", "fps": 10} | options)

    return run


@pytest.fixture(scope="session")
def _only_loopback():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("These must have no network but loopback. Run tests/test_offline.py, which sees to that.", 2)
