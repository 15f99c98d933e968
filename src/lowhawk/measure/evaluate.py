"""Scoring a result file against labels."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

from lowhawk.boxes import Corners
from lowhawk.data.dataset import Clip, read_truth
from lowhawk.data.names import NameIndex, stem_of
from lowhawk.data.results import Record, read_results
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike
from lowhawk.metrics.dac import DacScore, score_dac

PROTOCOLS = ("dac",)
FrameKey = tuple[int, int | None]
"""A clip's index, and the frame's number in it."""


def evaluate(truth: PathLike, results: PathLike, *, protocol: str = "dac", min_score: float | None = None) -> DacScore:
    """Score each frame's best box in a COCO results list against its one target.

    Args:
        truth: A folder of XML labels, a folder of videos with MOT labels, or one MOT file.
        min_score: Boxes that score less are left out.
    """
    if protocol not in PROTOCOLS:
        raise LowhawkError(f"There is no protocol named {protocol!r}. Choose from: {', '.join(PROTOCOLS)}.")
    clips = read_truth(Path(truth))
    wanted = targets_by_frame(clips)
    records = read_results(Path(results))
    best: dict[FrameKey, Record] = {}
    for key, record in zip(_frames_of(records, clips, Path(truth), Path(results)), records, strict=True):
        if (min_score is None or record.score >= min_score) and (key not in best or record.score > best[key].score):
            best[key] = record
    found = {key: (x, y, x + w, y + h) for key, record in best.items() for x, y, w, h in [record.bbox]}
    return score_dac(wanted, found)


def targets_by_frame(clips: Sequence[Clip]) -> dict[FrameKey, Corners]:
    return {(index, number): box for index, clip in enumerate(clips) for number, box in clip.targets().items()}


def _frames_of(records: Sequence[Record], clips: Sequence[Clip], truth: Path, results: Path) -> list[FrameKey]:
    """The frame that each record is on. A record that fits none, or more than one, is refused."""
    find = functools.cache(NameIndex((stem_of(clip.file.name), index) for index, clip in enumerate(clips)).find)
    unpadded = {stem.lstrip("0"): stem for clip in clips if (stem := stem_of(clip.file.name)).isdecimal()}
    is_lone_mot_file = truth.is_file() and None not in clips[0].frames
    owners: dict[int, str] = {}
    keys = []
    for count, record in enumerate(records, 1):
        place = f"{results}, record {count}"
        name = record.file_name or str(record.image_id)
        stem = stem_of(name) if record.file_name else unpadded.get(name.lstrip("0"), name)
        matches = [0] if is_lone_mot_file else find(stem)
        if not matches:
            raise LowhawkError(f"{place}: {name!r} has no label in {truth}. Score results on the same frames.")
        if len(matches) > 1:
            first, second = (clips[index].file.name for index in matches[:2])
            raise LowhawkError(f"{place}: {name!r} could be {first} or {second}. Give file_name with its folder.")
        index = matches[0]
        if owners.setdefault(index, stem) != stem:
            raise LowhawkError(
                f"{place}: {stem!r} and {owners[index]!r} both fit the label {clips[index].label_path}. "
                "Score results on the same frames."
            )
        is_picture = None in clips[index].frames
        if not is_picture and (record.frame is None or record.frame < 1):
            raise LowhawkError(f"{place}: is on a video, but its frame is {record.frame}. Number frames from 1.")
        keys.append((index, None if is_picture else record.frame))
    return keys
