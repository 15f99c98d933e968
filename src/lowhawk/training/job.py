"""What `train` and `distill` share: from examples to a model file, within a budget and across interruptions."""

from __future__ import annotations

import hashlib
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from lowhawk.errors import LowhawkError, require_extra
from lowhawk.files import check_output, write_bytes
from lowhawk.networks.recipes import Recipe
from lowhawk.progress import Progress
from lowhawk.runtime.architecture import Anchored, Dense, FindZoom
from lowhawk.runtime.model_file import ModelCard, ModelFile, TrainingRecord, as_model
from lowhawk.skips import Skips
from lowhawk.training.budget import DEFAULT_MINUTES, POOR_FIGURE, Budget, Position
from lowhawk.training.launch import ALONE, Launch, check_alone
from lowhawk.training.loading import Split
from lowhawk.training.planning import first_weights

if TYPE_CHECKING:
    import torch

    from lowhawk.training.checkpoint import Checkpoint
    from lowhawk.training.learner import Learner
    from lowhawk.training.team import Team

DEFAULT_VALIDATION = 0.1
FEW_STEPS = 100
_NEAR_ENOUGH = 0.75
_FULL_REMEDY = (
    "Stop what else runs on it, or give --device cpu, and add --resume to go on from the last checkpoint. "
    "Or start again with a smaller --size, or a recipe with a smaller batch or step_pixels."
)
_EXPORT_SECONDS, _EXPORT_SECONDS_PER_MAC = 5.0, 4e-11


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainSummary:
    """What was made. The figures are the written file's on the validation frames, and `float_` before quantising.

    A model of one target has `iou`. One of many objects has `ap50`, and `min_score` is its stored threshold.
    A model in float, or one that trained with few bits, has no `float_` figure.
    """

    model: Path
    size_bytes: int
    recipe: str
    classes: tuple[str, ...]
    input_size: tuple[int, int]
    precision: str
    macs: int
    parameters: int
    iou: float | None
    float_iou: float | None
    ap50: float | None
    float_ap50: float | None
    min_score: float
    frames: int
    validation_frames: int
    steps: int
    seconds: float
    device: str
    skipped: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Course:
    """What to learn.

    Attributes:
        name: The recipe's, of which `recipe` is the form that fits the data.
        identity: Plain data that changes if the examples do.
        labelled: How many frames a teacher labelled, which a resumed run must take again.
        imitated: A model with the same head, whose outputs to learn from beside the labels.
        on_step: Hears how far training has come after each step, and may raise to end it.
    """

    name: str
    recipe: Recipe
    classes: tuple[str, ...]
    identity: object
    load: Callable[[], Split]
    credits: Sequence[str] = ()
    start: ModelFile | None = None
    teacher: str | None = None
    labelled: int = 0
    imitated: ModelFile | None = None
    on_step: Callable[[Learner, float], None] | None = None


def checked_device(device: str, seed: int | None, validation: float | None, launch: Launch = ALONE) -> torch.device:
    """Refuses if training can't start with these."""
    if seed is not None and not 0 <= seed < 2**32:
        raise LowhawkError(f"seed is {seed}. Give a whole number from 0 to {2**32 - 1}.")
    if validation is not None and not 0 < validation < 1:
        raise LowhawkError(f"validation is {validation}. Give a share between 0 and 1, such as 0.1.")
    if launch.size == 1:
        check_alone()
    require_extra("train")
    from lowhawk.gpu.devices import find_device, gpu_count

    return find_device(launch.own_device(device, gpu_count()))


def _new_learner(recipe: Recipe, split: Split, seed: int, device: torch.device, team: Team) -> Learner:
    from lowhawk.training.anchored import AnchoredLearner
    from lowhawk.training.dense import DenseLearner
    from lowhawk.training.find_zoom import FindZoomLearner

    kinds: dict[type, type[Learner]] = {FindZoom: FindZoomLearner, Anchored: AnchoredLearner, Dense: DenseLearner}
    return kinds[type(recipe.design)](recipe, split.training, seed, device, team)


def _shortfalls(recipe: Recipe, card: ModelCard) -> Iterator[str]:
    for name, figure in (("AP50", card.training.ap50), ("IoU", card.training.iou)):
        if figure is not None and figure < POOR_FIGURE:
            yield f"An {name} of {figure:.2f} is too low to be of use. Train for longer, or on more frames."
    if (factor := recipe.design.macs / card.design.macs) < _NEAR_ENOUGH * (wanted := recipe.tucker * recipe.prune):
        yield f"The layers are too narrow to shrink {wanted:g}x. The MACs fell {factor:.1f}x."


