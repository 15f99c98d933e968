"""Time ranking beside SciPy's bootstrap, profiling beside JPEG decoding, and what metering costs.

pip install ".[peers]"
python benchmarks/analysis.py [rank] [profile] [metering]
"""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import parser

import lowhawk
from lowhawk.measure.bench import common_fields, iou_fields
from lowhawk.measure.record import BenchRun, FrameTable, RunRecord, frame_ious, write_record

ENTRIES, FRAMES, ROUNDS = 30, 50_000, 20_000

SCIPY = """
import json, sys, time
import numpy as np, scipy.stats
ious, started = np.load(sys.argv[1]), time.perf_counter()
result = scipy.stats.bootstrap(
    (ious,), np.mean, axis=-1, n_resamples=int(sys.argv[2]), batch=20, confidence_level=0.999, method="percentile"
)
print(json.dumps({"step": time.perf_counter() - started, "ends": np.transpose(result.confidence_interval).tolist()}))
"""
PEAK = """
import atexit, sys
from lowhawk.measure.memory import peak_memory_mb
atexit.register(lambda: print(peak_memory_mb(), file=sys.stderr))
from lowhawk.cli import main
main()
"""


def command(*arguments: object) -> tuple[dict, float, float]:
    """A command's JSON, its seconds and its peak megabytes."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", PEAK, *map(str, arguments), "--json"], capture_output=True, check=True)
    return json.loads(done.stdout), time.perf_counter() - started, float(done.stderr.split()[-1])


def write_run_records(folder: Path, entries: int, frames: int) -> list[np.ndarray]:
    """Synthetic ones. Gives the IoUs of each."""
    rng, ious = np.random.default_rng(0), []
    corners = rng.uniform(0, 300, (frames, 2))
    targets = np.c_[corners, corners + rng.uniform(20, 60, (frames, 2))].round()
    names, marks = [f"{at}.jpg" for at in range(frames)], [f"{at:012x}" for at in range(frames)]
    for entry in range(entries):
        boxes = (targets + np.tile(rng.standard_t(2, (frames, 2)), 2) * (2 + entry / 10)).round(3)
        table = FrameTable(names, marks, [None] * frames, targets.tolist(), boxes.tolist(), [0.5] * frames)
        unmeasured = dict.fromkeys(("latency_p50_ms", "latency_p99_ms", "peak_memory_mb", "joules"))
        fields = {"model": "", "backend": "", "threads": 1, "trained_frames": 0, "fps": 30, "passes": 1, "skipped": ()}
        run = BenchRun(**common_fields("", None), **iou_fields(table, None), **unmeasured, **fields)
        write_record(folder / f"{entry}.json", RunRecord(run, table))
        ious.append(frame_ious(targets, boxes, "continuous"))
    return ious


def rank(folder: Path, _: Path) -> None:
    ious = write_run_records(folder, ENTRIES, FRAMES)
    np.save(folder / "ious.npy", ious)
    ranking, seconds, peak = command("rank", folder, "--rules", "dac2018-gpu")
    without = command("rank", folder, "--rules", "dac2018-gpu", "--bootstrap", 0)[1]
    print(f"rank, {ENTRIES} entries, {FRAMES:,} frames, {ROUNDS:,} rounds: {seconds:.1f} s and {peak:.0f} MB")
    print(f"  of which reading and scoring: {without:.1f} s", flush=True)
    peer = json.loads(subprocess.check_output([sys.executable, "-c", SCIPY, folder / "ious.npy", str(ROUNDS)]))
    own = {entry["team"]: entry["iou_interval"] for entry in ranking["entries"]}
    gap = max(
        np.abs(np.subtract(own[str(at)], ends)).max() / (ends[1] - ends[0]) for at, ends in enumerate(peer["ends"])
    )
    print(f"scipy.stats.bootstrap, on arrays: {peer['step']:.0f} s, or {peer['step'] / seconds:.0f}x the command")
    print(f"  the ends of the intervals differ by at most {gap:.1%} of their length")


def profile(folder: Path, shared: Path) -> None:
    frames = shared / "data" / "dac"
    for copy in range(16):
        shutil.copytree(frames, folder / ("test" if copy < 5 else "train") / str(copy))
    os.sync()
    count = len(list(frames.glob("*.jpg")))
    peers = json.loads(subprocess.check_output([sys.executable, shared / "tools/run_peers.py", "drone", frames]))
    print(f"decode_fps: {peers['decode_fps']:,.0f}")

    def call() -> float:
        started = time.perf_counter()
        lowhawk.profile(frames)
        return time.perf_counter() - started

    def whole(*parts: Path) -> float:
        return statistics.median(command("data", "profile", *parts)[1] for _ in range(3))

    rates = {
        f"lowhawk.profile, {count} frames": count / statistics.median(call() for _ in range(3)),
        f"data profile, {count} frames": count / whole(frames),
        f"data profile, {16 * count:,} frames in two parts": 16 * count / whole(folder / "train", folder / "test"),
    }
    for name, rate in rates.items():
        print(f"{name}: {rate:,.0f} FPS, {rate / peers['decode_fps']:.2f} of decode_fps")


def metering(folder: Path, shared: Path) -> None:
    """The CPU time of an otherwise idle process with a meter, on made-up sensor files. A real bus is slower to read."""
    trees = {
        "rapl": {
            "class/powercap/intel-rapl:0/" + name: value
            for name, value in (("name", "package-0"), ("energy_uj", 1), ("max_energy_range_uj", 2**38))
        },
        "jetson": {
            f"bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon0/{name}": value
            for at, rail in enumerate(("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"), 1)
            for name, value in ((f"in{at}_label", rail), (f"in{at}_input", 5000), (f"curr{at}_input", 500))
        },
        "hwmon": {"class/hwmon/hwmon0/name": "ina260", "class/hwmon/hwmon0/power1_input": 4_000_000},
        "battery": {"class/power_supply/BAT0/status": "Discharging", "class/power_supply/BAT0/power_now": 9_000_000},
    }
    for name, value in (pair for tree in trees.values() for pair in tree.items()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(str(value))
    os.environ["LOWHAWK_SYSFS"] = str(folder)
    for sensor in (*trees, "command:echo 4.2"):
        with lowhawk.EnergyMeter(sensor):
            before = sum(os.times()[2:4]) + time.process_time()
            time.sleep(10)
            used = sum(os.times()[2:4]) + time.process_time() - before
        print(f"{sensor}: {used / 10:.2%} of one core")

    detector, frames = lowhawk.Detector("aerial"), sorted((shared / "data" / "dac").glob("*.jpg"))[:150]

    def seconds(sensor: str) -> float:
        with lowhawk.EnergyMeter(sensor) as meter:
            list(detector.stream(frames))
        return meter.seconds

    costs = []
    for _ in range(60):
        plain, metered, metered_again, plain_again = map(seconds, ("none", "hwmon", "hwmon", "none"))
        costs.append(1 - (plain + plain_again) / (metered + metered_again))
    error = 2 * statistics.stdev(costs) / len(costs) ** 0.5
    print(f"FPS lost to hwmon, the most often polled: {statistics.fmean(costs):+.1%}, give or take {error:.1%}")


def main() -> None:
    jobs = {job.__name__: job for job in (rank, profile, metering)}
    options = parser(__doc__)
    options.add_argument("jobs", nargs="*", default=list(jobs))
    given = options.parse_args()
    for name in given.jobs:
        with tempfile.TemporaryDirectory() as folder:
            jobs[name](Path(folder), given.shared)


if __name__ == "__main__":
    main()
