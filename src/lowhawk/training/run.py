"""`train`: from labelled files to a model file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from lowhawk.cluster.staging import with_urls
from lowhawk.data.dataset import Data, Selection, read_dataset
from lowhawk.files import PathLike, check_output, fingerprint
from lowhawk.networks.outlines import RecipeSource, find_outline
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.model_file import find_model, read_model
from lowhawk.training import planning
from lowhawk.training.budget import Budget
from lowhawk.training.job import Course, Job, TrainSummary
from lowhawk.training.launch import launched
from lowhawk.training.loading import load_split, validation_frames


@with_urls(["data"], {"out": ".onnx"})
def train(
    data: Data,
    out: PathLike,
    *,
    recipe: RecipeSource | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    start_from: PathLike | None = None,
    teacher: PathLike | None = None,
    size: tuple[int, int] | None = None,
    classes: Sequence[str] = (),
    ignore_classes: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    names: PathLike | None = None,
    images: PathLike | None = None,
    split: PathLike | None = None,
    seed: int | None = None,
    validation: float | None = None,
    device: str = "auto",
    resume: bool = False,
    credits: Sequence[str] = (),
    progress: Progress = SILENT,
) -> TrainSummary:
    """Train a detector, and write it to `out` as one ONNX file.

    Under `torchrun`, every process calls this, and each step learns from all their batches.

    Args:
        data: One or more folders or files of labels, with their pictures or videos.
        recipe: A name that `recipes` lists, a TOML file, or a dict of such a file's keys. By default the labels decide.
        minutes: A limit on the whole job, export included. It is 25 if `steps` isn't given either.
        steps: A limit on the steps. With this alone, a seed gives the same weights again on the same CPU.
        start_from: One of lowhawk's models, whose layers and weights to begin with.
        teacher: A larger one with the same head, whose outputs to learn from beside the labels.
        size: The network's (width, height), in place of the one that suits the data.
        classes: Learn only these. This, and the options down to `split`, are as for `evaluate`. A data set
            that has a split called train gives that one.
        seed: Sets the split, the first weights and the augmentation. The default is 0.
        validation: The share of frames kept out of training, to measure on. The default is 0.1.
        device: "cpu", "cuda", "cuda:N", or "auto" for CUDA where there is one.
        resume: Go on from the checkpoint beside `out`. Limits, seed and share that aren't given come from it.
        credits: The data's sources and terms, to store in the file.
    """
    budget, start = Budget(minutes, steps), None if start_from is None else read_model(start_from)
    imitated = None if teacher is None else read_model(teacher)
    if recipe is not None:
        find_outline(recipe)  # A mistake in it is told before the labels are read.
    selection = Selection.of(classes, ignore_classes, rename, names, images, split)
    clips = read_dataset(data, "train", progress, selection)
    name, plan = planning.chosen(recipe, clips, start)
    own_classes = planning.class_names(clips, plan, selection.classes)
    plan = planning.fitted(plan, planning.sized_frames(clips), len(own_classes), size, start)
    if imitated:
        plan = planning.as_student(plan, own_classes, imitated, teacher, size)
    check_output(Path(out), ".onnx", [find_model(own) for own in (start_from, teacher) if own is not None])
    job = Job(Path(out), budget, seed, validation, device, resume, progress, launched())
    prints = [fingerprint(clip.file.path) for clip in clips]
    held = validation_frames(clips, prints, job.validation, job.seed)
    course = Course(
        name=name,
        recipe=plan,
        classes=own_classes,
        identity=(prints, planning.labels_of(clips)),
        load=lambda: load_split(clips, prints, held, plan.design, own_classes, job.skips, progress),
        credits=credits,
        start=start,
        imitated=imitated,
    )
    return job.run(course)
