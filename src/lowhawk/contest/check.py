"""Trying a submission on one's own frames, as a contest would run it."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import msgspec

from lowhawk.contest.program import EntryError
from lowhawk.contest.settings import FILE_NAME, Settings, read_settings
from lowhawk.contest.submission import store
from lowhawk.contest.trial import Trial
from lowhawk.data.dataset import Data, data_paths, read_dataset
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, check_output
from lowhawk.measure.record import BenchRun, write_record
from lowhawk.measure.rules import find_rules
from lowhawk.progress import SILENT, Progress

_LOG_LINES = 15


def check_entry(
    submission: PathLike,
    data: Data,
    rules: PathLike,
    *,
    meter: str = "auto",
    out: PathLike | None = None,
    progress: Progress = SILENT,
) -> BenchRun:
    """Run a submission in a contest's sandbox. If it fails, it is refused with the cause and the end of its output.

    Args:
        rules: A contest's name, a TOML file of rules, or a host's contest.toml, whose limits then hold too.
        out: A JSON file for the run record, which `rank` takes.
    """
    paths, name = data_paths(data), os.fspath(submission)
    if out is not None:
        check_output(Path(out), ".json", paths)
    if Path(rules).name == FILE_NAME:
        settings = read_settings(Path(rules).parent)
    else:
        settings = Settings(title="", rules=find_rules(rules))
    # The host's meter, devices and folders are not this machine's, and a file from elsewhere must not open any here.
    limits = msgspec.structs.replace(settings.limits, devices=(), read_only=(), hide=tuple(map(str, paths)))
    settings = msgspec.structs.replace(settings, meter=meter, limits=limits)
    with tempfile.TemporaryDirectory(prefix="lowhawk-") as scratch:
        stored, log = store(name, Path(scratch), limits), Path(scratch, "log")
        trial = Trial(read_dataset(paths, progress=progress), settings, Path(scratch), progress)
        try:
            record = trial.run(Path(os.path.abspath(name)).stem, stored, log)
        except EntryError as error:
            for line in log.read_text(errors="replace").splitlines()[-_LOG_LINES:]:
                progress.note(f"  {line[:300]}")
            raise LowhawkError(f"{name}: {error.status}. {error}") from None
    targets, boxes = record.per_frame.objects()  # type: ignore[union-attr]
    if boxes.seems_relative(targets):
        raise LowhawkError(f"{name}: its boxes seem to be in fractions of the frame, and would score 0. Give pixels.")
    if out is not None:
        write_record(Path(out), record)
    return record.run
