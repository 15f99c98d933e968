"""Any number of pictures and videos, in their natural order, cut into shards."""

from __future__ import annotations

import hashlib
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lowhawk.cluster.places import Local
from lowhawk.errors import LowhawkError
from lowhawk.media.listing import NamedFile, natural_order, no_media
from lowhawk.progress import Progress
from lowhawk.runtime.records import picture_number

if TYPE_CHECKING:
    from lowhawk.cluster.urls import Remote

SUFFIX = ".shard"
_HERE = Path()


class Shard(NamedTuple):
    """One video, or pictures that follow each other. `key` changes if they or the run's settings do."""

    key: str
    names: list[str]


class Shards:
    """Close it after use. The names are sorted in a temporary database, so memory doesn't grow with them.

    Attributes:
        root: The folder that the names are under.
        files: How many there are, of which `videos` are videos.
        is_numbered: Each is a picture with a number of its own.
    """

    def __init__(self, source: Local | Remote, progress: Progress) -> None:
        self.root: Local | Remote
        self.root, entries = source.listed()
        self._table, is_folder = sqlite3.connect(""), self.root == source

        def rows() -> Iterator[tuple[object, ...]]:
            for count, (name, stamp) in enumerate(entries, 1):
                progress.update("Listing", count, None)
                if (file := NamedFile(_HERE, name)).is_media or not is_folder:
                    yield *map(_bytes, natural_order(name)), stamp, file.is_video, picture_number(file)

        try:
            self._table.execute(
                "CREATE TABLE files (rank, name, stamp, is_video, number, PRIMARY KEY (rank, name)) WITHOUT ROWID"
            )
            self._table.executemany("INSERT OR IGNORE INTO files VALUES (?, ?, ?, ?, ?)", rows())
            counts = self._table.execute("SELECT count(*), sum(is_video), count(DISTINCT number) FROM files").fetchone()
        except sqlite3.OperationalError as error:
            raise LowhawkError(f"{source}: its names can't be sorted ({error}). Make room, or set TMPDIR.") from error
        self.files, self.videos, self.is_numbered = counts[0], counts[1], counts[2] == counts[0]
        if not self.files:
            raise no_media(source)

    def cut(self, size: int, settings: bytes) -> Iterator[Shard]:
        """Of half to twice `size` pictures. Names decide where one ends, so a new file changes only those near it."""
        names, digest = list[str](), hashlib.sha256(settings)
        for name, stamp, is_video in self._table.execute("SELECT name, stamp, is_video FROM files ORDER BY rank, name"):
            if is_video and names:
                yield Shard(digest.hexdigest()[:32] + SUFFIX, names)
                names, digest = [], hashlib.sha256(settings)
            names.append(name.decode(errors="surrogatepass"))
            digest.update(b"%b\0%b\0" % (name, stamp.encode()))
            is_ripe = 2 * len(names) >= size and zlib.crc32(name) % max(1, size // 2) == 0
            if is_video or is_ripe or len(names) >= 2 * size:
                yield Shard(digest.hexdigest()[:32] + SUFFIX, names)
                names, digest = [], hashlib.sha256(settings)
        if names:
            yield Shard(digest.hexdigest()[:32] + SUFFIX, names)

    def close(self) -> None:
        self._table.close()


def _bytes(text: str) -> bytes:
    """They sort as the text does, even if it is a file's name that is no valid Unicode."""
    return text.encode(errors="surrogatepass")
