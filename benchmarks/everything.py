"""Time every command and its Python call, on a small input and on ten times that, beside any peer. Linux only.

    pip install ".[peers]"
    python benchmarks/everything.py [PART OF A JOB'S NAME]...

Each run is a new process, and the best of `--turns` counts. A command's and a peer's time is the whole process's, and a
call's leaves out starting Python. Memory is the command's peak, without any helpers that it forks.
"""

from __future__ import annotations

import compileall
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from common import ROOT, parser
from evaluation import PEER as COCO_PEER
from inputs import Inputs

_PEAK = "import atexit\natexit.register(lambda: open('peak', 'w').write(open('/proc/self/status').read()))\n"
_COMMAND = "from lowhawk.cli import main\nmain()"
_CALL = """
import json, sys, time
started = time.perf_counter()
import lowhawk
name, arguments, options = json.loads(sys.argv[1])
getattr(lowhawk, name)(*arguments, **options)
print(time.perf_counter() - started)
"""
_ULTRANET = """
import itertools, json, pathlib, sys
from concurrent.futures import ThreadPoolExecutor
sys.path.insert(0, sys.argv[1])
import cv2, run_peers
source, detect, boxes = pathlib.Path(sys.argv[2]), run_peers.ultranet(), []
with ThreadPoolExecutor(run_peers.THREADS) as pool:
    if source.is_dir():
        boxes += pool.map(lambda path: detect(cv2.imread(str(path))).tolist(), sorted(source.iterdir()))
    else:
        frames, earlier = itertools.takewhile(lambda read: read[0], iter(cv2.VideoCapture(str(source)).read, None)), []
        while chunk := [pool.submit(detect, frame) for _, frame in itertools.islice(frames, 16)] or earlier:
            boxes, earlier = boxes + [own.result().tolist() for own in earlier], chunk * (chunk is not earlier)
json.dump(boxes, open("boxes.json", "w"))
"""
_FUNCTIONS = {"fpga": "build_accelerator", "contest check": "check_entry"}


class Run(NamedTuple):
    """`options` have their names in Python. `peer` is its name, its program and its arguments."""

    command: str
    arguments: Sequence[object] = ()
    options: Mapping[str, object] = {}
    peer: Sequence[object] = ()


class Job(NamedTuple):
    """`run` takes the size, which is `small` or ten times that. A job whose `small` is 0 has one size."""

    name: str
    small: int
    run: Callable[[int], Run]


def jobs(made: Inputs) -> list[Job]:
    def detect(source: Path, model: str = "aerial", **options: object) -> Run:
        peer = (
            ("UltraNet", _ULTRANET, made.shared / "tools", source)
            if model == "aerial" and "draw" not in options
            else ()
        )
        return Run("detect", [source], {"model": model, "out": "r.json", **options}, peer)

    def coco(shape: str, scale: float, **options: object) -> Run:
        files = [made.coco(shape, scale) / name for name in ("gt.json", "dt.json")]
        peer = () if options else ("ultrafast", COCO_PEER, "ultrafast_pycocotools", *files)
        return Run("evaluate", files, {"max_detections": 100, **options}, peer)

    def video(count: int, height: int) -> Path:
        return made.video(count, height, suffix=".mp4")

    def watch(people: int, frames: int) -> Run:
        return Run(
            "watch", [], {"scene": made.scene, "detections": made.crowd(people, frames, suffix=".txt"), "fps": 15}
        )

    def tracks(frames: int) -> Run:
        return Run("evaluate", [made.tracks(10, frames, suffix=".txt")] * 2, {"protocol": "mot"})

    short = {"out": "m.onnx", "steps": 10}
    return [
        Job("`--help`", 0, lambda _: Run("--help")),
        Job("`doctor`", 0, lambda _: Run("doctor")),
        Job("`recipes`", 0, lambda _: Run("recipes")),
        Job("`demo`, with 15 s of training", 0, lambda _: Run("demo", [], {"minutes": 0.25})),
        Job("`detect`, one picture", 0, lambda _: detect(made.pictures(1, 360, "jpg"))),
        Job("`detect`, 360p JPEG files", 500, lambda n: detect(made.pictures(n, 360, "jpg"))),
        Job("`detect`, 1080p JPEG files", 50, lambda n: detect(made.pictures(n, 1080, "jpg"))),
        Job("`detect`, 4K JPEG files", 20, lambda n: detect(made.pictures(n, 2160, "jpg"))),
        Job("`detect`, 720p PNG files", 20, lambda n: detect(made.pictures(n, 720, "png"))),
        Job("`detect`, 360p H.264 frames", 200, lambda n: detect(video(n, 360))),
        Job("`detect`, 1080p H.264 frames", 50, lambda n: detect(video(n, 1080))),
        Job("`detect --draw`, 360p H.264 frames", 200, lambda n: detect(video(n, 360), draw="drawn.mp4")),
        Job("`detect` with `thermal`, files", 100, lambda n: detect(made.infrared(n), "thermal")),
        Job("`evaluate`, COCO pictures", 1000, lambda n: coco("usual", n / 5000)),
        Job("`evaluate`, pictures of crowds", 200, lambda n: coco("crowd", n / 2000)),
        Job("`evaluate --report`, COCO pictures", 1000, lambda n: coco("usual", n / 5000, report="r.html")),
        Job(
            "`evaluate`, XML files", 4000, lambda n: Run("evaluate", [made.labels(n), made.results(n, suffix=".json")])
        ),
        Job("`evaluate --protocol mot`, frames", 2000, tracks),
        Job(
            "`bench`, frames",
            200,
            lambda n: Run("bench", ["aerial", made.labelled(n)], {"repeats": 1, "report": "r.html"}),
        ),
        Job("`train`, 10 steps, frames", 200, lambda n: Run("train", [made.labelled(n)], short)),
        Job(
            "`distill`, 10 steps, 360p frames",
            200,
            lambda n: Run(
                "distill",
                [video(n, 360)],
                {
                    **short,
                    "teacher": made.shared / "peers/yolov8n_int8.tflite",
                    "family": "yolov8",
                    "names": "coco",
                    "frames": 50,
                },
            ),
        ),
        Job(
            "`compress`, 10 steps, frames",
            60,
            lambda n: Run("compress", ["aerial", made.labelled(n)], {**short, "max_mb": 1.5}),
        ),
        Job(
            "`search`, 2 candidates of 10 steps, frames",
            60,
            lambda n: Run("search", [made.labelled(n)], {**short, "trials": 2}),
        ),
        Job(
            "`fpga --estimate`",
            0,
            lambda _: Run("fpga", ["aerial-fpga"], {"out": "made", "board": "pynq-z1", "estimate": True}),
        ),
        Job("`watch`, frames of 10 people", 2000, lambda n: watch(10, n)),
        Job("`watch`, frames of 200 people", 100, lambda n: watch(200, n)),
        Job(
            "`watch` with `thermal`, 360p frames",
            200,
            lambda n: Run("watch", [video(n, 360)], {"scene": made.line(suffix=".toml"), "model": "thermal"}),
        ),
        Job(
            "`events`, frames watched",
            2000,
            lambda n: Run("events", [made.database(n, suffix=".db")], {"csv": "e.csv"}),
        ),
        Job("`rank`, 10 entries, frames", 5000, lambda n: Run("rank", [made.runs(n)], {"rules": "dac2018-gpu"})),
        Job(
            "`contest check`, frames",
            200,
            lambda n: Run("contest check", ["aerial", made.labelled(n)], {"rules": "dac2020-fpga"}),
        ),
        Job(
            "`data convert`, XML files",
            4000,
            lambda n: Run("data convert", [made.labels(n)], {"out": "l.json", "to": "coco"}),
        ),
        Job("`data profile`, frames", 200, lambda n: Run("data profile", [made.labelled(n)], {"report": "r.html"})),
        Job("`data split`, frames", 200, lambda n: Run("data split", [made.labelled(n)], {"out": "parts"})),
    ]