class Job:
    """Checks the options and the output at once. Those that are not given come from the checkpoint, if there is one."""

    def __init__(
        self,
        out: Path,
        budget: Budget,
        seed: int | None,
        validation: float | None,
        device: str,
        resume: bool,
        progress: Progress,
        launch: Launch = ALONE,
    ) -> None:
        self.started, self._out, self._progress, self.skips = time.monotonic(), out, progress, Skips(progress)
        check_output(out, ".onnx")
        self._device, self._launch = checked_device(device, seed, validation, launch), launch
        from lowhawk.training.checkpoint import checkpoint_path

        self._saved_at = checkpoint_path(out)
        self.earlier = earlier = self._earlier_run(resume)
        self.seed = seed if seed is not None else earlier.seed if earlier else 0
        self.validation = validation or (earlier.validation if earlier else DEFAULT_VALIDATION)
        self.budget = budget or (earlier.budget if earlier else Budget(DEFAULT_MINUTES))

    def run(self, course: Course) -> TrainSummary:
        from lowhawk.gpu.devices import refusing_a_full_device
        from lowhawk.training.export import export
        from lowhawk.training.team import Team

        start, imitated = (own.fingerprint if own else None for own in (course.start, course.imitated))
        recipe = replace(course.recipe, learning_rate=1.0)  # A run that diverged goes on at a lower rate.
        parts = recipe, course.classes, self.seed, self.validation, start, imitated, course.identity
        identity = hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
        if self.earlier and self.earlier.identity != identity:
            raise LowhawkError(
                f"{self._saved_at}: was made with other data, classes or size, or another recipe, seed or validation "
                "share. Give the same ones, or delete it to start again."
            )
        split = course.load()
        team = Team(self._launch, self._device, msgspec.json.encode((identity, self.budget, self.earlier)))
        with refusing_a_full_device(_FULL_REMEDY):
            learner, position = self._fit(course, split, identity, team)
        if not team.is_leader:
            return self._summary(as_model(self._out, team.leaders_bytes(b"")))
        if self.budget.steps is None and position.step < FEW_STEPS:
            self._progress.note(f"The time allowed only {position.step} steps, too few to learn much. Raise --minutes.")
        self._progress.update("Quantising and measuring", 0, None)
        inherited = [own.card.training for own in (course.start, course.imitated) if own]
        record = TrainingRecord(
            recipe=course.name,
            settings=course.recipe.settings,
            seed=self.seed,
            steps=position.step,
            seconds=round(position.seconds, 1),
            frames=len(split.training),
            validation_frames=len(split.validation),
            credits=tuple(dict.fromkeys([*course.credits, *(credit for own in inherited for credit in own.credits)])),
            fingerprints=tuple(sorted(split.trained_on.union(*(own.fingerprints for own in inherited)))),
            started_from=start,
            teacher=course.teacher,
            imitated=imitated,
        )
        card = ModelCard(classes=course.classes, design=learner.design, training=record)
        write_bytes(self._out, (model := export(learner, card, split.validation)).content)
        self._saved_at.unlink()
        team.leaders_bytes(model.content)
        for note in _shortfalls(course.recipe, model.card):
            self._progress.note(note)
        return self._summary(model)

    def _fit(self, course: Course, split: Split, identity: str, team: Team) -> tuple[Learner, Position]:
        from lowhawk.training.checkpoint import Checkpoint, restore
        from lowhawk.training.loop import fit

        self._progress.update("Preparing", 0, None)
        # A model that is trained further must not be shown the very views that it has had.
        seed = self.seed + (zlib.crc32(course.start.content) if course.start else 0)
        learner = _new_learner(recipe := course.recipe, split, seed, self._device, team)
        position = self.earlier.position if self.earlier else Position()
        if course.imitated:
            learner.learn_from(course.imitated)
        if self.earlier:
            if self.earlier.shrunk:
                learner.become(self.earlier.shrunk)
            restore(self._saved_at, learner.state())
            self._progress.note(f"Resuming from step {position.step}, {position.progress:.0%} of the way.")
        elif course.start:
            learner.start_from(first_weights(course.start, course.classes))
        self.started -= position.seconds
        checkpoint = Checkpoint(
            identity=identity,
            seed=self.seed,
            validation=self.validation,
            budget=self.budget,
            position=position,
            labelled=course.labelled,
            shrunk=self.earlier.shrunk if self.earlier else None,
        )
        macs = recipe.design.macs / recipe.tucker / recipe.prune
        reserve = _EXPORT_SECONDS + _EXPORT_SECONDS_PER_MAC * macs * len(split.validation)

        def on_step(loss: float) -> None:
            self._progress.update("Training", position.progress, 1, f"step {position.step}, loss {loss:.2f}")
            if course.on_step:
                course.on_step(learner, position.progress)

        with learner:
            shrink_at = recipe.shrink_at if recipe.shrinks else None
            fit(learner, checkpoint, self._saved_at, self.started, reserve, shrink_at, on_step)
        return learner, position

    def _summary(self, model: ModelFile) -> TrainSummary:
        card, design = model.card, model.card.design
        shared = "recipe", "iou", "float_iou", "ap50", "float_ap50", "frames", "validation_frames", "steps"
        return TrainSummary(
            model=self._out,
            size_bytes=len(model.content),
            classes=card.classes,
            input_size=(design.main.width, design.main.height),
            precision=design.precision,
            macs=design.macs,
            parameters=design.parameters,
            min_score=card.min_score,
            seconds=time.monotonic() - self.started,
            device=str(self._device) if self._launch.size == 1 else f"{self._launch.size} x {self._device.type}",
            skipped=self.skips.messages,
            **{name: getattr(card.training, name) for name in shared},
        )

    def _earlier_run(self, resume: bool) -> Checkpoint | None:
        from lowhawk.training.checkpoint import read_checkpoint

        saved_at, out = self._saved_at, self._out
        if saved_at.exists():
            if not resume:
                raise LowhawkError(
                    f"{saved_at}: holds an unfinished training. Add --resume, or delete it to start again."
                )
            return read_checkpoint(saved_at)
        if resume and out.exists():
            raise LowhawkError(
                f"{out}: is finished, and has no checkpoint to resume. Leave out --resume to replace it."
            )
        if resume:
            self._progress.note(f"There is no checkpoint at {saved_at}, so training starts from the beginning.")
        return None
