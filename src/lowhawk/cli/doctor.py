from __future__ import annotations

from click import command

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.output import finish
from lowhawk.fpga.tools import INSTALL


@command()
@options.as_json
def doctor(as_json: bool) -> None:
    """List the back ends, energy sensors and FPGA tools on this machine."""
    found = lowhawk.doctor()
    machine = found.machine
    rows = {
        "lowhawk": f"{machine.lowhawk}, on Python {machine.python}",
        "Machine": f"{machine.processor}, {machine.cores} cores, {machine.system}",
    }
    rows |= {f"Back end {name}": version or "not installed" for name, version in found.backends.items()}
    for name, missing in found.extras.items():
        rows[f"Extra {name}"] = f'lacks {", ".join(missing)}: pip install ".[{name}]"' if missing else "installed"
    for own in found.sensors:
        state = f"{own.info.method}: {own.info.covers} ({', '.join(own.info.rails)})" if own.info else own.reason
        rows[f"Sensor {own.name}"] = (
            f"found, but can't be used: {state}" if own.is_present and not own.info else f"{state}"
        )
    rows["bench's meter"] = found.meter or f"none. {found.meter_reason}"
    rows["Contest sandbox"] = found.sandbox_reason or "works"
    rows |= {f"FPGA tool {name}": own or f"not installed: use {INSTALL}" for name, own in found.fpga_tools.items()}
    finish(found, as_json, rows)
