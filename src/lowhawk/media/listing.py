"""The files under a folder, and which are pictures and videos. Nothing here loads a decoder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lowhawk.errors import LowhawkError, without_secrets
from lowhawk.files import is_url_like

PICTURE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .bmp .tif .tiff .webp .gif .avif .heic .heif .jp2 .ppm .pgm .pnm .tga".split()
)
VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .qt .3gp .3g2 .avi .mkv .webm .ogv .mpg .mpeg .vob .ts .mts .m2ts .wmv .asf .flv .mxf .dav "
    ".h264 .264 .h265 .265 .hevc .mjpeg .mjpg".split()
)
DRAWN_SUFFIX, FILMED_SUFFIX = ".boxes.jpg", ".boxes.mp4"
"""End the name of each picture and video that lowhawk draws. Folders are read without these."""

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
        stem, dot, end = self.name.rpartition(".")
        return dot + end.lower() if stem and stem[-1] != "/" and "/" not in end else ""

    @property
    def is_video(self) -> bool:
        return self.suffix in VIDEO_SUFFIXES

    @property
    def is_media(self) -> bool:
        suffix = self.suffix
        is_drawn = self.name.endswith((DRAWN_SUFFIX, FILMED_SUFFIX))
        return (suffix in VIDEO_SUFFIXES or suffix in PICTURE_SUFFIXES) and not is_drawn


def list_files(path: Path) -> list[NamedFile]:
    """A file by itself, or every visible file under a folder, in natural order (2 before 10)."""
    root, names = walk_files(path)
    return [NamedFile(root, name) for name in sorted(names, key=natural_order)]


def walk_files(path: Path) -> tuple[Path, Iterator[str]]:
    """The same as a folder and names under it, in no order."""
    if path.is_dir():
        return path, _walk(path)
    if not path.exists():
        problem = f"{without_secrets(str(path))}: there is no such file or folder"
        problem = "This takes no URL, or the URL lacks a slash" if is_url_like(path) else problem
        raise LowhawkError(f"{problem}. Give the path of a local file or folder.")
    return path.parent, iter([path.name])


def _walk(root: Path) -> Iterator[str]:
    folders, visited = [""], set()
    while folders:
        folder, inner = root / (prefix := folders.pop()), []
        if (real := os.path.realpath(folder)) in visited:
            continue
        visited.add(real)
        try:
            with os.scandir(folder) as entries:
                for entry in (own for own in entries if is_visible(own.name)):
                    # A link that can't be followed counts as a file, which is then named as unreadable.
                    if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                        inner.append(entry.name)
                    else:
                        yield prefix + entry.name
        except OSError as error:
            raise LowhawkError(f"{folder}: can't be listed ({error.strerror}). Check its permissions.") from error
        folders += (f"{prefix}{name}/" for name in sorted(inner, reverse=True))


def is_visible(name: str) -> bool:
    return name[0] != "." and name not in _SYSTEM_FOLDERS


def natural_order(name: str) -> tuple[str, str]:
    return _DIGITS.sub(lambda digits: digits[0].zfill(24), name.casefold()), name


def list_media(path: Path) -> list[NamedFile]:
    """A file by itself, or the pictures and videos under a folder. Refuses a folder that has none."""
    files = list_files(path)
    if path.is_dir() and not (files := [file for file in files if file.is_media]):
        raise no_media(path)
    return files


def no_media(folder: object) -> LowhawkError:
    return LowhawkError(f"{folder}: holds no pictures or videos. Give a folder with files such as .jpg or .mp4.")
