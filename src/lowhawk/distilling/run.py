"""`distill`: from footage without labels to a model file."""

from __future__ import annotations

import hashlib
import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from lowhawk.boxes import Boxes
from lowhawk.cluster.staging import with_urls
from lowhawk.cluster.workers import Workers, check_cluster, workers_at
from lowhawk.data.dataset import Data
from lowhawk.data.labels import counted
from lowhawk.distilling.exporting import LABELS_FILE, export_labels
from lowhawk.distilling.picking import MOST_FRAMES, Picked, most_varied_first, pick_frames
from lowhawk.distilling.teacher import Labelled, Teacher
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, as_paths, check_new_folder, check_output, fingerprint
from lowhawk.media.listing import list_media
from lowhawk.networks.outlines import find_outline
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.architecture import Dense, Design
from lowhawk.runtime.detector import Names
from lowhawk.runtime.foreign.choosing import Family
from lowhawk.runtime.model_file import HUB_MODELS, read_model
from lowhawk.training import planning
from lowhawk.training.budget import Budget
from lowhawk.training.examples import Example
from lowhawk.training.job import Course, Job, TrainSummary
from lowhawk.training.loading import Split
from lowhawk.workers import ordered_map, usable_cores

FEWEST_FRAMES, _MOST_FRAMES = 10, 5000
_LABELLING_SHARE = 0.3
_EMPTY_FRAMES = 40
_FEWEST_BOXES = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class DistillSummary(TrainSummary):
    """What `distill` made. Its `ap50` is agreement with the teacher on the last stretch of the footage.

    `boxes` is how many the teacher was sure of, at a score of `sure` or more, and `unsure_boxes` were ignored.
    """

    teacher: str
    sure: float
    boxes: int
    unsure_boxes: int
    labels: Path | None


@with_urls(["footage"], {"out": ".onnx", "labels": None})
def distill(
    footage: Data,
    out: PathLike,
    *,
    teacher: PathLike = "people",
    minutes: float | None = None,
    steps: int | None = None,
    frames: int | None = None,
    classes: Sequence[str] = (),
    sure: float | None = None,
    labels: PathLike | None = None,
    start_from: PathLike | None = None,
    size: tuple[int, int] | None = None,
    tile: int | str | None = None,
    family: Family | None = None,
    names: Names | None = None,
    seed: int | None = None,
    validation: float | None = None,
    device: str = "auto",
    cluster: str | None = None,
    resume: bool = False,
    credits: Sequence[str] = (),
    progress: Progress = SILENT,
) -> DistillSummary:
    """Let a large model label varied frames of `footage`, and train a tiny one on those.

    Args:
        footage: Videos, pictures, or folders of them. The last share `validation` is kept to measure on.
        teacher: Any model that `Detector` takes. `classes`, `tile`, `family` and `names` are for it.
        frames: How many to label. By default it is as many as 30% of `minutes` allows, up to 600.
        sure: The least score of a box that is taught. The default goes by the teacher's own threshold.
        labels: A new folder for the frames and their labels, to correct and give to `train`.
        cluster: Where the teacher labels, as for `detect`. The student trains here.

    The other options are `train`'s.
    """
    if frames is not None and not FEWEST_FRAMES <= frames <= _MOST_FRAMES:
        raise LowhawkError(f"--frames is {frames}. Give a number from {FEWEST_FRAMES} to {_MOST_FRAMES:,}.")
    check_cluster(cluster)
    if not (paths := list(dict.fromkeys(as_paths(footage)))):
        raise LowhawkError("No footage was given. Name a video, or a folder of videos or pictures.")
    files = list({file.path.absolute(): file for path in paths for file in list_media(path)}.values())
    check_output(Path(out), ".onnx", [Path(own) for own in (teacher, start_from) if own])
    start = None if start_from is None else read_model(start_from)
    if start and not isinstance(start.card.design, Dense):
        raise LowhawkError(f"{start_from}: finds one target, and a student finds many. Give another --from, or none.")
    job = Job(Path(out), Budget(minutes, steps), seed, validation, device, resume, progress)
    is_exported = labels is None or (job.earlier is not None and Path(labels, LABELS_FILE).exists())
    if labels and not is_exported:
        check_new_folder(Path(labels))
    expert = Teacher(
        teacher,
        sure,
        {"classes": classes, "tile": tile, "family": family, "names": names},
        device,
        cluster is not None,
        progress,
    )

    picked = pick_frames(files, max(MOST_FRAMES, 2 * (frames or 0)), job.skips, progress)
    job.skips.refuse_if(not picked, paths[0])
    if len(picked) < FEWEST_FRAMES:
        raise LowhawkError(f"{paths[0]}: has {counted(len(picked), 'frame')}. Give {FEWEST_FRAMES} or more.")
    with workers_at(cluster, progress) as workers:
        taught, later = _labelled(picked, expert, workers, job, frames, progress)
    used = _classes_seen(taught, expert, paths[0], progress)
    teacher_name = HUB_MODELS[teacher][0] if teacher in HUB_MODELS else _public_name(teacher)
    everything = sorted([*taught, *later], key=lambda own: picked.index(own.frame))
    if labels and not is_exported:
        export_labels(Path(labels), everything, expert.classes, teacher_name)

    sized = [(own.frame.size, own.sure.xyxy.tolist()) for own in taught]
    recipe = planning.fitted(find_outline("many").recipe, sized, len(used), size, start)
    course = Course(
        name="many",
        recipe=recipe,
        classes=tuple(expert.classes[at] for at in used),
        identity=(expert.identity, expert.sure, [hashlib.sha256(own.frame.jpeg).hexdigest() for own in everything]),
        load=lambda: Split(
            _examples(taught, used, recipe.design),
            _examples(later, used, recipe.design),
            {fingerprint(file.path) for file in {own.frame.file for own in taught}},
        ),
        credits=[*credits, f"Model-labelled by {teacher_name}"],
        start=start,
        teacher=teacher_name,
        labelled=len(everything),
    )
    sure_score = expert.sure
    del expert  # A large teacher's memory is better spent on training.
    summary = job.run(course)
    return DistillSummary(
        **{field.name: getattr(summary, field.name) for field in fields(summary)},
        teacher=teacher_name,
        sure=sure_score,
        boxes=sum(len(own.sure) for own in everything),
        unsure_boxes=sum(len(own.unsure) for own in everything),
        labels=None if labels is None else Path(labels),
    )


