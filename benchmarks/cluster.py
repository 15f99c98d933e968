"""Time `lowhawk detect` with and without Ray, as whole commands, on copies of the contest frames.

It starts itself again in a network namespace that has only loopback, which needs bubblewrap. The runs take turns for
a few rounds, and each figure is the median. "local" includes starting and stopping Ray, and "running" doesn't.
"""

from __future__ import annotations

import filecmp
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import copies, parser

_HEAD = "127.0.0.1:6379"
_DRIVER = """
import atexit, resource, sys
from lowhawk.cli import main
own = lambda: resource.getrusage(resource.RUSAGE_SELF)
atexit.register(lambda: print(own().ru_maxrss / 1e3, own().ru_utime + own().ru_stime, file=sys.stderr))
main()
"""


def timed(folder: Path, out: Path, cluster: str | None) -> dict[str, float]:
    options = ["detect", folder, "--model", "aerial", "--out", out, *(["--cluster", cluster] if cluster else [])]
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _DRIVER, *options], capture_output=True, text=True, check=True)
    seconds, (memory, cpu) = time.perf_counter() - started, map(float, done.stderr.splitlines()[-1].split())
    return {"seconds": seconds, "driver_mb": memory, "driver_cpu_seconds": cpu}


def on_a_running_ray(folder: Path, out: Path) -> dict[str, float]:
    ray = Path(sys.executable).with_name("ray")
    start = [
        ray,
        "start",
        "--head",
        "--include-dashboard=false",
        "--disable-usage-stats",
        "--object-store-memory=200000000",
    ]
    subprocess.run(start, capture_output=True, check=True)
    try:
        time.sleep(3)
        return timed(folder, out, _HEAD)
    finally:
        subprocess.run([ray, "stop", "--force"], capture_output=True, check=True)


def compare(folder: Path, frames: int, rounds: int) -> dict[str, object]:
    outs = {name: folder.with_name(f"{name}.json") for name in ("plain", "local", "running")}
    turns = [
        {
            "plain": timed(folder, outs["plain"], None),
            "local": timed(folder, outs["local"], "local"),
            "running": on_a_running_ray(folder, outs["running"]),
        }
        for _ in range(rounds)
    ]
    return {
        name: {
            "fps": frames / statistics.median(turn[name]["seconds"] for turn in turns),
            "share_of_plain": [round(turn["plain"]["seconds"] / turn[name]["seconds"], 3) for turn in turns],
            **{key: statistics.median(turn[name][key] for turn in turns) for key in turns[0][name]},
            "is_equal": filecmp.cmp(out, outs["plain"], shallow=False),
            "out_bytes": out.stat().st_size,
        }
        for name, out in outs.items()
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--frames", type=int, nargs="+", default=[5_000, 50_000])
    options.add_argument("--rounds", type=int, default=3)
    args = options.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"] or os.getppid() != 1:
        apart = "--dev-bind / / --unshare-net --unshare-pid --proc /proc --die-with-parent".split()
        os.execvp("bwrap", ["bwrap", *apart, sys.executable, *sys.argv])
    pictures, figures = sorted((args.shared / "data" / "dac").glob("*.jpg")), {}
    for frames in args.frames:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
            os.environ.update(
                HOME=scratch,
                RAY_AUTH_MODE="token",
                RAY_AUTH_TOKEN=os.urandom(32).hex(),
                RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
                RAY_USAGE_STATS_ENABLED="0",
                RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
            )
            timed(copies(pictures, 10, Path(scratch, "few")), Path(scratch, "few.json"), None)  # It picks a back end.
            figures[frames] = compare(copies(pictures, frames, Path(scratch, "many")), frames, args.rounds)
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
