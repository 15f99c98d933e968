"""From a data set on disk to training and validation examples."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from lowhawk.boxes import Boxes
from lowhawk.data.dataset import Clip, check_inside, labelled_frames
from lowhawk.data.same_classes import matching_numbers
from lowhawk.errors import DamagedInputError, LowhawkError
from lowhawk.media.sources import Frame
from lowhawk.progress import Progress
from lowhawk.runtime.architecture import Design
from lowhawk.skips import Skips
from lowhawk.training.examples import Example, working_area
from lowhawk.workers import ordered_map, usable_cores

_DECODED_BYTES = 3_000_000_000


@dataclass
class Split:
    """Examples on both sides of the split. `trained_on` holds the fingerprints of the files that gave training ones."""

    training: list[Example] = field(default_factory=list)
    validation: list[Example] = field(default_factory=list)
    trained_on: set[str] = field(default_factory=set)


def validation_frames(clips: Sequence[Clip], prints: Sequence[str], share: float, seed: int) -> set[tuple[str, int]]:
    """The frames to keep out of training, as (fingerprint, frame number or 0).

    Pictures are drawn at random, and copies of one stay together. A video gives its last frames, as
    one drawn from the middle would have twins on both sides.
    """
    pictures = sorted({mark for clip, mark in zip(clips, prints, strict=True) if not clip.file.is_video})
    drawn = np.random.default_rng(seed).permutation(len(pictures))[: max(1, round(share * len(pictures)))]
    held = {(pictures[index], 0) for index in drawn}
    for clip, mark in zip(clips, prints, strict=True):
        if clip.file.is_video:
            held |= {(mark, number or 0) for number in list(clip.frames)[-max(1, round(share * len(clip.frames))) :]}
    return held


def load_split(
    clips: Sequence[Clip],
    prints: Sequence[str],
    held: set[tuple[str, int]],
    design: Design,
    classes: Sequence[str],
    skips: Skips,
    progress: Progress,
) -> Split:
    """Decode every labelled frame, and refuse if a side is left with nothing."""
    split = Split()
    for index, number, example in load_examples(clips, design, classes, skips, progress):
        if (prints[index], number) in held:
            split.validation.append(example)
        else:
            split.training.append(example)
            split.trained_on.add(prints[index])
    if not split.training or not split.validation:
        remedy = "Replace the damaged files" if skips.messages else "Add frames"
        raise LowhawkError(
            f"Of {sum(len(clip.frames) for clip in clips)} labelled frames, {len(split.training)} are left to train on "
            f"and {len(split.validation)} to validate on, and each needs at least one. "
            f"{remedy}, or change --validation."
        )
    if not any(example.objects for example in split.training):
        raise LowhawkError("The frames that are left to train on hold no objects. Label more, or change --seed.")
    return split


def load_examples(
    clips: Sequence[Clip], design: Design, classes: Sequence[str], skips: Skips, progress: Progress
) -> Iterator[tuple[int, int, Example]]:
    """Each with its clip's index and its frame number or 0. Past 3 GB, frames are held as JPEG, a tenth of the size."""
    room = _DECODED_BYTES // (3 * working_area(design))

    def load(job: tuple[int, tuple[int, Frame]]) -> tuple[int, int, Example | str]:
        count, (index, frame) = job
        try:
            pixels = frame.load()
        except DamagedInputError as error:
            return index, 0, str(error)
        check_inside(labels := clips[index].frames[frame.number], pixels.shape[1], pixels.shape[0])
        objects = Boxes(labels.corners, None, matching_numbers(labels.names, classes).clip(0))
        example = Example.of(
            pixels, objects, design, ignored=labels.ignored, from_video=frame.number is not None, compress=count >= room
        )
        return index, frame.number or 0, example

    labelled = ((index, frame) for index, clip in enumerate(clips) for frame in labelled_frames(clip))
    total = sum(len(clip.frames) for clip in clips)
    for count, (index, number, example) in enumerate(ordered_map(load, enumerate(labelled), usable_cores()), 1):
        progress.update("Loading", count, total)
        if isinstance(example, str):
            skips.add(example)
        else:
            yield index, number, example
