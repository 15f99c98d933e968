"""The `lowhawk` command. Each subcommand is a thin call of the public function of the same name."""

from __future__ import annotations

import atexit
import gc
import io
import os
import signal
import sys
import warnings

import click

import lowhawk
from lowhawk.cli.bench import bench
from lowhawk.cli.contest import contest
from lowhawk.cli.data import data
from lowhawk.cli.demo import demo
from lowhawk.cli.detect import detect
from lowhawk.cli.distill import distill
from lowhawk.cli.doctor import doctor
from lowhawk.cli.evaluate import evaluate
from lowhawk.cli.fpga import fpga
from lowhawk.cli.output import INTERRUPTED, REFUSED, tell
from lowhawk.cli.rank import rank
from lowhawk.cli.recipes import recipes
from lowhawk.cli.train import train
from lowhawk.cli.tuning import compress, search
from lowhawk.cli.watch import events, watch
from lowhawk.errors import LowhawkError, without_secrets
from lowhawk.training.launch import check_alone

app = click.Group(
    commands=[
        demo,
        train,
        recipes,
        distill,
        compress,
        search,
        fpga,
        detect,
        watch,
        events,
        evaluate,
        bench,
        rank,
        contest,
        data,
        doctor,
    ],
    help=lowhawk.__doc__,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120},
)
click.version_option(lowhawk.__version__, message="lowhawk %(version)s", help="Show the version.")(app)


def main() -> None:
    # Unwinding removes partial files, which the default action would leave.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # NumPy's BLAS threads would spin beside the workers, and lowhawk gives them nothing to do.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]  # Half of OpenVINO's import time.
    # lowhawk has its own pixel limit, and Pillow's other warnings are about metadata that it doesn't use.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports make many objects and few cycles, and there is no gain in collecting them on the way out.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        if sys.argv[1:2] != ["train"]:
            check_alone()
        app(prog_name="lowhawk", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show(shown := io.StringIO())
        sys.stderr.write(without_secrets(shown.getvalue()))
        sys.exit(REFUSED)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except LowhawkError as error:
        tell(without_secrets(f"Error: {error}"))
        sys.exit(REFUSED)
    except OSError as error:  # Such as standard output or the temporary folder on a full disk.
        tell(without_secrets(f"Error: {error}. Fix that, and run it again."))
        sys.stdout = io.StringIO()  # Python would try to flush it again on the way out.
        sys.exit(REFUSED)
