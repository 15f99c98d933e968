"""A model, ready to find things in frames."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lowhawk.boxes import Boxes
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike
from lowhawk.media.pictures import Pixels, as_rgb
from lowhawk.media.sources import Source
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.architecture import Dense, FindZoom
from lowhawk.runtime.engines import start_engines
from lowhawk.runtime.foreign import choosing
from lowhawk.runtime.foreign.adapter import Adapter, ForeignPipeline
from lowhawk.runtime.model_file import ModelFile
from lowhawk.runtime.opening import Opened, open_model
from lowhawk.runtime.pipelines import Pipeline, own_pipeline
from lowhawk.runtime.runners import Runner
from lowhawk.runtime.streaming import OnFrame, Result, Stream
from lowhawk.runtime.suppress import LOWEST_SCORE
from lowhawk.runtime.tiles import tile_size, tiled
from lowhawk.runtime.views import input_scale
from lowhawk.workers import usable_cores

Outcome = TypeVar("Outcome")
Names = PathLike | Sequence[str]


class Detector:
    """Runs a model. Threads may share one.

    Args:
        model: An ONNX or TFLite file, a name such as "aerial", `hf:NAME`, a hub model's folder, or an accelerator's.
        min_score: Boxes that score less are dropped. The default is the model's own.
        classes: Give only these, which `Boxes.labels` then index.
        tile: Also run on overlapping tiles with this longer side in pixels, or "auto" for the model's own size.
        family: For another maker's file that doesn't tell: a family's name, `FILE.py:Class` or an `Adapter`.
        names: For such a file, its classes' names, or a file of them, or "coco".
        device: "cpu", "cuda", "cuda:N", or "auto" for CUDA where there is a way. The default is the back end's.
        backend: "openvino", "onnxruntime", "torch", or "auto" for the faster here. A device may follow a colon.
            For an accelerator it is "board", which "auto" means, or "verilator" or "numpy".
        precision: The model's own, such as "int8", or "float", or "auto" for the faster. Only lowhawk's models choose.
            On a GPU it is "float16", which "auto" means, or "float", or for TensorRT "int8".
        tail: Where the last layers run, as a back end with any device, such as "onnxruntime" or "openvino:GPU".
        tail_layers: How many convolutions that is. The default is the model's own.
        threads: How many `stream` uses. The default is one for each core.

    Attributes:
        classes: The names that `Boxes.labels` index.
        card: What one of lowhawk's own models says of itself, or None.
        input_size: The (width, height) at which the model sees a frame.
        usual_score: The model's own threshold.
        is_large: Whether frames take turns, each on all the threads.
        gpu: None on the CPU. Else the GPU's UUID, or "" if that is unknown.
    """

    classes: tuple[str, ...]
    input_size: tuple[int, int]
    is_large: bool
    usual_score: float
    tile: tuple[int, int] | None

    def __init__(
        self,
        model: PathLike | ModelFile | None,
        *,
        min_score: float | None = None,
        classes: Sequence[str] = (),
        tile: int | str | None = None,
        family: choosing.Family | None = None,
        names: Names | None = None,
        device: str | None = None,
        backend: str = "auto",
        precision: str = "auto",
        tail: str | None = None,
        tail_layers: int | None = None,
        threads: int | None = None,
        progress: Progress = SILENT,
    ) -> None:
        if threads is not None and threads < 1:
            raise LowhawkError(f"threads is {threads}. Give 1 or more.")
        if min_score is not None and not 0 <= min_score <= 1:
            raise LowhawkError(f"min-score is {min_score}. Give a number from 0 to 1.")
        opened = open_model(model, progress)
        if opened.card and (family or names):
            raise LowhawkError(
                f"{opened.origin}: is lowhawk's own, and describes itself. Leave out --family and --names."
            )
        adapters = [] if opened.card else choosing.candidates(opened.origin, opened.signs, family)
        self.card, self.path, self.threads = opened.card, opened.path, threads or usable_cores()
        self.is_one_target = opened.card is not None and not isinstance(opened.card.design, Dense)
        self._engines = start_engines(opened, backend, device, precision, self.threads, tail, tail_layers)
        self.backend, self.precision = self._engines.description, self._engines.precision
        self.can_lock = bool(self.card and isinstance(self.card.design, FindZoom) and self._engines.has_all_cells)
        self.int8_speedup, self.gpu, self.engine = self._engines.int8_speedup, self._engines.gpu, self._engines.engine
        self._idle = deque([self._first_pipeline(opened, adapters, read_names(names), progress)])
        self._turn = threading.Lock() if self._engines.is_shared else contextlib.nullcontext()
        self.min_score = self.usual_score if min_score is None else min_score
        self._origin, self.is_large = opened.origin, self._engines.is_shared
        self._numbers: NDArray[np.int64] | None = None
        self.wanted: Sequence[str] = ()
        if wanted := [classes] if isinstance(classes, str) else classes or opened.only:
            self.narrow(wanted)
        if tile is not None and self.is_one_target:
            raise LowhawkError(
                f"{opened.origin}: finds one target, so it would give one in every tile. Leave out --tile."
            )
        self.tile = None if tile is None else tile_size(tile, self.input_size)
        self.batches = None if self.tile else self._engines.batches

    def __call__(self, picture: NDArray[Any]) -> Boxes:
        """The boxes in one (height, width, 3) RGB or (height, width) grey array, best first."""
        return self.using(lambda pipeline: self.find(pipeline, as_rgb(picture)))

    def stream(
        self,
        source: Source,
        *,
        lock: bool | None = None,
        motion_gate: bool = False,
        on_frame: OnFrame | None = None,
        progress: Progress = SILENT,
    ) -> Iterator[Result]:
        """A result for each frame of `source`, in order, using all threads and bounded memory.

        Args:
            source: A folder, picture, video, URL or camera, or an iterable of files and arrays. A live
                source gives its newest frame each time, and never ends.
            lock: Follow the one target from frame to frame, and give no box when it is gone. By default
                a model with a zoom network does so in video.
            motion_gate: Give the last boxes again, without running the model, while nothing moves.
            on_frame: Gets each result with its frame's pixels. That is in order for video, and on a
                worker thread for pictures that stand alone.
            progress: Hears when a live source is lost, and when it is back.
        """
        self.check_lock(lock)
        return Stream(self, lock, motion_gate, on_frame).run(source, progress)

    def check_lock(self, lock: bool | None) -> None:
        if lock and not self.is_one_target:
            raise LowhawkError("The lock follows one target, and this model finds many objects. Leave it out.")
        if lock and not self._engines.has_all_cells:
            raise LowhawkError("The lock needs every cell's score, and this circuit gives only the best. Leave it out.")
        if lock and not self.can_lock:
            raise LowhawkError("The lock needs a zoom network, as aerial has, and this model has none. Leave it out.")

    def narrow(self, classes: Sequence[str]) -> None:
        """From now on give only these classes, in this order."""
        from lowhawk.data.same_classes import numbers_among

        numbers = numbers_among(self.classes, classes, self._origin)
        self.classes = tuple(self.classes[int(np.argmax(numbers == at))] for at in range(numbers.max() + 1))
        self.wanted = classes
        self._numbers = numbers if self._numbers is None else np.append(numbers, -1)[self._numbers]

    def using(self, work: Callable[[Pipeline], Outcome]) -> Outcome:
        """Lend `work` a pipeline that no other thread has."""
        with self._turn:
            try:
                pipeline = self._idle.pop()
            except IndexError:
                pipeline = self._pipeline(self._engines.runners())
            try:
                return work(pipeline)
            finally:
                self._idle.append(pipeline)

    @property
    def least_score(self) -> float:
        return self.min_score if self.is_one_target else max(self.min_score, LOWEST_SCORE)

    def find(self, pipeline: Pipeline, pixels: Pixels) -> Boxes:
        least = self.least_score
        return self.narrowed(tiled(pipeline, pixels, self.tile, least) if self.tile else pipeline(pixels, least))

    def narrowed(self, boxes: Boxes) -> Boxes:
        if self._numbers is None:
            return boxes
        labels = self._numbers[boxes.labels]
        return Boxes(*(column[labels >= 0] for column in (boxes.xyxy, boxes.scores, labels)))

    def _first_pipeline(
        self, opened: Opened, adapters: Sequence[Adapter], names: Sequence[str], progress: Progress
    ) -> Pipeline:
        """Also sets what the model tells of itself."""
        runners = self._engines.runners()
        self._pipeline: Callable[[Mapping[str, Runner]], Pipeline]
        if card := opened.card:
            self._pipeline = functools.partial(own_pipeline, card.design)
            self.classes, self.usual_score = card.classes, card.min_score
            network, scale = card.design.main, input_scale(card.design)
            self.input_size = scale * network.width, scale * network.height
        else:
            adapter = choosing.fitted(opened.origin, adapters, opened.signs, names, runners["network"], progress)
            self._pipeline = lambda own: ForeignPipeline(adapter, own["network"])
            self.classes, self.usual_score = tuple(adapter.classes), adapter.min_score
            self.input_size = ForeignPipeline(adapter, runners["network"]).size_for(1, 1)
        return self._pipeline(runners)


def read_names(names: Names | None) -> Sequence[str]:
    if not isinstance(names, str | os.PathLike):
        return names or ()
    from lowhawk.data.class_names import read_names as read_file

    if not (listed := read_file(Path(names))):
        raise LowhawkError(f"{names}: holds no names. Give one to a line, from class 0.")
    return [listed.get(number, str(number)) for number in range(min(max(listed) + 1, 100_000))]
