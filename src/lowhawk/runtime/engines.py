"""A model's networks on the back end that runs them."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from lowhawk.errors import LowhawkError, check_choice, require_extra
from lowhawk.runtime.backends import Runner, Runners, check_backend, installed_backends, start_runner
from lowhawk.runtime.choice import Engine, fastest_engine
from lowhawk.runtime.floats import in_float
from lowhawk.runtime.opening import Opened
from lowhawk.runtime.tail import SplitRunner, check_tail

_LARGE_BYTES = 40_000_000


def start_engines(
    model: Opened, backend: str, precision: str, threads: int, tail: str | None, tail_layers: int | None
) -> Runners:
    if not model.circuit:
        return Engines(model, backend, precision, threads, tail, tail_layers)
    if precision != "auto" or tail or tail_layers:
        raise LowhawkError(f"{model.origin}: is an accelerator, which runs as it is. Leave out --precision and --tail.")
    return model.circuit(backend, threads)


class Engines(Runners):
    """On a runtime. `backend` and `precision` may each be "auto", for the faster here."""

    def __init__(
        self, model: Opened, backend: str, precision: str, threads: int, tail: str | None, tail_layers: int | None
    ) -> None:
        if model.format == "tflite":
            require_extra("tflite")
        installed = installed_backends(model.format)
        if backend != "auto":
            check_backend(backend, installed, "auto")
        precisions = _precisions(model, precision)
        self._tail, self._tail_layers = tail, check_tail(model, tail, tail_layers)
        sizes = [len(network) for network in model.networks.values()]
        self.is_shared = sum(sizes) > _LARGE_BYTES
        self._model, self._threads = model, threads if self.is_shared else 1
        engines = [
            Engine(name, kind) for name in (installed if backend == "auto" else [backend]) for kind in precisions
        ]
        start = self._start if self.is_shared else functools.cache(self._start)
        identity = model.card.design if model.card else sizes, tail, self._tail_layers
        self.engine, self.int8_speedup = fastest_engine(identity, engines, start)
        last = "layer" if self._tail_layers == 1 else f"{self._tail_layers} layers"
        self.description = self.engine.backend + (f" (the last {last} on {tail})" if tail else "")
        self.precision, self._ready = self.engine.precision, [start(self.engine)]

    def runners(self) -> Mapping[str, Runner]:
        return self._ready.pop() if self._ready else self._start(self.engine)

    def _start(self, engine: Engine) -> Mapping[str, Runner]:
        is_stored = not self._model.card or engine.precision == self._model.card.design.precision
        networks = {name: own if is_stored else in_float(own) for name, own in self._model.networks.items()}
        start = functools.partial(start_runner, threads=self._threads)
        try:
            return {
                name: SplitRunner(network, self._tail_layers, engine.backend, self._tail, start)
                if self._tail and not at
                else start(engine.backend, network)
                for at, (name, network) in enumerate(networks.items())
            }
        except Exception as error:  # The runtimes' errors share no narrower base.
            cause = " ".join(str(error).split())[-300:]
            raise LowhawkError(
                f"{self._model.origin}: {engine.backend} can't load it ({cause}). "
                "Restore the file, or choose another back end."
            ) from error


def _precisions(model: Opened, wanted: str) -> Sequence[str | None]:
    """Float can stand in for a model's own numbers only where their rounding hardly matters."""
    if not model.card:
        if check_choice("--precision", wanted, ("auto", "int8", "float")) != "auto":
            raise LowhawkError(f"{model.origin}: runs as its maker exported it. Leave out --precision.")
        return [None]
    own = model.card.design.precision
    choices = [own, "float"] if own in ("int8", "float16") and not model.card.design.is_coarse else [own]
    return choices if check_choice("--precision", wanted, ("auto", *choices)) == "auto" else [wanted]
