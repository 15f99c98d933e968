"""The ONNX file of a hub model. Once that is cached, nothing here needs the network or PyTorch."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

from lowhawk.cache import cache_path
from lowhawk.errors import LowhawkError, require_extra
from lowhawk.files import check_output_folder
from lowhawk.progress import Progress

PREFIX = "hf:"
REFUSED = 2
_CONVERSION = 1  # Raise it when `convert` writes something else, so that cached files are made again.
_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?")


def converted(source: str | Path, progress: Progress) -> Path:
    """`source` is `hf:NAME`, `hf:NAME@REVISION`, or a folder that holds such a model."""
    if isinstance(source, str) and os.path.isdir(folder := source.removeprefix(PREFIX)) and folder[0] in "./":
        source = Path(folder)
    if isinstance(source, Path):
        if not (source / "config.json").is_file():
            raise LowhawkError(
                f"{source}: is a folder without a config.json. Give a model file, or a hub model's folder."
            )
        files = sorted(path for path in source.iterdir() if path.is_file())
        identity: object = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    elif _NAME.fullmatch(source.removeprefix(PREFIX)):
        identity = source
    else:
        raise LowhawkError(f"{source}: is no hub model's name. Write it like hf:facebook/detr-resnet-50.")
    if not (path := cache_path("hub", (_CONVERSION, identity), ".onnx")).is_file():
        require_extra("hub")
        check_output_folder(path.parent)
        progress.update(f"Fetching and converting {source}, once", 0, None)
        _convert(str(source.absolute()) if isinstance(source, Path) else source, path)
    return path


def _convert(source: str, path: Path) -> None:
    """In a process of its own, whose gigabyte of memory then goes back, and whose warnings stay there."""
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "DISABLE_SAFETENSORS_CONVERSION": "1"}
    if (
        len(environment.get("HF_HUB_ETAG_TIMEOUT", "")) > 6
    ):  # Some set it to "never", which overflows the client's poll.
        environment["HF_HUB_ETAG_TIMEOUT"] = "999999"
    command = [sys.executable, "-m", "lowhawk.hub.convert", source, str(path)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        last = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        raise LowhawkError(
            last
            if done.returncode == REFUSED
            else f"{source}: can't be converted ({last[:300]}). Choose another model."
        )
