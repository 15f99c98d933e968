"""Finding the pictures and videos that labels are for, and their sizes."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from lowhawk.data.labels import Labels, Picture, Size, counted, numbered
from lowhawk.data.layouts import own_media, picture_folders
from lowhawk.data.names import NameIndex, safe_stem, stem_of
from lowhawk.errors import LowhawkError, OnFault, refuse
from lowhawk.media.listing import NamedFile, list_files

_FILE_FOR_EACH = ("voc", "labelme", "yolo", "text", "label-pictures")


def with_media(
    labels: Labels, media: Sequence[NamedFile] | Path, spare: OnFault | Literal["add", "pass"] = "pass"
) -> Labels:
    """Give each picture its file, where `media` has it. `spare` hears of pictures without a label, or adds them."""
    media = own_media(list_files(media)) if isinstance(media, Path) else media
    if not media:
        return labels
    if any(picture.frame for picture in labels.pictures):
        return labels.replace(pictures=_with_frames(labels.pictures, media))
    pictures, is_own_file = list(labels.pictures), labels.format in _FILE_FOR_EACH
    index = NameIndex((stem_of(picture.name), at) for at, picture in enumerate(pictures))
    by_name = {} if is_own_file else {picture.name: [at] for at, picture in enumerate(pictures)}
    fits = {
        file: (math.inf, by_name[file.name]) if file.name in by_name else index.fit(stem_of(file.name))
        for file in media
    }
    owners: dict[int, NamedFile] = {}
    bare = []
    # The closest fits choose first, so that `val/5`, which has no label, doesn't take that of `train/5`.
    for file in sorted(media, key=lambda file: (file.name not in by_name, -fits[file][0])):
        fit, found = fits[file]
        rival = next((owners[at] for at in found if at in owners and fits[owners[at]][0] == fit), None)
        if rival and rival.name not in by_name:
            label = pictures[found[0]].origin
            raise LowhawkError(f"{label}: could label both {rival.name} and {file.name}. Give each a label of its own.")
        if len(free := [at for at in found if at not in owners]) > 1 and file.name not in by_name:
            first, second = (_label_name(labels, at) for at in free[:2])
            raise LowhawkError(f"{file.path}: both {first} and {second} could be its label. Keep one.")
        if free:
            owners[free[0]] = file
            pictures[free[0]] = pictures[free[0]]._replace(
                file=file, name=file.name if is_own_file else pictures[free[0]].name
            )
        else:
            bare.append(file)
    for file in bare if callable(spare) else ():
        spare(_no_label(file, pictures[0].origin.suffix if pictures else ".xml", len(bare) if spare is refuse else 1))  # type: ignore[operator]
    if bare and spare == "add" and owners:
        pictures += [Picture(file.name, labels.path, file=file) for file in bare]
        labels = labels.noting(f"{labels.path}: {counted(len(bare), 'picture')} without a label file count as empty.")
    return labels.replace(pictures=pictures)


def _label_name(labels: Labels, at: int) -> str:
    picture = labels.pictures[at]
    return (
        os.path.splitext(picture.name)[0] + picture.origin.suffix if labels.format in _FILE_FOR_EACH else picture.name
    )


def _with_frames(pictures: Sequence[Picture], media: Sequence[NamedFile]) -> list[Picture]:
    """Frames are in a video of their name, in the only video, or in pictures named by their numbers."""
    names, numbers = numbered(picture.name for picture in pictures)
    videos = [file for file in media if file.is_video]
    index = NameIndex((stem_of(file.name), file) for file in videos)
    found = [index.find(stem_of(name)) or (videos if len(names) == 1 else []) for name in names]
    stills = {frame_key(file.name, len(names) == 1): file for file in media if not file.is_video}

    def file_of(picture: Picture, videos: list[NamedFile]) -> NamedFile | None:
        own = stills.get(("" if len(names) == 1 else stem_of(picture.name), picture.frame))
        return picture.file or (videos[0] if len(videos) == 1 else own)

    return [picture._replace(file=file_of(picture, found[at])) for picture, at in zip(pictures, numbers, strict=True)]


def frame_key(name: str, is_lone: bool = False) -> tuple[str, int | None]:
    """The sequence and frame of a picture named like MOTChallenge's `MOT16-09/img1/000017.jpg`."""
    folder, _, base = stem_of(name).rpartition("/")
    sequence = "" if is_lone else folder.removesuffix("img1").rstrip("/")
    return sequence, int(base) if base.isdecimal() and len(base) < 10 else None


