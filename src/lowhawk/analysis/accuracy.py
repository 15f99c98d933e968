"""Where detectors of one target fail: their IoU by each trait, and the frames that all of them miss."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowhawk.analysis import TITLES
from lowhawk.analysis.slices import slices
from lowhawk.analysis.traits import Traits
from lowhawk.boxes import Floats
from lowhawk.metrics.dac import HIT_IOU
from lowhawk.objects import Ints
from lowhawk.pages.charts import Heat
from lowhawk.pages.gallery import Mark, Tile, load_tiles
from lowhawk.progress import Progress

_CAUSES = {
    "category": "In a hard category",
    "size_ratio": "Small",
    "brightness": "Dark",
    "information": "Little information",
    "other": "None of those",
}
_EXTREME_SHARE = 0.25
_TILES_EACH = 3


@dataclass(frozen=True, slots=True)
class SliceAccuracy:
    """For each of a trait's `bins`: its frames, and each entry's mean IoU there."""

    bins: Sequence[str]
    frames: Sequence[int]
    ious: Mapping[str, Sequence[float]]


class AccuracyAnalysis:
    """From (entries, frames) IoUs and (entries, frames, 4) boxes, whose frames are the traits' objects.

    Attributes:
        hard: The frames that every entry misses, by cause. That is the trait in which a frame is most extreme,
            if it is in the worst quarter of all frames by any.
    """

    def __init__(self, traits: Traits, names: Sequence[str], ious: Floats, boxes: Floats) -> None:
        self._traits, self._names, self._ious, self._boxes = traits, names, ious, boxes
        binned = slices([traits])
        self.slices = {
            trait: SliceAccuracy(
                bins.labels,
                bins.totals().tolist(),
                {name: (bins.totals(own) / bins.totals()).tolist() for name, own in zip(names, ious, strict=True)},
            )
            for trait, bins in binned.items()
        }
        category = binned["category"]
        ease = (category.totals(ious.mean(0)) / category.totals())[category.of_objects]
        places = np.array(
            [_percentiles(own) for own in (ease, traits.size_ratios, traits.brightness, traits.information)]
        )
        causes = np.where(places.min(0) <= _EXTREME_SHARE, places.argmin(0), len(places))
        is_hard = (ious < HIT_IOU).all(0)
        by_rank = np.lexsort((places.min(0), ious.max(0)))
        self.hard: dict[str, Ints] = {
            name: by_rank[(is_hard & (causes == at))[by_rank]] for at, name in enumerate(_CAUSES)
        }

    def page_parts(self, progress: Progress) -> dict[str, Any]:
        """What pages/accuracy.html shows."""
        heat_tables = [
            Heat(f"Mean IoU by {TITLES[trait]}", own.bins, own.frames, list(own.ious.items()))
            for trait, own in self.slices.items()
        ]
        groups = {
            f"{_CAUSES[cause]}: {len(rows):,}": self._varied(rows) for cause, rows in self.hard.items() if len(rows)
        }
        tiles = iter(load_tiles([self._tile(row) for rows in groups.values() for row in rows], progress))
        count, who = sum(map(len, self.hard.values())), "every entry" if len(self._names) > 1 else "the model"
        return {
            "heat_tables": heat_tables,
            "hard_remark": f"In {count:,} of {self._ious.shape[1]:,} frames, {who} has an IoU under {HIT_IOU}.",
            "hard_groups": {heading: [next(tiles) for _ in rows] for heading, rows in groups.items()},
        }

    @staticmethod
    def _varied(rows: Ints) -> list[int]:
        """The worst, and some from further down, as the very worst are often of one moment."""
        return list(dict.fromkeys(rows[np.arange(_TILES_EACH) * len(rows) // _TILES_EACH].tolist()))

    def _tile(self, row: int) -> Tile:
        traits = self._traits
        shot = traits.shots[traits.shots_of[row]]
        boxes = zip(self._names, self._boxes[:, row].tolist(), strict=True)
        marks = [Mark(tuple(box), "false", name) for name, box in boxes if not np.isnan(box[0])]
        caption = (
            f"category {traits.categories[row]}, size {100 * traits.size_ratios[row]:.2g}%, "
            f"brightness {traits.brightness[row]:.0f}, information {traits.information[row]:.2f}"
        )
        marks.append(Mark(shot.corners[0], "missed", ""))
        return Tile(
            str(shot),
            caption if shot.size else "unreadable",
            marks,
            shot.clip.file,
            shot.number,
            shot.size,
            shows_text=False,
        )


def _percentiles(values: Floats) -> Floats:
    """The share of values below each, with equal ones counting half. NaN gives 1."""
    ordered = np.sort(values)
    shares = (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(values))
    return np.where(np.isnan(values), 1, shares)
