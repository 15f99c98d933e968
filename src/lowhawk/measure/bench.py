"""Accuracy, speed and energy of a model file, from one run."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from lowhawk.data.dataset import Data, data_paths, read_dataset
from lowhawk.energy.meter import EnergyMeter
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, check_output, optional_path, sha256
from lowhawk.measure.costs import battery_life, costs
from lowhawk.measure.machine import this_machine
from lowhawk.measure.memory import peak_memory_mb
from lowhawk.measure.record import FORMAT_VERSION, BenchRun, FrameTable, RunRecord, fingerprints, write_record
from lowhawk.measure.result_xml import write_xml, xml_path
from lowhawk.measure.rules import ContestRules, find_rules
from lowhawk.measure.timing import Timing
from lowhawk.metrics.dac import DacScoring
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.detector import Detector
from lowhawk.runtime.model_file import find_model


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
    backend: str = "auto",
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
    model_path, paths, contest = find_model(model), data_paths(data), find_rules(rules) if rules else None
    for output, suffix in ((out, ".json"), (report, ".html")):
        if output is not None:
            check_output(Path(output), suffix, [model_path, *paths])
    xml_out = contest and xml_path(optional_path(xml), optional_path(out), contest, paths)
    detector, clips = Detector(model_path, backend=backend, threads=threads), read_dataset(paths, progress=progress)
    for clip in clips:
        clip.targets()
    prints, energy_meter = fingerprints(clips), EnergyMeter(meter, gpu=False)
    timing = Timing(detector, clips, contest, energy_meter, progress)
    timing.run(repeats, seconds)

    table, known = FrameTable.of(clips, prints, timing.found), set(detector.card.training.fingerprints)
    p50, p99 = (1000 * np.percentile(timing.latencies, (50, 99))).tolist()
    run = BenchRun(
        name=name,
        model=str(model),
        data=tuple(map(str, paths)),
        backend=detector.backend,
        threads=detector.threads,
        trained_frames=sum(mark in known for mark in table.fingerprints),
        latency_p50_ms=p50,
        latency_p99_ms=p99,
        peak_memory_mb=peak_memory_mb(),
        skipped=timing.skips.messages,
        **common_fields(table, sha256(model_path), contest),
        **costs(timing.repeats, timing.frames, energy_meter, timing.idle),
    )
    if battery_wh:
        run = dataclasses.replace(run, battery=battery_life(run, battery_wh, battery_fps))
    if out is not None:
        write_record(Path(out), RunRecord(run, table))
    if contest and xml_out:
        write_xml(xml_out, contest, clips, timing.found, run)
        progress.note(f"The contest's result XML is in {xml_out}.")
    if report is not None:
        from lowhawk.measure.report import write_report

        write_report(Path(report), run, table, clips, progress)
    return run


def common_fields(table: FrameTable, model_sha256: str, rules: ContestRules | None) -> dict[str, Any]:
    """`BenchRun`'s fields of accuracy, and of what was run where."""
    score = DacScoring(*table.objects(), len(table.files), rules.pixels if rules else None).score()
    return {
        **{name: getattr(score, name) for name in ("protocol", "pixels", "frames", "missed", "iou", "hit_rate")},
        "format_version": FORMAT_VERSION,
        "model_sha256": model_sha256,
        "model_fingerprint": model_sha256[:12],
        "data_sha256": table.data_sha256(),
        "machine": this_machine(),
        "rules": rules and rules.name,
        "clock": rules.clock if rules else "files",
    }
