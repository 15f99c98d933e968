"""Reading within a size limit, and writing that never leaves half a file."""

from __future__ import annotations

import gc
import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from lowhawk.errors import LowhawkError

PathLike = str | os.PathLike[str]
MEGABYTE = 1_000_000


def as_paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


@contextmanager
def open_within(path: Path, limit_mb: int, error: type[LowhawkError] = LowhawkError) -> Iterator[BufferedReader]:
    """A file to read, or `error` if it can't be read or is over the limit."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > limit_mb * MEGABYTE:
                raise error(f"{path}: is {size // MEGABYTE:,} MB, over the limit of {limit_mb} MB. Check the path.")
            yield file
    except OSError as cause:
        raise error(f"{path}: can't be read ({cause.strerror}). Check the path and its permissions.") from cause


def read_bytes(path: Path, limit_mb: int, error: type[LowhawkError] = LowhawkError) -> bytes:
    with open_within(path, limit_mb, error) as file:
        if os.fstat(file.fileno()).st_size:
            return file.read()
        # A pipe states no size. Asking for the whole limit at once would allocate it.
        content = b"".join(itertools.islice(iter(lambda: file.read(MEGABYTE), b""), limit_mb))
        if file.read(1):
            raise error(f"{path}: goes on past the limit of {limit_mb} MB. Check the path.")
        return content


@contextmanager
def paused_collector() -> Iterator[None]:
    """Reading makes millions of objects and no cycles, and Python's collector would scan them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def sha256(path: Path) -> str:
    """Empty if the file can't be read."""
    import hashlib

    digest = hashlib.sha256()
    try:
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return ""
    return digest.hexdigest()


def fingerprint(path: Path) -> str:
    """A short hash of a file's content, to know it again under any name."""
    return sha256(path)[:12]


def check_output(path: Path, suffix: str, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, an output that can't be written or that would replace an input.

    Insisting on the suffix keeps a slip of the hand from replacing a picture, a label or a model.
    """
    if path.is_dir():
        raise LowhawkError(f"{path}: is a folder. Give the name of the file to write.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise LowhawkError(f"{path}: is also an input, and would be overwritten. Choose another output.")
    if not _is_device(path):
        check_suffix(path, path, suffix)
        check_output_folder(path.parent)


def check_suffix(place: object, name: Path, suffix: str) -> None:
    if name.suffix.lower() != suffix:
        raise LowhawkError(f"{place}: is the wrong kind of name for this output. Give one that ends in {suffix}.")


def check_output_folder(folder: Path) -> None:
    """Make a folder, or refuse if files can't be written there."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        probe = _partial(folder / "probe")
        probe.touch()
        probe.unlink()


@contextmanager
def atomic_writer(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write beside `path` and swap on success, so that a failure or a kill leaves the old file whole.

    `durable` also waits for the disk, which guards against a power cut and costs milliseconds.
    """
    with writing(path):
        if _is_device(path):
            with open(path, "wb") as file:
                yield file
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = _partial(target)
        try:
            with open(partial, "xb") as file:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def growing_file(path: Path, *, keep_earlier: bool) -> Iterator[BinaryIO]:
    """Write in place, for an output that is read as it grows. An earlier `a.json` may be kept as `a.1.json`."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if keep_earlier and path.is_file():
            names = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in itertools.count(1))
            path.rename(next(name for name in names if not name.exists()))
        with open(path, "wb") as file:
            yield file


def write_bytes(path: Path, content: bytes, *, durable: bool = True) -> None:
    with atomic_writer(path, durable=durable) as file:
        file.write(content)


def check_new_folder(folder: Path) -> None:
    with writing(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise LowhawkError(f"{folder}: is there already, and is no empty folder. Choose a new one.")


def write_folder(folder: Path, files: Mapping[str, bytes | Path], *, is_private: bool = False) -> None:
    """Fill a new or empty folder, all at once, with contents or copies."""
    check_new_folder(folder)
    with writing(folder):
        target = folder.resolve()
        partial = _partial(target)
        try:
            partial.mkdir(0o700 if is_private else 0o777, parents=True)
            for parent in {(partial / name).parent for name in files}:
                parent.mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                with open(partial / name, "xb") as file:
                    if isinstance(content, bytes):
                        file.write(content)
                if isinstance(content, Path):
                    shutil.copyfile(content, partial / name)
            if target.exists():  # It may be someone's working folder, which must stay the same one.
                for child in partial.iterdir():
                    child.rename(target / child.name)
            else:
                partial.rename(target)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def is_url_like(path: Path) -> bool:
    """A `Path` makes one slash of a URL's two, and would then stand for a local folder with a colon in its name."""
    return bool(re.match(r"\w\w+:/", path.as_posix())) and not os.path.isdir(path.parts[0])


def _partial(target: Path) -> Path:
    return target.with_name(f".lowhawk-{os.urandom(6).hex()}.part")


def _is_device(path: Path) -> bool:
    """Whether `path` is such as /dev/null or a pipe, which must be written to and never replaced."""
    return path.is_char_device() or path.is_fifo()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    if is_url_like(path):
        raise LowhawkError(f"{path.parts[0]}// is a URL, which this output can't be. Give a local path.")
    try:
        yield
    except OSError as cause:
        raise LowhawkError(
            f"{path}: can't be written ({cause.strerror}). Fix that, or choose another place."
        ) from cause
