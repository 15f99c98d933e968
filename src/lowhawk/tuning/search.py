"""`search`: from labelled files and a limit to the best design that meets it."""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import tomlkit

from lowhawk.cluster.staging import with_urls
from lowhawk.cluster.workers import check_cluster, workers_at
from lowhawk.data.dataset import Clip, Data, Selection, read_dataset
from lowhawk.errors import LimitError, LowhawkError
from lowhawk.files import PathLike, check_output, fingerprint, write_bytes
from lowhawk.measure.rules import find_rules
from lowhawk.networks.outlines import RecipeSource, find_outline
from lowhawk.pages.charts import pareto_front
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.architecture import Dense
from lowhawk.runtime.model_file import read_model
from lowhawk.skips import Skips
from lowhawk.training import planning
from lowhawk.training.budget import Budget
from lowhawk.training.job import checked_device
from lowhawk.training.loading import load_examples, validation_frames
from lowhawk.tuning.gauge import Gauge
from lowhawk.tuning.limits import Limits, Measurement
from lowhawk.tuning.space import Space
from lowhawk.tuning.workshop import Workshop, frames_of

if TYPE_CHECKING:
    from lowhawk.tuning.study import Trial
    from lowhawk.tuning.trials import Trials

_USUAL_MINUTES, _TEST_SHARE = 60.0, 0.15
_EXPLORING, _LAST_CHANCE = 0.55, 0.85
"""The share of the time for candidates, and the share if none has met the limits yet."""
_CANDIDATE_SHARE, _SHORTEST_MINUTES = 1 / 45, 0.25
_HOPELESS = 60
_FINAL_STEPS, _CLOSING_SHARE, _MARGIN = 4, 0.03, 0.95


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchSummary:
    """What was tried, and the model that was chosen.

    Attributes:
        recipe_file: The chosen design, which `train --recipe` takes.
        chosen: The number of its trial.
        metric: "iou" or "ap50".
        test: The written file, on frames that the search never saw.
    """

    model: Path | None
    recipe_file: Path | None
    report: Path
    recipe: str
    chosen: int | None
    metric: str
    limits: Limits
    rules: str | None
    test: Measurement | None
    test_frames: int
    validation_frames: int
    trials: tuple[Trial, ...]
    seconds: float
    skipped: tuple[str, ...]


@with_urls(["data", "test"], {"out": ".onnx", "report": ".html"})
def search(
    data: Data,
    out: PathLike = "searched.onnx",
    *,
    recipe: RecipeSource | None = None,
    min_fps: float | None = None,
    max_joules: float | None = None,
    max_mb: float | None = None,
    rules: PathLike | None = None,
    minutes: float | None = None,
    trials: int | None = None,
    steps: int | None = None,
    test: Data = (),
    resume: bool = False,
    report: PathLike | None = None,
    validation: float = 0.2,
    seed: int = 0,
    meter: PathLike = "auto",
    threads: int | None = None,
    device: str = "auto",
    cluster: str | None = None,
    credits: Sequence[str] = (),
    classes: Sequence[str] = (),
    ignore_classes: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    names: PathLike | None = None,
    images: PathLike | None = None,
    split: PathLike | None = None,
    progress: Progress = SILENT,
) -> SearchSummary:
    """Try designs around a recipe, train the best one further, and write it to `out`.

    Its recipe goes beside it as .recipe.toml, and the report as .search.html unless `report` says otherwise. If no
    candidate meets the limits, it writes only the report, keeps its state and raises `LimitError`.

    Args:
        rules: A contest, whose score to seek in place of accuracy.
        minutes: A limit on the whole job. It is 60 unless both `trials` and `steps` are given.
        trials: The most candidates. `steps` limits the training of each, and the best gets four times as many.
        test: Labelled frames for the final figure. By default 15% of `data` is set aside for it.
        resume: Go on from the state beside `out`. The time already spent counts.
        cluster: Where candidates train side by side, as for `detect`. Their speed is still measured here.

    `meter` and `threads` are as for `bench`, and the rest as for `train`.
    """
    started, out, limits = time.monotonic(), Path(out), Limits(min_fps=min_fps, max_joules=max_joules, max_mb=max_mb)
    if trials is not None and trials < 1:
        raise LowhawkError(f"--trials is {trials}. Give 1 or more.")
    budget = Budget(_USUAL_MINUTES if minutes is None and not (trials and steps) else minutes, steps)
    contest = find_rules(rules) if rules else None
    gauge = Gauge(limits, meter, threads, contest)
    if recipe is not None:
        find_outline(recipe)  # A mistake in it is told before the labels are read.
    check_output(out, ".onnx")
    recipe_file, report = out.with_suffix(".recipe.toml"), Path(report or out.with_suffix(".search.html"))
    check_output(report, ".html")
    check_output(recipe_file, ".toml", [] if recipe is None or isinstance(recipe, Mapping) else [Path(recipe)])
    check_cluster(cluster)
    checked_device(device if cluster is None else "cpu", seed, validation)
    from lowhawk.tuning.report import write_search_report
    from lowhawk.tuning.study import opened
    from lowhawk.tuning.trials import Trials

    selection = Selection.of(classes, ignore_classes, rename, names, images, split)
    everything = read_dataset(data, "train", progress, selection)
    own_test = read_dataset(test, "val", progress, replace(selection, split=None)) if test else []
    outline = planning.outline_for(recipe, [*everything, *own_test])
    planning.check_task(design := outline.recipe.design, [*everything, *own_test], outline.name)
    if contest and isinstance(design, Dense):
        raise LowhawkError(f"--rules scores one target in each frame, and {outline.name} finds many. Leave it out.")
    if contest and contest.energy != "none" and not gauge.has_sensor:
        progress.note("This machine has no energy sensor, so the score is IoU with the contest's penalty for low FPS.")
    own_classes = planning.class_names([*everything, *own_test], outline.recipe, selection.classes)
    clips, prints, test_clips = _without_test(everything, own_test, seed)
    frames = planning.sized_frames(clips)
    usual = planning.fitted(outline.recipe, frames, len(own_classes), None, None).design.main
    width, height = planning.usual_size(frames)
    space = Space(outline, (usual.width, usual.height), width / height)
    workshop = Workshop(
        clips=clips,
        prints=prints,
        held=validation_frames(clips, prints, validation, seed),
        classes=own_classes,
        seed=seed,
        device=device,
        credits=credits,
        skips=Skips(progress),
        progress=progress,
    )
    same = outline.keys, limits, contest, seed, validation, threads, prints, planning.labels_of(clips)
    identity = hashlib.sha256(msgspec.json.encode(same)).hexdigest()
    with opened(out, identity, space.first_choices(), seed, resume, started, progress) as study:
        with workers_at(cluster, progress) as workers:
            tried = _run(Trials(study, outline, space, workshop, gauge, limits, contest, workers), budget, trials)
        final, tested = None, 0
        if best := _best(tried):
            progress.update("Measuring on the test frames", 0, None)
            model = read_model(study.model_path(best))
            loaded = load_examples(test_clips, model.card.design, own_classes, workshop.skips, progress)
            if examples := [own for *_, own in loaded]:
                final, tested = gauge(model, test_clips, examples), len(examples)
            found = outline.changed({**best.keys, "about": f"Found by a search around {outline.name}."})
            write_bytes(out, model.content)
            write_bytes(recipe_file, tomlkit.dumps(found.keys).encode())
        summary = SearchSummary(
            model=out if best else None,
            recipe_file=recipe_file if best else None,
            report=report,
            recipe=outline.name,
            chosen=best.number if best else None,
            metric="ap50" if isinstance(design, Dense) else "iou",
            limits=limits,
            rules=contest.name if contest else None,
            test=final,
            test_frames=tested,
            validation_frames=len(workshop.held),
            trials=_with_front(tried),
            seconds=study.seconds,
            skipped=workshop.skips.messages,
        )
        write_search_report(report, summary)
        if not best:
            fastest = max((own.measured.fps for own in tried if own.measured), default=0)
            reach = f" The fastest ran at {fastest:,.0f} FPS, decoding included." if min_fps and not contest else ""
            raise LimitError(
                f"None of {len(tried)} candidates meets the limits, so no model was written.{reach} "
                "Add --resume with more "
                f"--minutes or --trials. Or delete {study.folder}, and loosen the limits or give a smaller --recipe.",
                summary,
            )
    return summary


