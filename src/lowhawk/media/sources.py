"""Folders, files and arrays, as one ordered run of frames."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowhawk.errors import DamagedInputError, LowhawkError
from lowhawk.files import PathLike
from lowhawk.media.listing import NamedFile, list_media
from lowhawk.media.pictures import Pixels, as_rgb, read_picture


@dataclass(slots=True)
class Frame:
    """A frame whose decoding may be left to a worker thread.

    Attributes:
        content: Its pixels, why there are none, or None for a picture that is still in its file.
        number: Its place in a video, from 1.
        time: Seconds from the video's first frame.
    """

    file: NamedFile | None
    content: NDArray[Any] | DamagedInputError | None = None
    number: int | None = None
    time: float | None = None

    def load(self) -> Pixels:
        if isinstance(self.content, DamagedInputError):
            raise self.content
        if self.content is None and self.file:
            return read_picture(self.file.path)
        return as_rgb(np.asarray(self.content))


Source = PathLike | NDArray[Any] | Iterable[PathLike | NamedFile | Frame | NDArray[Any]]


def frames(source: Source) -> Iterator[Frame]:
    """Every frame of `source`, in order."""
    is_single = isinstance(source, str | os.PathLike) or (isinstance(source, np.ndarray) and source.ndim != 4)
    items: Any = [source] if is_single or not isinstance(source, Iterable) else source
    # A generator may refill one buffer, as camera loops do, while threads are still reading it.
    may_reuse = not isinstance(items, Sequence | np.ndarray)
    for item in items:
        if isinstance(item, Frame):
            yield item
        elif isinstance(item, NamedFile):
            yield from _file_frames(item)
        elif isinstance(item, str | os.PathLike):
            path = Path(item)
            is_listed = not is_single and not path.is_dir()  # If it is missing, it is skipped like a damaged one.
            for file in [NamedFile(path.parent, path.name)] if is_listed else list_media(path):
                yield from _file_frames(file)
        elif not hasattr(item, "__array__") and not hasattr(item, "__array_interface__"):
            raise LowhawkError(
                f"The source holds {item!r:.40}. Give paths or RGB arrays; for a camera, yield its frames."
            )
        else:
            yield Frame(None, np.array(item) if may_reuse else np.asarray(item))


def frame_size(file: NamedFile) -> tuple[int, int] | None:
    """The upright (width, height) of a picture or video, or None if it is damaged."""
    if not file.is_video:
        from lowhawk.media.formats import upright_size

        return upright_size(file.path)
    first = next(_file_frames(file)).content
    return (first.shape[1], first.shape[0]) if isinstance(first, np.ndarray) else None


def _file_frames(file: NamedFile) -> Iterator[Frame]:
    if not file.is_video:
        yield Frame(file)
        return
    from lowhawk.media.video import read_video

    try:
        for number, (time, pixels) in enumerate(read_video(file.path), 1):
            yield Frame(file, pixels, number, time)
    except DamagedInputError as error:
        yield Frame(file, error)
