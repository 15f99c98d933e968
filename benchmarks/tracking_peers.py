"""The peers' side of watching.py. It runs in a Python that has `trackers` and `supervision`, whose OpenCV is another.

track DETECTIONS FPS FOLDER   writes the tracks of each tracker in `trackers`, with its defaults
time DETECTIONS FPS SCENE     prints the FPS of ByteTrack with supervision's line and zone tools
"""

from __future__ import annotations

import sys
import time
from pathlib import Path

import numpy as np
import supervision as sv
import tomllib
import trackers


def read_frames(path: str) -> list[sv.Detections]:
    table = np.loadtxt(path, delimiter=",")
    table[:, 4:6] += table[:, 2:4]
    parts = np.split(table, table[:, 0].searchsorted(np.arange(2, table[-1, 0] + 1)))
    return [sv.Detections(own[:, 2:6], confidence=own[:, 6], class_id=np.zeros(len(own), int)) for own in parts]


def track(path: str, fps: str, folder: str) -> None:
    for name in (name for name in dir(trackers) if name.endswith("Tracker")):
        tracker, rows = getattr(trackers, name)(frame_rate=float(fps)), []
        for frame, boxes in enumerate(read_frames(path), 1):
            found = tracker.update(boxes)
            for (x1, y1, x2, y2), own in zip(found.xyxy, found.tracker_id, strict=True):
                rows += [f"{frame},{own},{x1},{y1},{x2 - x1},{y2 - y1},1\n"] * int(own >= 0)
        Path(folder, f"{name}.txt").write_text("".join(rows))


def speed(path: str, fps: str, scene_path: str) -> None:
    scene, frames = tomllib.loads(Path(scene_path).read_text()), read_frames(path)
    feet = [sv.Position.BOTTOM_CENTER]
    tools = [sv.LineZone(*(sv.Point(*end) for end in own["points"]), feet) for own in scene["lines"].values()]
    tools += [sv.PolygonZone(np.array(own["polygon"])) for own in scene["zones"].values()]
    tracker, started = trackers.ByteTrackTracker(frame_rate=float(fps)), time.perf_counter()
    for boxes in frames:
        found = tracker.update(boxes)
        found = found[found.tracker_id >= 0]
        for tool in tools:
            tool.trigger(found)
    print(len(frames) / (time.perf_counter() - started))


if __name__ == "__main__":
    {"track": track, "time": speed}[sys.argv[1]](*sys.argv[2:])
