"""The results of one shard: gzip of a JSON line for each frame, after one that says what ran the model."""

from __future__ import annotations

import gzip
import io
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from lowhawk.cluster.places import Local
from lowhawk.data.results import Record
from lowhawk.errors import LowhawkError
from lowhawk.media.listing import NamedFile
from lowhawk.runtime.detector import Detector
from lowhawk.runtime.records import frame_records
from lowhawk.runtime.shards import Shard

if TYPE_CHECKING:
    from lowhawk.cluster.urls import Remote

FORMAT_VERSION = 1
"""It is part of a shard's key, so those of another version are only done again."""


class Line(msgspec.Struct, array_like=True, gc=False):
    """A frame of the shard's `file`th file. Its records lack their id and name, which depend on the other shards."""

    file: int
    records: list[Record]
    is_reused: bool
    error: str | None


@dataclass(frozen=True)
class ShardWork:
    """The set-up of a worker that turns a shard under `root` into its key, its count of files and its results."""

    detector: Callable[[], Detector]
    root: Local | Remote
    lock: bool | None
    motion_gate: bool

    def __call__(self) -> Callable[[Shard], tuple[str, int, bytes]]:
        detector = self.detector()
        return lambda shard: (shard.key, len(shard.names), self._results(detector, shard.names))

    def _results(self, detector: Detector, names: Sequence[str]) -> bytes:
        with self._at_hand(names) as files, gzip.open(content := io.BytesIO(), "wb", 1) as packed:
            places, lines = {file: at for at, file in enumerate(files)}, io.BufferedWriter(packed)
            lines.write(msgspec.json.encode((detector.backend, detector.precision)) + b"\n")
            for result in detector.stream(files, lock=self.lock, motion_gate=self.motion_gate):
                assert result.file is not None
                at, error = places[result.file], result.error
                if error:
                    error = error.replace(str(result.path), str(self.root.child(names[at])))
                    error = error.encode(errors="backslashreplace").decode()
                line = Line(at, frame_records(result, None, None, detector.classes), result.is_reused, error)
                lines.write(msgspec.json.encode(line) + b"\n")
            lines.flush()
        return content.getvalue()

    @contextmanager
    def _at_hand(self, names: Sequence[str]) -> Iterator[list[NamedFile]]:
        """A worker that can't reach the files fails, as its shard would else be recorded as skipped."""
        if isinstance(root := self.root, Local):
            files = [NamedFile(root.path, name) for name in names]
            if not any(file.path.exists() or file.path.is_symlink() for file in files):
                raise LowhawkError(f"{files[0].path}: is not there. Mount it at that path on every node, or use a URL.")
            yield files
            return
        with tempfile.TemporaryDirectory(prefix="lowhawk-") as folder:
            files = [NamedFile(Path(folder), f"{at}{NamedFile(Path(), name).suffix}") for at, name in enumerate(names)]
            list(root.fetch({name: file.path for name, file in zip(names, files, strict=True)}))
            yield files


def is_whole(content: bytes) -> bool:
    try:
        return bool(gzip.decompress(content))
    except (gzip.BadGzipFile, zlib.error, EOFError):
        return False


def read_shard(content: bytes) -> tuple[tuple[str, str | None], Iterator[Line]]:
    """Its back end and precision, and its lines."""
    lines = gzip.open(io.BytesIO(content))  # noqa: SIM115
    ran_by = msgspec.json.decode(lines.readline(), type=tuple[str, str | None])
    return ran_by, map(msgspec.json.Decoder(Line).decode, lines)
