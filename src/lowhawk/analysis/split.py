"""Splitting a data set in two, so that the test part gives away nothing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lowhawk.analysis.traits import categories_of, measure_traits, sub_categories
from lowhawk.analysis.twins import families
from lowhawk.data.copying import data_yaml, files_of
from lowhawk.data.dataset import Clip, clips_of, read_paired
from lowhawk.data.labels import Labels, Picture, counted, numbered
from lowhawk.data.reading import Reading
from lowhawk.data.splits import groups_of
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, check_new_folder, optional_path, write_folder
from lowhawk.objects import Bools, Ints
from lowhawk.progress import SILENT, Progress
from lowhawk.skips import Skips

_TRIES, _MOST_STEPS = 20, 200_000


@dataclass(frozen=True, slots=True)
class SplitSummary:
    """The two folders, their labelled frames, and each sub-category's as (train, test)."""

    train: Path
    test: Path
    train_frames: int
    test_frames: int
    sub_categories: Mapping[str, tuple[int, int]]
    notes: tuple[str, ...]
    skipped: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Division:
    """Which clips go to the test part."""

    labels: Labels
    clips: Sequence[Clip]
    is_test: Bools
    sub_categories: Mapping[str, tuple[int, int]]
    notes: tuple[str, ...]
    skipped: tuple[str, ...]

    def files(self, first: str, second: str) -> dict[str, bytes | Path]:
        """Both parts' pictures and labels, under folders of these names."""
        return {
            f"{folder}/{name}": content
            for folder, side in ((first, False), (second, True))
            for name, content in files_of(
                self.labels, {clip.file for clip, own in zip(self.clips, self.is_test, strict=True) if own == side}
            ).items()
        }


def split(
    data: PathLike,
    out: PathLike,
    *,
    test_share: float = 0.3,
    categories: PathLike | None = None,
    groups: PathLike | None = None,
    part_twins: bool = False,
    seed: int = 0,
    progress: Progress = SILENT,
) -> SplitSummary:
    """Copy labelled pictures and videos into `out`/train and `out`/test, by `test_share` within each sub-category.

    A video stays whole, and near twins stay on one side unless `part_twins`.

    Args:
        categories: A CSV file of each picture's or video's sub-category.
        groups: "folders", or such a file, of groups that stay whole, such as scenes.
    """
    check_new_folder(out := Path(out))
    if Path(data).is_dir() and out.resolve().is_relative_to(Path(data).resolve()):
        raise LowhawkError(f"{out}: is in the data's folder, which would then hold each frame twice. Choose another.")
    own = divide(Path(data), test_share, optional_path(categories), groups and str(groups), part_twins, seed, progress)  # type: ignore[arg-type]
    progress.update("Copying", 0, None)
    whole = {"data.yaml": data_yaml(own.labels, train="train", val="test")} if own.labels.names else {}
    write_folder(out, {**own.files("train", "test"), **whole})
    train_frames, test_frames = map(sum, zip(*own.sub_categories.values(), strict=True))
    return SplitSummary(
        out / "train", out / "test", train_frames, test_frames, own.sub_categories, own.notes, own.skipped
    )


def divide(
    data: Path, share: float, table: Path | None, groups: str | None, part_twins: bool, seed: int, progress: Progress
) -> Division:
    if not 0 < share < 1:
        raise LowhawkError(f"The share to split off is {share:g}. Give one between 0 and 1, such as 0.3.")
    if seed < 0:
        raise LowhawkError(f"--seed is {seed}. Give 0 or more.")
    labels = read_paired(data, Reading(masks=True, usual_split="all"), progress)
    clips, skips = clips_of(labels), Skips(progress)
    sizes = np.array([len(clip.frames) for clip in clips])
    units = groups_of([Picture(clip.file.name, clip.label_path) for clip in clips], groups or "pictures")[0]
    if not part_twins:
        likenesses = measure_traits(clips, None, skips, progress).likenesses
        units = numbered(families(likenesses, np.repeat(units, sizes))[sizes.cumsum() - 1].tolist())[1]
    if units.max() == 0:
        remedy = "Give more varied footage" + (", or --part-twins" if len(clips) > 1 and not part_twins else "")
        raise LowhawkError(f"{data}: all its frames belong together, as one video, group or chain of twins. {remedy}.")
    names, kinds = numbered(_clip_categories(clips, table))
    # A sub-category that is all one unit can't be divided. It is balanced within its category, or else with the rest.
    strata = kinds
    for wider in (len(names) + numbered(categories_of(names))[1][kinds], -1):
        spread = np.bincount([kind for kind, _ in set(zip(strata.tolist(), units.tolist(), strict=True))])
        strata = np.where(spread[strata] > 1, strata, wider)
    strata = numbered(strata.tolist())[1]
    is_test = _assigned(units, strata, sizes, share, np.random.default_rng(seed))
    counts = np.array([np.bincount(kinds, sizes * (is_test == side), len(names)) for side in (False, True)], np.int64)
    notes = []
    if abs((reached := counts[1].sum() / sizes.sum()) - share) > 0.05:
        notes.append(
            f"The part that was split off has {reached:.0%} of the frames, as videos, groups and twins stay whole."
        )
    if (lone := int((counts.min(0) == 0).sum())) and len(names) > 1:
        notes.append(f"{counted(lone, 'sub-category', 'sub-categories')} of {len(names):,} could not be on both sides.")
    for note in notes:
        progress.note(note)
    by_name = {name: (train, test) for name, (train, test) in sorted(zip(names, counts.T.tolist(), strict=True))}
    return Division(labels, clips, is_test, by_name, tuple(notes), skips.messages)


def _clip_categories(clips: Sequence[Clip], table: Path | None) -> list[str]:
    """A clip with objects of several goes by the rarest, which most needs balancing."""
    names = iter(subs := sub_categories(clips, table))
    counts = Counter(subs)
    owned = ({next(names) for own in clip.frames.values() for _ in own.names} for clip in clips)
    return [min(own, key=lambda name: (counts[name], name), default="(empty)") for own in owned]


def _assigned(units: Ints, kinds: Ints, sizes: Ints, share: float, rng: np.random.Generator) -> Bools:
    """For each clip, whether it is for testing.

    Of a few random orders the best is kept. In each, a unit goes to the test part if that brings its sub-categories
    nearer to their shares.
    """
    contents: list[dict[int, int]] = [defaultdict(int) for _ in range(units.max() + 1)]
    for unit, kind, size in zip(units.tolist(), kinds.tolist(), sizes.tolist(), strict=True):
        contents[unit][kind] += size
    totals = np.bincount(kinds, sizes)
    # Rounding the running sum keeps the whole at its share, however small the sub-categories are.
    wanted, weights = np.diff((share * totals.cumsum()).round(), prepend=0), (1 / totals).tolist()

    def attempt() -> tuple[float, list[bool]]:
        lacking, chosen = wanted.tolist(), [False] * len(contents)
        order = rng.permutation(len(contents)).tolist()
        for unit in order:
            if sum(size * (2 * lacking[kind] - size) * weights[kind] for kind, size in contents[unit].items()) > 0:
                chosen[unit] = True
                for kind, size in contents[unit].items():
                    lacking[kind] -= size
        if len(set(chosen)) == 1:
            chosen[min(order, key=lambda unit: sum(contents[unit].values()))] = not chosen[0]
        return float(np.square(lacking) @ weights + sum(lacking) ** 2 / totals.sum()), chosen

    tries = max(1, min(_TRIES, _MOST_STEPS // len(contents)))
    return np.array(min((attempt() for _ in range(tries)), key=lambda own: own[0])[1])[units]
