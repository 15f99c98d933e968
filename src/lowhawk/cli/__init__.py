"""The `lowhawk` command. Each subcommand is a thin call of the public function of the same name."""

from __future__ import annotations

import io
import os
import signal
import sys
import warnings
from typing import Annotated

import typer

import lowhawk
from lowhawk.cli.bench import bench
from lowhawk.cli.data import convert
from lowhawk.cli.demo import demo
from lowhawk.cli.detect import detect
from lowhawk.cli.evaluate import evaluate
from lowhawk.cli.output import REFUSED, tell
from lowhawk.cli.train import train
from lowhawk.errors import LowhawkError

app = typer.Typer(
    help=lowhawk.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, train, detect, evaluate, bench):
    app.command()(command)
data = typer.Typer(help="Work on label files.", no_args_is_help=True)
data.command()(convert)
app.add_typer(data, name="data")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"lowhawk {lowhawk.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Options that come before the command."""


def main() -> None:
    # Unwinding removes partial files, which the default action would leave.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # NumPy's BLAS threads would spin beside the workers, and lowhawk gives them nothing to do.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # lowhawk has its own pixel limit, and Pillow's other warnings are about metadata that it doesn't use.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="lowhawk")
    except LowhawkError as error:
        tell(f"Error: {error}")
        sys.exit(REFUSED)
