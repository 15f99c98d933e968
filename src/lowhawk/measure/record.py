"""The run record: one benchmark run as JSON, with the box of each frame. See docs/benchmarking.md."""

from __future__ import annotations

import functools
import hashlib
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from lowhawk.boxes import Corners, Floats, paired_iou
from lowhawk.data.documents import MAX_JSON_MB, read_json
from lowhawk.energy.sensor import SensorInfo
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, fingerprint, paused_collector, read_bytes, write_bytes
from lowhawk.measure.machine import Machine
from lowhawk.metrics.rules import extended
from lowhawk.objects import Ints, Objects
from lowhawk.runtime.versions import check_version
from lowhawk.workers import ordered_map, usable_cores

if TYPE_CHECKING:
    from lowhawk.data.dataset import Clip

FORMAT_VERSION = 3
FrameKey = tuple[int, int | None]
"""A clip's index, and the frame's number in it."""
Found = Mapping[FrameKey, tuple[Corners, float]]
"""Each frame's best box and its score."""


@dataclass(frozen=True, slots=True)
class BatteryLife:
    """An estimate from the run's idle and busy power. `hours` is None, with the reason, if there can be none."""

    watt_hours: float
    fps: float
    hours: float | None
    reason: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class BenchRun:
    """One benchmark run. docs/benchmarking.md has each field. Older records lack some of those with defaults."""

    format_version: int
    name: str | None = None
    model: str
    model_fingerprint: str
    model_sha256: str | None = None
    data: tuple[str, ...] = ()
    data_sha256: str | None = None
    machine: Machine | None = None
    backend: str
    precision: str | None = None
    int8_speedup: float | None = None
    threads: int
    tile: tuple[int, int] | None = None
    reused_share: float | None = None
    protocol: str
    rules: str | None = None
    pixels: str = "continuous"
    clock: str = "files"
    frames: int
    trained_frames: int
    missed: int | None = None
    iou: float | None = None
    hit_rate: float | None = None
    ap: float | None = None
    ap50: float | None = None
    class_ap50: dict[str, float | None] | None = None
    fps: float
    fps_interval: tuple[float, float] | None = None
    repeats: int = 1
    passes: int
    latency_p50_ms: float | None
    latency_p99_ms: float | None
    peak_memory_mb: float | None
    sensor: SensorInfo | None = None
    joules: float | None
    mj_per_frame: float | None = None
    mj_per_frame_interval: tuple[float, float] | None = None
    watts: float | None = None
    idle_watts: float | None = None
    energy_reason: str | None = None
    battery: BatteryLife | None = None
    skipped: tuple[str, ...]


class FrameTable(msgspec.Struct, frozen=True):
    """A column for each fact about the labelled frames. Boxes are corners, and None where there was none."""

    files: list[str]
    fingerprints: list[str]
    numbers: list[int | None]
    targets: list[Corners]
    boxes: list[Corners | None]
    scores: list[float | None]

    @classmethod
    def of(cls, clips: Sequence[Clip], prints: Sequence[str], found: Found) -> FrameTable:
        rows = [
            (clip.file.name, prints[at], number, target, *found.get((at, number), (None, None)))
            for at, clip in enumerate(clips)
            for number, target in clip.targets().items()
        ]
        return cls(*map(list, zip(*rows, strict=True)))

    def objects(self) -> tuple[Objects, Objects]:
        """The targets and the boxes, each frame being a picture."""
        rows = [row for row, box in enumerate(self.boxes) if box]
        found = Objects.of(xyxy=_array([box for box in self.boxes if box]), pictures=rows)
        return Objects.of(xyxy=self.target_corners(), pictures=np.arange(len(self.targets))), found

    def corners(self) -> Floats:
        """The boxes, with NaN for none."""
        return _array([box or (np.nan,) * 4 for box in self.boxes])

    def target_corners(self) -> Floats:
        return _array(self.targets)

    def order(self) -> Ints:
        """An order by content alone, in which runs on the same data agree however its files are named."""
        return np.lexsort(
            (*self.target_corners().round(3).T, [number or 0 for number in self.numbers], self.fingerprints)
        )

    def data_sha256(self) -> str:
        rows = ((self.fingerprints[at], self.numbers[at] or 0, *self.targets[at]) for at in self.order().tolist())
        return hashlib.sha256(
            "".join("{} {} {:.3f} {:.3f} {:.3f} {:.3f}\n".format(*row) for row in rows).encode()
        ).hexdigest()


def _array(boxes: Sequence[Corners]) -> Floats:
    return np.fromiter(itertools.chain.from_iterable(boxes), np.float64, 4 * len(boxes)).reshape(-1, 4)


def frame_ious(targets: Floats, boxes: Floats, pixels: str) -> Floats:
    """0 where a box is NaN."""
    return np.nan_to_num(paired_iou(extended(targets, pixels), extended(boxes, pixels)))


@dataclass(frozen=True, slots=True)
class RunRecord:
    """A stored run. `per_frame` is None for many objects, and in format version 1."""

    run: BenchRun
    per_frame: FrameTable | None


class _Frames(msgspec.Struct):
    per_frame: FrameTable | None = None


def fingerprints(clips: Sequence[Clip]) -> list[str]:
    return list(ordered_map(lambda clip: fingerprint(clip.file.path), clips, usable_cores()))


def write_record(path: Path, record: RunRecord) -> None:
    """One field, or one column of frames, to a line."""

    def lines(fields: Mapping[str, object], indent: str) -> str:
        return ",\n".join(f"{indent}{json.dumps(name)}: {json.dumps(value)}" for name, value in fields.items())

    run, frames = msgspec.to_builtins(record.run), msgspec.to_builtins(record.per_frame)
    table = f"{{\n{lines(frames, '  ')}\n }}" if frames else "null"
    write_bytes(path, f'{{\n{lines(run, " ")},\n "per_frame": {table}\n}}\n'.encode())


def read_run(path: PathLike) -> RunRecord:
    """Open a run record that `bench` or a contest wrote, of any format version up to this one."""
    path, remedy = Path(path), "Give a file that `lowhawk bench --out` wrote."
    content = read_bytes(path, MAX_JSON_MB)
    with paused_collector():
        try:
            return _checked(path, functools.partial(msgspec.json.decode, content, strict=False))
        except (ValueError, RecursionError, msgspec.DecodeError):  # The standard parser is slower, and reads more.
            parsed = read_json(path)
        try:
            return _checked(path, lambda type: msgspec.convert(parsed, type, strict=False))
        except (msgspec.ValidationError, UnicodeError) as error:
            raise LowhawkError(f"{path}: is no run record ({error}). {remedy}") from error


def _checked(path: Path, decode: Callable[..., Any]) -> RunRecord:
    check_version(path, decode, FORMAT_VERSION)
    run, frames = decode(type=BenchRun), decode(type=_Frames).per_frame
    if frames and any(len(column) != run.frames or not column for column in msgspec.structs.astuple(frames)):
        raise LowhawkError(f"{path}: its columns don't each have its {run.frames:,} frames. Restore it from a copy.")
    return RunRecord(run, frames)
