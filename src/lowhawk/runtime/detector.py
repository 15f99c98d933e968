"""A model, ready to find its target in frames."""

from __future__ import annotations

import functools
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from lowhawk.boxes import Boxes
from lowhawk.errors import DamagedInputError, LowhawkError
from lowhawk.files import PathLike
from lowhawk.media.listing import NamedFile
from lowhawk.media.pictures import Pixels, as_rgb
from lowhawk.media.sources import Frame, Source, frames
from lowhawk.runtime.backends import BACKENDS, installed_backends
from lowhawk.runtime.choice import fastest_backend
from lowhawk.runtime.find_zoom import FindZoomPipeline, Runner
from lowhawk.runtime.model_file import ModelFile, read_model
from lowhawk.workers import ordered_map, usable_cores


@dataclass(slots=True)
class Result:
    """What was found in one frame.

    Attributes:
        boxes: Empty where `error` is set.
        frame: The place in a video, from 1.
        time: Seconds from a video's first frame.
        latency_seconds: From starting on the frame to its boxes. It covers a picture's decoding, not a video's.
        error: Why the file, or the rest of a video, could not be read.
    """

    boxes: Boxes
    file: NamedFile | None
    frame: int | None
    time: float | None
    latency_seconds: float
    error: str | None = None

    @property
    def file_name(self) -> str | None:
        """The file's path under the folder that was given, or None for an array."""
        return self.file.name if self.file else None

    @property
    def path(self) -> Path | None:
        return self.file.path if self.file else None


class Detector:
    """Runs a model on the CPU. Threads may share one.

    Args:
        model: A model file's path, or a bundled model's name such as "aerial".
        backend: "openvino", "onnxruntime", or "auto" for the faster on this machine.
        threads: How many `stream` uses. The default is one for each core.
        min_score: Boxes that score less are dropped.
    """

    def __init__(
        self, model: PathLike | ModelFile, *, backend: str = "auto", threads: int | None = None, min_score: float = 0.0
    ) -> None:
        installed = installed_backends()
        if backend not in ("auto", *installed):
            raise LowhawkError(f"There is no back end {backend!r} here. Choose from: auto, {', '.join(installed)}.")
        if threads is not None and threads < 1:
            raise LowhawkError(f"threads is {threads}. Give 1 or more.")
        if not 0 <= min_score <= 1:
            raise LowhawkError(f"min-score is {min_score}. Give a number from 0 to 1.")
        file = model if isinstance(model, ModelFile) else read_model(model)
        self.card = file.card
        self.threads = threads or usable_cores()
        self.min_score = min_score
        self._origin = "The new model" if isinstance(model, ModelFile) else str(model)
        self._networks = {name: file.network(name) for name in file.card.design.networks}
        start = functools.cache(self._start)
        self.backend = fastest_backend(file.card.design, installed, start) if backend == "auto" else backend
        self._idle = deque([FindZoomPipeline(self.card.design, start(self.backend))])

    @property
    def classes(self) -> tuple[str, ...]:
        """The names that `Boxes.labels` index."""
        return self.card.classes

    def __call__(self, picture: NDArray[Any]) -> Boxes:
        """The boxes in one (height, width, 3) RGB or (height, width) grey array, on the calling thread."""
        return self._detect(as_rgb(picture))

    def stream(self, source: Source, *, on_frame: Callable[[Result, Pixels], None] | None = None) -> Iterator[Result]:
        """A result for each frame of `source`, in order, using all threads and bounded memory.

        Args:
            source: A folder, picture or video, or an iterable of those and of arrays.
            on_frame: Gets each result with its frame's pixels, on a worker thread and so out of order.
        """

        def process(frame: Frame) -> Result:
            started = time.perf_counter()
            try:
                pixels = frame.load()
            except DamagedInputError as error:
                return Result(Boxes(), frame.file, frame.number, frame.time, time.perf_counter() - started, str(error))
            boxes = self._detect(pixels)
            result = Result(boxes, frame.file, frame.number, frame.time, time.perf_counter() - started)
            if on_frame:
                on_frame(result, pixels)
            return result

        return ordered_map(process, frames(source), self.threads)

    def _detect(self, pixels: Pixels) -> Boxes:
        try:
            pipeline = self._idle.pop()
        except IndexError:
            pipeline = FindZoomPipeline(self.card.design, self._start(self.backend))
        boxes = pipeline(pixels)
        self._idle.append(pipeline)
        return boxes[boxes.scores >= self.min_score] if self.min_score else boxes

    def _start(self, backend: str) -> dict[str, Runner]:
        try:
            return {name: BACKENDS[backend](network) for name, network in self._networks.items()}
        except Exception as error:  # The runtimes' errors share no narrower base.
            cause = " ".join(str(error).split())[-300:]
            raise LowhawkError(
                f"{self._origin}: {backend} can't load it ({cause}). Restore the file, or choose another back end."
            ) from error
