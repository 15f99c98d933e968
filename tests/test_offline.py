"""Ray and torchrun reach for the network, so their tests run in a namespace that has only loopback."""

import subprocess
import sys
from pathlib import Path

import pytest
from conftest import lacking

_APART = "bwrap --dev-bind / / --unshare-net --unshare-pid --proc /proc --die-with-parent".split()


@pytest.mark.usefixtures("_sandbox")
@pytest.mark.parametrize("module", sorted(Path(__file__).with_name("offline").glob("*.py")), ids=lambda own: own.stem)
def test_with_only_loopback(module, tmp_path):
    inner = [sys.executable, "-m", "pytest", "-q", "--basetemp", tmp_path, "-p", "no:cacheprovider", module]
    done = subprocess.run([*_APART, *inner], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
    if "SKIPPED" in done.stdout:
        lacking(done.stdout[done.stdout.index("SKIPPED") :])
