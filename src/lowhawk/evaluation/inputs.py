"""Bringing truth and results to the same pictures, classes and units."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lowhawk.data.labels import Labels, Size, counted, outline_column
from lowhawk.data.pairing import rescaled, with_sizes
from lowhawk.data.same_classes import (
    check_known,
    in_same_classes,
    only_classes,
    renamed,
    with_one_spelling,
    with_regions,
)
from lowhawk.data.same_pictures import on_same_pictures
from lowhawk.data.splits import check_whole
from lowhawk.errors import LowhawkError
from lowhawk.metrics.rules import SIZES
from lowhawk.objects import Kind

_SAMPLE = 2000
_MANY = 0.25


@dataclass(frozen=True, slots=True)
class ClassChoice:
    """The classes to score, to ignore and to rename. `are_compared` is False where a box's class is no matter."""

    only: Sequence[str]
    ignored: Sequence[str]
    renames: Mapping[str, str]
    are_compared: bool


@dataclass(frozen=True, slots=True)
class Inputs:
    """The truth and each set of results, which share its pictures and classes."""

    truth: Labels
    results: Sequence[Labels]

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note for side in (self.truth, *self.results) for note in side.notes))


def prepare(
    truth: Labels,
    results: Sequence[Labels],
    classes: ClassChoice,
    *,
    min_score: float | None,
    image_size: Size | None,
    masks: bool,
    needs_pixels: bool,
    must_be_whole: bool,
) -> Inputs:
    """Refuses, or notes, whatever would otherwise cost a detector its score without a word."""
    if truth.format == "coco-results" and truth.has_scores:
        raise LowhawkError(f"{truth.path}: is a list of results. Give the truth first, and then the results.")
    if not truth.selected().pictures:
        raise LowhawkError(f"{truth.path}: labels no pictures. Check the path.")
    placed = []
    for own in results:
        truth, own = on_same_pictures(truth, own)
        if must_be_whole:
            check_whole(truth, np.bincount(own.objects.pictures, minlength=len(truth.pictures)) > 0, own.path)
        placed.append(own)
    results = [_in_split(own.replace(pictures=truth.pictures), truth) for own in placed]
    truth, results = _in_classes(truth.selected(), results, classes)
    truth, *results = _in_units(truth, results, image_size, masks, needs_pixels)
    if min_score is not None:
        results = [own.keeping(own.objects.scores >= min_score) for own in results]
    if masks:
        truth = _with_masks(truth)
        return Inputs(truth, [_with_masks(own.replace(pictures=truth.pictures)) for own in results])
    truth, *results = (side.replace(objects=side.objects.replace(masks=None)) for side in (truth, *results))
    return Inputs(truth, [_plausible(own, truth) for own in results])


def _in_split(results: Labels, truth: Labels) -> Labels:
    kept = results.selected(truth.is_selected)
    if count := len(results.objects) - len(kept.objects):
        return kept.noting(f"{results.path}: left out {counted(count, 'detection')} on pictures outside the split.")
    return kept


def _in_classes(truth: Labels, results: Sequence[Labels], choice: ClassChoice) -> tuple[Labels, Sequence[Labels]]:
    check_known("--rename", choice.renames, truth, *results)
    truth, *results = (renamed(side, choice.renames) for side in (truth, *results))
    check_known("--ignore-class", choice.ignored, truth)
    check_known("--class", choice.only, truth, *results)
    truth = with_regions(with_one_spelling(truth, results), choice.ignored)
    if not choice.are_compared:
        return truth, [only_classes(own, choice.only) for own in results]
    if not (narrowed := only_classes(truth, choice.only)).classes:
        check_known("--class", choice.only, truth)

    def matched(own: Labels) -> Labels:
        if truth.has_classes and own.has_classes:  # Results that have only ids get their names from the truth first.
            return only_classes(in_same_classes(truth, own), choice.only)
        return in_same_classes(narrowed, only_classes(own, choice.only))

    return narrowed, list(map(matched, results))


