"""Putting results in the truth's classes. Numbers are never matched to names by guess."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from lowhawk.data.labels import Category, Labels, counted, numbered, some
from lowhawk.errors import LowhawkError
from lowhawk.objects import Ints, Kind

_REGION_NAMES = ("dontcare", "ignoredregions", "ignoredregion", "ignoreregion")
"""What KITTI, HIT-UAV and VisDrone call the areas that they leave unlabelled."""


def _plain(name: object) -> str:
    """Tools write one class as `Traffic Light`, `traffic_light` and `trafficlight`."""
    text = unicodedata.normalize("NFC", str(name))
    return "".join(text.casefold().replace("_", " ").replace("-", " ").split()) or str(name)


def renamed(labels: Labels, changes: Mapping[str, str]) -> Labels:
    """Classes that get one name become one class."""
    if not changes.keys() & set(map(str, labels.classes)):
        return labels
    names, numbers = numbered(changes.get(str(category), str(category)) for category in labels.classes)
    kept = {str(category): category for category in labels.classes if str(category) not in changes}
    return labels.with_classes([kept.get(name, Category(name)) for name in names], numbers)


def with_one_spelling(truth: Labels, results: Sequence[Labels]) -> Labels:
    """Make one class of `Person` and `person`, unless ids or the results tell them apart."""
    spellings: dict[str, list[str]] = {}
    for category in truth.classes:
        if category.id is None:
            spellings.setdefault(_plain(category), []).append(str(category))
    theirs = {str(category) for own in results for category in own.classes}
    for first, *others in spellings.values():
        if others and len(theirs & {first, *others}) < 2:
            truth = renamed(truth, dict.fromkeys(others, first))
            truth = truth.noting(f"{truth.path}: read {some(list(map(repr, others)))} as {first!r}.")
    return truth


def with_regions(truth: Labels, names: Collection[str]) -> Labels:
    """Turn the boxes of these classes, and of the usual names for it, into regions that excuse any detection."""
    wanted = {*map(_plain, names), *_REGION_NAMES}
    is_region = np.array([_plain(category) in wanted for category in truth.classes], bool)
    if not is_region.any():
        return truth
    if is_region.all():
        raise LowhawkError(f"{truth.path}: all its classes ({some(truth.classes)}) are ignored. Leave one to score.")
    rows = is_region[truth.objects.labels]
    regions = [category for category, is_one in zip(truth.classes, is_region, strict=True) if is_one]
    truth = truth.replace(
        objects=truth.objects.replace(kinds=np.where(rows, np.uint8(Kind.REGION), truth.objects.kinds))
    )
    truth = truth.noting(
        f"{truth.path}: detections in its {counted(rows.sum(), 'box', 'boxes')} of {some(regions)} are ignored."
    )
    classes = [category for category in truth.classes if category not in regions]
    return truth.with_classes(classes, np.where(is_region, 0, np.cumsum(~is_region) - 1))


def region_names(labels: Labels) -> list[str]:
    return [str(category) for category in labels.classes if _plain(category) in _REGION_NAMES]


def only_classes(labels: Labels, names: Collection[str]) -> Labels:
    """The objects of these classes, and the regions. A format without classes is kept whole."""
    if not names or not labels.has_classes:
        return labels
    is_kept = np.array([_plain(category) in set(map(_plain, names)) for category in labels.classes], bool)
    numbers = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
    is_region = (labels.objects.kinds == Kind.REGION) & is_kept.any()
    objects = labels.objects.replace(labels=np.where(is_region, 0, numbers[labels.objects.labels]))
    classes = [category for category, keep in zip(labels.classes, is_kept, strict=True) if keep]
    return labels.replace(classes=classes, objects=objects).keeping(objects.labels >= 0)


def numbers_among(names: Sequence[str], wanted: Sequence[str], owner: object) -> Ints:
    """Each name's place among the `wanted` ones, however they are spelt, or -1. All of those must be there."""
    places, known = numbered(map(_plain, wanted))[0], set(map(_plain, names))
    for name in wanted:
        if _plain(name) not in known:
            raise LowhawkError(f"{owner}: has no class {name!r}. Its classes are: {some(names, 100)}.")
    return matching_numbers(names, places)


def matching_numbers(names: Sequence[str], others: Sequence[str]) -> Ints:
    """Each name's place among `others`, however they are spelt, or -1."""
    places = {_plain(name): at for at, name in reversed(list(enumerate(others)))}
    return np.array([places.get(_plain(name), -1) for name in names], np.int64)


def check_known(option: str, names: Collection[str], *sides: Labels) -> None:
    known = {_plain(category): str(category) for side in sides for category in side.classes}
    for name in names:
        if _plain(name) not in known:
            raise LowhawkError(f"{option}: there is no class {name!r}. The classes are: {some([*known.values()], 30)}.")


def in_same_classes(truth: Labels, results: Labels) -> Labels:
    """The results with the truth's classes. Those of a class that the truth doesn't label are left out, by name."""
    counts = np.bincount(results.objects.labels, minlength=len(results.classes))
    used = np.flatnonzero(counts).tolist()
    numbers = np.full(len(counts), -1)
    if not (truth.has_classes and results.has_classes):
        many = [results.classes[at] for at in used] if len(used) > 1 else truth.classes
        if len(many) > 1:
            bare = truth if len(used) > 1 else results
            raise LowhawkError(f"{bare.path}: has no classes, and the other side has {some(many)}. Choose by --class.")
        return results.with_classes(truth.classes, np.full(len(counts), len(truth.classes) - 1))

    by_id: dict[object, int] = {category.id: at for at, category in enumerate(truth.classes) if category.id is not None}
    by_name = {str(category): at for at, category in enumerate(truth.classes)}
    by_plain_name = {_plain(name): at for name, at in by_name.items()}
    are_numbers = all(name.isdecimal() for name in by_name)
    shares_ids = truth.format == "coco" and results.format.startswith("coco")
    for at in used:
        category = results.classes[at]
        if shares_ids and (not category.name or not any(own.name for own in truth.classes)):
            numbers[at] = by_id.get(category.id, by_name.get(str(category), -1) if isinstance(category.id, str) else -1)
        else:
            numbers[at] = by_name.get(str(category), by_plain_name.get(_plain(category), -1))
        if numbers[at] < 0 and not category.name and (shares_ids or not are_numbers):
            cause = f"{truth.path} has no category with that id" if shares_ids else f"{truth.path} has names"
            raise LowhawkError(
                f"{results.place_of(results.objects.labels, at)}: class {category.id} has no name, and {cause} "
                f"({some([f'{own.id} {own.name}' if shares_ids and own.name else own for own in truth.classes])}). "
                "Give --names a file with the results' class names: one to a line from class 0, or a data.yaml."
            )
    if unknown := [at for at in used if numbers[at] < 0]:
        names = some([results.classes[at] for at in unknown])
        if len(unknown) == len(used):
            remedy = "Give --rename OLD=NEW for those that agree" + ", or --names for bare numbers" * are_numbers
            raise LowhawkError(
                f"{results.path}: none of its classes ({names}) is in {truth.path} ({some(truth.classes)}). {remedy}."
            )
        results = results.noting(
            f"{results.path}: left out {counted(counts[unknown].sum(), 'detection')} of classes that the truth "
            f"doesn't label ({names}). If it has them by other names, give --rename OLD=NEW."
        )
    return results.with_classes(truth.classes, numbers)
