"""How fast `watch` is.

peers     tracking and analytics beside ByteTrack with supervision's tools, on simulated crowds of 10 and 200
memory    the command's peak memory on 100,000 simulated frames, and on a million
streams   eight live 640x360 H.264 streams at 15 FPS from mediamtx on loopback, with --model
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import av
import numpy as np
from common import parser, peer_python, tracking_peers

import lowhawk

FPS, STREAMS, PORT, SECONDS = 15, 8, 18554, 45


def write_crowd(path: Path, people: int, frames: int) -> Path:
    """Walkers who each circle a place of their own. Boxes jitter, and a tenth are missed."""
    rng, height = np.random.default_rng(0), min(80, 450 / people**0.5)
    centres, radii = rng.uniform((150, 200), (620, 480), (people, 2)) @ (1, 1j), rng.uniform(40, 150, people)
    turns, phases = rng.choice((-0.8, 0.8), people) * height / radii / FPS, rng.uniform(0, 7, people)
    with open(path, "w") as file:
        for start in range(0, frames, 1000):
            numbers = np.arange(start, min(start + 1000, frames)).repeat(people).reshape(-1, people)
            feet = (centres + radii * np.exp(1j * (phases + turns * numbers))).ravel()
            boxes = np.column_stack(
                (feet.real - 0.2 * height, feet.imag - height, np.tile((0.4 * height, height), (len(feet), 1)))
            )
            boxes += rng.normal(0, 0.015 * height, boxes.shape)
            table = np.column_stack((numbers.ravel() + 1, -np.ones(len(feet)), boxes, rng.uniform(0.7, 1, len(feet))))
            np.savetxt(file, table[rng.random(len(table)) > 0.1], "%d,%d,%.1f,%.1f,%.1f,%.1f,%.2f")
    return path


def peers(args: argparse.Namespace, scratch: Path) -> dict[str, object]:
    """lowhawk's time includes reading the file and storing the events, and the peer's includes neither."""
    scene, figures = args.shared / "data/pets09/scene.toml", {}
    for people, frames in ((10, 5000), (200, 600)):
        boxes, ours, theirs = write_crowd(scratch / "crowd.txt", people, frames), 0.0, 0.0
        for _ in range(3):
            theirs = max(
                theirs, float(subprocess.check_output([*tracking_peers(args), "time", boxes, str(FPS), scene]))
            )
            ours = max(ours, frames / lowhawk.watch(scene=scene, detections=boxes, fps=FPS).seconds)
        figures[people] = {"lowhawk": ours, "peer": theirs, "ratio": ours / theirs}
    return figures


def _command(*arguments: object) -> tuple[dict, dict[str, float]]:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "lowhawk", "watch", *map(str, arguments), "--json"], stdout=-1)
    summary, usage = json.load(process.stdout), os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - started
    return summary, {
        "seconds": seconds,
        "peak_mb": usage.ru_maxrss / 1000,
        "cores": (usage.ru_utime + usage.ru_stime) / seconds,
    }


def memory(args: argparse.Namespace, scratch: Path) -> dict[str, object]:
    figures = {}
    for frames in (100_000, 1_000_000):
        boxes = write_crowd(scratch / "crowd.txt", 5, frames)
        summary, costs = _command(
            "--scene", args.shared / "data/pets09/scene.toml", "--detections", boxes, "--fps", FPS
        )
        figures[frames] = costs | {"visits": sum(len(own["visits"]) for own in summary["zones"].values())}
    return figures


def _publish(film: Path, url: str, ended: threading.Event) -> None:
    with av.open(str(film)) as source, av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as out:
        stream, began = out.add_stream_from_template(source.streams.video[0]), time.monotonic()
        for count, packet in enumerate(source.demux()):
            if ended.wait(began + count / FPS - time.monotonic()) or not packet.size:
                return
            packet.stream = stream
            out.mux(packet)


def streams(args: argparse.Namespace, scratch: Path) -> dict[str, object]:
    """The server and the publishers share the machine's cores with lowhawk."""
    with av.open(str(args.shared / "data/pets09/video.avi")) as source, av.open(str(scratch / "a.mp4"), "w") as film:
        stream = film.add_stream("h264", FPS, {"g": str(FPS), "bf": "0", "preset": "veryfast"}, width=640, height=360)
        for frame in itertools.islice(source.decode(), FPS * (SECONDS + 8)):
            film.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"))))
        film.mux(stream.encode())
    unused = "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt"))
    (scratch / "s.yml").write_text(
        f"rtspAddress: 127.0.0.1:{PORT}\nrtspTransports: [tcp]\n{unused}paths: {{all_others: }}"
    )
    shapes, urls = (
        (args.shared / "data/pets09/scene.toml").read_text(),
        [f"rtsp://127.0.0.1:{PORT}/{at}" for at in range(STREAMS)],
    )
    (scratch / "scene.toml").write_text(
        "".join(
            f'[cameras.c{at}]\nsource = "{url}"\nsize = [768, 576]\n'
            + f"\n{shapes}".replace("\n[", f"\n[cameras.c{at}.")
            for at, url in enumerate(urls)
        )
    )
    ended = threading.Event()
    threads = [threading.Thread(target=_publish, args=(scratch / "a.mp4", url, ended)) for url in urls]
    with subprocess.Popen(["mediamtx", "s.yml"], cwd=scratch, stdout=subprocess.DEVNULL) as server:
        try:
            time.sleep(1)
            for thread in threads:
                thread.start()
            summary, costs = _command("--scene", scratch / "scene.toml", "--model", args.model, "--seconds", SECONDS)
        finally:
            ended.set()
            for thread in threads:
                thread.join()
            server.kill()
    cameras = summary["cameras"].values()
    slowest = min(own["frames"] / own["watched_seconds"] for own in cameras)
    return costs | {
        "frames": summary["frames"],
        "dropped": sum(own["dropped"] for own in cameras),
        "least_fps": slowest,
    }


def main() -> None:
    jobs = {job.__name__: job for job in (peers, memory, streams)}
    options = peer_python(parser(__doc__))
    options.add_argument("job", choices=jobs)
    options.add_argument("--model", default="build/student.onnx")
    args = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(jobs[args.job](args, Path(scratch)), indent=1))


if __name__ == "__main__":
    main()