def timed(program: str, arguments: Sequence[object], turns: int) -> tuple[float, str, float]:
    """The least seconds of any turn, with its last line of output and its peak megabytes. A long one runs once."""
    runs: list[tuple[float, str, float]] = []
    while len(runs) < turns and sum(own[0] for own in runs) < 3:
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            command = [sys.executable, "-c", _PEAK + program, *map(str, arguments)]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            seconds = time.perf_counter() - started
            if done.returncode:
                raise SystemExit(f"{arguments}: {done.stderr[-2000:]}")
            peak = int(Path(folder, "peak").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
        runs.append((seconds, done.stdout.rstrip().rpartition("\n")[2], peak))
    return min(runs)


def measured(run: Run, turns: int) -> list[str]:
    """The cells of a row: the command's seconds, the call's, the command's memory, and the peer's of both."""
    flags = [f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in run.options.items()]
    seconds, _, peak = timed(_COMMAND, [*run.command.split(), *run.arguments, *flags], turns)
    call = json.dumps((_FUNCTIONS.get(run.command, run.command.split()[-1]), run.arguments, run.options), default=str)
    called = "" if run.command == "--help" else f"{float(timed(_CALL, [call], turns)[1]):.2f}"
    theirs = timed(str(run.peer[1]), run.peer[2:], turns) if run.peer else None
    peer = [f"{theirs[0]:.2f}", f"{theirs[2]:.0f}", f"{theirs[0] / seconds:.2f}"] if theirs else [""] * 3
    return [f"{seconds:.2f}", called, f"{peak:.0f}", *peer]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("only", nargs="*", help="run only the jobs whose names hold one of these")
    options.add_argument("--turns", type=int, default=3)
    options.add_argument("--keep", type=Path, help="a folder in which to keep the inputs for another run")
    args = options.parse_args()
    compileall.compile_dir(ROOT / "src", quiet=1)
    print("| Job | Size | Command, s | Call, s | Peak MB | Peer, s | Peer's MB | Times the peer |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (args.keep or Path(scratch)).absolute()).mkdir(exist_ok=True)
        for job in jobs(Inputs(args.shared.absolute(), folder)):
            if not args.only or any(part in job.name for part in args.only):
                sizes = [job.small, 10 * job.small] if job.small else [0]
                rows = [[f"{size:,}" * bool(size), *measured(job.run(size), args.turns)] for size in sizes]
                cells = (" / ".join(filter(None, column)) for column in zip(*rows, strict=True))
                print(f"| {job.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