def pair_videos(videos: Sequence[NamedFile], texts: Sequence[NamedFile]) -> dict[NamedFile, NamedFile]:
    """Each video's own MOT file."""
    index = NameIndex((stem_of(label.name), label) for label in (texts if videos else ()))
    by_name = {label.name: label for label in texts}
    found = {file: index.find(stem_of(file.name)) for file in videos}
    for file in videos:
        if not found[file]:  # MOTChallenge's layout: one video, with gt.txt beside it.
            folder = file.name[: file.name.rfind("/") + 1]
            found[file] = [by_name[name] for name in (f"{folder}gt.txt", f"{folder}gt/gt.txt") if name in by_name]
    if bare := [file for file in videos if not found[file]]:
        refuse(_no_label(bare[0], ".txt", len(bare)))
    owners: dict[NamedFile, NamedFile] = {}
    for file, (label, *others) in found.items():
        if others:
            raise LowhawkError(f"{file.path}: both {label.name} and {others[0].name} could be its label. Keep one.")
        if owners.setdefault(label, file) != file:
            raise LowhawkError(
                f"{label.path}: could label both {owners[label].name} and {file.name}. Give each a label of its own."
            )
    return {file: label for label, file in owners.items()}


def _no_label(file: NamedFile, suffix: str, count: int) -> str:
    return (
        f"{file.path}: has no label{and_others(count)}. "
        f"Add {file.path.with_suffix(suffix).name}, give a folder that holds the labels too, or take the file out."
    )


def and_others(count: int) -> str:
    return f" (nor do {count - 1:,} more)" if count > 1 else ""


def with_nearby_media(labels: Labels) -> Labels:
    """Look for the pictures in their usual places, unless some are known. A place must have most of them."""
    if any(picture.file for picture in labels.pictures) or not labels.pictures:
        return labels
    base = labels.pictures[0].origin.parent
    if labels.pictures[0].frame:
        beside = [NamedFile(base, path.name) for path in base.iterdir() if NamedFile(base, path.name).is_video]
    else:
        names = (safe_stem(picture.name) + os.path.splitext(picture.name)[1] for picture in labels.pictures)
        beside = [NamedFile(base, name) for name in dict.fromkeys(names) if os.path.isfile(base / name)]
    start = labels.path if labels.format in _FILE_FOR_EACH or labels.path.is_dir() else labels.pictures[0].origin
    places: list[Sequence[NamedFile] | Path] = [
        beside,
        *picture_folders(labels.pictures[0].origin),
        *picture_folders(start),
    ]
    for place in places:
        try:
            paired = with_media(labels, place)
        except LowhawkError:  # Its names are ambiguous, so it is not the place.
            continue
        if 2 * sum(picture.file is not None for picture in paired.pictures) > len(labels.pictures):
            return paired.noting(f"Pictures are from {place}.") if isinstance(place, Path) else paired
    return labels


def with_sizes(labels: Labels, size: Size | None) -> Labels:
    """Fill in unknown sizes: with `size`, or else from the headers of whatever pictures can be found."""
    if all(picture.size for picture in labels.pictures):
        return labels
    if size:
        return labels.replace(pictures=[picture._replace(size=picture.size or size) for picture in labels.pictures])
    from lowhawk.media.sources import frame_size

    labels = with_nearby_media(labels)
    files = {picture.file for picture in labels.pictures if picture.file and not picture.size}
    sizes: dict[NamedFile | None, Size | None] = {file: frame_size(file) for file in files}
    return labels.replace(pictures=[item._replace(size=item.size or sizes.get(item.file)) for item in labels.pictures])


def rescaled(labels: Labels, *, relative: bool) -> Labels:
    """The labels in fractions of the picture, or in pixels. Pictures that have objects must have sizes."""
    if labels.is_relative == relative:
        return labels
    sizes = np.array([picture.size or (0, 0) for picture in labels.pictures], np.float64).reshape(-1, 2)
    scales = sizes.take(labels.objects.pictures, 0)
    for row in np.flatnonzero(scales[:, 0] == 0)[:1].tolist():
        raise LowhawkError(
            f"{labels.place(row)}: turning {'pixels into fractions' if relative else 'fractions into pixels'} needs "
            f"the size of {labels.pictures[labels.objects.pictures[row]]}. Give --images or --image-size."
        )
    objects, outlines = labels.objects, labels.objects.masks
    if relative:
        objects = objects.with_corners(objects.xyxy / np.tile(scales, 2)).replace(masks=None)
        return labels.replace(objects=objects, is_relative=True)
    if outlines is not None:
        outlines = outlines.copy()
        for row in np.flatnonzero(outlines).tolist():
            outlines[row] = [(np.reshape(part, (-1, 2)) * scales[row]).ravel().tolist() for part in outlines[row]]
    # Fractions are written with six digits or so, which leaves a whole pixel a little off. That can tip an IoU over a
    # threshold, or an area into another size class.
    corners = objects.xyxy * np.tile(scales, 2)
    corners = np.where(abs(corners - corners.round()) < 1e-6 * np.tile(scales, 2), corners.round(), corners)
    return labels.replace(objects=objects.with_corners(corners).replace(masks=outlines), is_relative=False)
