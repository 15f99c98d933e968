"""Time `Detector(device="cuda")` from JPEG file to box, beside SkyNet and UltraNet, with NVML's energy.

Each peer runs in two ways, both in FP16 with nvJPEG. "plain" is the usual loop: read a batch, decode it, run it.
"overlapped" puts it in lowhawk's own pipeline, with its reading, threads and CUDA graphs. All take turns for a few
rounds over copies of the contest frames, and each figure is the median. IoU is on the held-out frames.
"""

from __future__ import annotations

import json
import os
import statistics
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from common import copies, is_held_out, parser, split_dac
from gpu_peers import PEERS, Peer
from torchvision.io import ImageReadMode, decode_jpeg, read_file

import lowhawk
from lowhawk.boxes import paired_iou
from lowhawk.data.dataset import read_dataset
from lowhawk.gpu.replay import Replayed

Run = Callable[[Path], Sequence[np.ndarray]]
"""From a folder to a box for each picture, in the order of their numbers."""


def streamed(detector: lowhawk.Detector) -> Run:
    return lambda folder: [result.boxes.xyxy[0] for result in detector.stream(folder)]


def overlapped(peer: Peer) -> Run:
    detector, graph, turn = lowhawk.Detector("aerial", device="cuda"), Replayed(peer), threading.Lock()
    frames = torch.zeros((detector.batches.size, 3, 360, 640), dtype=torch.uint8, device="cuda")

    def find(pictures: Sequence[torch.Tensor], _: float) -> list[lowhawk.Boxes]:
        with turn:
            torch.stack(pictures, out=frames[: len(pictures)])
            found = graph(frames)[: len(pictures)].cpu().numpy()
        return [lowhawk.Boxes(box) for box in found[:, None]]

    detector.batches.find = find
    return streamed(detector)


def plain(peer: Peer, batch: int = 256) -> Run:
    def run(folder: Path) -> list[np.ndarray]:
        names, found = (
            sorted((own for own in os.listdir(folder) if own.endswith(".jpg")), key=lambda own: int(own[:-4])),
            [],
        )
        for start in range(0, len(names), batch):
            files = [read_file(f"{folder}/{name}") for name in names[start : start + batch]]
            found += list(peer(torch.stack(decode_jpeg(files, ImageReadMode.RGB, "cuda"))).cpu().numpy())
        return found

    return run


def compare(shared: Path, scratch: Path, count: int, rounds: int) -> dict[str, object]:
    test = split_dac(shared, is_held_out, scratch)[1]
    many = copies(sorted((shared / "data" / "dac").glob("*.jpg")), count, scratch / "many")
    truth = np.array([next(iter(clip.frames.values())).corners[0] for clip in read_dataset(test)])
    runs = {"lowhawk": streamed(detector := lowhawk.Detector("aerial", device="cuda"))}
    for name, build in PEERS.items():
        peer = build(shared / "peers", torch.device("cuda"))
        runs |= {f"{name} plain": plain(peer), f"{name} overlapped": overlapped(peer)}
    ious = {name: float(paired_iou(np.array([run(test), run(test)][1]), truth).mean()) for name, run in runs.items()}
    costs: dict[str, list[tuple[float, float]]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            with lowhawk.EnergyMeter(f"nvml:{detector.gpu}") as meter:
                frames = len(run(many))
            costs[name].append((frames / meter.seconds, 1000 * meter.joules / frames))
    figures = {
        name: {
            "fps": statistics.median(fps),
            "fps_range": (min(fps), max(fps)),
            "mj": statistics.median(mj),
            "iou": ious[name],
        }
        for name, (fps, mj) in ((name, zip(*own, strict=True)) for name, own in costs.items())
    }
    on_cpu = float(paired_iou(np.array(streamed(lowhawk.Detector("aerial"))(test)), truth).mean())
    return {"run_by": detector.backend, "torch": torch.__version__, "frames": count, "cpu_iou": on_cpu, **figures}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--frames", type=int, default=50_000)
    options.add_argument("--rounds", type=int, default=3)
    args = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(compare(args.shared, Path(scratch), args.frames, args.rounds), indent=1))


if __name__ == "__main__":
    main()
