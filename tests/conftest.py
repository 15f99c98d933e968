import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import lowhawk
from lowhawk.data.synthetic import draw_flight

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOWHAWK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = ROOT.parent / "shared" / "data"
    if not (folder / "dac").is_dir():
        stop = pytest.fail if os.environ.get("LOWHAWK_REQUIRE_DATA") else pytest.skip
        stop("needs the DAC-SDC and UAV123 samples in ../shared/data, which lowhawk may not redistribute")
    return folder


@pytest.fixture(scope="session")
def flight(tmp_path_factory):
    """12 synthetic frames with labels. Tests must not change it."""
    folder = tmp_path_factory.mktemp("flight")
    draw_flight(folder, 12, seed=7)
    return folder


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
