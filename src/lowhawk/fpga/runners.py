"""Cores in the place of a runtime: they take what the model's graph takes, and give what it gives."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np
from numpy.typing import NDArray

from lowhawk.fpga.device import Device
from lowhawk.fpga.integer import IntegerNetwork
from lowhawk.fpga.interface import BEST, GUESS_VALUES, HEAD_LOW, HEAD_STEP
from lowhawk.fpga.lowering import ends_of
from lowhawk.media.pictures import Pixels
from lowhawk.runtime.architecture import Prior, Vote
from lowhawk.runtime.model_file import ModelFile
from lowhawk.runtime.runners import Array, Input

Answer = NDArray[np.uint8]


class CoreRunner:
    """`ask` gives the answer to one picture, and by default is the integer model. Threads may share a runner."""

    def __init__(
        self, model: ModelFile, integer: IntegerNetwork, ask: Callable[[Pixels], Answer] | None = None
    ) -> None:
        self._network = network = model.card.design.networks[integer.name]
        self.input = Input((1, network.height, network.width, 3), np.dtype(np.uint8))
        self._ask = ask or (lambda picture: integer.answer(integer.outputs(picture)))
        self._map = model.float_weights(integer.name).get(f"{network.layers[-1].name}.map")
        shapes, places = network.shapes(), list[Array]()
        self._head, self._output, self._picks = shapes[integer.heads[0]], network.output, bool(integer.priors)
        for channels, rows, columns in (shapes[name] for name in ends_of(network)):
            own = np.arange(channels // GUESS_VALUES * rows * columns).reshape(-1, rows * columns)
            places.append(sum(map(len, places)) + own.T.ravel())
        self._places = np.concatenate(places)

    def __call__(self, batch: Array) -> Sequence[Array]:
        answer = self._ask(batch[0])
        return [(self._best(answer.view(BEST)[0]) if self._picks else self._whole(answer))[None]]

    def _best(self, best: np.void) -> Array:
        """Right at the best guess alone. Every other logit is lower."""
        output = np.full(self._output, -np.inf, np.float32)
        output.reshape(GUESS_VALUES, -1)[:, self._places[best["guess"]]] = _real(np.append(best["logit"], best["box"]))
        return output

    def _whole(self, answer: Answer) -> Array:
        (channels, rows, columns), last = self._head, self._network.layers[-1]
        maps = _real(answer.view("<u2").reshape(rows, columns, -1)[..., :channels])
        if self._network.channels_last:
            return maps
        maps = maps.transpose(2, 0, 1)
        if isinstance(last, Vote):
            offsets, logits = np.split(maps, 2)
            votes = np.exp(logits - logits.max((1, 2), keepdims=True))
            return np.asarray(np.average(offsets + self._map, (1, 2), votes, keepdims=True))
        return np.ascontiguousarray(maps + self._map if isinstance(last, Prior) else maps)


def _real(codes: Array) -> Array:
    return (codes.astype(np.float32) + HEAD_LOW) * np.float32(HEAD_STEP)


class Batcher:
    """Whichever thread has the device takes along the pictures of all that wait, which keeps its pipeline full."""

    def __init__(self, device: Device) -> None:
        self._device, self._turn = device, threading.Lock()
        self._waiting: deque[tuple[Pixels, Future[Answer]]] = deque()

    def __call__(self, picture: Pixels) -> Answer:
        own: Future[Answer] = Future()
        self._waiting.append((picture, own))
        with self._turn:
            while not own.done():
                taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._device.most))]
                try:
                    answers = self._device([picture for picture, _ in taken])
                except BaseException as error:
                    for _, waiter in taken:
                        waiter.set_exception(error)
                    raise
                for (_, waiter), answer in zip(taken, answers, strict=True):
                    waiter.set_result(answer)
        return own.result()
