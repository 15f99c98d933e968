"""Where data sets keep their labels, pictures, class names and lists."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from lowhawk.data.cells import read_lines
from lowhawk.data.class_names import YAML_SUFFIXES, read_names, read_yaml
from lowhawk.errors import LowhawkError
from lowhawk.media.listing import NamedFile, list_files

_NO_LABEL = re.compile(
    r"(^|/)(ImageSets/.*|(classes|labels|names|(train|val|valid|test|trainval)(-dev)?(20\d\d)?|readme.*|licen[cs]e.*))\.txt$",
    re.I,
)
_NAME_FILES = ("classes.txt", "labels.txt", "names.txt", "obj.names", "_darknet.labels")
_SEQUENCE_FILE = {True: re.compile(r"(^|/)(gt/)?gt\.txt$"), False: re.compile(r"(^|/)(det/)?det\.txt$")}
_PICTURE_FOLDERS = ("images", "JPEGImages", "img1", "imgs")
_NAME_LEVELS_UP, _PICTURE_LEVELS_UP = 2, 3


def label_texts(files: Sequence[NamedFile]) -> list[NamedFile]:
    """The text files that are no list, licence or the like, or have a picture or video of their name."""
    stems = {os.path.splitext(file.name)[0] for file in files if file.is_media}
    return [
        file for file in files if file.suffix == ".txt" and (file.name[:-4] in stems or not _NO_LABEL.search(file.name))
    ]


def own_media(files: Sequence[NamedFile]) -> list[NamedFile]:
    """The pictures and videos, without the masks that VOC keeps under the same names."""
    return [
        file for file in files if file.is_media and not re.search(r"(^|/)Segmentation(Class|Object)\w*/", file.name)
    ]


def mot_sequences(
    texts: Sequence[NamedFile], is_truth: bool | None, looks_like_mot: Callable[[NamedFile], bool]
) -> dict[str, NamedFile]:
    """MOT files that have no video beside them, by the name of their sequence."""
    pattern = _SEQUENCE_FILE[is_truth is not False]
    if named := [file for file in texts if pattern.search(file.name)]:
        return {(pattern.sub("", file.name) or file.root.absolute().name) + ".txt": file for file in named}
    first = next((file for file in texts if file.path.stat().st_size), None)
    return {file.name: file for file in texts} if first and looks_like_mot(first) else {}


def own_names(folder: Path, *, look_above: bool) -> Path | None:
    """The nearest file of class names that belongs to a folder of text labels."""
    folder = Path(os.path.abspath(folder))
    levels = (_NAME_LEVELS_UP if "labels" in folder.parts[-2:] else 1) if look_above else 0
    inner = [child for child in sorted(folder.iterdir()) if child.is_dir()] if folder.is_dir() else []
    for places in ([folder], inner, *([parent] for parent in folder.parents[:levels])):
        found = [
            file
            for place in places
            for file in (sorted(place.iterdir()) if place.is_dir() else ())
            if file.name in _NAME_FILES
            or (file.suffix == ".names" and place == folder)
            or (file.suffix in YAML_SUFFIXES and any(line.startswith("names") for _, line in read_lines(file)))
        ]
        if other := next((file for file in found[1:] if read_names(file) != read_names(found[0])), None):
            raise LowhawkError(f"{found[0]} and {other} name the classes of {folder} differently. Keep one.")
        if found:
            return found[0]
    return None


def keypoints(names: Path | None) -> int:
    """How many each object has, if the names are in a data.yaml for poses."""
    shape = read_yaml(names).get("kpt_shape") if names and names.suffix.lower() in YAML_SUFFIXES else None
    return int(shape[0]) if isinstance(shape, list) and shape and str(shape[0]).isdecimal() else 0


def _swapped(path: Path, old: str, new: str) -> Path:
    """The path with its last folder called `old` renamed."""
    parts = list(Path(os.path.abspath(path)).parts)
    if old in parts:
        parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return Path(*parts)


def parallel_pictures(labels: Path) -> list[NamedFile]:
    """The pictures of `images/val` for `labels/val`."""
    folder = _swapped(labels, "labels", "images")
    return own_media(list_files(folder)) if folder.is_dir() and not folder.samefile(labels) else []


def parallel_labels(pictures: Path) -> Path | None:
    """The folder `labels/val` for `images/val`, if it holds text files."""
    folder = _swapped(pictures, "images", "labels")
    return folder if folder.is_dir() and not folder.samefile(pictures) and any(folder.rglob("*.txt")) else None


def picture_folders(labels: Path) -> Iterator[Path]:
    """The usual places of the pictures for a label file or folder, nearest first."""
    labels = Path(os.path.abspath(labels))
    base = labels if labels.is_dir() else labels.parent
    own = labels.stem.rpartition("_")[2]  # COCO's annotations/instances_val2017.json goes with val2017.
    for parent in (base, *base.parents[:_PICTURE_LEVELS_UP]):
        for name in (own, f"images/{own}", *_PICTURE_FOLDERS):
            if (folder := parent / name) != labels and folder.is_dir():
                yield folder


def ultralytics_files(path: Path, split: str) -> tuple[Path, list[NamedFile]]:
    """The pictures and labels of one split in a data.yaml, and the folder that they are named from."""
    content, base = read_yaml(path), Path(os.path.abspath(path.parent))
    splits = [key for key in ("train", "val", "test") if content.get(key)]
    keys = splits if split == "all" else ["val" if split == "valid" else split]
    if not keys or not set(keys) <= set(splits):
        raise LowhawkError(
            f"{path}: has no split {split!r}. It has: {', '.join(splits) or 'none'}. Give one by --split."
        )
    roots, files = [base / str(content.get("path") or ""), base], set[Path]()
    for entry in (one for key in keys for one in (content[key] if isinstance(content[key], list) else [content[key]])):
        # Roboflow's files say ../valid/images for what is valid/images.
        places = [root / name for name in (str(entry)[:4000], str(entry)[:4000].removeprefix("../")) for root in roots]
        if not (
            place := next(
                (at for at in places if os.path.exists(at) or os.path.exists(_swapped(at, "images", "labels"))), None
            )
        ):
            raise LowhawkError(f"{path}: {str(entry)[:200]!r} is not found under {roots[0]}. Correct it, or `path`.")
        if place.is_file():
            pictures = [place.parent / line.strip() for _, line in read_lines(place)]
            labels = [_swapped(picture, "images", "labels").with_suffix(".txt") for picture in pictures]
            files.update(file for file in pictures + labels if os.path.exists(file))
        else:
            folders = (folder for folder in (place, _swapped(place, "images", "labels")) if folder.is_dir())
            files.update(file.path for folder in folders for file in list_files(folder))
    absolute = {os.path.abspath(file) for file in files}
    root = Path(os.path.commonpath([base, *absolute]))
    return root, [NamedFile(root, Path(file).relative_to(root).as_posix()) for file in sorted(absolute)]


def darknet_list(path: Path, split: str) -> Path:
    """The list of pictures that a .data file gives for a split, or its only one. Lists lie beside it."""
    values = {key.strip(): value.strip() for _, line in read_lines(path) for key, _, value in [line.partition("=")]}
    name = values.get("valid" if split == "val" else split) or (None if "valid" in values else values.get("train"))
    if not name or not os.path.isfile(listed := path.parent / name.replace("\\", "/").rpartition("/")[2]):
        raise LowhawkError(f"{path}: names no list beside it for the split {split!r}. Give the folder of labels.")
    return listed


def root_of_list(path: Path) -> Path:
    """The data set that a list of pictures is part of."""
    path = Path(os.path.abspath(path))
    return next((parent.parent for parent in path.parents[:2] if parent.name == "ImageSets"), path.parent)
