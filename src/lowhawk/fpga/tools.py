"""The open tools: finding them and running them."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from lowhawk.errors import LowhawkError

TOOLS = "verilator", "yosys"
INSTALL = "`apt install verilator yosys g++ make`, or for newer ones `conda install -c conda-forge verilator yosys`"


def tool_versions() -> dict[str, str | None]:
    """None for one that is not on the PATH, or doesn't start."""
    versions: dict[str, str | None] = dict.fromkeys(TOOLS)
    for name in filter(shutil.which, TOOLS):
        with contextlib.suppress(LowhawkError, OSError, IndexError):
            versions[name] = run_tool([name, "--version"], Path()).split()[1]
    return versions


def require_tool(name: str, purpose: str) -> None:
    if not shutil.which(name):
        raise LowhawkError(f"{purpose} needs {name}, which is not on the PATH. Install it with {INSTALL}.")


def run_tool(command: Sequence[str], folder: Path) -> str:
    """Its output, or a refusal that quotes its errors."""
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        lines = (done.stderr or done.stdout).splitlines()
        cause = " ".join([line for line in lines if "error" in line.lower()][:3] or lines[-3:])[:600]
        raise LowhawkError(
            f"{command[0]} failed with status {done.returncode}: {cause or 'it may have run out of memory'}. "
            f"If the Verilog was edited, mend it. Otherwise install the tool again, with {INSTALL}."
        )
    return done.stdout
