"""A model's networks on the back end that runs them."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Mapping, Sequence

from lowhawk.errors import LowhawkError, check_choice, require_extra
from lowhawk.runtime.backends import check_backend, installed_backends, start_runner
from lowhawk.runtime.choice import fastest_engine
from lowhawk.runtime.devices import TORCH, gpu_backends, gpu_index
from lowhawk.runtime.floats import in_float
from lowhawk.runtime.opening import Opened
from lowhawk.runtime.providers import CUDA, GPU_BACKENDS, gpu_form, gpu_precisions
from lowhawk.runtime.runners import Engine, Runner, Runners
from lowhawk.runtime.tail import SplitRunner, check_tail

_LARGE_BYTES = 40_000_000


def start_engines(
    model: Opened,
    backend: str,
    device: str | None,
    precision: str,
    threads: int,
    tail: str | None,
    tail_layers: int | None,
) -> Runners:
    on_gpu = gpu_backends(model, backend, device, bool(tail or tail_layers))
    if model.circuit:
        if precision != "auto" or tail or tail_layers:
            raise LowhawkError(
                f"{model.origin}: is an accelerator, which runs as it is. Leave out --precision and --tail."
            )
        return model.circuit(backend, threads)
    if TORCH in (backend, *on_gpu):
        if not model.file or tail or tail_layers:
            raise LowhawkError(f"{model.origin}: --backend torch runs only lowhawk's own models, and has no --tail.")
        if not importlib.util.find_spec("torch"):
            require_extra("gpu")
        from lowhawk.gpu.engines import TorchEngines

        return TorchEngines(model.file, device or "cpu" if on_gpu else "cpu", precision)
    if model.format == "tflite":
        require_extra("tflite")
    installed = installed_backends(model.format)
    if backend != "auto":
        check_backend(backend, installed, "auto", *[TORCH] * bool(model.file))
    backends = on_gpu or (installed if backend == "auto" else [backend])
    try:
        return Engines(model, backends, gpu_index(device) or 0, precision, threads, tail, tail_layers)
    except LowhawkError:
        if device != "auto" or not on_gpu:  # A build with CUDA's provider lists it on a machine without a GPU too.
            raise
        return start_engines(model, backend, "cpu", precision, threads, tail, tail_layers)


class Engines(Runners):
    """On the faster here of `backends`, and of the precisions if that is "auto". `index` is any GPU's."""

    engine: Engine

    def __init__(
        self,
        model: Opened,
        backends: Sequence[str],
        index: int,
        precision: str,
        threads: int,
        tail: str | None,
        tail_layers: int | None,
    ) -> None:
        engines = _engines(model, backends, precision)
        self._tail, self._tail_layers, self._index = tail, check_tail(model, tail, tail_layers), index
        sizes, is_on_gpu = [len(network) for network in model.networks.values()], backends[0] in GPU_BACKENDS
        self.is_shared = sum(sizes) > _LARGE_BYTES and not is_on_gpu
        self._model, self._threads = model, threads if self.is_shared else 1
        start = self._start if self.is_shared else functools.cache(self._start)
        identity = model.card.design if model.card else sizes, tail, self._tail_layers
        self.engine, self.int8_speedup = fastest_engine(identity, engines, start)
        last = "layer" if self._tail_layers == 1 else f"{self._tail_layers} layers"
        self.description = self.engine.backend + (f" (the last {last} on {tail})" if tail else "")
        self.precision, self._ready = self.engine.precision, [start(self.engine)]
        self.gpu = "" if is_on_gpu or tail in GPU_BACKENDS else None
        self._is_one_session = is_on_gpu and not tail  # Threads may share a session, and each would take GPU memory.

    def runners(self) -> Mapping[str, Runner]:
        if self._is_one_session:
            return self._ready[0]
        return self._ready.pop() if self._ready else self._start(self.engine)

    def _start(self, engine: Engine) -> Mapping[str, Runner]:
        networks = {name: self._form(own, engine) for name, own in self._model.networks.items()}
        start = functools.partial(start_runner, threads=self._threads, index=self._index, precision=engine.precision)
        try:
            return {
                name: SplitRunner(network, self._tail_layers, engine.backend, self._tail, start)
                if self._tail and not at
                else start(engine.backend, network)
                for at, (name, network) in enumerate(networks.items())
            }
        except Exception as error:  # The runtimes' errors share no narrower base.
            cause = " ".join(str(error).split())[-300:]
            is_gpu = engine.backend in GPU_BACKENDS
            remedy = "Check the GPU's driver, libraries and free memory" if is_gpu else "Restore the file"
            raise LowhawkError(
                f"{self._model.origin}: {engine.backend} can't load it ({cause}). {remedy}, or choose another back end."
            ) from error

    def _form(self, network: bytes, engine: Engine) -> bytes:
        if not (card := self._model.card) or card.design.is_coarse:
            return network
        if engine.backend in GPU_BACKENDS:
            return gpu_form(network, engine.backend, engine.precision)
        return network if engine.precision == card.design.precision else in_float(network)


def _engines(model: Opened, backends: Sequence[str], wanted: str) -> list[Engine]:
    if model.card and model.card.design.is_coarse and backends[0] in GPU_BACKENDS:
        if CUDA not in backends:
            raise LowhawkError(
                f"{model.origin}: has unsigned narrow layers, which TensorRT lacks. Give --backend {CUDA}."
            )
        backends = [CUDA]
    engines = [Engine(name, kind) for name in backends for kind in _precisions(model, name)]
    if wanted == "auto":  # On a GPU the other precisions are not raced: they move the boxes more.
        return [own for own in engines if own.backend not in GPU_BACKENDS or own[1] == _precisions(model, own[0])[0]]
    if not (choices := dict.fromkeys(own.precision for own in engines if own.precision)):
        check_choice("--precision", wanted, ("auto", "int8", "float16", "float"))
        raise LowhawkError(f"{model.origin}: runs as its maker exported it. Leave out --precision.")
    check_choice("--precision", wanted, ("auto", *choices))
    return [own for own in engines if own.precision == wanted]


def _precisions(model: Opened, backend: str) -> Sequence[str | None]:
    """Others can stand in for a model's own numbers only where their rounding hardly matters."""
    own = model.card.design.precision if model.card else None
    if model.card and model.card.design.is_coarse:
        return [own]
    if backend in GPU_BACKENDS:
        return gpu_precisions(backend, own)
    return [own, "float"] if own in ("int8", "float16") else [own]
