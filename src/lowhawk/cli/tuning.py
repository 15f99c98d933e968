from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from click import argument, command, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import FORMATS, PLACE
from lowhawk.cli.output import exit_if_skipped, print_json, print_tables, written
from lowhawk.cli.progress import ConsoleProgress
from lowhawk.cli.train import resumably
from lowhawk.errors import LimitError, LowhawkError


def _bits(_context: object, _option: object, texts: tuple[str, ...]) -> dict[str, tuple[int, int]]:
    bits = {}
    for text in texts:
        if not (found := re.fullmatch(r"(?:(.+)=)?(\d{1,3})(?:[/,](\d{1,3}))?", text.strip())):
            raise LowhawkError(f"--bits is {text!r}. Write it as WEIGHTS/ACTIVATIONS, such as 4/4 or 'body*=1/5'.")
        bits[found[1] or "*"] = int(found[2]), int(found[3] or found[2])
    return bits


@command(
    help="Make a model faster or smaller, within a limit.\n\n"
    f"MODEL is one of lowhawk's. DATA is pictures or videos, labelled in {FORMATS}."
)
@argument("model")
@argument("data", type=PLACE, nargs=-1, required=True)
@options.out_model
@option("--max-loss", type=float, help="The most IoU or AP50 to give up.  [default: 0.01, if there is no other limit]")
@option("--minutes", type=float, help="Time for the whole job.  [default: 15, or none with --steps]")
@option(
    "--method",
    "methods",
    multiple=True,
    help="Try only this: float16, int8, stride, tucker, prune, distillation or mining. May be repeated.",
)
@option(
    "--bits",
    multiple=True,
    callback=_bits,
    metavar="[LAYERS=]W/A",
    help="Train with these bit widths. May be repeated.",
)
@options.tuning
def compress(as_json: bool, **given: Any) -> None:
    from lowhawk.tuning.tables import compress_lines, compress_tables

    def job() -> Any:
        with ConsoleProgress() as progress:
            return lowhawk.compress(**given, progress=progress)

    _show(job, as_json, compress_tables, lambda own: [*compress_lines(own), *written(own.model, given["report"])])


@command(
    help="Find the most accurate design that meets a limit on this machine.\n\n"
    f"DATA is pictures or videos, labelled in {FORMATS}."
)
@argument("data", type=PLACE, nargs=-1, required=True)
@option("--out", type=PLACE, default="searched.onnx", help="The .onnx file to write. The report goes beside it.")
@options.recipe
@option("--rules", help=f"Seek the best score of a contest: {options.RULES_HELP}")
@option("--minutes", type=float, help="Time for the whole job.  [default: 60, or none with --trials and --steps]")
@option("--trials", type=int, help="The most candidates to try.")
@option("--test", type=PLACE, multiple=True, help="Frames for the final figure.  [default: 15% of DATA]")
@option("--resume", is_flag=True, help="Go on from the state beside --out.")
@options.cluster
@options.tuning
def search(as_json: bool, **given: Any) -> None:
    from lowhawk.tuning.tables import search_lines, search_tables

    def lines(own: Any) -> list[str]:
        return [*search_lines(own), *written(own.model, own.recipe_file, own.report)]

    _show(lambda: resumably(lowhawk.search, given), as_json, search_tables, lines)


def _show(
    job: Callable[[], Any], as_json: bool, tables: Callable[[Any], Any], lines: Callable[[Any], list[str]]
) -> None:
    """The table is shown even if nothing met the limits."""
    try:
        summary, error = job(), None
    except LimitError as missed:
        summary, error = missed.summary, missed
    if as_json:
        print_json(summary)
    else:
        print_tables("", tables(summary), *lines(summary))
    if error:
        raise error
    exit_if_skipped(summary)
