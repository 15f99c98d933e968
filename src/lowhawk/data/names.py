"""Pairing files that go together by name: a picture, its label, its result."""

from __future__ import annotations

import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Generic, TypeVar

from lowhawk.data.labels import Labels, Picture
from lowhawk.errors import LowhawkError
from lowhawk.media.listing import PICTURE_SUFFIXES, NamedFile

Value = TypeVar("Value")
_UNWRITABLE = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # The other surrogates stand for bytes of real names.
_DEEPEST = 16
_KINDS_OF_FILE = ("images", "jpegimages", "labels", "annotations")


def stem_of(name: str) -> str:
    """A path without its suffix, in the one Unicode form and with the one kind of slash that names compare in."""
    folder, slash, base = unicodedata.normalize("NFC", name).replace("\\", "/").rpartition("/")
    return folder + slash + (base.rpartition(".")[0] or base)


class NameIndex(Generic[Value]):
    """Finds the values whose stems fit a stem best: the same, or else sharing the longest end of its path.

    So `a/images/1` finds `a/labels/1` and not `b/labels/1`. Letter case counts only between equals.
    """

    def __init__(self, entries: Iterable[tuple[str, Value]]) -> None:
        self._exact: dict[str, list[Value]] = defaultdict(list)
        self._by_end: dict[str, list[Value]] = defaultdict(list)
        for stem, value in entries:
            self._exact[stem].append(value)
            for end in _ends(stem):
                self._by_end[end].append(value)

    def find(self, stem: str) -> list[Value]:
        """The best fits. More than one means that the name is ambiguous."""
        return self.fit(stem)[1]

    def fit(self, stem: str) -> tuple[float, list[Value]]:
        """How closely the best fits fit, and which they are."""
        if stem in self._exact:
            return math.inf, self._exact[stem]
        return next(((end.count("/"), self._by_end[end]) for end in _ends(stem) if end in self._by_end), (0, []))


def _ends(stem: str) -> list[str]:
    *folders, base = stem.casefold().rsplit("/", _DEEPEST)
    parts = [*(folder for folder in folders if folder not in _KINDS_OF_FILE), base]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def has_picture_suffix(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in PICTURE_SUFFIXES


def picture_name(label_name: str, stated: str | None = None) -> str:
    """The name of the picture that a label file goes with, with the suffix of the name that it states, or .jpg."""
    stated = (stated or "").strip()
    return os.path.splitext(label_name)[0] + (os.path.splitext(stated)[1] if has_picture_suffix(stated) else ".jpg")


def safe_stem(name: str) -> str:
    """A stem that stays inside the folder that it is written to."""
    return "/".join(
        part for part in _UNWRITABLE.sub("", stem_of(name)).split("/") if part.strip(".") and ":" not in part
    )


def output_stems(labels: Labels) -> list[str]:
    """A different stem for each picture's own file. A video's frames go in a folder."""
    owners: dict[str, Picture] = {}
    for picture in labels.pictures:
        stem = safe_stem(picture.name or ("" if picture.id is None else f"{picture.id}.jpg"))
        stem = stem if picture.frame is None else f"{stem}/{picture.frame:06}".lstrip("/")
        if not stem or (other := owners.setdefault(stem, picture)) is not picture:
            clash = f"would share a file with {other}" if stem else "gives no file name"
            raise LowhawkError(f"{picture.origin}: the name {str(picture)!r} {clash}. Rename it.")
    return list(owners)


def listed_stem(name: str) -> str:
    """The stem of a name in a list, which may be written with or without its suffix."""
    return stem_of(name if NamedFile(Path(), name).is_media or name.endswith((".xml", ".txt")) else f"{name}.jpg")
