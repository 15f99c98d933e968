"""Putting results on the truth's pictures."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from lowhawk.data.formats.mot import check_frame
from lowhawk.data.labels import Labels, Picture, counted
from lowhawk.data.names import NameIndex, stem_of
from lowhawk.data.pairing import frame_key
from lowhawk.errors import LowhawkError


def on_same_pictures(truth: Labels, results: Labels) -> tuple[Labels, Labels]:
    """Both with one list of pictures, which starts with the truth's own. A box on an unknown picture is refused."""
    finder, numbers = _Finder(truth, results), np.full(len(results.pictures), -1)
    for at in np.flatnonzero(np.bincount(results.objects.pictures, minlength=len(numbers))).tolist():
        try:
            numbers[at] = finder.find(results.pictures[at])
        except _MisfitError as cause:
            raise LowhawkError(f"{results.place_of(results.objects.pictures, at)}: {cause}") from None
    pictures = finder.pictures
    for own, at in zip(results.pictures, numbers.tolist(), strict=True):
        if own.size and at >= 0 and own.size != (size := pictures[at].size):
            if size and not truth.is_relative:
                stated = "{}x{}, but {} has it as {}x{}".format(*own.size, truth.path, *size)
                raise LowhawkError(f"{own.origin}: {own} is {stated}. Scale the boxes to the labelled pictures.")
            pictures[at] = pictures[at]._replace(size=size or own.size)
    if added := len(pictures) - len(truth.pictures):
        truth = truth.noting(f"{truth.path}: has no rows for the last {counted(added, 'frame')} of {results.path}.")
        if truth.is_selected is not None:
            truth = truth.replace(is_selected=np.append(truth.is_selected, np.zeros(added, bool)))
    placed = results.with_pictures(pictures, numbers)
    if count := len(results.objects) - len(placed.objects):
        placed = placed.noting(
            f"{results.path}: left out {counted(count, 'detection')} on frames that are not labelled."
        )
    return truth.replace(pictures=pictures), placed


class _MisfitError(Exception):
    """Why a result's picture can't be found in the truth, and the remedy."""


class _Finder:
    def __init__(self, truth: Labels, results: Labels) -> None:
        self.pictures, self._truth, self._results = list(truth.pictures), truth, results
        self._by_id: dict[object, int] = {
            picture.id: at for at, picture in enumerate(truth.pictures) if picture.id is not None
        }
        self._has_names = any(picture.name for picture in truth.pictures)
        self._owners: dict[str, str] = {}

    def find(self, picture: Picture) -> int:
        """Its number, or -1 for a frame that the labels pass over, as CVAT's do outside their range and step."""
        if self._by_id and not (picture.name and self._has_names):
            if picture.id in self._by_id:
                return self._by_id[picture.id]
            if not isinstance(picture.id, str):  # A name that is no id may be a file's stem, as Ultralytics writes.
                raise self._unknown(picture)
        name, frame = self._source(picture)
        own = self._sources[name]
        if None in own:
            if len(found := own[None]) > 1 and self._by_id.get(picture.id, -1) not in found:
                raise _MisfitError(
                    f"{self._truth.path} has {len(found)} pictures called {name}. Give each its own name."
                )
            return found[0] if len(found) == 1 else self._by_id[picture.id]
        if frame is None or frame < 1:
            raise _MisfitError(f"is on a video, but its frame is {frame}. Number frames from 1.")
        if frame not in own and self._truth.format == "cvat":
            return -1
        if frame not in own:
            self._lengthen(own, frame, picture)
        return own[frame][0]

    @functools.cached_property
    def _sources(self) -> dict[str, dict[int | None, list[int]]]:
        """The truth's pictures by their name and frame."""
        sources: dict[str, dict[int | None, list[int]]] = {}
        for at, picture in enumerate(self.pictures):
            sources.setdefault(picture.name, {}).setdefault(picture.frame, []).append(at)
        return sources

    @functools.cached_property
    def _index(self) -> NameIndex[str]:
        return NameIndex((stem_of(name), name) for name in self._sources)

    @functools.cached_property
    def _unpadded(self) -> dict[str, str]:
        bases = (stem_of(name).rpartition("/")[2] for name in self._sources)
        return {base.lstrip("0"): base for base in bases if base.isdecimal()}

    def _source(self, picture: Picture) -> tuple[str, int | None]:
        """The name of the truth's picture or video, and the frame."""
        number, frame = str(picture.id), picture.frame
        stem = stem_of(picture.name) if picture.name else self._unpadded.get(number.lstrip("0"), number)
        found: Sequence[str] = [picture.name] if picture.name in self._sources else self._index.find(stem)
        if not found and not picture.name:
            found = self._index.find(stem := stem_of(number))
        is_lone_video = len(self._sources) == 1 and self.pictures[0].frame is not None
        if not found and frame is None:  # A video's frames may have been run as numbered pictures.
            stem, frame = frame_key(picture.name or number)
            found = [name for name in self._index.find(stem) if None not in self._sources[name]]
        if not found and frame and not self._index.find(f"{stem}/000000"):  # Or labelled so.
            found = [name for name in self._index.find(f"{stem}/{frame:06}") if None in self._sources[name]]
        # One MOT file is taken to go with the other side's one video, whatever their names.
        is_nameless = not self._truth.path.is_dir() or picture.name.endswith(".txt") or self.pictures[0].file is None
        if not found and is_lone_video and (is_nameless or not stem):
            found = list(self._sources)
        if not found:
            raise self._unknown(picture)
        if len(found) > 1:
            raise _MisfitError(f"{str(picture)!r} could be {found[0]} or {found[1]}. Give file_name with its folder.")
        if (owner := self._owners.setdefault(found[0], stem)) != stem:
            raise _MisfitError(
                f"{stem!r} and {owner!r} both fit the label of {found[0]}. Score results on the same frames."
            )
        return found[0], frame

    def _lengthen(self, frames: dict[int | None, list[int]], last: int, picture: Picture) -> None:
        """A MOT file has no rows for frames without objects, so its video may go on after its last row."""
        first = self.pictures[next(iter(frames.values()))[0]]
        if self._truth.format not in ("mot", "voc"):
            raise self._unknown(picture)
        check_frame(last, f"{self._results.path}, {picture.name}".rstrip(", "))
        for frame in range(len(frames) + 1, last + 1):
            frames[frame] = [len(self.pictures)]
            self.pictures.append(
                first._replace(frame=frame, file=first.file if first.file and first.file.is_video else None)
            )

    def _unknown(self, picture: Picture) -> _MisfitError:
        remedy = "Score results on the same frames."
        if self._truth.format in ("yolo", "text"):
            remedy += " If it holds no objects, give it an empty label file."
        return _MisfitError(f"{str(picture)!r} has no label in {self._truth.path}. {remedy}")
