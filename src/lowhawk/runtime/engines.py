"""A model's networks on the back end that runs them."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from lowhawk.errors import LowhawkError, check_choice, require_extra
from lowhawk.runtime.backends import BACKENDS, Runner, installed_backends
from lowhawk.runtime.choice import Engine, fastest_engine
from lowhawk.runtime.floats import in_float
from lowhawk.runtime.opening import Opened

PRECISIONS = ("int8", "float")
_LARGE_BYTES = 40_000_000


class Engines:
    """Starts runners for a model. `backend` and `precision` may each be "auto", for the faster here.

    Attributes:
        is_shared: The model is large, so one runner on all the threads serves every frame. That is
            nearly as fast as one for each thread, in a fraction of the memory.
        int8_speedup: How many times as fast as float int8 was here, if both were timed.
    """

    def __init__(self, model: Opened, backend: str, precision: str, threads: int) -> None:
        if model.format == "tflite":
            require_extra("tflite")
        installed = installed_backends(model.format)
        if backend not in ("auto", *installed):
            choices = ", ".join(installed)
            raise LowhawkError(f"There is no back end {backend!r} for this model here. Choose from: auto, {choices}.")
        if check_choice("--precision", precision, ("auto", *PRECISIONS)) != "auto" and not model.card:
            raise LowhawkError(f"{model.origin}: runs as its maker exported it. Leave out --precision.")
        sizes = [len(network) for network in model.networks.values()]
        self.is_shared = sum(sizes) > _LARGE_BYTES
        self._model, self._threads = model, threads if self.is_shared else 1
        precisions = [None] if not model.card else PRECISIONS if precision == "auto" else [precision]
        engines = [
            Engine(name, kind) for name in (installed if backend == "auto" else [backend]) for kind in precisions
        ]
        start = self._start if self.is_shared else functools.cache(self._start)
        self.engine, self.int8_speedup = fastest_engine(model.card.design if model.card else sizes, engines, start)
        self._ready = [start(self.engine)]

    def runners(self) -> Mapping[str, Runner]:
        """A runner for each network, which no other caller has."""
        return self._ready.pop() if self._ready else self._start(self.engine)

    def _start(self, engine: Engine) -> Mapping[str, Runner]:
        start, convert = BACKENDS[engine.backend].start, in_float if engine.precision == "float" else bytes
        try:
            return {name: start(convert(network), self._threads) for name, network in self._model.networks.items()}
        except Exception as error:  # The runtimes' errors share no narrower base.
            cause = " ".join(str(error).split())[-300:]
            raise LowhawkError(
                f"{self._model.origin}: {engine.backend} can't load it ({cause}). "
                "Restore the file, or choose another back end."
            ) from error
