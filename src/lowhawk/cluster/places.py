"""Files and folders by path or by fsspec URL, such as s3://bucket/folder."""

from __future__ import annotations

import importlib.util
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lowhawk.errors import require_extra
from lowhawk.files import PathLike, check_output, read_bytes, write_bytes, writing
from lowhawk.media.listing import walk_files

if TYPE_CHECKING:
    from lowhawk.cluster.urls import Remote

_SCHEME = re.compile(r"([a-z][a-z0-9+]+)(://|::)", re.I)
_STREAMS, _WELL_KNOWN = ("http", "https"), ("s3", "gs", "gcs", "az", "abfs", "hdfs", "sftp", "file")
_LARGEST_MB = 100_000


class Entry(NamedTuple):
    """A file's path under a folder, and text that changes if the file does."""

    name: str
    stamp: str


def is_url(place: object) -> bool:
    """Of stored files. An http URL stands for a stream."""
    if not isinstance(place, str) or not (scheme := _SCHEME.match(place)) or scheme[1].lower() in _STREAMS:
        return False
    if not importlib.util.find_spec("fsspec"):
        return scheme[1].lower() in _WELL_KNOWN
    import fsspec

    return scheme[1].lower() in fsspec.available_protocols()


def place_of(place: PathLike) -> Local | Remote:
    if not is_url(place):
        return Local(Path(place))
    if not importlib.util.find_spec("fsspec"):
        require_extra("cluster")
    from lowhawk.cluster.urls import Remote

    remote = Remote.of(url := _SCHEME.sub(lambda scheme: scheme[0].lower(), str(place), count=1))
    return Local(Path(remote.inner)) if url.startswith("file://") else remote


@dataclass(frozen=True, slots=True)
class Local:
    """On this machine. `Remote` has the same methods."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    def child(self, name: str) -> Local:
        return Local(self.path / name)

    def beside(self, suffix: str) -> Local:
        return Local(self.path.with_name(self.name + suffix))

    def listed(self) -> tuple[Local, Iterator[Entry]]:
        """Its folder and itself, or itself and the visible files under it, in no order."""
        root, names = walk_files(self.path)
        return Local(root), (Entry(name, _stamp(f"{root}/{name}")) for name in names)

    def names(self) -> set[str]:
        """Of what is in it, if it is a folder."""
        with writing(self.path):
            return set(os.listdir(self.path)) if self.path.is_dir() else set()

    def read(self) -> bytes:
        return read_bytes(self.path, _LARGEST_MB)

    def write(self, content: bytes) -> None:
        """Whole or not at all."""
        write_bytes(self.path, content, durable=False)

    def check_output(self, suffix: str) -> None:
        check_output(self.path, suffix)

    def as_output(self) -> AbstractContextManager[Path]:
        """A path to write, whose file is this one once the block ends."""
        return nullcontext(self.path)

    def remove(self) -> None:
        """A file, or a folder if it is empty."""
        with writing(self.path):
            if not self.path.is_dir():
                self.path.unlink(missing_ok=True)
            elif not self.names():
                self.path.rmdir()


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
