"""Time lowhawk's public API with default settings, beside the contest's winners, in one run.

The peers are timed by their own script, which takes the best of five passes after a warm-up, and so
does this. The two take turns for a few rounds, and each figure is the best of any round.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import is_held_out, parser, split_dac

import lowhawk
from lowhawk.media.pictures import read_picture
from lowhawk.media.sources import Source

PEERS = ("ultranet", "skynet")


def best_fps(detector: lowhawk.Detector, source: Source) -> float:
    rates = []
    for _ in range(6):
        started = time.perf_counter()
        count = sum(1 for _ in detector.stream(source))
        rates.append(count / (time.perf_counter() - started))
    return max(rates[1:])


def compare(model: str, folder: Path, shared: Path, rounds: int) -> dict[str, object]:
    detector = lowhawk.Detector(model)
    sources = {"files_fps": folder, "frames_fps": [read_picture(path) for path in sorted(folder.glob("*.jpg"))]}
    best = {name: dict.fromkeys(sources, 0.0) for name in ("lowhawk", *PEERS)}
    for _ in range(rounds):
        figures = json.loads(subprocess.check_output([sys.executable, shared / "tools/run_peers.py", "drone", folder]))
        figures["lowhawk"] = {key: best_fps(detector, source) for key, source in sources.items()}
        best = {name: {key: max(old[key], figures[name][key]) for key in sources} for name, old in best.items()}
    ratios = {f"times_{peer}": {key: best["lowhawk"][key] / best[peer][key] for key in sources} for peer in PEERS}
    run = lowhawk.bench(model, folder)
    ious = {"lowhawk": run.iou, **{peer: figures[peer]["iou"] for peer in PEERS}}
    context = {"frames": run.frames, "trained_frames": run.trained_frames, "backend": run.backend}
    return context | best | ratios | {"iou": ious, "latency_ms": [run.latency_p50_ms, run.latency_p99_ms]}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--model", default="aerial")
    options.add_argument("--rounds", type=int, default=2)
    options.add_argument("--frames", type=Path, help="a folder of JPEG and XML pairs; default: the held-out frames")
    args = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.frames or split_dac(args.shared, is_held_out, Path(scratch))[1]
        print(json.dumps(compare(args.model, folder, args.shared, args.rounds), indent=1))


if __name__ == "__main__":
    main()