def _without_test(clips: Sequence[Clip], test: Sequence[Clip], seed: int) -> tuple[list[Clip], list[str], list[Clip]]:
    """What the search may see, with its fingerprints, and the test clips. A file on both sides counts as a test."""
    prints = [fingerprint(clip.file.path) for clip in clips]
    if test:
        held = {(fingerprint(clip.file.path), at or 0) for clip in test for at in clip.frames}
    else:
        held = validation_frames(clips, prints, _TEST_SHARE, seed)
        test = frames_of(clips, prints, held, inside=True)[0]
    rest, prints = frames_of(clips, prints, held, inside=False)
    if sum(len(clip.frames) for clip in rest) < 2:
        raise LowhawkError("Beside the test frames, too few are left to train and validate on. Add frames to DATA.")
    return rest, prints, list(test)


def _run(trials: Trials, budget: Budget, most: int | None) -> list[Trial]:
    study, seconds = trials.study, 60 * (budget.minutes or math.inf)
    each = Budget(budget.minutes and max(_CANDIDATE_SHARE * budget.minutes, _SHORTEST_MINUTES), budget.steps)
    known = len(study.trials())
    while not study.recall("final"):
        best = _best(tried := study.trials())
        is_late = study.seconds > seconds * (_EXPLORING if best else _LAST_CHANCE)
        chances = math.inf if best else _HOPELESS - sum(own.outcome == "too costly" for own in tried[known:])
        allowed = min(chances, (most or math.inf) - len(tried))
        if tried and (is_late or allowed <= 0):
            if not best:
                return tried
            left = max(seconds * (1 - _CLOSING_SHARE) - study.seconds, 1)
            study.remember("final", [1 + max(own.number for own in tried), left / 60 if budget.minutes else None])
        else:
            trials.try_some(each, allowed)
    (number, minutes), tried = study.recall("final"), study.trials()
    # One that only just met a limit may owe that to a fast spell, and `bench` reads about 3% lower on a short set.
    safe = [own for own in tried if own.measured and trials.limits.excess(own.measured) < _MARGIN]
    best = _best(safe) or _best(tried)
    assert best
    return [*tried, trials.train_further(best, number, Budget(minutes, budget.steps and _FINAL_STEPS * budget.steps))]


def _best(trials: Sequence[Trial]) -> Trial | None:
    """The one that trained further has its figure from other frames, so it isn't compared."""
    fit = (own for own in trials if own.meets)
    return max(fit, key=lambda own: (own.outcome == "final", own.score or 0), default=None)


def _with_front(trials: Sequence[Trial]) -> tuple[Trial, ...]:
    """Among those with the same short training. The one that trained further would hide their trade-offs."""
    points = {
        trial.number: (own.accuracy or 0, own.fps, -(own.joules or 0))
        for trial in trials
        if trial.outcome == "trained" and (own := trial.measured)
    }
    front = dict(zip(points, pareto_front(list(points.values())), strict=True))
    return tuple(replace(own, is_on_front=front.get(own.number, False)) for own in trials)
