"""A drawn drone flight with exact labels, for the demo and for tests."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from lowhawk.boxes import Corners
from lowhawk.data.formats.voc import write_voc
from lowhawk.data.labels import Picture, Shape, from_shapes
from lowhawk.files import write_bytes
from lowhawk.media.draw import save_jpeg
from lowhawk.media.pictures import Pixels

Colour = tuple[int, int, int]

WIDTH, HEIGHT = 640, 360
_LAND = (2400, 1400)
_RED: Colour = (215, 40, 35)
_OTHER_JACKETS: tuple[Colour, ...] = ((40, 80, 190), (235, 235, 230), (40, 40, 45), (225, 200, 60), (50, 150, 160))


def draw_flight(folder: Path, frames: int, seed: int) -> None:
    """Write JPEG and XML pairs of a drone that follows a walker in a red jacket, among other walkers.

    Each seed has its own land and path.
    """
    rng = np.random.default_rng(seed)
    land = _draw_land(rng)
    phases = rng.uniform(0, 2 * np.pi, 5)
    labelled = []
    for index in range(frames):
        east, south, climb, sway, bob = np.sin(phases + index * np.array([0.031, 0.047, 0.11, 0.23, 0.17]))
        zoom = 1.3 ** float(climb)
        centre = np.array(_LAND) * (0.5 + 0.3 * np.array([east, south]))
        camera = np.c_[np.eye(2) * zoom, (WIDTH / 2, HEIGHT / 2) - centre * zoom]
        frame = np.asarray(cv2.warpAffine(land, camera, (WIDTH, HEIGHT)), np.uint8)
        for x, y in rng.uniform((20, 50), (WIDTH - 20, HEIGHT - 5), (4, 2)):
            _draw_walker(frame, x, y, 40 * zoom, _OTHER_JACKETS[rng.integers(len(_OTHER_JACKETS))], rng)
        box = _draw_walker(frame, WIDTH * (0.5 + 0.36 * sway), HEIGHT * (0.56 + 0.3 * bob), 40 * zoom, _RED, rng)
        save_jpeg(folder / f"{index}.jpg", frame)
        labelled.append((Picture(f"{index}.jpg", folder, size=(WIDTH, HEIGHT)), [Shape("", "walker", box)]))
    for name, content in write_voc(from_shapes(folder, "voc", labelled)).items():
        write_bytes(folder / name, content, durable=False)


def _draw_land(rng: Generator) -> Pixels:
    def noise(cell: int) -> np.ndarray:
        coarse = rng.standard_normal((_LAND[1] // cell, _LAND[0] // cell), np.float32)
        return cv2.resize(coarse, _LAND, interpolation=cv2.INTER_CUBIC)[..., None]

    grass, straw = np.array([[85, 125, 60], [160, 150, 95]], np.float32)
    dryness = (0.4 + 0.3 * noise(200) + 0.08 * noise(25)).clip(0, 1)
    land: Pixels = (grass + dryness * (straw - grass) + 5 * noise(3)).clip(0, 255).astype(np.uint8)
    for _ in range(9):
        path = rng.uniform(0, _LAND) + rng.normal(rng.normal(0, 130, 2), 40, (12, 2)).cumsum(0)
        cv2.polylines(land, [path.astype(np.int32)], False, (150, 146, 140), int(rng.integers(14, 44)), cv2.LINE_AA)
    for x, y, radius in rng.integers((0, 0, 8), (*_LAND, 28), (170, 3)).tolist():
        cv2.circle(land, (x + radius // 2, y + radius // 3), radius, (45, 62, 42), cv2.FILLED, cv2.LINE_AA)
        for dx, dy, light in rng.normal(0, (radius / 3, radius / 3, 12), (7, 3)).astype(int).tolist():
            cv2.circle(land, (x + dx, y + dy), radius // 2, (50 + light, 100 + light, 48), cv2.FILLED, cv2.LINE_AA)
    return land


def _draw_walker(frame: Pixels, x: float, y: float, height: float, jacket: Colour, rng: Generator) -> Corners:
    """Draw a figure whose feet are at (x, y), and return its box."""
    step, swing = rng.uniform(0.04, 0.18), rng.uniform(0.14, 0.24)
    trousers, skin = (45, 50, 75), (225, 180, 145)
    strokes = [  # From, to and thickness, in heights from the feet.
        *(((0, -0.45), (side * step, -0.05), 0.11, trousers) for side in (-1, 1)),
        *(((side * 0.08, -0.74), (side * swing, -0.46), 0.08, jacket) for side in (-1, 1)),
        ((0, -0.7), (0, -0.5), 0.22, jacket),
        ((0, -0.92), (0, -0.9), 0.16, skin),
    ]
    mask = np.zeros(frame.shape[:2], np.uint8)
    for start, end, thickness, colour in strokes:
        a, b = ((round(x + dx * height), round(y + dy * height)) for dx, dy in (start, end))
        cv2.line(frame, a, b, colour, max(1, round(thickness * height)), cv2.LINE_AA)
        cv2.line(mask, a, b, (1,), max(1, round(thickness * height)))
    left, top, width, tall = cv2.boundingRect(mask)
    return left, top, left + width, top + tall
