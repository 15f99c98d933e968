"""The manual's commands run as they are written, and no local command tries the network."""

import shlex
from pathlib import Path

import pytest
from manual import blocks, folders_that_the_docs_name

from lowhawk.cli import app

pytestmark = pytest.mark.usefixtures("_only_loopback")
_TEACHER = Path(__file__).parent.parent / "stored" / "model-v2.onnx"
_UNDOCUMENTED = [
    "demo --minutes 0.1",
    f"distill shapes --out student.onnx --teacher {_TEACHER} --steps 1 --sure 0.1",
    "compress aerial my-frames --out fast.onnx --steps 1 --method prune --max-mb 1.8",
    "contest publish challenge",
]


def attempts():
    """The kernel's count of packets that were sent, or had no route, in this namespace. It sees native code too."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    counts = dict(zip(names, values, strict=True))
    if Path("/proc/net/snmp6").exists():
        counts |= dict(line.split() for line in Path("/proc/net/snmp6").read_text().splitlines())
    return sum(int(counts.get(name, 0)) for name in ("OutRequests", "OutNoRoutes", "Ip6OutRequests", "Ip6OutNoRoutes"))


def test_an_attempt_is_counted(cli):
    before = attempts()
    assert cli("detect", "http://127.0.0.1:9/a.mjpg", "--model", "aerial").returncode == 2
    assert attempts() > before


def test_every_command_runs_without_a_packet(cli, flight, shapes, tmp_path, monkeypatch):
    folders_that_the_docs_name(flight, tmp_path)
    (tmp_path / "shapes").symlink_to(shapes)
    for name in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "CI"):  # Some libraries keep quiet in CI.
        monkeypatch.delenv(name, raising=False)
    lines = [line[8:] for block in blocks("sh") for line in block.splitlines() if line.startswith("lowhawk ")]
    short = (
        line.replace("--minutes 25", "--steps 1").replace("--minutes 60", "--steps 1 --trials 1") for line in lines
    )
    commands = [shlex.split(line, comments=True) for line in (*short, *_UNDOCUMENTED)]
    names = [
        [name, *part]
        for name, own in app.commands.items()
        for part in ([[key] for key in getattr(own, "commands", ())] or [[]])
    ]
    assert not [name for name in names if not any(own[: len(name)] == name for own in commands)]
    for command in commands:
        before, done = attempts(), cli(*command)
        assert (done.returncode, attempts()) == (0, before), (command, done.stderr)
