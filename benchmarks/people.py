"""Detectors of people beside YOLOv8n and YOLO26n.

    distill VIDEO OUT   runs `lowhawk distill`, with an empty cache, on the first part of pets09 or mot16_09
    compare VIDEO OUT   scores that student and the peers on the rest, and times them on all the frames
    compare thermal     scores `thermal` on HIT-UAV's validation split, and times it and YOLOv8n on those frames

The peers run by their own script's functions. Speed is from decoded frame to boxes, down to a score of 0.01,
and each figure is the best of a few passes that take turns.
"""

from __future__ import annotations

import functools
import itertools
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from common import parser

import lowhawk
from lowhawk.media.pictures import read_picture
from lowhawk.media.sources import frames

VIDEOS = {"pets09": ("video.avi", 400), "mot16_09": ("video.mp4", 262)}
FLOOR = 0.01


def distill(shared: Path, name: str, out: Path) -> dict[str, object]:
    file, count = VIDEOS[name]
    with tempfile.TemporaryDirectory() as scratch:
        with av.open(str(shared / "data" / name / file)) as source, av.open(f"{scratch}/first.mkv", "w") as copy:
            track = source.streams.video[0]
            stream = copy.add_stream("h264", track.average_rate, {"qp": "0", "preset": "ultrafast"})
            stream.width, stream.height = track.width, track.height
            for frame in itertools.islice(source.decode(track), count):
                copy.mux(stream.encode(frame))
            copy.mux(stream.encode())
        command = [sys.executable, "-m", "lowhawk", "distill", f"{scratch}/first.mkv", "--out", out, "--json"]
        started = time.perf_counter()
        summary = subprocess.check_output(command, env=os.environ | {"LOWHAWK_CACHE": f"{scratch}/cache"})
        return json.loads(summary) | {"whole_minutes": (time.perf_counter() - started) / 60}


def speeds(detectors: dict[str, lowhawk.Detector], peers: dict, pictures: list[np.ndarray], rounds: int) -> dict:
    peer = peers["yolo"]("yolov8n_int8.tflite", 320, peers["people_after_nms"])
    as_bgr, best = [own[..., ::-1].copy() for own in pictures], dict.fromkeys(["yolov8n", *detectors], 0.0)
    for _ in range(rounds):
        best["yolov8n"] = max(best["yolov8n"], peers["timed"](peer, as_bgr, 1)[0])
        for name, detector in detectors.items():
            list(detector.stream(pictures[:40]))
            started = time.perf_counter()
            list(detector.stream(pictures))
            best[name] = max(best[name], len(pictures) / (time.perf_counter() - started))
    return {"fps": best, "times_yolov8n": {name: best[name] / best["yolov8n"] for name in detectors}}


def compare(shared: Path, name: str, student: Path, peers: dict, rounds: int) -> dict[str, object]:
    file, count = VIDEOS[name]
    pictures = [frame.load() for frame in frames(shared / "data" / name / file)]
    # Rows flagged 0 are dropped, as in the peers' published figures. `evaluate` lets look-alikes excuse a box.
    rows = np.loadtxt(shared / "data" / name / "gt.txt", delimiter=",")
    rows = rows[(rows[:, 6] > 0) & (rows[:, 0] > count)]
    truth = lowhawk.Objects.of(xywh=rows[:, 2:6] - (1, 1, 0, 0), pictures=rows[:, 0] - count - 1)
    open_detector = functools.partial(lowhawk.Detector, min_score=FLOOR, classes=["person"])
    detectors = {
        "student": open_detector(student),
        "yolov8n_in_lowhawk": open_detector(shared / "peers/yolov8n_int8.tflite"),
    }
    found = {key: [own.boxes for own in detector.stream(pictures[count:])] for key, detector in detectors.items()}
    for peer, side, parse in (("yolov8n", 320, "people_after_nms"), ("yolo26n", 640, "people_end_to_end")):
        run = peers["yolo"](f"{peer}_int8.tflite", side, peers[parse])
        tables = peers["timed"](run, [own[..., ::-1].copy() for own in pictures[count:]], 1)[1]
        found[peer] = [lowhawk.Boxes(table[:, :4], table[:, 4]) for table in tables]
    ap50 = {key: lowhawk.average_precision(truth, own).ap50 for key, own in found.items()}
    return {"ap50": ap50, **speeds(detectors, peers, pictures, rounds)}


def thermal(shared: Path, peers: dict, rounds: int) -> dict[str, object]:
    data = shared / "data" / "hit_uav"
    run = lowhawk.bench("thermal", data, split="val", ignore_classes=["OtherVehicle"], repeats=1)
    names = (data / "ImageSets/Main/val.txt").read_text().split()
    pictures = [read_picture(data / "JPEGImages" / f"{name}.jpg") for name in names]
    accuracy = {key: getattr(run, key) for key in ("frames", "trained_frames", "class_ap50", "ap50", "ap")}
    return accuracy | speeds({"thermal": lowhawk.Detector("thermal", min_score=FLOOR)}, peers, pictures, rounds)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("job", choices=("distill", "compare"))
    options.add_argument("name", choices=(*VIDEOS, "thermal"))
    options.add_argument("out", type=Path, nargs="?", default="build/student.onnx")
    options.add_argument("--rounds", type=int, default=2)
    args = options.parse_args()
    peers = runpy.run_path(str(args.shared / "tools/run_peers.py"))
    if args.name == "thermal":
        figures = thermal(args.shared, peers, args.rounds)
    elif args.job == "distill":
        figures = distill(args.shared, args.name, args.out)
    else:
        figures = compare(args.shared, args.name, args.out, peers, args.rounds)
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
