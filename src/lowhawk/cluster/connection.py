"""Joining a Ray cluster, or starting one that stays on this machine."""

from __future__ import annotations

import logging
import os
import re
import secrets
import signal
import site
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from lowhawk.errors import LowhawkError
from lowhawk.workers import usable_cores

LOCAL, AUTO = "local", "auto"
_ADDRESS = re.compile(r"(?:\[(?P<v6>[0-9a-fA-F:]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
_CONNECT_SECONDS = 5
_STORE_BYTES = 200_000_000
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # Some ways of starting report once even so.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, it would upload the working folder.
}
_NETWORKED = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_IMPATIENT = {"RAY_py_gcs_connect_timeout_s": "5", "RAY_NUM_REDIS_GET_RETRIES": "2"}
_REMEDY = "Check it with `ray status`, and run lowhawk on one of its nodes. Or give --cluster local."


def check_address(address: str) -> None:
    """Ray itself would try a closed port for many minutes."""
    if address in (LOCAL, AUTO):
        return
    if not (parts := _ADDRESS.fullmatch(address)) or int(parts["port"]) > 65535:
        raise LowhawkError(f"--cluster is {address!r}. Give local, auto, or the head's HOST:PORT, such as head:6379.")
    try:
        socket.create_connection((parts["v6"] or parts["host"], int(parts["port"])), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise LowhawkError(f"The cluster at {address} can't be reached ({cause}). {_REMEDY}") from error


@contextmanager
def connected(address: str) -> Iterator[str | None]:
    """Gives the home folder that workers must go back to, if they were started with another."""
    with ExitStack() as stack:
        stack.enter_context(_environment(_QUIET))
        if (ray := sys.modules.get("ray")) and ray.is_initialized():
            if address != AUTO:
                raise LowhawkError('This program has joined a Ray cluster already. To use it, give cluster="auto".')
            yield None
            return
        settings, options, home = _IMPATIENT, dict[str, Any](), None
        if address == LOCAL:
            home, settings = os.path.expanduser("~"), _private(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            options = {"num_cpus": usable_cores(), "include_dashboard": False, "object_store_memory": _STORE_BYTES}
        with _environment(settings):
            stack.callback(_start(address, options).shutdown)
        yield home


def _private(home: Path) -> dict[str, str]:
    """For a Ray that listens on loopback alone, and runs no code for other users of the machine."""
    # Without this file it asks the metadata addresses of three clouds where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        _NETWORKED: "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def _start(address: str, options: Mapping[str, Any]) -> Any:
    if "ray" in sys.modules:
        _read_settings_again()
    import ray
    from ray._private import worker

    worker._worker_logs_enabled = False  # It would tell of a lost node on standard output, among the results.
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, **options)
    except Exception as error:  # Ray's errors share no narrower base.
        cause = " ".join(str(error).split())[:300].rstrip(".")
        if address == LOCAL:
            raise LowhawkError(f"Ray didn't start ({cause}). Fix that, or leave out --cluster.") from error
        if "token" in cause.lower():
            raise LowhawkError(
                f"The cluster at {address} can't be joined, as the token is missing or wrong. "
                "Set RAY_AUTH_MODE and RAY_AUTH_TOKEN as they are on its head."
            ) from error
        raise LowhawkError(f"The cluster at {address} can't be joined ({cause}). {_REMEDY}") from error
    if threading.current_thread() is threading.main_thread() and on_terminate is not None:
        signal.signal(signal.SIGTERM, on_terminate)
    return ray


def _read_settings_again() -> None:
    """Ray reads these once in a process, which may have been for another cluster."""
    inner: Any = sys.modules["ray"]._raylet
    is_networked = os.environ.get(_NETWORKED, str(sys.platform == "linux")).lower() in ("1", "true")
    sys.modules["ray"]._private.ray_constants.ENABLE_RAY_CLUSTER = is_networked
    inner.Config.initialize("")
    inner.AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
