"""What the options for video gain and cost.

lock OUT      IoU with and without the lock, by a model (trained if OUT is missing) that saw no uav123 video
gate          the frames, CPU time and AP50 that the motion gate saves and costs, with YOLOv8n
tiles         AP50 of `thermal` on 3x3 mosaics of HIT-UAV's validation frames, with and without tiles
memory        the peak memory of `detect` and `distill` on some footage, and on ten times as much
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import parser

import lowhawk
from lowhawk.boxes import paired_iou
from lowhawk.data.dataset import Selection, read_dataset
from lowhawk.media.pictures import read_picture

TUNING_VIDEOS = ("boat5", "car14", "person9", "wakeboard4")
LOCK_STEPS = 3500


def lock(shared: Path, model: Path) -> dict[str, object]:
    if not model.exists():
        lowhawk.train(shared / "data/dac", model, steps=LOCK_STEPS, validation=0.03)
    detector, figures = lowhawk.Detector(model), {}
    clips = [clip for clip in read_dataset(shared / "data/uav123") if clip.file.path.stem not in TUNING_VIDEOS]
    for is_locked in (False, True):
        ious, absent, started = {}, [], time.process_time()
        for clip in clips:
            targets, results = clip.targets(), list(detector.stream([clip.file], lock=is_locked))
            absent += [not own.boxes for own in results if own.frame not in targets]
            ious[clip.file.name] = [
                paired_iou(own.boxes.xyxy, targets[own.frame]).sum() for own in results if own.frame in targets
            ]
        figures["locked" if is_locked else "plain"] = {
            "iou": np.mean(np.concatenate(list(ious.values()))),
            "by_video": {name: np.mean(own) for name, own in ious.items()},
            "frames_with_target": sum(map(len, ious.values())),
            "frames_without": len(absent),
            "share_of_those_with_no_box": np.mean(absent),
            "cpu_seconds": time.process_time() - started,
        }
    return figures


def gate(shared: Path, _: Path) -> dict[str, object]:
    """The falls have no labels, so their truth is the same model's boxes at its threshold, without the gate."""
    detector = lowhawk.Detector(shared / "peers/yolov8n_int8.tflite", classes=["person"], min_score=0.01)
    figures = {}
    for name in ("falls", "pets09"):
        runs = []
        for is_gated in (False, True):
            started = time.process_time()
            runs.append(
                (list(detector.stream(shared / "data" / name, motion_gate=is_gated)), time.process_time() - started)
            )
        (plain, before), (gated, after) = runs
        truth = [own.boxes[own.boxes.scores >= detector.usual_score] for own in plain]
        if name == "pets09":
            (clip,) = read_dataset(shared / "data/pets09/video.avi")
            truth = [lowhawk.Boxes(clip.frames[own.frame].corners) for own in plain]
        figures[name] = {
            "frames": len(plain),
            "passed_over": np.mean([own.is_reused for own in gated]),
            "cpu_saved": 1 - after / before,
            "ap50": [lowhawk.average_precision(truth, [own.boxes for own in run]).ap50 for run in (plain, gated)],
        }
    return figures


def tiles(shared: Path, _: Path) -> dict[str, object]:
    clips = read_dataset(shared / "data/hit_uav", selection=Selection(classes=["person"], split="val"))
    mosaics, truth = [], []
    for start in range(0, len(clips) - 8, 9):
        own = clips[start : start + 9]
        rows = np.reshape([read_picture(clip.file.path) for clip in own], (3, 3, 512, 640, 3))
        mosaics.append(np.hstack(np.hstack(rows)))
        shifted = [
            lowhawk.Boxes(clip.frames[None].corners).xyxy + (at % 3 * 640, at // 3 * 512) * 2
            for at, clip in enumerate(own)
        ]
        truth.append(lowhawk.Boxes(np.concatenate(shifted)))
    figures = {}
    for tile in (None, "auto"):
        detector, started = (
            lowhawk.Detector("thermal", classes=["person"], min_score=0.01, tile=tile),
            time.perf_counter(),
        )
        found = [result.boxes for result in detector.stream(mosaics)]
        fps = len(found) / (time.perf_counter() - started)
        figures[str(tile)] = {"ap50": lowhawk.average_precision(truth, found, max_detections=2000).ap50, "fps": fps}
    return figures


def memory(shared: Path, _: Path) -> dict[str, object]:
    """The teacher is a small one, behind whose memory no growth could hide."""
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        for copies in (1, 10):
            (folder := Path(scratch, str(copies))).mkdir()
            for number in range(copies):
                (folder / f"{number}.avi").symlink_to((shared / "data/pets09/video.avi").resolve())
            teacher = "--teacher", shared / "peers/FastestDet.onnx", "--sure", "0.7", "--frames", "100", "--steps", "5"
            for job, *options in (("detect", "--model", "thermal"), ("distill", *teacher, "--out", "student.onnx")):
                command = [sys.executable, "-m", "lowhawk", job, folder, *options]
                process = subprocess.Popen(command, cwd=scratch, stdout=subprocess.DEVNULL)
                _pid, status, usage = os.wait4(process.pid, 0)
                assert status == 0
                figures[f"{job}, {795 * copies} frames, MB"] = usage.ru_maxrss // 1000
    return figures


def main() -> None:
    jobs = {job.__name__: job for job in (lock, gate, tiles, memory)}
    options = parser(__doc__)
    options.add_argument("job", choices=jobs)
    options.add_argument("out", type=Path, nargs="?", default="build/dac-only.onnx")
    args = options.parse_args()
    print(json.dumps(jobs[args.job](args.shared, args.out), indent=1))


if __name__ == "__main__":
    main()
