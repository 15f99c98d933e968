"""Inputs of any size for `everything.py`, made from the real data. Each is made once, when it is first asked for."""

from __future__ import annotations

import functools
import re
import subprocess
import sys
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
from analysis import write_run_records
from common import copies
from PIL import Image
from watch_speed import FPS, write_crowd

import lowhawk


def _once(make: Callable[..., object]) -> Callable[..., Path]:
    """`make` fills a new path."""

    @functools.wraps(make)
    def made(self: Inputs, *given: object, suffix: str = "") -> Path:
        if not (path := self.scratch / ("-".join(map(str, (make.__name__, *given))) + suffix)).exists():
            make(self, path, *given)
        return path

    return made


class Inputs:
    def __init__(self, shared: Path, scratch: Path) -> None:
        self.shared, self.data, self.scratch = shared, shared / "data", scratch
        self.scene, self._contest = self.data / "pets09/scene.toml", sorted((self.data / "dac").glob("*.jpg"))

    @_once
    def labelled(self, folder: Path, count: int) -> None:
        """Contest frames with their XML files. A byte after each picture's end makes it a file of its own."""
        folder.mkdir()
        for number in range(count):
            picture = self._contest[number % len(self._contest)]
            (folder / f"{number}.jpg").write_bytes(picture.read_bytes() + b"%d" % number)
            self._label(picture, folder, number)

    @_once
    def labels(self, folder: Path, count: int) -> None:
        folder.mkdir()
        for number in range(count):
            self._label(self._contest[number % len(self._contest)], folder, number)

    @_once
    def results(self, path: Path, count: int) -> None:
        """For `labels`."""
        lowhawk.convert(self.labels(count), path, "coco")

    @_once
    def pictures(self, folder: Path, count: int, height: int, kind: str) -> None:
        (few := folder.with_name(f"{folder.name}-few")).mkdir()
        for path in self._contest[:20]:
            Image.open(path).resize((height * 16 // 9, height)).save(few / f"{path.stem}.{kind}", quality=90)
        copies(sorted(few.iterdir()), count, folder)

    @_once
    def infrared(self, folder: Path, count: int) -> None:
        copies(sorted((self.data / "hit_uav").rglob("*.jpg"))[:count], count, folder)

    @_once
    def video(self, path: Path, count: int, height: int) -> None:
        """H.264 of the PETS09 video, scaled and looped."""
        with av.open(str(path), "w") as out:
            stream = out.add_stream("libx264", rate=FPS, options={"preset": "veryfast"})
            stream.width, stream.height, done = height * 16 // 9, height, 0
            while done < count:
                with av.open(str(self.data / "pets09/video.avi")) as source:
                    for _, frame in zip(range(count - done), source.decode(video=0), strict=False):
                        frame = frame.reformat(stream.width, stream.height, "yuv420p")
                        frame.pts, frame.time_base, frame.pict_type, done = (
                            done,
                            Fraction(1, FPS),
                            0,
                            done + 1,
                        )
                        out.mux(stream.encode(frame))
            out.mux(stream.encode())

    @_once
    def line(self, path: Path) -> None:
        path.write_text("[lines.middle]\npoints = [[0, 180], [640, 180]]")

    @_once
    def crowd(self, path: Path, people: int, frames: int) -> None:
        write_crowd(path, people, frames)

    @_once
    def tracks(self, path: Path, people: int, frames: int) -> None:
        lowhawk.watch(scene=self.scene, detections=self.crowd(people, frames, suffix=".txt"), fps=FPS, tracks=path)

    @_once
    def database(self, path: Path, frames: int) -> None:
        boxes = self.crowd(10, frames, suffix=".txt")
        lowhawk.watch(scene=self.scene, detections=boxes, fps=FPS, db=path, start="2027-01-04T09:00")

    @_once
    def coco(self, folder: Path, shape: str, scale: float) -> None:
        folder.mkdir()
        options = "--seed", "3", "--scale", str(scale), *(["--shape", shape] if shape != "usual" else [])
        subprocess.run(
            [sys.executable, self.shared / "tools/make_workload.py", folder, *options], check=True, capture_output=True
        )

    @_once
    def runs(self, folder: Path, frames: int) -> None:
        folder.mkdir()
        write_run_records(folder, 10, frames)

    def _label(self, picture: Path, folder: Path, number: int) -> None:
        text = re.sub("<filename>[^<]*", f"<filename>{number}.jpg", picture.with_suffix(".xml").read_text())
        (folder / f"{number}.xml").write_text(text)