def _in_units(
    truth: Labels, results: Sequence[Labels], image_size: Size | None, masks: bool, needs_pixels: bool
) -> list[Labels]:
    is_relative = [side.is_relative for side in (truth, *results) if len(side.objects)]
    if any(is_relative) or masks or image_size:
        truth = with_sizes(truth, image_size)
    sides = [truth, *(own.replace(pictures=truth.pictures) for own in results)]
    if masks or needs_pixels or not any(is_relative) or not all(is_relative) or any(p.size for p in truth.pictures):
        return [rescaled(side, relative=False) for side in sides]
    # An IoU is the same in fractions as in pixels. An area is not, so all are put beyond every size class.
    beyond = 2 * SIZES["large"][1]
    sides = [side.replace(objects=side.objects.replace(areas=np.full(len(side.objects), beyond))) for side in sides]
    return [
        sides[0].noting("No picture's size is known, so nor is any box's. --images or --image-size gives them."),
        *sides[1:],
    ]


def _plausible(results: Labels, truth: Labels) -> Labels:
    """Refuse boxes that are plainly in other units, or another layout, than their format says."""
    if not len(results.objects) or not len(truth.objects):
        return results
    found, true = (side.objects[:: -(-len(side.objects) // _SAMPLE)] for side in (results, truth))
    for small, large, side in ((found, true, results), (true, found, truth)):
        if small.seems_relative(large):
            raise LowhawkError(f"{side.path}: its boxes seem to be in fractions of the picture. Give them in pixels.")
    sizes = np.array([truth.pictures[at].size or (np.inf, np.inf) for at in found.pictures.tolist()])
    if (outside := (found.xyxy[:, 2:] > 1.1 * sizes).any(1)).mean() <= _MANY:
        return results
    as_corners = found.xyxy[:, 2:] - found.xyxy[:, :2]
    if outside.sum() >= 5 and (as_corners > found.xyxy[:, :2]).all() and (as_corners <= 1.1 * sizes).all():
        raise LowhawkError(
            f"{results.path}: its boxes leave their pictures, but would fit as two corners. "
            "Write left, top, width and height, or for text files give --box-format xyxy."
        )
    return results.noting(f"{results.path}: {outside.mean():.0%} of its boxes reach well outside their pictures.")


def _with_masks(labels: Labels) -> Labels:
    """With checked run lengths for outlines. A region without an outline is its whole box."""
    from lowhawk.masks import UNFILLED, are_whole, encode, mask_areas, mask_corners

    objects, masks = labels.objects, []
    corners, areas = objects.xyxy.copy(), objects.areas
    sizes = [picture.size for picture in labels.pictures]
    for row, at in enumerate(objects.pictures.tolist()):
        outline = None if objects.masks is None else objects.masks[row]
        if not outline and objects.kinds[row] == Kind.REGION:
            outline = [corners[row, [0, 1, 2, 1, 2, 3, 0, 3]].tolist()]
        try:
            masks.append(mask := encode(outline, sizes[at]))
        except ValueError as cause:
            raise LowhawkError(f"{labels.place(row)}: {cause}.") from None
        sizes[at] = mask["size"][1], mask["size"][0]
    if masks and not (is_whole := are_whole(masks)).all():
        raise LowhawkError(f"{labels.place(int(is_whole.argmin()))}: {UNFILLED}.")
    if masks and not labels.has_areas:
        areas = mask_areas(masks)
    if boxless := np.flatnonzero(~corners.any(1)).tolist():
        corners[boxless] = mask_corners([masks[row] for row in boxless])
    pictures = [picture._replace(size=size) for picture, size in zip(labels.pictures, sizes, strict=True)]
    return labels.replace(
        pictures=pictures, objects=objects.replace(xyxy=corners, areas=areas, masks=outline_column(masks))
    )
