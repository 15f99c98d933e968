"""Each frame's IoU, and the interval of their mean."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import lowhawk
from lowhawk.boxes import paired_iou
from lowhawk.data.dataset import read_dataset


def ious(detector: lowhawk.Detector, folder: Path) -> np.ndarray:
    targets = {clip.file.name: clip.targets()[None] for clip in read_dataset(folder)}
    pairs = [(r.boxes.xyxy[0], targets[r.file_name]) for r in detector.stream(folder)]
    return paired_iou(*zip(*pairs, strict=True))


def interval(values: np.ndarray) -> list[float]:
    """A 95% bootstrap interval of the mean, resampling frames."""
    means = np.random.default_rng(0).choice(values, (10_000, len(values))).mean(1)
    return np.percentile(means, (2.5, 97.5)).round(4).tolist()


def speeds(models: dict[str, Path], folder: Path, rounds: int = 5, **options: object) -> dict[str, float]:
    """Each model's median FPS by `bench`. They take turns, so that a slow spell of the machine falls on all."""
    runs = [
        {name: lowhawk.bench(path, folder, repeats=2, **options).fps for name, path in models.items()}
        for _ in range(rounds)
    ]
    return {name: float(np.median([run[name] for run in runs])) for name in models}
