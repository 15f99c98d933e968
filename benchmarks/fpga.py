"""Whole networks through Verilator and Yosys, for the tables of docs/fpga.md. Each row takes a few minutes.

    python benchmarks/fpga.py                                  # every row
    python benchmarks/fpga.py aerial-fpga:ultra96:streaming    # or some

The contest's recipes are trained for 2 minutes first, unless `recipes.py table` has left them in --out. All are
verified and scored on the frames whose number ends in 0 or 5, which none of them trained on.
"""

from __future__ import annotations

from dataclasses import astuple
from pathlib import Path

from common import ROOT, is_held_out, parser, split_dac
from scoring import interval, ious

import lowhawk
from lowhawk.cli.progress import ConsoleProgress
from lowhawk.fpga.boards import BOARDS

ROWS = (
    "aerial-fpga:pynq-z1:streaming",
    "aerial-fpga:ultra96:streaming",
    "ultranet:pynq-z1:streaming",
    "systems-ethz:pynq-z1:streaming",
    "ismart2:pynq-z1:shared",
    "ismart2:pynq-z1:streaming",
)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("rows", nargs="*", default=ROWS, metavar="RECIPE:BOARD:ENGINE")
    options.add_argument("--out", type=Path, default=ROOT / "build" / "recipes")
    options.add_argument("--frames", type=int, default=50)
    args = options.parse_args()
    training, test = split_dac(args.shared, is_held_out, args.out / "dac")
    for name, board, engine in (row.split(":") for row in args.rows):
        model, folder = (
            name if name == "aerial-fpga" else args.out / f"{name}.onnx",
            args.out / f"{name}-{board}-{engine}",
        )
        with ConsoleProgress() as progress:
            if isinstance(model, Path) and not model.exists():
                lowhawk.train(training, model, recipe=name, minutes=2, resume=True, progress=progress)
            settings = {"board": board, "engine": engine, "verify": test, "frames": args.frames}
            made = lowhawk.build_accelerator(model, folder, **settings, progress=progress)
        if not (made.bit_exact and made.fits):
            raise SystemExit(f"{name} on the {board}: {made.verification.mismatch or 'it does not fit'}")
        kinds = zip(astuple(made.resources), astuple(BOARDS[board].has), strict=True)
        scores = ious(lowhawk.Detector(folder, backend="numpy"), test)
        cells = [
            *(f"`{name}`", board, engine),
            *(f"{own:,}" for own in (made.cycles_per_frame, made.predicted_cycles, made.latency_cycles)),
            f"{made.fabric_fps:,.0f}",
            *(f"{used:,g} ({used / has:.0%})" for used, has in kinds),
            f"IoU {scores.mean():.3f} {interval(scores)}, Detector {ious(lowhawk.Detector(model), test).mean():.3f}",
            f"{made.verification.values:,} values of {made.verification.frames} frames, {made.seconds:.0f} s",
        ]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
