"""Time `lowhawk detect` as a whole command, with its peak memory, from one picture to 50,000. Linux only."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import parser

# In a process of its own, because Linux starts a child's peak memory at its parent's size.
ENLARGE = """
import sys; from PIL import Image
folder, suffix, height, *paths = sys.argv[1:]
for index, path in enumerate(paths):
    Image.open(path).resize((int(height) * 16 // 9, int(height))).save(f"{folder}/{index}{suffix}", quality=90)
"""


def detect(source: Path, scratch: Path, *options: object) -> dict[str, float]:
    command = [sys.executable, "-m", "lowhawk", "detect", source, "--model", "aerial", "--json", *map(str, options)]
    environment = os.environ | {"LOWHAWK_CACHE": str(scratch / "cache")}
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=scratch, env=environment, stdout=subprocess.PIPE) as process:
        summary = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return {
        "frames": summary["frames"],
        "command_seconds": round(time.perf_counter() - started, 2),
        "fps": round(summary["frames"] / summary["seconds"]),
        "peak_memory_mb": round(usage.ru_maxrss * 1024 / 1e6),
    }


def repeated(pictures: list[Path], count: int, folder: Path) -> Path:
    folder.mkdir()
    for index in range(count):
        picture = pictures[index % len(pictures)]
        (folder / f"{index}{picture.suffix}").symlink_to(picture)
    return folder


def enlarged(pictures: list[Path], suffix: str, height: int, scratch: Path) -> Path:
    (folder := scratch / f"{height}{suffix}").mkdir()
    subprocess.run([sys.executable, "-c", ENLARGE, folder, suffix, str(height), *pictures[:20]], check=True)
    return repeated(sorted(folder.iterdir()), 200, scratch / f"{folder.name}-repeated")


def main() -> None:
    data = parser(__doc__).parse_args().shared.resolve() / "data"
    pictures = sorted((data / "dac").glob("*.jpg"))
    scratch = Path(tempfile.mkdtemp())
    try:
        report = {
            "one picture, first run on the machine": detect(pictures[0], scratch),
            "one picture": detect(pictures[0], scratch),
            "50,000 pictures": detect(repeated(pictures, 50_000, scratch / "many"), scratch),
            "with --draw": detect(data / "dac", scratch, "--draw", "drawn"),
            "on ONNX Runtime": detect(data / "dac", scratch, "--backend", "onnxruntime"),
            "H.264 videos": detect(data / "uav123", scratch, "--no-lock"),
            "1080p JPEG": detect(enlarged(pictures, ".jpg", 1080, scratch), scratch),
            "4K JPEG": detect(enlarged(pictures, ".jpg", 2160, scratch), scratch),
            "PNG": detect(enlarged(pictures, ".png", 360, scratch), scratch),
        }
    finally:
        shutil.rmtree(scratch)
    for name, figures in report.items():
        print(f"{name:40}{json.dumps(figures)}")


if __name__ == "__main__":
    main()
