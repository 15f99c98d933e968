"""`compress`: from a model file to a faster or smaller one."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lowhawk.cluster.staging import with_urls
from lowhawk.data.dataset import Clip, Data, Selection, read_dataset
from lowhawk.data.same_classes import matching_numbers
from lowhawk.errors import LimitError, LowhawkError, check_choice
from lowhawk.files import PathLike, check_output, fingerprint, write_bytes
from lowhawk.networks.numbers import Bits, with_numbers
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.architecture import Dense
from lowhawk.runtime.model_file import ModelFile, find_model, read_model
from lowhawk.skips import Skips
from lowhawk.training import planning
from lowhawk.training.budget import Budget
from lowhawk.training.job import DEFAULT_VALIDATION, checked_device
from lowhawk.training.loading import validation_frames
from lowhawk.tuning.gauge import Gauge
from lowhawk.tuning.limits import Limits
from lowhawk.tuning.workshop import Workshop

if TYPE_CHECKING:
    from lowhawk.tuning.ladder import Candidate

METHODS = "float16", "int8", "stride", "tucker", "prune", "distillation", "mining"
_USUAL_LOSS, _USUAL_MINUTES = 0.01, 15.0
_FEW_FRAMES = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class CompressSummary:
    """`chosen` is the number of the candidate that was written to `model`. `metric` is "iou" or "ap50"."""

    model: Path | None
    chosen: int | None
    metric: str
    limits: Limits
    max_loss: float | None
    bits: Bits
    candidates: tuple[Candidate, ...]
    validation_frames: int
    seconds: float
    skipped: tuple[str, ...]


@with_urls(["data"], {"out": ".onnx", "report": ".html"})
def compress(
    model: PathLike,
    data: Data,
    out: PathLike,
    *,
    max_loss: float | None = None,
    min_fps: float | None = None,
    max_joules: float | None = None,
    max_mb: float | None = None,
    methods: Sequence[str] = (),
    bits: Bits | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    report: PathLike | None = None,
    validation: float = 0.2,
    seed: int = 0,
    meter: PathLike = "auto",
    threads: int | None = None,
    device: str = "auto",
    credits: Sequence[str] = (),
    classes: Sequence[str] = (),
    ignore_classes: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    names: PathLike | None = None,
    images: PathLike | None = None,
    split: PathLike | None = None,
    progress: Progress = SILENT,
) -> CompressSummary:
    """Try the methods on one of lowhawk's models, measure each result here, and write the best to `out`.

    That is the most accurate under `min_fps`, `max_joules` or `max_mb`, and otherwise the fastest. If none meets
    the limits, it writes no model and raises `LimitError`.

    Args:
        max_loss: The most IoU or AP50 to give up. It is 0.01 if there is no other limit, and no `bits`.
        methods: Try only these of `METHODS`.
        bits: Widths of weights and activations that the result must have, by layer, such as {"*": (4, 4)}.
        minutes: A limit on the whole job. It is 15 if `steps`, a limit on each fine-tuning, isn't given either.
        validation: The share of frames to compare on. Those that the model never trained on come first.

    `meter` and `threads` are as for `bench`, and the rest as for `train`.
    """
    started, limits, bits = time.monotonic(), Limits(min_fps=min_fps, max_joules=max_joules, max_mb=max_mb), bits or {}
    if max_loss is not None and not 0 <= max_loss <= 1:
        raise LowhawkError(f"--max-loss is {max_loss:g}. Give an amount of IoU or AP50 from 0 to 1, such as 0.02.")
    max_loss = _USUAL_LOSS if max_loss is None and not limits and not bits else max_loss
    methods = [check_choice("--method", own, METHODS) for own in ([methods] if isinstance(methods, str) else methods)]
    budget, given = Budget(minutes, steps) or Budget(_USUAL_MINUTES), read_model(model)
    if bits:
        with_numbers(given.card.design, "int8", bits)
    for output, suffix in ((out, ".onnx"), (report, ".html")):
        if output is not None:
            check_output(Path(output), suffix, [find_model(model)])
    gauge = Gauge(limits, meter, threads)
    checked_device(device, seed, validation)
    from lowhawk.tuning.ladder import Ladder
    from lowhawk.tuning.report import write_compress_report

    clips = read_dataset(data, "train", progress, Selection.of(classes, ignore_classes, rename, names, images, split))
    _check_labels(given, str(model), clips, progress)
    prints = [fingerprint(clip.file.path) for clip in clips]
    workshop = Workshop(
        clips=clips,
        prints=prints,
        held=_unseen_frames(given, clips, prints, validation, seed, progress),
        classes=given.card.classes,
        seed=seed,
        device=device,
        credits=credits,
        skips=Skips(progress),
        progress=progress,
    )
    with tempfile.TemporaryDirectory(prefix="lowhawk-") as folder:
        ladder = Ladder(workshop, gauge, limits, max_loss, budget, Path(folder), started)
        ladder.climb(given, methods or METHODS, bits)
    if best := ladder.best():
        write_bytes(Path(out), ladder.models[best.number].content)
    summary = CompressSummary(
        model=Path(out) if best else None,
        chosen=best.number if best else None,
        metric="ap50" if isinstance(given.card.design, Dense) else "iou",
        limits=limits,
        max_loss=max_loss,
        bits=bits,
        candidates=tuple(ladder.candidates),
        validation_frames=len(workshop.split(given.card.design).validation),
        seconds=time.monotonic() - started,
        skipped=workshop.skips.messages,
    )
    if report is not None:
        write_compress_report(Path(report), Path(model).name, summary)
    if not best and not ladder.candidates[1:]:
        raise LimitError(
            f"{model}: none of the methods applies to this {given.card.design.precision} model, or there was no time "
            "for any, so no model was written. Give other methods, or more --minutes.",
            summary,
        )
    if not best:
        raise LimitError(
            f"{model}: no candidate meets the limits, so no model was written. Loosen them, give more --minutes or "
            "more methods, or let `lowhawk search` try other designs.",
            summary,
        )
    return summary


def _check_labels(model: ModelFile, origin: str, clips: Sequence[Clip], progress: Progress) -> None:
    own = model.card.classes
    planning.check_task(model.card.design, clips, origin)
    labelled = sorted({name for clip in clips for frame in clip.frames.values() for name in frame.names})
    if not isinstance(model.card.design, Dense) or (labelled == [""] and len(own) == 1):
        return
    if unknown := [
        name or "objects without a class"
        for name, at in zip(labelled, matching_numbers(labelled, own), strict=True)
        if at < 0
    ]:
        raise LowhawkError(
            f"{origin}: finds {', '.join(own)}, but the labels have {', '.join(unknown[:10])}. "
            "Match them with --rename, or choose among them with --class or --ignore-class."
        )
    if missing := [name for name, at in zip(own, matching_numbers(own, labelled), strict=True) if at < 0]:
        raise LowhawkError(
            f"{origin}: finds {', '.join(missing)}, which the labels lack, so fine-tuning would unlearn it. "
            "Add frames that show it, or first narrow the model with `lowhawk train --from`."
        )


def _unseen_frames(
    model: ModelFile, clips: Sequence[Clip], prints: Sequence[str], share: float, seed: int, progress: Progress
) -> set[tuple[str, int]]:
    """A model looks better on frames that it trained on, and every change to it would then look like a loss."""
    known = set(model.card.training.fingerprints)
    if fresh := [at for at, mark in enumerate(prints) if mark not in known]:
        counts = [len(clip.frames) for clip in clips]
        share = min(1.0, share * sum(counts) / sum(counts[at] for at in fresh))
        held = validation_frames([clips[at] for at in fresh], [prints[at] for at in fresh], share, seed)
    else:  # Training keeps the end of each video out.
        held = validation_frames(clips, prints, min(share, DEFAULT_VALIDATION), seed)
        progress.note(
            "The model trained on all of these files, which may flatter it. Add others for a fair comparison."
        )
    if len(held) < _FEW_FRAMES:
        progress.note(
            f"Only {len(held)} frames are left to compare on, so accuracy is rough. Add some that it hasn't seen."
        )
    return held
