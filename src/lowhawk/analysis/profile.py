"""What a data set holds, and whether its test part is a fair test of its training part."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lowhawk.analysis.faults import label_faults
from lowhawk.analysis.slices import slices
from lowhawk.analysis.traits import Traits, measure_traits
from lowhawk.analysis.twins import nearest_twins
from lowhawk.data.dataset import read_clips
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, check_output, optional_path
from lowhawk.metrics.scores import defined, mean
from lowhawk.progress import SILENT, Progress
from lowhawk.skips import Skips


@dataclass(frozen=True, slots=True)
class PartProfile:
    """The training or the test part: its counts, and the means over its objects."""

    path: Path
    frames: int
    objects: int
    size_ratio: float | None
    brightness: float | None
    information: float | None


@dataclass(frozen=True, slots=True)
class SliceProfile:
    """The objects in each of a trait's bins.

    Attributes:
        gap: The share of the test objects that would have to change bins to match the training ones.
    """

    bins: Sequence[str]
    train: Sequence[int]
    test: Sequence[int] | None
    gap: float | None


@dataclass(frozen=True, slots=True)
class Twin:
    """A test frame, and the training frame that is most like it."""

    test: str
    train: str
    correlation: float


@dataclass(frozen=True, slots=True)
class Profile:
    """`twins` are closest first, and None without a test part. `faults` and `skipped` hold messages."""

    train: PartProfile
    test: PartProfile | None
    slices: Mapping[str, SliceProfile]
    twins: Sequence[Twin] | None
    faults: Sequence[str]
    skipped: tuple[str, ...]


def profile(
    train: PathLike,
    test: PathLike | None = None,
    *,
    categories: PathLike | None = None,
    report: PathLike | None = None,
    progress: Progress = SILENT,
) -> Profile:
    """Compare two parts of a data set, or describe one. Faulty labels are listed, where other commands refuse them.

    Args:
        categories: A CSV file of each picture's or video's category.
        report: An HTML file to write.
    """
    paths, table = [Path(path) for path in (train, test) if path is not None], optional_path(categories)
    if report is not None:
        check_output(Path(report), ".html", paths)
    skips, faults, parts = Skips(progress), list[str](), list[Traits]()
    for path, split in zip(paths, ("train", "val"), strict=False):
        if not (clips := read_clips(path, split, progress, faults.append)):
            raise LowhawkError(f"{path}: has no frame with a sound label. {faults[0] if faults else ''}".strip())
        parts.append(traits := measure_traits(clips, table, skips, progress))
        faults += label_faults(traits.shots, traits.likenesses)
    count, sliced = len(parts[0].shots_of), {}
    for trait, bins in slices(parts).items():
        first, second = bins.totals(rows=slice(count)), bins.totals(rows=slice(count, None))
        gap = (
            float(abs(first / first.sum() - second / second.sum()).sum() / 2) if first.any() and second.any() else None
        )
        sliced[trait] = SliceProfile(bins.labels, first.tolist(), second.tolist() if parts[1:] else None, gap)
    pairs = _twin_pairs(*parts) if parts[1:] else []
    twins = [Twin(str(parts[1].shots[a]), str(parts[0].shots[b]), value) for a, b, value in pairs]
    own = [_described(path, traits) for path, traits in zip(paths, parts, strict=True)]
    result = Profile(own[0], own[1] if own[1:] else None, sliced, twins if own[1:] else None, faults, skips.messages)
    if report is not None:
        from lowhawk.analysis.report import write_report

        write_report(Path(report), result, [(parts[1].shots[a], parts[0].shots[b]) for a, b, _ in pairs], progress)
    return result


def _twin_pairs(train: Traits, test: Traits) -> list[tuple[int, int, float]]:
    is_train = np.arange(len(train.shots) + len(test.shots)) < len(train.shots)
    twins, values = nearest_twins(np.concatenate([train.likenesses, test.likenesses]), is_train)
    order = np.argsort(-values, kind="stable")[: np.count_nonzero(twins >= 0)]
    return list(zip(order.tolist(), twins[order].tolist(), values[order].clip(max=1).round(4).tolist(), strict=True))


def _described(path: Path, traits: Traits) -> PartProfile:
    means = (defined(mean(values)) for values in (traits.size_ratios, traits.brightness, traits.information))
    return PartProfile(path, len(traits.shots), len(traits.shots_of), *means)
