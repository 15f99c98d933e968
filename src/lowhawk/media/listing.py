"""The files under a folder, and which are pictures and videos. Nothing here loads a decoder."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from lowhawk.errors import LowhawkError, without_secrets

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
    if not path.is_dir():
        if not path.exists():
            is_url = re.match(r"\w\w+:/", path.as_posix())
            problem = (
                "This takes no URL" if is_url else f"{without_secrets(str(path))}: there is no such file or folder"
            )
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
    return [NamedFile(path, name) for name in sorted(names, key=natural_order)]


def natural_order(name: str) -> tuple[str, str]:
    return _DIGITS.sub(lambda digits: digits[0].zfill(24), name.casefold()), name


def list_media(path: Path) -> list[NamedFile]:
    """A file by itself, or the pictures and videos under a folder. Refuses a folder that has none."""
    files = list_files(path)
    if path.is_dir() and not (files := [file for file in files if file.is_media]):
        raise LowhawkError(f"{path}: holds no pictures or videos. Give a folder with files such as .jpg or .mp4.")
    return files
