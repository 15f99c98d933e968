"""What lowhawk can use on this machine."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lowhawk.contest.sandbox import sandbox_trouble
from lowhawk.energy.choice import AUTO, Finding, choose, survey
from lowhawk.errors import missing_extras
from lowhawk.fpga.tools import tool_versions
from lowhawk.measure.machine import Machine, this_machine
from lowhawk.runtime.backends import BACKENDS, installed_backends


@dataclass(frozen=True, slots=True)
class Checkup:
    """What was found.

    Attributes:
        backends: Each one's version, or None if it is not installed.
        extras: For each, the packages that it still lacks.
        meter: The sensor that `bench` would use. If there is none, `meter_reason` says why.
        sandbox_reason: Why a contest can't run programs here, or None if it can.
        fpga_tools: The versions of Verilator and Yosys, as for `backends`.
    """

    machine: Machine
    backends: Mapping[str, str | None]
    extras: Mapping[str, Sequence[str]]
    sensors: Sequence[Finding]
    meter: str | None
    meter_reason: str | None
    sandbox_reason: str | None
    fpga_tools: Mapping[str, str | None]


def doctor() -> Checkup:
    """List the back ends, extras, sensors, sandbox and FPGA tools here, with the remedy for each that is amiss."""
    sensors, reason = choose(AUTO, with_gpu=False)
    backends = {
        name: _version(own.package) if name in installed_backends(own.format) else None
        for name, own in BACKENDS.items()
    }
    meter = sensors[0].info.name if sensors else None
    return Checkup(
        this_machine(), backends, missing_extras(), survey(), meter, reason, sandbox_trouble(), tool_versions()
    )


def _version(package: str) -> str:
    """Builds for GPUs have other names."""
    names = (
        own
        for own in importlib.metadata.distributions()
        if (own.name or "").lower().replace("-", "_").startswith(package)
    )
    return next((own.version for own in names if "telemetry" not in own.name), "installed")
