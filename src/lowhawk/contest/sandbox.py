"""Running an entry under bubblewrap, where it sees the system, Python, its own files and the frames alone."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from lowhawk.contest.settings import Limits
from lowhawk.files import MEGABYTE

ENTRY, FRAMES = "/entry", "/frames"
_SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/sys/devices/system",
)
_NOBODY = "65534"
_SCRATCH_SHARE = 0.25


def environment() -> dict[str, str]:
    """All that an entry is given. The host's own variables may hold secrets."""
    return {
        "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *_packages()]),
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "ORT_DISABLE_TELEMETRY": "1",
    }


def _packages() -> list[str]:
    return [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]


def sandboxed(command: Sequence[str], limits: Limits, entry: Path | None, frames: Path | None) -> list[str]:
    """The command, with no network, no other processes in sight, and nothing to write to but a small /tmp."""
    # A virtual environment may be a project's own folder, so only the parts that Python needs are shown.
    python = [
        f"{prefix}/{part}" for prefix in (sys.base_prefix, sys.prefix) for part in ("bin", "lib", "lib64", "pyvenv.cfg")
    ]
    shown = list(dict.fromkeys([*_SYSTEM, *python, *_packages(), str(Path(__file__).parents[1]), *limits.read_only]))
    scratch = str(int(limits.memory_mb * MEGABYTE * _SCRATCH_SHARE))
    options = [
        *(
            "--unshare-all",
            "--unshare-user",
            "--disable-userns",
            "--uid",
            _NOBODY,
            "--gid",
            _NOBODY,
            "--cap-drop",
            "ALL",
        ),
        *("--die-with-parent", "--new-session", "--hostname", "contest", "--proc", "/proc", "--dev", "/dev"),
        *(option for folder in ("/tmp", "/dev/shm") for option in ("--size", scratch, "--tmpfs", folder)),
        *(option for path in shown for option in ("--ro-bind-try", path, path)),
        *(option for path in limits.devices for option in ("--dev-bind", path, path)),
    ]
    for secret in (Path(path).resolve() for path in limits.hide if os.path.isdir(path)):
        for path in (path for path in shown if secret.is_relative_to(os.path.realpath(path))):
            inside = str(path / secret.relative_to(os.path.realpath(path)))
            options += ["--size", "4096", "--tmpfs", inside, "--remount-ro", inside]
    if entry and frames:
        options += ["--ro-bind", str(entry), ENTRY, "--ro-bind", str(frames), FRAMES, "--chdir", ENTRY]
    return [shutil.which("bwrap") or "bwrap", *options, "--remount-ro", "/dev", "--remount-ro", "/", "--", *command]


def sandbox_trouble() -> str | None:
    """Why programs can't be run safely here, and the remedy. None if they can."""
    if sys.platform != "linux" or not (program := shutil.which("bwrap")):
        return "bubblewrap is not installed. On Debian or Ubuntu: sudo apt install bubblewrap."
    return _trial(program)


@functools.cache
def _trial(_program: str) -> str | None:
    command = sandboxed([sys.executable, "-S", "-c", ""], Limits(), None, None)
    try:
        done = subprocess.run(command, env=environment(), capture_output=True, text=True, errors="replace", timeout=30)
        cause = " ".join(done.stderr.split())[-200:] or f"status {done.returncode}" if done.returncode else None
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = type(error).__name__
    return cause and f"bubblewrap fails here ({cause}). It needs version 0.8 or later, and user namespaces."
