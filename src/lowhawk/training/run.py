"""The training job, from labelled files to a model file."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from lowhawk.data.dataset import Clip, Data, read_dataset
from lowhawk.errors import LowhawkError, require_extra
from lowhawk.files import PathLike, check_output, fingerprint, write_bytes
from lowhawk.networks.recipes import find_recipe
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.model_file import ModelCard, TrainingRecord
from lowhawk.skips import Skips
from lowhawk.training.budget import DEFAULT_MINUTES, Budget, Position
from lowhawk.training.loading import load_split, usual_aspect, validation_frames

if TYPE_CHECKING:
    from lowhawk.training.checkpoint import Checkpoint

DEFAULT_VALIDATION = 0.1
_FEW_STEPS = 100
_EXPORT_SECONDS, _EXPORT_SECONDS_PER_FRAME = 5.0, 0.005


@dataclass(frozen=True, slots=True)
class TrainSummary:
    """What `train` made. `iou` is the written file's on the validation frames, and `float_iou` is before quantising."""

    model: Path
    size_bytes: int
    iou: float | None
    float_iou: float | None
    frames: int
    validation_frames: int
    steps: int
    seconds: float
    device: str
    skipped: tuple[str, ...]


def train(
    data: Data,
    out: PathLike,
    *,
    recipe: str = "aerial",
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    validation: float | None = None,
    device: str = "auto",
    resume: bool = False,
    credits: Sequence[str] = (),
    progress: Progress = SILENT,
) -> TrainSummary:
    """Train a detector of one target for each frame, and write it to `out` as an int8 ONNX file.

    Args:
        data: One or more folders or files of labels, with their pictures or videos.
        minutes: A limit on the whole job, export included. It is 25 if `steps` isn't given either.
        steps: A limit on the steps. With this alone, a seed gives the same weights again on the same CPU.
        seed: Sets the split, the first weights and the augmentation. The default is 0.
        validation: The share of frames kept out of training, to measure on. The default is 0.1.
        device: "cpu", "cuda", "cuda:N", or "auto" for CUDA where there is one.
        resume: Go on from the checkpoint beside `out`. Limits, seed and share that aren't given come from it.
        credits: The data's sources and terms, to store in the file.
    """
    started, out, budget, plan = time.monotonic(), Path(out), Budget(minutes, steps), find_recipe(recipe)
    _check_options(seed, validation)
    clips = read_dataset(data, "train", progress)
    targets = [list(clip.targets().items()) for clip in clips]
    check_output(out, ".onnx")
    require_extra("train")
    from lowhawk.training.checkpoint import Checkpoint, checkpoint_path, restore
    from lowhawk.training.export import export
    from lowhawk.training.learner import Learner, find_device
    from lowhawk.training.loop import fit

    hardware, saved_at = find_device(device), checkpoint_path(out)
    earlier = _earlier_run(saved_at, out, resume, progress)
    if seed is None:
        seed = earlier.seed if earlier else 0
    validation = validation or (earlier.validation if earlier else DEFAULT_VALIDATION)
    budget = budget or (earlier.budget if earlier else Budget(DEFAULT_MINUTES))
    plan = plan.shaped_for(usual_aspect(clips))
    prints = [fingerprint(clip.file.path) for clip in clips]
    identity = hashlib.sha256(msgspec.json.encode((plan, seed, validation, prints, targets))).hexdigest()
    if earlier and earlier.identity != identity:
        raise LowhawkError(
            f"{saved_at}: was made with other data, or another recipe, seed or validation share. "
            "Give the same ones, or delete it to start again."
        )

    skips, held = Skips(progress), validation_frames(clips, prints, validation, seed)
    split = load_split(clips, prints, held, plan.design.finder, skips, progress)
    progress.update("Preparing", 0, None)
    learner = Learner(plan, split.training, seed, hardware)
    position = earlier.position if earlier else Position()
    if earlier:
        restore(saved_at, learner.state())
        progress.note(f"Resuming from step {position.step}, {position.progress:.0%} of the way.")
    started -= position.seconds
    checkpoint = Checkpoint(identity=identity, seed=seed, validation=validation, budget=budget, position=position)
    reserve = _EXPORT_SECONDS + _EXPORT_SECONDS_PER_FRAME * len(split.validation)
    with learner:
        fit(learner, checkpoint, saved_at, started, reserve, progress)

    if steps is None and position.step < _FEW_STEPS:
        progress.note(f"The time allowed only {position.step} steps, which is too few to learn much. Raise --minutes.")
    progress.update("Quantising and measuring", 0, None)
    record = TrainingRecord(
        recipe=recipe,
        settings={key: value for key, value in msgspec.to_builtins(plan).items() if key != "design"},
        seed=seed,
        steps=position.step,
        seconds=round(position.seconds, 1),
        frames=len(split.training),
        validation_frames=len(split.validation),
        credits=tuple(credits),
        fingerprints=tuple(sorted({prints[index] for index in split.trained_on})),
    )
    model = export(
        learner, ModelCard(classes=(_class_name(clips),), design=plan.design, training=record), split.validation
    )
    write_bytes(out, model.content)
    saved_at.unlink()
    return TrainSummary(
        model=out,
        size_bytes=len(model.content),
        iou=model.card.training.iou,
        float_iou=model.card.training.float_iou,
        frames=record.frames,
        validation_frames=record.validation_frames,
        steps=position.step,
        seconds=time.monotonic() - started,
        device=str(hardware),
        skipped=skips.messages,
    )


def _check_options(seed: int | None, validation: float | None) -> None:
    if seed is not None and not 0 <= seed < 2**32:
        raise LowhawkError(f"seed is {seed}. Give a whole number from 0 to {2**32 - 1}.")
    if validation is not None and not 0 < validation < 1:
        raise LowhawkError(f"validation is {validation}. Give a share between 0 and 1, such as 0.1.")


def _earlier_run(saved_at: Path, out: Path, resume: bool, progress: Progress) -> Checkpoint | None:
    from lowhawk.training.checkpoint import read_checkpoint

    if saved_at.exists():
        if not resume:
            raise LowhawkError(f"{saved_at}: holds an unfinished training. Add --resume, or delete it to start again.")
        return read_checkpoint(saved_at)
    if resume and out.exists():
        raise LowhawkError(f"{out}: is finished, and has no checkpoint to resume. Leave out --resume to replace it.")
    if resume:
        progress.note(f"There is no checkpoint at {saved_at}, so training starts from the beginning.")
    return None


def _class_name(clips: Sequence[Clip]) -> str:
    """The labels' own name for the target if they all agree on one."""
    names = {name for clip in clips for annotation in clip.frames.values() for name in annotation.names}
    return names.pop() or "target" if len(names) == 1 else "target"
