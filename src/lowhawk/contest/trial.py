"""One entry on one set of frames, with the clock and the meter in the host's hands."""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lowhawk.boxes import Corners
from lowhawk.contest import sandbox
from lowhawk.contest.program import NONSENSE, EntryError, Program
from lowhawk.contest.settings import Settings
from lowhawk.contest.submission import MODEL, command_of, is_program, require_sandbox
from lowhawk.data.dataset import Clip
from lowhawk.energy.meter import FEWEST_PERIODS, EnergyMeter, Span
from lowhawk.errors import LowhawkError
from lowhawk.files import write_bytes, writing
from lowhawk.measure.bench import common_fields, iou_fields
from lowhawk.measure.costs import Stretch, costs
from lowhawk.measure.record import BenchRun, FrameKey, FrameTable, RunRecord, fingerprints
from lowhawk.media.draw import save_jpeg
from lowhawk.media.pictures import read_picture
from lowhawk.media.sources import frame_size
from lowhawk.objects import LARGEST_VALUE
from lowhawk.progress import Progress
from lowhawk.runtime.opening import open_model
from lowhawk.workers import ordered_map, usable_cores

_WARM_UP_FRAMES = 16
_SHORTEST_WAIT_SECONDS = 1.0


class Trial:
    """Runs entries on these pictures. `scratch` is an empty folder for the frames on their way."""

    def __init__(self, clips: Sequence[Clip], settings: Settings, scratch: Path, progress: Progress) -> None:
        check_pictures(clips)
        self._clips, self._settings, self._progress = clips, settings, progress
        self._prints, self._meter = fingerprints(clips), EnergyMeter(settings.meter, gpu=bool(settings.limits.devices))
        self._shown, self._staged = scratch.absolute() / "shown", scratch.absolute() / "staged"

    def run(self, team: str, stored: Path, log: Path | None) -> RunRecord:
        """Each frame is shown once, as a program could otherwise remember its answer. Raises `EntryError`."""
        rules, limits = self._settings.rules, self._settings.limits
        shutil.rmtree(self._shown, ignore_errors=True)
        self._shown.mkdir(parents=True)
        if not (card := None if is_program(stored) else open_model(stored / MODEL).card):
            require_sandbox(team)
        if sandbox.sandbox_trouble() is None:
            self._seen_as = sandbox.FRAMES
            command = sandbox.sandboxed(command_of(stored, sandbox.ENTRY), limits, stored.absolute(), self._shown)
        else:
            self._seen_as, command = str(self._shown), command_of(stored, str(stored.absolute()))
        found: dict[FrameKey, tuple[Corners, float]] = {}
        spans, metered = [], []
        program = Program(command, sandbox.environment() | {"LOWHAWK_CACHE": f"{self._seen_as}/cache"}, limits)
        try:
            with self._meter, program:
                program.ask(b"", "ready", limits.start_seconds)
                self._hand_over(program, self._warm_up_pictures(), limits.start_seconds)
                for start in range(0, len(self._clips), rules.batch):
                    self._progress.update(f"Running {team}", start, len(self._clips))
                    paths = [clip.file.path for clip in self._clips[start : start + rules.batch]]
                    seconds = max(_SHORTEST_WAIT_SECONDS, limits.frame_seconds * len(paths))
                    span, boxes = self._hand_over(program, paths, seconds)
                    spans.append(span)
                    metered.append(self._long_enough(span))
                    found |= {(at, None): (box, 1.0) for at, box in enumerate(boxes, start) if box}
        finally:
            if log:
                write_bytes(log, bytes(program.log), durable=False)
        table = FrameTable.of(self._clips, self._prints, found)
        known = set(card.training.fingerprints if card else ())
        run = BenchRun(
            name=team,
            model="program" if is_program(stored) else MODEL,
            backend="program" if is_program(stored) else "auto",
            threads=usable_cores(),
            trained_frames=sum(mark in known for mark in self._prints),
            latency_p50_ms=None,
            latency_p99_ms=None,
            peak_memory_mb=None,
            skipped=(),
            **iou_fields(table, rules),
            **common_fields(stored.name, rules),
            **costs([[Stretch(spans, 1, metered)]], len(self._clips), self._meter, None),
        )
        return RunRecord(run, table)

    def _long_enough(self, span: Span) -> Span:
        """An entry too quick for the sensor is metered for longer, or it would cost a round its energy."""
        least = 1.01 * FEWEST_PERIODS * (self._meter.sensor.period_seconds if self._meter.sensor else 0)
        if span[1] - span[0] >= least:
            return span
        time.sleep(max(0, span[0] + least - time.perf_counter()))
        return span[0], self._meter.mark()

    def _warm_up_pictures(self) -> list[Path]:
        """Noise, of the test set's size."""
        width, height = frame_size(self._clips[0].file) or (640, 360)
        noise = np.random.default_rng(0).integers(96, 160, (height, width, 3), np.uint8)
        save_jpeg(path := self._shown.with_name("warm-up.jpg"), noise)
        return [path] * min(_WARM_UP_FRAMES, self._settings.rules.batch)

    def _hand_over(self, program: Program, paths: Sequence[Path], seconds: float) -> tuple[Span, list[Corners | None]]:
        """The frames are laid out where the entry can't see them, and moved into its sight once the clock runs."""
        batch = self._shown / "batch"
        with writing(self._staged):
            for folder in (batch, self._staged):
                shutil.rmtree(folder, ignore_errors=True)
            self._staged.mkdir()
            frames = list(ordered_map(self._stage, enumerate(paths), usable_cores()))
        request = json.dumps({"frames": frames}).encode() + b"\n"
        start = self._meter.mark(starts=True)
        self._staged.rename(batch)
        boxes = program.ask(request, "boxes", seconds)
        span = start, self._meter.mark()
        if not isinstance(boxes, list) or len(boxes) != len(paths):
            gave = f"{len(boxes)} boxes" if isinstance(boxes, list) else f"{boxes!r:.60}"
            raise EntryError(
                NONSENSE, f"For a batch of {len(paths)} frames it gave {gave}. Give a list with one for each."
            )
        return span, list(map(_checked, boxes))

    def _stage(self, job: tuple[int, Path]) -> dict[str, Any]:
        """A frame goes by a number, as its name may tell what is in it."""
        number, path = job
        if self._settings.rules.clock == "files":
            shutil.copyfile(path, self._staged / (name := f"{number}{path.suffix.lower()}"))
            return {"path": f"{self._seen_as}/batch/{name}", "format": "file"}
        (pixels := read_picture(path)).tofile(self._staged / f"{number}.rgb")
        return {
            "path": f"{self._seen_as}/batch/{number}.rgb",
            "format": "rgb",
            "width": pixels.shape[1],
            "height": len(pixels),
        }


def check_pictures(clips: Sequence[Clip]) -> None:
    for clip in clips:
        clip.targets()
        if clip.file.is_video:
            raise LowhawkError(
                f"{clip.file.path}: is a video, and entries are handed pictures. Give its frames as pictures."
            )


def _checked(box: Any) -> Corners | None:
    if box is None:
        return None
    is_numbers = (
        isinstance(box, list)
        and len(box) == 4
        and all(type(own) in (int, float) and abs(own) < LARGEST_VALUE for own in box)
    )
    if not is_numbers or box[2] < box[0] or box[3] < box[1]:
        raise EntryError(
            NONSENSE,
            f"It gave the box {box!r:.80}. Give null, or pixels as [x1, y1, x2, y2] with x1 <= x2 and y1 <= y2.",
        )
    x1, y1, x2, y2 = (round(float(own), 3) for own in box)
    return x1, y1, x2, y2
