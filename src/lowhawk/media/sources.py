"""Folders, files and arrays, as one ordered run of frames."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowhawk.errors import DamagedInputError, LowhawkError
from lowhawk.files import PathLike
from lowhawk.media.pictures import PICTURE_SUFFIXES, Pixels, as_rgb, read_picture

VIDEO_SUFFIXES = frozenset(".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .ts .mts .m2ts .wmv .flv .3gp .h264".split())
DRAWN_SUFFIX = ".boxes.jpg"
"""Ends the name of each picture that lowhawk draws. Folders are read without these."""

_DIGITS = re.compile(r"([0-9]+)")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


class NamedFile(NamedTuple):
    """A file under a root folder. `name` is its path from there, with forward slashes."""

    root: Path
    name: str

    @property
    def path(self) -> Path:
        return self.root / self.name

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.name)[1].lower()

    @property
    def is_video(self) -> bool:
        return self.suffix in VIDEO_SUFFIXES

    @property
    def is_media(self) -> bool:
        return self.is_video or (self.suffix in PICTURE_SUFFIXES and not self.name.endswith(DRAWN_SUFFIX))


Source = PathLike | NDArray[Any] | Iterable[PathLike | NamedFile | NDArray[Any]]


@dataclass(slots=True)
class Frame:
    """A frame whose decoding may be left to a worker thread.

    Attributes:
        content: Its pixels, why there are none, or None for a picture that is still in its file.
        number: Its place in a video, from 1.
        time: Seconds from the video's first frame.
    """

    file: NamedFile | None
    content: NDArray[Any] | DamagedInputError | None = None
    number: int | None = None
    time: float | None = None

    def load(self) -> Pixels:
        if isinstance(self.content, DamagedInputError):
            raise self.content
        if self.content is None and self.file:
            return read_picture(self.file.path)
        return as_rgb(np.asarray(self.content))


def list_files(path: Path) -> list[NamedFile]:
    """A file by itself, or every visible file under a folder, in natural order (2 before 10)."""
    if not path.is_dir():
        if not path.exists():
            is_url = re.match(r"\w\w+:/", path.as_posix())
            problem = "URLs are not supported" if is_url else f"{path}: there is no such file or folder"
            raise LowhawkError(f"{problem}. Give the path of a local file or folder.")
        return [NamedFile(path.parent, path.name)]

    def refuse(error: OSError) -> None:
        raise LowhawkError(f"{error.filename}: can't be listed ({error.strerror}). Check its permissions.") from error

    names: list[str] = []
    visited = set()
    for folder, folders, files in os.walk(path, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _SYSTEM_FOLDERS)
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(path).parts)
        names += (prefix + name for name in files if name[0] != ".")
    return [NamedFile(path, name) for name in sorted(names, key=_natural_order)]


def _natural_order(name: str) -> tuple[str, str]:
    return _DIGITS.sub(lambda digits: digits[0].zfill(24), name.casefold()), name


def list_media(path: Path) -> list[NamedFile]:
    """A file by itself, or the pictures and videos under a folder. Refuses a folder that has none."""
    files = list_files(path)
    if path.is_dir() and not (files := [file for file in files if file.is_media]):
        raise LowhawkError(f"{path}: holds no pictures or videos. Give a folder with files such as .jpg or .mp4.")
    return files


def frames(source: Source) -> Iterator[Frame]:
    """Every frame of `source`, in order."""
    is_single = isinstance(source, str | os.PathLike) or (isinstance(source, np.ndarray) and source.ndim != 4)
    items: Any = [source] if is_single or not isinstance(source, Iterable) else source
    # A generator may refill one buffer, as camera loops do, while threads are still reading it.
    may_reuse = not isinstance(items, Sequence | np.ndarray)
    for item in items:
        if isinstance(item, NamedFile):
            yield from _file_frames(item)
        elif isinstance(item, str | os.PathLike):
            path = Path(item)
            is_listed = not is_single and not path.is_dir()  # If it is missing, it is skipped like a damaged one.
            for file in [NamedFile(path.parent, path.name)] if is_listed else list_media(path):
                yield from _file_frames(file)
        elif not hasattr(item, "__array__") and not hasattr(item, "__array_interface__"):
            raise LowhawkError(
                f"The source holds {item!r:.40}. Give paths or RGB arrays; for a camera, yield its frames."
            )
        else:
            yield Frame(None, np.array(item) if may_reuse else np.asarray(item))


def _file_frames(file: NamedFile) -> Iterator[Frame]:
    if not file.is_video:
        yield Frame(file)
        return
    from lowhawk.media.video import read_video

    try:
        for number, (time, pixels) in enumerate(read_video(file.path), 1):
            yield Frame(file, pixels, number, time)
    except DamagedInputError as error:
        yield Frame(file, error)