def _labelled(
    picked: Sequence[Picked], teacher: Teacher, workers: Workers, job: Job, count: int | None, progress: Progress
) -> tuple[list[Labelled], list[Labelled]]:
    """Frames to train on, and frames of the later stretch, in their proportions wherever time runs out."""
    held = min(max(1, round(job.validation * len(picked))), len(picked) - 2)
    gap = len(picked) // 100  # So that no frame on one side has a twin on the other.
    sides = most_varied_first(picked[: max(1, len(picked) - held - gap)]), most_varied_first(picked[-held:])
    turns = sorted((at / len(own), side, at) for side, own in enumerate(sides) for at in range(len(own)))
    count = job.earlier.labelled if job.earlier else count
    seconds = 60 * _LABELLING_SHARE * job.budget.minutes if job.budget.minutes and not count else math.inf
    turns, began = turns[: count or MOST_FRAMES], time.monotonic()
    results = teacher.label([sides[side][at] for _, side, at in turns], workers)
    done: tuple[list[Labelled], list[Labelled]] = [], []
    for number, (_, side, _), labelled in zip(itertools.count(1), turns, results):
        done[side].append(labelled)
        share = max(number / len(turns), (time.monotonic() - began) / seconds)
        progress.update("Labelling", min(share, 1), 1, counted(number, "frame"))
        is_empty = number == _EMPTY_FRAMES and not any(own.sure or own.unsure for part in done for own in part)
        if is_empty or (share >= 1 and number >= FEWEST_FRAMES):
            break
    results.close()
    return done


def _classes_seen(taught: Sequence[Labelled], teacher: Teacher, footage: Path, progress: Progress) -> list[int]:
    """The teacher's classes that there are enough of to learn."""
    counts = np.bincount(np.concatenate([own.sure.labels for own in taught]), minlength=len(teacher.classes))
    if counts.max() < _FEWEST_BOXES:
        wanted = " or ".join(teacher.classes[:5])
        found = f"only {counted(counts.sum(), 'box', 'boxes')} of {wanted}" if counts.any() else f"no {wanted}"
        raise LowhawkError(
            f"{footage}: the teacher is sure of {found} in its {len(taught)} most varied frames, so there is nothing "
            "to learn. Give footage that shows some. If they are small or unclear, try --tile auto or a lower --sure."
        )
    if rare := [name for name, count in zip(teacher.classes, counts, strict=True) if count < _FEWEST_BOXES]:
        progress.note(f"The footage shows too little of {', '.join(rare)}, so the student leaves that out.")
    used: list[int] = np.flatnonzero(counts >= _FEWEST_BOXES).tolist()
    return used


def _examples(frames: Sequence[Labelled], used: Sequence[int], design: Design) -> list[Example]:
    def example(own: Labelled) -> Example:
        sure = own.sure[np.isin(own.sure.labels, used)]
        objects = Boxes(sure.xyxy, None, np.searchsorted(used, sure.labels))
        return Example.of(own.frame.pixels(), objects, design, ignored=own.unsure.xyxy)

    return list(ordered_map(example, frames, usable_cores()))


def _public_name(teacher: PathLike) -> str:
    """Without its folder, as a model file holds no paths."""
    return (
        teacher if isinstance(teacher, str) and teacher[:3] == "hf:" and teacher[3] not in "./" else Path(teacher).name
    )
