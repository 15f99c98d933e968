"""Train the bundled model's recipe with some contest frames kept out, and score it on those.

    python benchmarks/accuracy.py held-out --out src/lowhawk/models/aerial.onnx    # the bundled model
    python benchmarks/accuracy.py a --out build/a.onnx                             # whole scenes kept out
    python benchmarks/accuracy.py b --out build/b.onnx
    python benchmarks/accuracy.py held-out --recipe aerial-fpga --out src/lowhawk/models/aerial-fpga.onnx

A model that is there already is only scored, and an interrupted training is resumed.
"""

from __future__ import annotations

import json
import tempfile
import time
from pathlib import Path

from common import in_fold, is_held_out, parser, split_dac
from scoring import interval, ious

import lowhawk
from lowhawk.cli.progress import ConsoleProgress
from lowhawk.networks.packing import pack

STEPS = {"aerial": 11_000, "aerial-fpga": 14_000}
VALIDATION = 0.03
CREDITS = (
    "DAC-SDC frames: DJI, for the DAC System Design Contest (Xu et al.); partly UAV123 footage. No terms stated.",
    "UAV123 videos: Mueller, Smith and Ghanem, 2016. No terms stated.",
)


def float_twin(path: Path) -> lowhawk.Detector:
    """The model as it was before quantising, from the float weights in its file."""
    model = lowhawk.read_model(path)
    return lowhawk.Detector(pack(model.card, model.all_weights(), quantised=False))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("test", choices=("held-out", "a", "b"), help="the frames to keep out")
    options.add_argument("--out", type=Path, required=True)
    options.add_argument("--recipe", choices=STEPS, default="aerial")
    options.add_argument("--dac-minutes", type=float, help="train with default settings on the contest frames alone")
    options.add_argument("--device", default="cpu")
    args = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ConsoleProgress() as progress:
        is_test = is_held_out if args.test == "held-out" else in_fold(args.shared, args.test)
        training, test = split_dac(args.shared, is_test, Path(scratch))
        data, settings = (
            [training, args.shared / "data" / "uav123"],
            {"steps": STEPS[args.recipe], "validation": VALIDATION},
        )
        if args.dac_minutes:
            data, settings = [training], {"minutes": args.dac_minutes}
        started = time.perf_counter()
        if not args.out.exists():
            lowhawk.train(
                data,
                args.out,
                recipe=args.recipe,
                device=args.device,
                **settings,
                credits=CREDITS,
                resume=True,
                progress=progress,
            )
        seconds = time.perf_counter() - started
        run = lowhawk.bench(args.out, test)
        integer, exact = ious(lowhawk.Detector(args.out), test), ious(float_twin(args.out), test)
    if run.trained_frames:
        raise SystemExit(f"{args.out} trained on {run.trained_frames} of the test frames.")
    record = lowhawk.read_model(args.out).card.training
    report = {
        "frames": run.frames,
        "iou": run.iou,
        "iou_interval": interval(integer),
        "hit_rate": run.hit_rate,
        "lost_to_int8": float((exact - integer).mean()),
        "lost_to_int8_interval": interval(exact - integer),
        "training_minutes": record.seconds / 60,
        "seconds_of_this_call": seconds,
        "training_steps": record.steps,
    }
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
