"""Folders of labelled pictures and videos."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lowhawk.boxes import Corners
from lowhawk.data.annotation import Annotation
from lowhawk.data.mot import read_mot
from lowhawk.data.names import NameIndex, stem_of
from lowhawk.data.voc import read_xml
from lowhawk.errors import DamagedInputError, LowhawkError
from lowhawk.files import PathLike
from lowhawk.media.sources import Frame, NamedFile, frames, list_files

Data = PathLike | Iterable[PathLike]
_MOT_SUFFIXES = (".txt", ".csv")


@dataclass(frozen=True, slots=True)
class Clip:
    """A picture or a video, with its labels by frame number. A picture's one frame has the number None.

    `file` is the label itself where labels are read without their pictures.
    """

    file: NamedFile
    frames: Mapping[int | None, Annotation]

    @property
    def label_path(self) -> Path:
        return next(iter(self.frames.values())).origin

    def shortfall(self, frames_read: int) -> str | None:
        """A message if a video ended before its labels did, which not every container can tell by itself."""
        if (last := max(number or 0 for number in self.frames)) <= frames_read:
            return None
        return (
            f"{self.file.path}: has {frames_read} frames, but {self.label_path.name} labels frame {last}. "
            "Check that the video is whole, and that the two belong together at the same frame rate."
        )

    def targets(self) -> dict[int | None, Corners]:
        """The one target of each labelled frame. Refuses labels that have more or fewer."""
        for number, annotation in self.frames.items():
            if len(annotation.corners) != 1:
                place = f"{annotation.origin}" + (f", frame {number}" if number else "")
                raise LowhawkError(
                    f"{place}: has {len(annotation.corners)} objects, and this task has one target in each frame. "
                    "Label that target alone, or take the frame out."
                )
        return {number: annotation.corners[0] for number, annotation in self.frames.items()}


def read_dataset(data: Data) -> list[Clip]:
    """Every picture and video under one or more paths, with its labels checked against its header."""
    paths = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not paths:
        raise LowhawkError("No data was given. Name a folder of labelled pictures or videos.")
    # A folder that is named twice must not put a frame on both sides of a validation split.
    clips = list({clip.file.path.absolute(): clip for path in paths for clip in _read_labelled(Path(path))}.values())
    for clip in clips:
        (_check_video if clip.file.is_video else _check_picture)(clip)
    return clips


def labelled_frames(clip: Clip) -> Iterator[Frame]:
    """The frames of a clip that have labels, then a damaged one if they could not all be read."""
    count = 0
    for frame in frames([clip.file]):
        count += 1
        if frame.number is None or frame.number in clip.frames:
            yield frame
        if frame.number is None:
            return
    if message := clip.shortfall(count):
        yield Frame(clip.file, DamagedInputError(message))


def read_truth(path: Path) -> list[Clip]:
    """The labels under a path. XML labels need no pictures, and a MOT file named by itself needs no video."""
    files = list_files(path)
    if not path.is_dir() and files[0].suffix in _MOT_SUFFIXES:
        return [Clip(files[0], dict(read_mot(path).items()))]
    labels = [file for file in files if file.suffix == ".xml"]
    if any(file.is_media for file in files):
        clips, labels = _read_media(path, files)
    elif labels:
        clips = []
    else:
        raise LowhawkError(f"{path}: holds no labels. Give a folder of XML files, or a MOT text file.")
    return clips + [Clip(file, {None: read_xml(file.path)}) for file in labels]


def _read_labelled(path: Path) -> list[Clip]:
    clips, spare = _read_media(path, list_files(path))
    if spare:
        raise LowhawkError(f"{spare[0].path}: has no picture{_and_others(spare)}. Add the picture or remove the label.")
    return clips


def _read_media(path: Path, files: Sequence[NamedFile]) -> tuple[list[Clip], list[NamedFile]]:
    """The pictures and videos among `files` with their labels, and the XML labels that are left over."""
    media = [file for file in files if file.is_media]
    if not media:
        raise LowhawkError(f"{path}: holds no pictures or videos. Give pictures with XML labels, or videos with MOT.")
    if not path.is_dir():
        files = [NamedFile(path.parent, near.name) for near in path.parent.iterdir() if near.stem in (path.stem, "gt")]
    xml = [file for file in files if file.suffix == ".xml"]
    pictures, videos = ([file for file in media if file.is_video == wanted] for wanted in (False, True))
    picture_labels = _pair(pictures, xml, ".xml")
    # Cameras put XML files of their own beside videos, so only a picture folder's count as labels.
    spare = sorted(set(xml) - set(picture_labels.values())) if pictures else []
    texts = [file for file in files if file.suffix in _MOT_SUFFIXES]
    video_labels = _pair(videos, texts, ".txt")
    clips = [
        Clip(file, dict(read_mot(video_labels[file].path).items()))
        if file.is_video
        else Clip(file, {None: read_xml(picture_labels[file].path)})
        for file in media
    ]
    return clips, spare


def _pair(media: Sequence[NamedFile], labels: Sequence[NamedFile], suffix: str) -> dict[NamedFile, NamedFile]:
    """Each picture's or video's own label."""
    index = NameIndex((stem_of(label.name), label) for label in labels)
    by_name = {label.name: label for label in labels}
    found = {file: index.find(stem_of(file.name)) for file in media}
    for file in media:
        if file.is_video and not found[file]:  # MOTChallenge's layout: one video, with gt.txt beside it.
            folder = file.name[: file.name.rfind("/") + 1]
            found[file] = [by_name[name] for name in (f"{folder}gt.txt", f"{folder}gt/gt.txt") if name in by_name]
    if bare := [file for file in media if not found[file]]:
        wanted = bare[0].path.with_suffix(suffix).name
        raise LowhawkError(
            f"{bare[0].path}: has no label{_and_others(bare)}. "
            f"Add {wanted}, give a folder that holds the labels too, or take the file out."
        )
    owners: dict[NamedFile, NamedFile] = {}
    for file, (label, *others) in found.items():
        if others:
            raise LowhawkError(f"{file.path}: both {label.name} and {others[0].name} could be its label. Keep one.")
        if owners.setdefault(label, file) != file:
            raise LowhawkError(
                f"{label.path}: could label both {owners[label].name} and {file.name}. Give each a label of its own."
            )
    return {file: label for label, file in owners.items()}


def _and_others(files: Sequence[NamedFile]) -> str:
    return f" (nor do {len(files) - 1} more)" if len(files) > 1 else ""


def _check_picture(clip: Clip) -> None:
    from lowhawk.media.formats import upright_size

    annotation = clip.frames[None]
    if (size := upright_size(clip.file.path)) is None:
        return  # It is named and skipped when its turn comes.
    if annotation.size not in (None, size):
        stated, actual = ("{}x{}".format(*sides) for sides in (annotation.size or size, size))
        raise LowhawkError(
            f"{annotation.origin}: is for a {stated} picture, but {clip.file.name} is {actual} when upright. "
            "Scale or turn the label to match, and correct its <size>."
        )
    check_inside(annotation, *size)


def check_inside(annotation: Annotation, width: int, height: int) -> None:
    for x1, y1, x2, y2 in annotation.corners:
        place = f"{annotation.origin}: the box ({x1:g}, {y1:g}) to ({x2:g}, {y2:g})"
        if x1 >= width or y1 >= height or x2 <= 0 or y2 <= 0:
            raise LowhawkError(f"{place} lies outside its {width}x{height} frame. Correct it.")
        if max(x2, y2) <= 1 and not all(float(value).is_integer() for value in (x1, y1, x2, y2)):
            raise LowhawkError(f"{place} seems to be in fractions of the frame. Give it in pixels.")


def _check_video(clip: Clip) -> None:
    from lowhawk.media.video import stated_length

    if (length := stated_length(clip.file.path)) and (message := clip.shortfall(length)):
        raise LowhawkError(message)
