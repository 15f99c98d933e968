"""The parts of a data set, such as train and val, and the groups that the bootstrap resamples."""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lowhawk.data.cells import read_lines, read_rows
from lowhawk.data.labels import Labels, Picture, counted, numbered
from lowhawk.data.names import NameIndex, listed_stem, stem_of
from lowhawk.errors import LowhawkError
from lowhawk.media.listing import NamedFile
from lowhawk.objects import Bools, Ints

ALL = "all"
_SPLIT_FOLDER = re.compile(r"(?:^|/)(train|val|valid|test)(?:20\d\d)?/")
_SPLIT_LISTS = ("train", "val", "valid", "test", "trainval")
_FEWEST_STRETCHES = 10
_FEWEST_LEFT_OUT = 10


def split_mask(labels: Labels, split: str) -> Bools:
    """Which pictures are in the split that has this name, or in the file that lists them."""
    if os.path.isfile(split):
        return _listed(labels, Path(split), must_be_known=True)
    splits = named_splits(labels)
    split = "valid" if split == "val" and split not in splits and "valid" in splits else split
    if split not in splits:
        choices = ", ".join([*splits, ALL])
        raise LowhawkError(
            f"{labels.path}: has no split {split!r}. Give --split a list of pictures, or one of: {choices}."
        )
    return splits[split]


def named_splits(labels: Labels) -> dict[str, Bools]:
    splits: dict[str, Bools] = defaultdict(lambda: np.zeros(len(labels.pictures), bool))
    for at, picture in enumerate(labels.pictures):
        if folder := _SPLIT_FOLDER.search(picture.name):
            splits[folder[1]][at] = True
    base = Path(os.path.abspath(labels.path))
    for folder_of_lists in (base, base / "ImageSets" / "Main", base.parent / "ImageSets" / "Main"):
        for name in _SPLIT_LISTS:
            if name not in splits and os.path.isfile(listed := folder_of_lists / f"{name}.txt"):
                splits[name] = _listed(labels, listed, must_be_known=False)
    return dict(splits)


def _listed(labels: Labels, path: Path, *, must_be_known: bool) -> Bools:
    stems, numbers = numbered(stem_of(picture.name) or str(picture.id) for picture in labels.pictures)
    index, is_listed = NameIndex(zip(stems, range(len(stems)), strict=True)), np.zeros(len(stems), bool)
    for line, text in read_lines(path):
        found = index.find(listed_stem(text.strip()))
        if must_be_known and len(found) != 1:
            cause = f"could be {stems[found[0]]} or {stems[found[1]]}" if found else f"has no label in {labels.path}"
            raise LowhawkError(f"{path}, line {line}: {text.strip()[:200]!r} {cause}. Correct the list.")
        is_listed[found] = True
    if must_be_known and not is_listed.any():
        raise LowhawkError(f"{path}: lists no pictures. Give one name to a line.")
    return is_listed[numbers]


def check_whole(truth: Labels, is_detected: Bools, results: Path) -> None:
    """Refuse results that are plainly for one split, as all the others' objects would count as missed."""
    if not is_detected.any() or is_detected.mean() > 0.95:
        return
    for name, is_inside in sorted(named_splits(truth).items(), key=lambda split: split[1].sum()):
        if not is_detected[~is_inside].any() and (~is_inside).sum() >= _FEWEST_LEFT_OUT:
            raise LowhawkError(
                f"{results}: has boxes only in the {name} split of {truth.path}, and none in its other "
                f"{counted((~is_inside).sum(), 'picture')}. Give --split {name}, or --split {ALL} to count those too."
            )


def groups_of(pictures: Sequence[Picture], groups: str | None) -> tuple[Ints, str]:
    """Each picture's group, and what the groups are.

    Frames close in time are near twins, so by default a video is resampled whole, or in long stretches.
    """
    if groups == "pictures" or (groups is None and not any(picture.frame for picture in pictures)):
        return np.arange(len(pictures)), "pictures"
    if groups == "folders":
        return numbered(stem_of(picture.name).rpartition("/")[0] for picture in pictures)[1], "folders"
    sources, numbers = numbered(picture.name if picture.frame else at for at, picture in enumerate(pictures))
    if groups == "videos" or (groups is None and len(sources) >= _FEWEST_STRETCHES):
        return numbers, "videos"
    if groups is None:
        frames, lasts = np.array([picture.frame or 1 for picture in pictures]), np.zeros(len(sources), np.int64)
        np.maximum.at(lasts, numbers, frames)
        stretches = (frames - 1) * math.ceil(_FEWEST_STRETCHES / len(sources)) // lasts[numbers]
        return numbered(zip(numbers.tolist(), stretches.tolist(), strict=True))[1], "stretches of video"
    if not os.path.isfile(groups):
        raise LowhawkError(
            f"--groups is {groups!r}. Give a CSV file of picture and group, or pictures, folders or videos."
        )
    return numbered(table_groups(pictures, Path(groups)))[1], "groups"


def table_groups(pictures: Sequence[Picture], path: Path) -> list[str]:
    """Each picture's group, from a CSV file of names and groups."""
    rows = [(line, cells) for line, cells in read_rows(path) if len(cells) > 1 and cells[0] and cells[1]]
    first, second = (sum(NamedFile(path, cells[at]).is_media for _, cells in rows) for at in (0, 1))
    is_swapped = second > first
    index = NameIndex((listed_stem(cells[is_swapped]), (line, cells[not is_swapped])) for line, cells in rows)
    groups: dict[str, str] = {}
    for picture in pictures:
        if (name := picture.name or str(picture.id)) not in groups:
            found = index.find(stem_of(name)) or index.find(str(picture.id))
            if not found:
                raise LowhawkError(f"{path}: gives no group for {name}. Add a row with that name, then its group.")
            if other := next((line for line, group in found if group != found[0][1]), None):
                raise LowhawkError(f"{path}: lines {found[0][0]} and {other} put {name} in different groups. Keep one.")
            groups[name] = found[0][1]
    return [groups[picture.name or str(picture.id)] for picture in pictures]
