"""Batches of frames through one of lowhawk's models: decoded, scaled, cropped and boxed on the device."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import simplejpeg
import torch
from torch import Tensor

from lowhawk.boxes import Boxes
from lowhawk.errors import LowhawkError
from lowhawk.gpu.devices import is_out_of_memory, refusing_a_full_device
from lowhawk.gpu.heads import Head, Modules, head_for
from lowhawk.gpu.pictures import less_grey, resize
from lowhawk.gpu.replay import Replayed, between_recordings
from lowhawk.media.pictures import Pixels
from lowhawk.runtime.architecture import Dense, Design
from lowhawk.runtime.fitting import Placement
from lowhawk.runtime.runners import BATCH_GROWTH, BATCH_PIXELS, FULL_REMEDY
from lowhawk.runtime.suppress import least_logit, suppress
from lowhawk.runtime.views import input_scale

_LARGEST_BATCH, _CPU_BATCH = 256, 4


def _nvjpeg() -> Callable[..., list[Tensor]]:
    try:
        from torchvision.io import decode_jpeg
    except (ImportError, OSError, RuntimeError) as error:
        raise LowhawkError(
            f"torchvision doesn't load ({error}). Install the build that is for this PyTorch."
        ) from error
    return cast(Callable[..., list[Tensor]], decode_jpeg)


class TorchBatches:
    """Threads may share one. They decode side by side, and take `turn`s for the rest."""

    def __init__(self, design: Design, modules: Modules, turn: threading.Lock) -> None:
        self._design, self._turn, self._device = design, turn, next(iter(modules.values())).device
        self._scale, self._work = input_scale(design), head_for(design, modules)
        self._shape = 3, self._scale * design.main.height, self._scale * design.main.width
        self.size = _LARGEST_BATCH if self._device.type == "cuda" else _CPU_BATCH
        while self.size > 1 and self.size * self._shape[1] * self._shape[2] > BATCH_PIXELS:
            self.size //= 2
        self._decoding = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None  # type: ignore[no-untyped-call]
        self._nvjpeg = _nvjpeg() if self._decoding else None
        self._forget()

    def decode(self, jpegs: Sequence[bytearray]) -> Sequence[Tensor] | None:
        try:
            if not (self._decoding and self._nvjpeg):
                return [torch.from_numpy(simplejpeg.decode_jpeg(own)).permute(2, 0, 1) for own in jpegs]
            # nvJPEG doesn't wait for the networks' stream, so it mustn't be given memory that is still in use there.
            with between_recordings, torch.cuda.stream(self._decoding):
                given = [torch.frombuffer(own, dtype=torch.uint8) for own in jpegs]
                pictures: list[Tensor] = self._nvjpeg(given, "RGB", self._device)
            self._decoding.synchronize()
        except (RuntimeError, ValueError):
            return None
        return pictures

    def pixels(self, picture: Pixels | Tensor) -> Pixels:
        return picture.permute(1, 2, 0).contiguous().cpu().numpy() if isinstance(picture, Tensor) else picture

    def find(self, pictures: Sequence[Pixels | Tensor], min_score: float) -> list[Boxes]:
        found: list[Boxes] = []
        while len(found) < len(pictures):
            with self._turn, refusing_a_full_device(FULL_REMEDY):
                try:
                    rows = self._guesses(pictures[len(found) :][: self.size], min_score)
                except RuntimeError as error:
                    if self.size == 1 or not is_out_of_memory(error):
                        raise
                    self.size //= 2
                    self._forget()
                    continue
            found += self._boxes(rows, min_score)
        return found

    def _forget(self) -> None:
        """Let go of all that was made for the last size of batch."""
        self._head: Head = Replayed(self._work)
        self._canvases: Tensor | None = None
        self._places: list[Placement | None] = [None] * self.size

    @torch.no_grad()
    def _guesses(self, pictures: Sequence[Pixels | Tensor], min_score: float) -> np.ndarray:
        """A short batch is rounded up to one of a few sizes, as each size has a graph of its own."""
        if self._canvases is None:
            self._canvases = torch.zeros((self.size, *self._shape), device=self._device)
        count = 1
        while count < len(pictures):
            count = min(BATCH_GROWTH * count, self.size)
        places = np.ones((count, 6), np.float32)
        by_size = defaultdict(list)
        for at, own in enumerate(pictures):
            by_size[own.shape[1:] if isinstance(own, Tensor) else own.shape[:2], type(own)].append(at)
        for ((height, width), _), rows in by_size.items():
            places[rows] = place = Placement.of((width, height), self._design.main.width, self._design.main.height)
            self._draw(self._canvases, [pictures[at] for at in rows], rows, place)
        guesses = self._head(self._canvases[:count], torch.from_numpy(places).to(self._device))[: len(pictures)]
        if isinstance(self._design, Dense):
            guesses = guesses[:, : int((guesses[..., 4] >= least_logit(min_score)).sum(1).max())]
        return guesses.cpu().numpy().astype(np.float64)

    def _draw(self, canvases: Tensor, pictures: Sequence[Pixels | Tensor], rows: list[int], place: Placement) -> None:
        if isinstance(pictures[0], Tensor):
            frames = torch.stack(pictures)  # type: ignore[arg-type]
        else:
            frames = torch.from_numpy(np.stack(pictures)).to(self._device).permute(0, 3, 1, 2)
        if stale := [at for at in rows if self._places[at] not in (None, place)]:
            canvases[stale] = 0
        for at in rows:
            self._places[at] = place
        left, top, width, height = (self._scale * side for side in place[:4])
        inner = canvases[..., top : top + height, left : left + width]
        if frames.shape[2:] == (height, width) and rows[-1] - rows[0] == len(rows) - 1:
            less_grey(frames, inner[rows[0] : rows[-1] + 1])
        else:
            inner[rows] = resize(less_grey(frames), width, height).round_()

    def _boxes(self, guesses: np.ndarray, min_score: float) -> list[Boxes]:
        corners, scores, labels = guesses[..., :4], 0.5 + 0.5 * np.tanh(guesses[..., 4] / 2), guesses[..., 5]
        counts = (scores >= min_score).sum(1).tolist()
        frames = zip(corners, scores, labels.astype(np.int64), counts, strict=True)
        if not isinstance(design := self._design, Dense):
            return [Boxes(*own) if count else Boxes() for *own, count in frames]
        return [suppress(xyxy[:n], own[:n], kinds[:n], design.overlap) for xyxy, own, kinds, n in frames]
