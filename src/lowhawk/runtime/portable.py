"""A detector for workers, which may have neither its file nor the cache that it came from."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lowhawk.cluster.workers import Needs, Workers
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, sha256
from lowhawk.progress import Progress
from lowhawk.runtime.detector import Detector, read_names
from lowhawk.runtime.devices import gpu_index
from lowhawk.runtime.providers import GPU_BACKENDS

_LARGE_CORES = 4


def detector_for_workers(
    model: PathLike | None, options: Mapping[str, Any], *, is_remote: bool, progress: Progress
) -> Detector:
    """The one that runs here, or that only checks the model and its options. A cluster's driver needs no GPU."""
    if is_remote and _may_use_gpu(options):
        is_auto = options.get("device") == "auto"
        options = {**options, "device": None} | ({} if is_auto else {"backend": "auto", "precision": "auto"})
    return Detector(model, **options, progress=progress)


def on_workers(
    detector: Detector, options: Mapping[str, Any], workers: Workers
) -> tuple[Callable[[], Detector], Needs, object]:
    """What gives a worker this detector, what that takes, and plain data that changes if its boxes may.

    On CPUs all use this machine's back end and precision, as another choice would move the boxes a little.
    """
    family = options.get("family")
    adapter = Path(family.rpartition(":")[0]) if isinstance(family, str) and ".py:" in family else None
    same = family, adapter and sha256(adapter), options.get("tail"), options.get("tail_layers")
    if not workers.is_remote:
        return lambda: detector, Needs(gpu=detector.gpu is not None), (detector.engine, *same)
    if not (detector.path and detector.engine):
        raise LowhawkError("An accelerator runs on its own board. Give its ONNX file, or leave out --cluster.")
    gpu = bool(workers.has_gpus()) if options.get("device") == "auto" else _may_use_gpu(options)
    own = {**options, "names": read_names(options.get("names")) or None, "classes": detector.wanted}
    if gpu:
        own["device"], engine = "cuda", ("cuda", own.get("backend"), own.get("precision"))
    else:
        backend, precision = engine = detector.engine  # type: ignore[assignment]
        own |= {"device": None, "backend": backend, "precision": precision or "auto"}
    needs = Needs(own.get("threads") or (_LARGE_CORES if detector.is_large else 1), gpu)
    return (
        _Travelling(workers.parcel(detector.path), workers.parcel(adapter) if adapter else None, own),
        needs,
        (engine, *same),
    )


def _may_use_gpu(options: Mapping[str, Any]) -> bool:
    return gpu_index(options.get("device")) is not None or options.get("backend") in GPU_BACKENDS


@dataclass(frozen=True)
class _Travelling:
    file: Callable[[], Path]
    adapter: Callable[[], Path] | None
    options: Mapping[str, Any]

    def __call__(self) -> Detector:
        options = dict(self.options)
        if self.adapter:
            options["family"] = f"{self.adapter()}:{options['family'].rpartition(':')[2]}"
        return Detector(self.file(), **options)
