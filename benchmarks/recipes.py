"""The contest's recipes, their methods and the search, on the contest frames. Each prints a table of docs/recipes.md.

    python benchmarks/recipes.py table       # every recipe with the same time, 30 minutes
    python benchmarks/recipes.py ablation    # mining, focal loss and the pyramid, 10 minutes
    python benchmarks/recipes.py compress    # ict-cas made faster, 16 minutes
    python benchmarks/recipes.py search      # a design that is faster than aerial, 25 minutes

Models are kept in --out, and one that is there already is only scored. All are scored on the frames whose number
ends in 0 or 5, which none of them sees before that.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from common import ROOT, is_held_out, parser, split_dac
from scoring import interval, ious, speeds

import lowhawk
from lowhawk.cli.output import print_tables
from lowhawk.cli.progress import ConsoleProgress
from lowhawk.pages.charts import pareto_front
from lowhawk.tuning.tables import compress_tables, search_lines, search_tables

PLAIN = {"base": "deepz", "neck": "none", "score_loss": "cross-entropy"}
METHODS = {
    "none": {},
    "mining": {"mining": 0.3},
    "focal loss": {"score_loss": "focal"},
    "pyramid": {"neck": "smoothed-pyramid"},
}


class Bench:
    def __init__(self, args: argparse.Namespace, progress: lowhawk.Progress) -> None:
        self.args, self.progress = args, progress
        self.training, self.test = split_dac(args.shared, is_held_out, args.out / "dac")

    def trained(self, name: str, recipe: object, **budget: float) -> Path:
        if not (path := self.args.out / f"{name}.onnx").exists():
            lowhawk.train(self.training, path, recipe=recipe, **budget, resume=True, progress=self.progress)
        return path

    def ious(self, path: Path) -> np.ndarray:
        return ious(lowhawk.Detector(path), self.test)

    def table(self) -> None:
        names = [own.name for own in lowhawk.recipes().recipes if own.name not in ("many", "aerial-fpga")]
        models = {name: self.trained(name, name, minutes=self.args.minutes or 2) for name in names}
        scores, fps = {name: self.ious(path) for name, path in models.items()}, speeds(models, self.test, 3)
        front = dict(zip(names, pareto_front([(scores[name].mean(), fps[name]) for name in names]), strict=True))
        print("| Recipe | Mean IoU | 95% interval | FPS | M MACs | Weights, kB | File, MB | Steps | Pareto front |")
        print("|---" * 9 + "|")
        for name in sorted(names, key=lambda own: -scores[own].mean()):
            card, (low, high) = lowhawk.read_model(models[name]).card, interval(scores[name])
            print(
                f"| `{name}` | {scores[name].mean():.3f} | {low:.2f} to {high:.2f} | {fps[name]:,.0f} "
                f"| {card.design.macs / 1e6:,.0f} | {card.design.weight_bytes / 1e3:,.0f} "
                f"| {models[name].stat().st_size / 1e6:.1f} | {card.training.steps:,} | {'yes' * front[name]} |"
            )

    def ablation(self) -> None:
        scores = {
            name: np.array(
                [
                    self.ious(self.trained(f"ablation-{name}-{seed}", PLAIN | keys, steps=800, seed=seed))
                    for seed in range(3)
                ]
            )
            for name, keys in METHODS.items()
        }
        print("| Added | Mean IoU | Each seed | Change | 95% interval over frames |\n" + "|---" * 5 + "|")
        for name, own in scores.items():
            change, each = (own - scores["none"]).mean(0), ", ".join(f"{mean:.3f}" for mean in own.mean(1))
            gain = "{:+.3f} | {:+.3f} to {:+.3f}".format(change.mean(), *interval(change)) if change.any() else "|"
            print(f"| {name} | {own.mean():.3f} | {each} | {gain} |")

    def compress(self) -> None:
        given, out = self.trained("ict-cas-long", "ict-cas", minutes=6), self.args.out / "compressed.onnx"
        if not out.exists():
            settings = {"minutes": self.args.minutes or 9, "report": out.with_suffix(".html")}
            summary = lowhawk.compress(given, self.training, out, max_loss=0.02, **settings, progress=self.progress)
            print_tables(f"{summary.seconds / 60:.1f} minutes", compress_tables(summary))
        self.compare(given, out)

    def search(self) -> None:
        """The limit is a little over aerial's rate, as decoding the files leaves it no more to gain."""
        default, out = self.trained("default", "aerial", minutes=8), self.args.out / "searched.onnx"
        if not out.exists():
            limit = round(1.07 * speeds({"default": default}, self.test, rounds=15)["default"], -1)
            settings = {"minutes": self.args.minutes or 15, "trials": 8, "test": self.test}
            summary = lowhawk.search(self.training, out, min_fps=limit, **settings, resume=True, progress=self.progress)
            print_tables("", search_tables(summary), *search_lines(summary))
        self.compare(default, out, rounds=15)

    def compare(self, before: Path, after: Path, rounds: int = 5) -> None:
        fps = speeds({"before": before, "after": after}, self.test, rounds)
        scores = self.ious(before), self.ious(after)
        change = scores[1] - scores[0]
        print(
            f"Held out: {fps['before']:,.0f} to {fps['after']:,.0f} FPS ({fps['after'] / fps['before']:.2f}x),", end=" "
        )
        print(
            f"IoU {scores[0].mean():.3f} to {scores[1].mean():.3f}, a change of {change.mean():+.3f} {interval(change)}"
        )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("job", choices=("table", "ablation", "compress", "search"))
    options.add_argument("--out", type=Path, default=ROOT / "build" / "recipes")
    options.add_argument("--minutes", type=float, help="for each recipe of the table, or for compress or search")
    args = options.parse_args()
    with ConsoleProgress() as progress:
        getattr(Bench(args, progress), args.job)()


if __name__ == "__main__":
    main()
