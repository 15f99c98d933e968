"""What the benchmarks share: where the real data is, and how it is split."""

from __future__ import annotations

import argparse
import csv
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="holds data/, peers/ and tools/")
    return result


def peer_python(options: argparse.ArgumentParser) -> argparse.ArgumentParser:
    options.add_argument("--peer-python", default="build/peers/bin/python", help="has `pip install trackers`")
    return options


def tracking_peers(args: argparse.Namespace) -> list[object]:
    return [args.peer_python, ROOT / "benchmarks/tracking_peers.py"]


def is_held_out(picture: Path) -> bool:
    """The contest frames that the bundled model never sees: their number ends in 0 or 5."""
    return int(picture.stem) % 5 == 0


def in_fold(shared: Path, fold: str) -> Callable[[Path], bool]:
    with open(shared / "data" / "dac_scenes.csv", newline="") as file:
        names = {row["file_name"] for row in csv.DictReader(file) if row["fold"] == fold}
    return lambda picture: picture.name in names


def split_dac(shared: Path, is_test: Callable[[Path], bool], folder: Path) -> tuple[Path, Path]:
    """Copy the contest frames into `folder`, and return its training and test parts."""
    training, test = parts = folder / "train", folder / "test"
    for part in parts:
        part.mkdir(parents=True, exist_ok=True)
    for picture in (shared / "data" / "dac").glob("*.jpg"):
        for file in (picture, picture.with_suffix(".xml")):
            shutil.copyfile(file, (test if is_test(picture) else training) / file.name)
    return training, test


def copies(pictures: Sequence[Path], count: int, folder: Path) -> Path:
    """A new folder of `count` numbered links to `pictures` in turn, so that the disk is not what is timed."""
    folder.mkdir()
    suffix = pictures[0].suffix
    for number in range(count):
        if number < len(pictures):
            shutil.copyfile(pictures[number], folder / f"{number}{suffix}")
        else:
            (folder / f"{number}{suffix}").hardlink_to(folder / f"{number % len(pictures)}{suffix}")
    return folder
