"""Accuracy, speed and energy of a model file, from one run."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lowhawk.data.dataset import Clip, Data, Selection, checked_clips, data_paths, read_selected
from lowhawk.data.targets import is_one_target
from lowhawk.energy.meter import EnergyMeter
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, check_output, optional_path, sha256
from lowhawk.measure.average import AverageScoring
from lowhawk.measure.costs import battery_life, costs
from lowhawk.measure.machine import this_machine
from lowhawk.measure.memory import peak_memory_mb
from lowhawk.measure.record import FORMAT_VERSION, BenchRun, FrameTable, RunRecord, fingerprints, write_record
from lowhawk.measure.result_xml import write_xml, xml_path
from lowhawk.measure.rules import ContestRules, find_rules
from lowhawk.measure.timing import Timing
from lowhawk.metrics.dac import DacScoring
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.detector import Detector, Names
from lowhawk.runtime.foreign.choosing import Family
from lowhawk.runtime.suppress import AP_FLOOR


def bench(
    model: PathLike,
    data: Data,
    *,
    out: PathLike | None = None,
    report: PathLike | None = None,
    name: str | None = None,
    meter: PathLike = "auto",
    repeats: int | None = None,
    seconds: float | None = None,
    battery_wh: float | None = None,
    battery_fps: float | None = None,
    rules: PathLike | None = None,
    xml: PathLike | None = None,
    lock: bool | None = None,
    motion_gate: bool = False,
    classes: Sequence[str] = (),
    ignore_classes: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    images: PathLike | None = None,
    split: PathLike | None = None,
    tile: int | str | None = None,
    family: Family | None = None,
    names: Names | None = None,
    device: str | None = None,
    backend: str = "auto",
    precision: str = "auto",
    tail: str | None = None,
    tail_layers: int | None = None,
    threads: int | None = None,
    progress: Progress = SILENT,
) -> BenchRun:
    """Run a model over labelled data, after a warm-up and several times over.

    Args:
        out: A JSON file for the run record, in which `name` is the entry's. `report` is an HTML file.
        meter: As for `EnergyMeter`, or "none".
        repeats: 5, or 3 if those take half a minute. Each lasts at least `seconds`, and 10 of the sensor's periods.
        battery_wh: A battery's capacity, to estimate its run time at `battery_fps`, or else flat out.
        rules: A contest's name or a TOML file, whose batches and clock to follow. Its result XML goes to `xml`.
        classes: Score only these. This, and the options down to `split`, are as for `evaluate`.

    The other options are those of `Detector` and its `stream`. Labels with one target in each frame are
    scored by mean IoU, and others by COCO's AP, on boxes down to a score of 0.01.
    """
    given = {"repeats": repeats, "seconds": seconds, "battery-wh": battery_wh, "battery-fps": battery_fps}
    for option, value in given.items():
        if value is not None and not 0 < value < math.inf:
            raise LowhawkError(f"--{option} is {value:g}. Give a number above 0.")
    for option, needed, is_alone in (
        ("battery-fps", "battery-wh", battery_fps and not battery_wh),
        ("xml", "rules", xml and not rules),
    ):
        if is_alone:
            raise LowhawkError(f"--{option} has no meaning without --{needed}. Give that too.")
    paths, contest = data_paths(data), find_rules(rules) if rules else None
    selection = Selection.of(classes, ignore_classes, rename, None, images, split)
    detector = Detector(
        model,
        tile=tile,
        family=family,
        names=names,
        device=device,
        backend=backend,
        precision=precision,
        tail=tail,
        tail_layers=tail_layers,
        threads=threads,
        progress=progress,
    )
    assert detector.path is not None
    for output, suffix in ((out, ".json"), (report, ".html")):
        if output is not None:
            check_output(Path(output), suffix, [detector.path, *paths])
    xml_out = contest and xml_path(optional_path(xml), optional_path(out), contest, paths)
    clips = checked_clips(parts := read_selected(paths, "val", progress, selection))
    average = None
    if detector.is_one_target or contest or all(map(is_one_target, parts)):
        for clip in clips:
            clip.targets()
        if selection.classes and not detector.is_one_target:
            detector.narrow(selection.classes)
    else:
        average = AverageScoring(parts, detector.classes, str(model), progress)
    if not detector.is_one_target:
        detector.min_score = AP_FLOOR
    prints, energy_meter = fingerprints(clips), EnergyMeter(meter, gpu=detector.gpu or detector.gpu is not None)
    timing = Timing(detector, clips, contest, energy_meter, progress, lock=lock, motion_gate=motion_gate)
    timing.run(repeats, seconds)

    found = {} if average else timing.best_found()
    table = None if average else FrameTable.of(clips, prints, found)
    accuracy = average.fields(clips, timing.found, detector.usual_score) if average else iou_fields(table, contest)  # type: ignore[arg-type]
    run = BenchRun(
        name=name,
        model=str(model),
        data=tuple(map(str, paths)),
        reused_share=timing.reused / len(timing.found) if motion_gate else None,
        skipped=timing.skips.messages,
        **accuracy,
        **_run_by(detector, timing, clips, prints),
        **common_fields(sha256(detector.path), contest),
        **costs(timing.repeats, timing.frames, energy_meter, timing.idle),
    )
    if battery_wh:
        run = dataclasses.replace(run, battery=battery_life(run, battery_wh, battery_fps))
    if out is not None:
        write_record(Path(out), RunRecord(run, table))
    if contest and xml_out:
        write_xml(xml_out, contest, clips, found, run)
        progress.note(f"The contest's result XML is in {xml_out}.")
    if report is not None:
        from lowhawk.measure.report import write_report

        write_report(Path(report), run, average or table, clips, progress)  # type: ignore[arg-type]
    return run


def _run_by(detector: Detector, timing: Timing, clips: Sequence[Clip], prints: Sequence[str]) -> dict[str, Any]:
    known = set(detector.card.training.fingerprints if detector.card else ())
    p50, p99 = (1000 * np.percentile(timing.latencies, (50, 99))).tolist()
    return {
        **{name: getattr(detector, name) for name in ("backend", "precision", "int8_speedup", "threads", "tile")},
        "trained_frames": sum(len(clip.frames) for clip, mark in zip(clips, prints, strict=True) if mark in known),
        "latency_p50_ms": p50,
        "latency_p99_ms": p99,
        "peak_memory_mb": peak_memory_mb(),
    }


def iou_fields(table: FrameTable, rules: ContestRules | None) -> dict[str, Any]:
    """`BenchRun`'s fields of accuracy, for one target in each frame."""
    score = DacScoring(*table.objects(), len(table.files), rules.pixels if rules else None).score()
    names = "protocol", "pixels", "frames", "missed", "iou", "hit_rate"
    return {**{name: getattr(score, name) for name in names}, "data_sha256": table.data_sha256()}


def common_fields(model_sha256: str, rules: ContestRules | None) -> dict[str, Any]:
    """`BenchRun`'s fields of what was run where."""
    return {
        "format_version": FORMAT_VERSION,
        "model_sha256": model_sha256,
        "model_fingerprint": model_sha256[:12],
        "machine": this_machine(),
        "rules": rules and rules.name,
        "clock": rules.clock if rules else "files",
    }
