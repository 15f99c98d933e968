"""Time `lowhawk evaluate` beside the fast COCO evaluators, on COCO-sized synthetic files.

    pip install ".[peers]"
    python benchmarks/evaluation.py

Each run is a new process, and the tools take turns. Times are medians. Memory is the peak of the proportional set
sizes of a command and its children, sampled in a run of its own. A run stops if the 12 figures differ.
"""

from __future__ import annotations

import compileall
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import ROOT, parser

PEERS = ("ultrafast_pycocotools", "hotcoco", "faster_coco_eval")
FIGURES = "ap ap50 ap75 ap_small ap_medium ap_large ar_1 ar_10 ar_100 ar_small ar_medium ar_large".split()
WORKLOADS = {"default": [], "crowd": ["--shape", "crowd"], "x10": ["--scale", "10"]}

PEER = """
import contextlib, importlib, io, json, sys, time
peer = importlib.import_module(sys.argv[1])
with contextlib.redirect_stdout(io.StringIO()):
    truth = peer.COCO(sys.argv[2])
    found = truth.loadRes(sys.argv[3])
    started = time.perf_counter()
    run = (getattr(peer, "COCOeval_faster", None) or peer.COCOeval)(truth, found, "bbox")
    run.evaluate(), run.accumulate(), run.summarize()
print(json.dumps({"step": time.perf_counter() - started, "figures": [float(value) for value in run.stats[:12]]}))
"""

ARRAYS = """
import json, sys, time
import numpy as np
from lowhawk import Objects, average_precision
sides = [dict(np.load(path)) for path in sys.argv[1:]]
started = time.perf_counter()
score = average_precision(*(Objects.of(**side) for side in sides), max_detections=100)
print(json.dumps({"step": time.perf_counter() - started, "ap": score.ap}))
"""


def save_arrays(truth: Path, found: Path) -> list[Path]:
    import numpy as np

    document = json.loads(truth.read_bytes())
    numbers = {image["id"]: at for at, image in enumerate(document["images"])}
    sides = {truth: {"crowd": "iscrowd", "areas": "area"}, found: {"scores": "score"}}
    for path, fields in sides.items():
        rows = document["annotations"] if path == truth else json.loads(path.read_bytes())
        columns = {name: [row[field] for row in rows] for name, field in (fields | {"xywh": "bbox"}).items()}
        pictures, labels = [numbers[row["image_id"]] for row in rows], [row["category_id"] - 1 for row in rows]
        np.savez(path.with_suffix(".npz"), pictures=pictures, labels=labels, **columns)
    return [path.with_suffix(".npz") for path in sides]


def timed(command: list[object]) -> dict:
    started = time.perf_counter()
    output = subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout
    return {"whole": time.perf_counter() - started, **json.loads(output.splitlines()[-1])}


def peak_mb(command: list[object]) -> float:
    def size(process: str) -> int:
        """Kilobytes, with the memory files that helpers write to."""
        base = Path("/proc", process)
        own = int((base / "smaps_rollup").read_text().split("Pss:")[1].split()[0])
        children = (base / "task" / process / "children").read_text().split()
        files = sum(fd.stat().st_size for fd in (base / "fd").iterdir() if "memfd" in str(fd.readlink()))
        return own + sum(map(size, children)) + files // 1024 * (process == str(run.pid))

    peak, run = 0, subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while run.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            peak = max(peak, size(str(run.pid)))
        time.sleep(0.002)
    return peak * 1024 / 1e6


def measure(name: str, truth: Path, found: Path, repeats: int, peers: list[str]) -> None:
    ours = [sys.executable, "-m", "lowhawk", "evaluate", truth, found, "--json"]
    commands = {"lowhawk": [*ours, "--max-detections", 100]}
    commands |= {peer: [sys.executable, "-c", PEER, peer, truth, found] for peer in peers}
    commands["lowhawk, arrays"] = [sys.executable, "-c", ARRAYS, *save_arrays(truth, found)]
    if name == "crowd":
        commands["lowhawk, raised cap"] = ours
    if name == "default":
        commands["lowhawk, 1000 rounds"] = [*ours, "--bootstrap", 1000]
    runs: dict[str, list[dict]] = {tool: [] for tool in commands}
    for turn in range(repeats):
        for tool, command in commands.items():
            if turn == 0 or runs[tool][0]["whole"] < 10 * runs["lowhawk"][0]["whole"]:
                runs[tool].append(timed(command))
    own = [runs["lowhawk"][0][figure] for figure in FIGURES]
    for peer in peers:
        if max(abs(a - b) for a, b in zip(own, runs[peer][0]["figures"], strict=True)) > 1e-9:
            sys.exit(f"{peer} gives other figures: {runs[peer][0]['figures']} against {own}")
    if abs(runs["lowhawk, arrays"][0]["ap"] - own[0]) > 1e-9:
        sys.exit("The arrays give another AP than the files.")

    def median(tool: str, key: str) -> float:
        return statistics.median(run[key] for run in runs[tool])

    print(f"\n{name:24}{'command s':>10}{'step s':>10}{'peak MB':>10}")
    for tool, command in commands.items():
        step = f"{median(tool, 'step'):.3f}" if "step" in runs[tool][0] else ""
        whole, memory = ("", "") if "arrays" in tool else (f"{median(tool, 'whole'):.2f}", f"{peak_mb(command):.0f}")
        print(f"{tool:24}{whole:>10}{step:>10}{memory:>10}", flush=True)
    whole, step = (min(median(peer, key) for peer in peers) for key in ("whole", "step"))
    ratios = whole / median("lowhawk", "whole"), step / median("lowhawk, arrays", "step")
    print(f"{'times the fastest peer':24}{ratios[0]:>10.2f}{ratios[1]:>10.2f}")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    options.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    options.add_argument("--repeats", type=int, default=7)
    options.add_argument("--seed", type=int, default=1)
    given = options.parse_args()
    compileall.compile_dir(ROOT / "src", quiet=1)  # As pip has done for the peers.
    for name in given.workloads:
        with tempfile.TemporaryDirectory() as folder:
            tool = given.shared / "tools" / "make_workload.py"
            command = [sys.executable, tool, folder, "--seed", str(given.seed), *WORKLOADS[name]]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            measure(name, Path(folder, "gt.json"), Path(folder, "dt.json"), given.repeats, given.peers)


if __name__ == "__main__":
    main()
