"""What a team hands in: a model file, a Python file, an executable, or a folder with `main.py` or `run`."""

from __future__ import annotations

import hashlib
import os
import sys
from pathlib import Path

from lowhawk.contest.sandbox import sandbox_trouble
from lowhawk.contest.settings import Limits
from lowhawk.errors import LowhawkError
from lowhawk.files import MEGABYTE, sha256, write_folder
from lowhawk.runtime.model_file import bundled_names, find_model
from lowhawk.runtime.opening import open_model

MODEL, SCRIPT, EXECUTABLE = "model.onnx", "main.py", "run"
_MOST_FILES = 100_000


def store(submission: str, folder: Path, limits: Limits) -> Path:
    """Copy a submission to a folder under `folder` that is named by its content, and return that."""
    files = _files(submission)
    if (size := sum(path.stat().st_size for path in files.values())) > limits.submission_mb * MEGABYTE:
        raise LowhawkError(
            f"{submission}: is {size // MEGABYTE:,} MB, over the limit of {limits.submission_mb:,} MB. Trim it."
        )
    if SCRIPT in files or EXECUTABLE in files:
        require_sandbox(submission)
    elif not (opened := open_model(files[MODEL])).card:
        if not (opened.signs.families or opened.signs.hub):
            raise LowhawkError(
                f"{submission}: is a model from another tool, and nothing in it tells its family. "
                "Submit a program that runs it, such as with lowhawk.Detector(..., family=...)."
            )
        require_sandbox(submission)
    runnable = {name for name, path in files.items() if name == EXECUTABLE or path.stat().st_mode & 0o111}
    listing = repr([(name, sha256(files[name]), name in runnable) for name in sorted(files)])
    if not (target := folder / hashlib.sha256(listing.encode(errors="replace")).hexdigest()).exists():
        write_folder(target, files)
    for name in runnable:
        (target / name).chmod(0o755)
    return target


def require_sandbox(who: str) -> None:
    if trouble := sandbox_trouble():
        raise LowhawkError(
            f"{who}: is a program or another maker's model, and there is no sandbox to run it in. {trouble} "
            "lowhawk's own models need none."
        )


def is_program(stored: Path) -> bool:
    return (stored / SCRIPT).is_file() or (stored / EXECUTABLE).is_file()


def command_of(stored: Path, seen_as: str) -> list[str]:
    """How to start it, where its folder has the path `seen_as`."""
    if (stored / EXECUTABLE).is_file():
        return [f"{seen_as}/{EXECUTABLE}"]
    if (stored / SCRIPT).is_file():
        return [sys.executable, f"{seen_as}/{SCRIPT}"]
    return [sys.executable, "-m", "lowhawk.contest.model_entry", f"{seen_as}/{MODEL}"]


def _files(submission: str) -> dict[str, Path]:
    path = Path(submission)
    if submission in bundled_names() or (path.suffix in (".onnx", ".tflite") and not path.is_dir()):
        return {MODEL: find_model(submission)}
    if path.is_file() and (path.suffix == ".py" or os.access(path, os.X_OK)):
        return {SCRIPT if path.suffix == ".py" else EXECUTABLE: path}
    if not path.is_dir() or not is_program(path):
        raise LowhawkError(
            f"{path}: is no submission. Give a .onnx or .tflite model, a .py file, an executable (chmod +x), "
            f"or a folder with {SCRIPT} or {EXECUTABLE}."
        )
    files = {}
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if name not in (".git", "__pycache__")]
        for file in (Path(folder, name) for name in folders + names):
            # A link would be followed here, outside the sandbox, and could fetch the labels.
            if file.is_symlink() or not (file.is_file() or file.is_dir()):
                raise LowhawkError(f"{file}: is a link or a special file. Put a plain copy in its place.")
            if file.is_file():
                files[file.relative_to(path).as_posix()] = file
        if len(files) > _MOST_FILES:
            raise LowhawkError(f"{path}: has over {_MOST_FILES:,} files, which is the limit. Trim it.")
    return files
