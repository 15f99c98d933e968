"""What `compress` and `search` show, in the terminal and in their reports."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lowhawk.pages.table import Table, amount
from lowhawk.training.budget import POOR_FIGURE
from lowhawk.tuning.limits import Measurement

if TYPE_CHECKING:
    from lowhawk.tuning.compress import CompressSummary
    from lowhawk.tuning.search import SearchSummary
    from lowhawk.tuning.study import Trial

METRICS = {"iou": "Mean IoU", "ap50": "AP50"}
_KEYS = {"width": "Width", "depth": "Depth", "anchors": "Anchors", "looks": "Looks", "box_scale": "Box scale"}
_KEYS |= {"batch": "Batch", "step_pixels": "Step pixels", "learning_rate": "Rate"}


def compress_tables(summary: CompressSummary) -> list[Table]:
    rows, has_energy = [], summary.candidates[0].measured.joules is not None
    for own in summary.candidates:
        parent = None if own.parent is None else summary.candidates[own.parent]
        added = [f"{parent.loss - own.loss:+.3f}", f"{own.speedup / parent.speedup:.2f}x"] if parent else ["", ""]
        verdict = "chosen" if own.number == summary.chosen else "yes" if own.meets else "no"
        name = f"{own.number}: {own.parent} + {own.method}" if parent else f"0: {own.method}"
        rows.append([name, *_figures(own.measured, has_energy), *added, f"{own.speedup:.2f}x", verdict])
    headings = ["", *_headings(summary.metric, has_energy), "Added", "Speed-up", "In all", "Meets"]
    remark = (
        "Added and Speed-up are beside the row it came from. Ratios are timed in turns, so they are steadier than FPS."
    )
    return [Table("Candidates", headings, rows, remark)]


def compress_lines(summary: CompressSummary) -> list[str]:
    name, loss = METRICS[summary.metric], summary.max_loss
    limits = summary.limits.words() + ([] if loss is None else [f"a loss of at most {loss:g}"])
    limits += ["{}/{} bits for {}".format(*widths, pattern) for pattern, widths in summary.bits.items()]
    lines = [f"Limits: {', '.join(limits) or 'none'}. {name} is on {summary.validation_frames:,} validation frames."]
    if summary.chosen == 0:
        lines.append("The model meets them as it is, and nothing did better.")
    if summary.chosen:
        if summary.candidates[summary.chosen].speedup < 1.05:
            lines.append("It is hardly faster here than the given model, if at all.")
        lines.append("The choice was made on those frames. For a figure to quote, run `lowhawk bench` on others.")
    return lines


def search_tables(summary: SearchSummary) -> list[Table]:
    named = {summary.chosen, *(own.parent for own in summary.trials)}
    shown = [own for own in summary.trials if own.is_on_front or own.outcome == "final" or own.number in named]
    if not shown:
        return [trial_table("Candidates", summary, summary.trials)]
    table = trial_table("The Pareto front, and the best trained further", summary, shown)
    remark = "The final one trained on most validation frames, and has its figure from the rest."
    remark += " Meets goes by the low end of the interval of FPS." * bool(summary.limits.min_fps)
    return [table._replace(remark=remark)]


def trial_table(title: str, summary: SearchSummary, trials: Sequence[Trial]) -> Table:
    has_energy = any(own.measured and own.measured.joules is not None for own in trials)
    keys, rows = [key for key in _KEYS if key in trials[0].keys], []
    for own in trials:
        verdict = "chosen" if own.number == summary.chosen else "yes" if own.meets else "no" if own.measured else "-"
        rows.append(
            [
                f"{own.number}: {own.outcome}" + ("" if own.parent is None else f", from {own.parent}"),
                *_figures(own.measured, has_energy),
                *(["-" if own.score is None else f"{own.score:.3f}"] if summary.rules else []),
                verdict,
                "{}x{}".format(*own.keys["size"]),
                "{}/{}".format(*own.keys["bits"]["*"]) if "bits" in own.keys else "own",
                *(f"{own.keys[key]:g}" for key in keys),
            ]
        )
    figures = [*_headings(summary.metric, has_energy), *(["Score"] if summary.rules else [])]
    return Table(title, ["", *figures, "Meets", "Input", "Bits", *(_KEYS[key] for key in keys)], rows)


def search_lines(summary: SearchSummary) -> list[str]:
    counts = Counter(own.outcome for own in summary.trials if own.outcome != "final")
    goals = summary.limits.words() + ([f"the best score under {summary.rules}"] if summary.rules else [])
    lines = [
        f"Around {summary.recipe}, for {', '.join(goals) or 'accuracy alone'}, in {summary.seconds / 60:.1f} minutes: "
        + ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        + f". They were compared on {summary.validation_frames:,} validation frames."
    ]
    if test := summary.test:
        lines.append(
            f"The chosen model, on {summary.test_frames:,} frames that the search never saw: "
            f"{METRICS[summary.metric]} {_accuracy(test)}, {amount(test.fps)} FPS."
        )
        if test.fps < (summary.limits.min_fps or 0):
            lines.append("That is under the limit, which it met before. With nothing else busy, run `lowhawk bench`.")
        if (test.accuracy or 0) < POOR_FIGURE:
            lines.append("That is too low to be of use. Give more minutes or frames, or looser limits.")
    return lines


def _headings(metric: str, has_energy: bool) -> list[str]:
    return [METRICS[metric], "FPS", *(["mJ a frame"] if has_energy else []), "M MACs", "Weights, kB", "File, MB"]


def _figures(own: Measurement | None, has_energy: bool) -> list[str]:
    if not own:
        return ["-"] * (5 + has_energy)
    energy = [own.joules and 1000 * own.joules] if has_energy else []
    return [
        _accuracy(own),
        *map(amount, (own.fps, *energy, own.macs / 1e6, own.weight_bytes / 1e3, own.size_bytes / 1e6)),
    ]


def _accuracy(own: Measurement) -> str:
    return "-" if own.accuracy is None else f"{own.accuracy:.3f}"
