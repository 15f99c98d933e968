"""A run's boxes as the contest's result XML."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from lowhawk.data.dataset import Clip
from lowhawk.data.documents import first_bytes
from lowhawk.data.formats.voc import write_contest_results, write_each_contest_result
from lowhawk.data.labels import Picture, Shape, from_shapes
from lowhawk.errors import LowhawkError
from lowhawk.files import check_output, check_output_folder, write_bytes, write_folder
from lowhawk.measure.record import BenchRun, Found
from lowhawk.measure.rules import ContestRules
from lowhawk.media.sources import frame_size

_MARKER = ".lowhawk-results"
"""In a folder of results, which is replaced by the next run. Labels have the same names, and must never be."""


def xml_path(given: Path | None, out: Path | None, rules: ContestRules, inputs: Sequence[Path]) -> Path:
    """Where the XML goes: beside the run record, unless the user says."""
    base = out or Path("results.json")
    path = given or base.with_name(base.stem + (".xml" if rules.results == "one" else "-xml"))
    if any(data.is_dir() and path.resolve().is_relative_to(data.resolve()) for data in inputs):
        raise LowhawkError(
            f"{path}: is in the data's folder, where it would pass for a label. Give --xml another place."
        )
    if rules.results == "one":
        check_output(path, ".xml", inputs)
        if path.is_file() and b"<results" not in first_bytes(path):
            raise LowhawkError(f"{path}: is there already, and holds no earlier results. Give --xml another name.")
    elif path.exists() and not (path / _MARKER).exists() and (not path.is_dir() or any(path.iterdir())):
        raise LowhawkError(f"{path}: is there already, and holds no earlier results. Give --xml a new folder.")
    else:
        check_output_folder(path.parent)
    return path


def write_xml(path: Path, rules: ContestRules, clips: Sequence[Clip], found: Found, run: BenchRun) -> None:
    pictures = []
    for at, clip in enumerate(clips):
        size = next(iter(clip.frames.values())).size or frame_size(clip.file)
        for number in clip.frames:
            shapes = [Shape("", "target", found[at, number][0])] if (at, number) in found else []
            pictures.append((Picture(clip.file.name, clip.file.path, frame=number, size=size), shapes))
    labels = from_shapes(path, "contest", pictures)
    if rules.results == "one":
        joules = None if run.mj_per_frame is None else run.mj_per_frame / 1000 * run.frames
        write_bytes(path, *write_contest_results(labels, run.frames / run.fps, joules).values())
        return
    files = write_each_contest_result(labels) | {_MARKER: b""}
    if (path / _MARKER).exists():
        shutil.rmtree(path.resolve())
    write_folder(path, files)
