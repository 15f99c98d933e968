"""What a stranger gets from the wheel. These need a package index."""

import email
import json
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT, lacking
from packaging.requirements import Requirement


def pip(*arguments, python=sys.executable):
    done = subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "-q", *arguments], capture_output=True, text=True
    )
    if done.returncode and "NewConnectionError" in done.stderr:
        lacking("needs a package index, to install from")
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    pip("wheel", "--no-deps", "--wheel-dir", folder := tmp_path_factory.mktemp("dist"), ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package(wheel):
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert {path.relative_to(ROOT / "src").as_posix() for path in files} <= set(zipfile.ZipFile(wheel).namelist())


def test_the_base_install_has_no_torch_and_does_the_main_job(wheel, flight, tmp_path):
    venv.create(tmp_path / "clean")
    pip("install", "--no-compile", wheel, python=tmp_path / "clean/bin/python")
    assert not [
        path for name in ("torch", "onnx", "ray") for path in tmp_path.glob(f"clean/lib/*/site-packages/{name}")
    ]

    def run(*arguments):
        return subprocess.run(
            [tmp_path / "clean/bin/lowhawk", *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    assert json.loads(run("detect", flight, "--model", "aerial", "--json").stdout)["frames"] == 12
    score = json.loads(run("evaluate", flight, "results.json", "--report", "e.html", "--json").stdout)
    bench = json.loads(run("bench", "aerial", flight, "--repeats", "1", "--report", "b.html", "--json").stdout)
    assert 0 < bench["iou"] == pytest.approx(score["iou"], abs=1e-4)
    assert 'pip install ".[train]"' in run("train", flight, "--out", "m.onnx").stderr


def test_the_base_install_resolves_to_wheels_for_aarch64_and_python_3_10(wheel, tmp_path):
    (name,) = (own for own in zipfile.ZipFile(wheel).namelist() if own.endswith("METADATA"))
    needs = map(Requirement, email.message_from_bytes(zipfile.ZipFile(wheel).read(name)).get_all("Requires-Dist"))
    there = {"platform_machine": "aarch64", "python_version": "3.10", "extra": ""}  # pip would judge by this machine.
    wanted = [f"{own.name}{own.specifier}" for own in needs if not own.marker or own.marker.evaluate(there)]
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", *(f"_2_{minor}" for minor in range(17, 32)))]
    target = "--python-version=3.10", "--only-binary=:all:", "--target", tmp_path, *platforms
    pip("install", "--dry-run", "--ignore-installed", "--report", tmp_path / "report", *target, *wanted)
    files = [Path(own["download_info"]["url"]).name for own in json.loads((tmp_path / "report").read_text())["install"]]
    assert sum("aarch64" in own for own in files) > 10
    assert not [own for own in files if own.startswith(("torch", "openvino"))]
