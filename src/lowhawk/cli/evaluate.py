from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import lowhawk
from lowhawk.cli.options import AsJson
from lowhawk.cli.output import finish

if TYPE_CHECKING:
    from lowhawk.measure.bench import BenchRun
    from lowhawk.metrics.dac import DacScore


def evaluate(
    truth: Annotated[Path, Argument(help="A folder of XML labels or labelled videos, or a MOT file.")],
    results: Annotated[Path, Argument(help="A COCO results list, such as `lowhawk detect` writes.")],
    protocol: Annotated[str, Option(help="dac: the mean IoU of each frame's best box.")] = "dac",
    min_score: Annotated[float | None, Option(help="Leave out boxes that score less.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a result file against labels."""
    score = lowhawk.evaluate(truth, results, protocol=protocol, min_score=min_score)
    finish(score, as_json, accuracy_rows(score))


def accuracy_rows(score: DacScore | BenchRun) -> dict[str, str]:
    return {
        "Mean IoU": f"{score.iou:.4f} ({score.protocol} protocol, continuous pixels)",
        "Hit rate": f"{score.hit_rate:.1%} of frames at IoU 0.5 or more",
        "Frames": f"{score.frames:,}" + (f", of which {score.missed:,} had no box and count as 0" * (score.missed > 0)),
    }
