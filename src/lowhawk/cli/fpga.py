from __future__ import annotations

from pathlib import Path
from typing import Any

from click import argument, command, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.output import exit_if_skipped, print_json, print_tables, written
from lowhawk.cli.progress import ConsoleProgress
from lowhawk.errors import LowhawkError


@command(
    help="Turn a detector into an accelerator: Verilog, a Vivado script, a driver and a report.\n\n"
    "MODEL is one of lowhawk's own in integers, such as aerial-fpga. A folder that this command wrote "
    "is only verified, as it now stands."
)
@argument("model")
@option("--board", help="pynq-z1 or ultra96.")
@option("--out", type=options.PATH, help="The folder to write.")
@option(
    "--verify", type=options.PATH, metavar="DATA", help="Pictures or video to run through the Verilog in Verilator."
)
@option("--frames", default=50, help="How many of those.")
@option("--seed", default=0, help="Sets the random stalls.")
@option("--engine", help="streaming, shared, or auto for the faster that fits.  [default: auto]")
@option("--min-fps", type=float, help="Make the smallest circuit that reaches this.  [default: the fastest that fits]")
@option("--mhz", type=float, help="The clock to assume and to build for.  [default: 125, or 250 on the ultra96]")
@option("--estimate", is_flag=True, default=None, help="Estimate the resources, and skip Yosys, which takes minutes.")
@options.as_json
def fpga(model: str, verify: Path | None, frames: int, seed: int, as_json: bool, **building: Any) -> None:
    from lowhawk.fpga.summary import lines, tables, verification_lines

    building = {name: value for name, value in building.items() if value is not None}
    if Path(model).is_dir() and not building and verify:
        with ConsoleProgress() as progress:
            checked = lowhawk.verify_accelerator(model, verify, frames=frames, seed=seed, progress=progress)
        print_json(checked) if as_json else print_tables("", [], *verification_lines(checked))
        return _end(checked, checked.mismatch)
    if not {"board", "out"} <= building.keys():
        raise LowhawkError(
            "Give --board (pynq-z1 or ultra96) and --out. Or give a folder that it wrote, with --verify."
        )
    with ConsoleProgress() as progress:
        summary = lowhawk.build_accelerator(
            model, verify=verify, frames=frames, seed=seed, progress=progress, **building
        )
    print_json(summary) if as_json else print_tables("", tables(summary), *lines(summary), *written(summary.folder))
    if over := summary.resources.over(summary.room):
        raise LowhawkError(f"The circuit takes {' and '.join(over)}. Make a smaller one with --min-fps.")
    return _end(summary, summary.verification.mismatch if summary.verification else None)


def _end(summary: object, mismatch: str | None) -> None:
    if mismatch:
        raise LowhawkError(f"{mismatch} Don't build this circuit. If nobody edited it, please report this fault.")
    exit_if_skipped(summary)
