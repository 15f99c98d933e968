"""WILDTRACK's boxes as detections of seven cameras, with a scene that puts them on one plane."""

from __future__ import annotations

import json
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

CAMERAS = ("CVLab1", "CVLab2", "CVLab3", "CVLab4", "IDIAP1", "IDIAP2", "IDIAP3")
DROPPED, JITTER = 0.15, 0.05


def true_boxes(folder: Path, instants: slice) -> np.ndarray:
    """Rows of camera, frame from 1, person, corners, and the place on the ground in metres."""
    rows = []
    for frame, file in enumerate(sorted((folder / "annotations").glob("*.json"))[instants], 1):
        for person in json.loads(file.read_text()):
            place = -3 + 0.025 * (person["positionID"] % 480), -9 + 0.025 * (person["positionID"] // 480)
            for view in person["views"]:
                if view["xmax"] > view["xmin"]:
                    corners = (view[key] for key in ("xmin", "ymin", "xmax", "ymax"))
                    rows.append((view["viewNum"], frame, person["personID"], *corners, *place))
    return np.array(rows)


def write_scene(folder: Path, truth: np.ndarray, seed: int, out: Path) -> Path:
    """Each corner moves by a normal draw whose deviation is `JITTER` of the box's side."""
    rng, tables = np.random.default_rng(seed), []
    for number, name in enumerate(CAMERAS):
        own = truth[truth[:, 0] == number]
        kept = own[rng.random(len(own)) >= DROPPED]
        corners = kept[:, 3:7] + rng.normal(0, JITTER, (len(kept), 4)) * np.tile(kept[:, 5:7] - kept[:, 3:5], 2)
        ones = np.ones(len(kept))
        table = np.column_stack((kept[:, 1], -ones, corners[:, :2] + 1, corners[:, 2:] - corners[:, :2], ones))
        np.savetxt(out / f"{name}.txt", table[np.lexsort((rng.random(len(table)), table[:, 0]))], "%.6g", ",")
        centre = np.median(own[:, 7:], 0)
        metres = centre + np.array(((-1, -1), (1, -1), (1, 1), (-1, 1)))
        ground = (
            f'ground = {{ plane = "square", pixels = {_project(folder, name, metres)}, metres = {metres.tolist()} }}'
        )
        tables.append(f'[cameras.{name}]\ndetections = "{name}.txt"\nfps = 2\n{ground}\n')
    (out / "scene.toml").write_text("\n".join(tables))
    return out / "scene.toml"


def _project(folder: Path, name: str, metres: np.ndarray) -> list[list[float]]:
    def values(kind: str, tag: str) -> np.ndarray:
        return np.array(ElementTree.parse(folder / kind / f"{kind[:4]}_{name}.xml").findtext(tag).split(), float)

    pose = values("extrinsic", "rvec"), values("extrinsic", "tvec")
    lens = values("intrinsic", "camera_matrix/data").reshape(3, 3)
    return cv2.projectPoints(np.column_stack((100 * metres, np.zeros(4))), *pose, lens, None)[0][:, 0].round(3).tolist()
