"""Where each camera's frames and boxes come from."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lowhawk.errors import LowhawkError, without_secrets
from lowhawk.files import PathLike, optional_path
from lowhawk.media.addresses import Address, address_of
from lowhawk.media.listing import NamedFile, list_media
from lowhawk.people.scene import LONE_CAMERA, Scene


@dataclass(frozen=True, slots=True)
class Source:
    """A live `address`, or a recording: `files`, a MOT file of `detections`, or both."""

    camera: str
    address: Address | None
    files: list[NamedFile]
    detections: Path | None
    fps: float | None

    @property
    def paths(self) -> Iterator[Path]:
        return itertools.chain((file.path for file in self.files), filter(None, [self.detections]))


def find_sources(
    scene: Scene, scene_path: Path, source: PathLike | int | None, detections: PathLike | None, fps: float | None
) -> list[Source]:
    """Paths in a scene file are from its own folder."""
    if not scene.cameras:
        if source is None and detections is None:
            raise LowhawkError("There is nothing to watch. Give a video, URL or camera, or --detections.")
        return [_source(LONE_CAMERA, source, optional_path(detections), fps, "--fps")]
    if source is not None or detections is not None:
        raise LowhawkError(f"{scene_path}: names its own cameras' sources. Leave out SOURCE and --detections.")
    sources, folder = [], scene_path.parent
    for name, own in scene.cameras.items():
        try:
            place = own.source if own.source is None or address_of(own.source) else _within(folder, str(own.source))
            boxes = None if own.detections is None else _within(folder, own.detections)
            sources.append(_source(name, place, boxes, own.fps or fps, "fps"))
        except LowhawkError as error:
            raise LowhawkError(f"{scene_path}: cameras.{name}: {error}") from None
    if len({own.address is None for own in sources}) > 1:
        raise LowhawkError(f"{scene_path}: cameras has both live sources and files. Watch them in separate runs.")
    return sources


def _within(folder: Path, name: str) -> Path:
    return folder / os.path.expanduser(name)


def _source(camera: str, source: PathLike | int | None, detections: Path | None, fps: float | None, key: str) -> Source:
    address = address_of(source)
    if address and detections:
        raise LowhawkError("A file of detections can't go with a live source. Give a model.")
    files = [] if address or source is None else list_media(Path(str(source)))
    if len(files) > 1 and any(file.is_video for file in files):
        raise LowhawkError(f"{source}: holds several recordings. Give one video, or a folder of one camera's frames.")
    if len(files) == 1 and not files[0].is_media and not files[0].name.endswith(".mp4"):
        raise LowhawkError(f"{without_secrets(str(source))}: is no video. Give a MOT file with --detections.")
    if not (address or fps or (files and files[0].is_video)):
        raise LowhawkError(f"{source or detections}: has no times. Give {key}, the frames in a second.")
    return Source(camera, address, files, detections, fps)
