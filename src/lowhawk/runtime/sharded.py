"""`detect` in shards, for a cluster or a URL. Each is recorded beside the output until all are joined."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import lowhawk
from lowhawk.cluster.places import Local, place_of
from lowhawk.cluster.workers import Crew, check_cluster, workers_at
from lowhawk.data.results import Record, result_writer
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, sha256
from lowhawk.media.listing import NamedFile
from lowhawk.progress import Progress
from lowhawk.runtime import shard_file
from lowhawk.runtime.portable import detector_for_workers, on_workers
from lowhawk.runtime.records import SHARDS_SUFFIX, DetectSummary, picture_number, results_suffix
from lowhawk.runtime.shards import SUFFIX, Shard, Shards
from lowhawk.skips import Skips
from lowhawk.workers import ordered_map

if TYPE_CHECKING:
    from lowhawk.cluster.urls import Remote

_USUAL_SIZE, _GPU_SIZE = 500, 10_000
_THREADS_HERE = 2
"""One shard is fetched while another runs."""
_TRANSFERS = 4


def detect_in_shards(
    source: PathLike,
    model: PathLike | None,
    out: PathLike,
    cluster: str | None,
    size: int | None,
    options: Mapping[str, Any],
    lock: bool | None,
    motion_gate: bool,
    progress: Progress,
) -> DetectSummary:
    """`options` are the `Detector`'s."""
    if size is not None and size < 1:
        raise LowhawkError(f"--shard-size is {size}. Give 1 or more.")
    check_cluster(cluster)
    place, target = place_of(source), place_of(out)
    target.check_output(results_suffix(target.name))
    detector = detector_for_workers(model, options, is_remote=cluster is not None, progress=progress)
    detector.check_lock(lock)
    started, whole = time.perf_counter(), Local(place.path.absolute()) if isinstance(place, Local) else place
    place = whole if cluster else place  # Workers have another working folder.
    with closing(Shards(place, progress)) as shards:
        if (lock or motion_gate) and shards.videos < shards.files:
            option = "--lock" if lock else "--motion-gate"
            raise LowhawkError(f"{option} goes from one picture to the next, which shards can't. Leave it out.")
        with workers_at(cluster, progress) as workers:
            opening, needs, chosen = on_workers(detector, options, workers)
            same = lowhawk.__version__, shard_file.FORMAT_VERSION, sha256(detector.path or Path()), str(whole)
            settings = ascii((same, detector.classes, detector.min_score, detector.tile, chosen, lock, motion_gate))
            cut = functools.partial(shards.cut, size or (_GPU_SIZE if needs.gpu else _USUAL_SIZE), settings.encode())
            run = _Run(shards, cut, target, progress)
            work = shard_file.ShardWork(opening, shards.root, lock, motion_gate)
            earlier = run.do_the_rest(workers.crew(work, needs, 1 if isinstance(place, Local) else _THREADS_HERE))
        summary = DetectSummary(
            out=target.path if isinstance(target, Local) else str(target),
            min_score=detector.min_score,
            backend=detector.backend,
            precision=detector.precision,
            int8_speedup=None if needs.gpu else detector.int8_speedup,
            earlier_shards=earlier,
        )
        run.join(summary, place)
    summary.seconds = time.perf_counter() - started
    return summary


class _Run:
    def __init__(
        self, shards: Shards, cut: Callable[[], Iterator[Shard]], target: Local | Remote, progress: Progress
    ) -> None:
        self._shards, self._cut, self._target, self._progress = shards, cut, target, progress
        self._record = target.beside(SHARDS_SUFFIX)

    def do_the_rest(self, crew: Crew[Shard, tuple[str, int, bytes]]) -> int:
        """How many shards were done before. Only this process writes, so one that ran twice is still there once."""
        recorded, earlier, done = self._record.names(), 0, 0
        known = (own for own in (self._cut() if recorded else ()) if own.key in recorded)
        for shard, content in ordered_map(self._read, known, _TRANSFERS, is_slow=True):
            if shard_file.is_whole(content):
                earlier, done = earlier + 1, done + len(shard.names)
            else:  # As after a power cut.
                recorded.remove(shard.key)
        if earlier:
            self._progress.note(f"Going on from an earlier run, which did {done:,} of {self._shards.files:,} files.")
        for key, files, content in crew.map((own for own in self._cut() if own.key not in recorded), in_order=False):
            self._record.child(key).write(content)
            self._progress.update("Detecting", done := done + files, self._shards.files)
        return earlier

    def join(self, summary: DetectSummary, source: object) -> None:
        skips = Skips(self._progress)
        with self._target.as_output() as path:
            # An earlier output is left alone until there is something to put in its place.
            if (first := next(frames := self._frames(summary, skips), None)) is None:
                self._clear()
                raise skips.nothing_read(source)
            with result_writer(path) as write:
                write(first)
                for records in frames:
                    write(records)
        summary.skipped = skips.messages
        self._clear()

    def _frames(self, summary: DetectSummary, skips: Skips) -> Iterator[list[Record]]:
        count, done = 0, 0
        for shard, content in ordered_map(self._read, self._cut(), _TRANSFERS, is_slow=True):
            (summary.backend, summary.precision), lines = shard_file.read_shard(content)
            for line in lines:
                count, name = count + 1, shard.names[line.file]
                if line.error:
                    skips.add(line.error)
                    continue
                image_id = picture_number(NamedFile(Path(), name)) if self._shards.is_numbered else count
                for record in line.records:
                    record.image_id, record.file_name = image_id, name
                summary.frames, summary.boxes = summary.frames + 1, summary.boxes + len(line.records)
                summary.reused += line.is_reused
                yield line.records
            summary.shards += 1
            self._progress.update("Joining", done := done + len(shard.names), self._shards.files)

    def _read(self, shard: Shard) -> tuple[Shard, bytes]:
        try:
            return shard, self._record.child(shard.key).read()
        except LowhawkError as error:
            raise LowhawkError(f"{error} If another run has the same --out, give each its own.") from error

    def _clear(self) -> None:
        shards = (self._record.child(name) for name in self._record.names() if name.endswith(SUFFIX))
        for _ in ordered_map(lambda own: own.remove(), shards, _TRANSFERS):
            pass
        self._record.remove()
