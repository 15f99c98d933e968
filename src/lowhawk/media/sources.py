"""Folders, files and arrays, as one ordered run of frames."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lowhawk.errors import DamagedInputError, LowhawkError
from lowhawk.files import PathLike
from lowhawk.media.listing import NamedFile, list_media
from lowhawk.media.pictures import Pixels, as_rgb, read_reduced, resize

if TYPE_CHECKING:
    from lowhawk.media.decoded import Decoded

_MOST_ASKED = 50


@dataclass(slots=True)
class Frame:
    """A frame whose decoding may be left to a worker thread.

    Attributes:
        content: Its pixels, a video's frame that is not yet RGB, why there are none, or None for a
            picture that is still in its file.
        number: Its place in a video, from 1.
        time: Seconds from the video's first frame.
        arrived: When a live frame was decoded, by `time.perf_counter`. `dropped` were passed over before it.
    """

    file: NamedFile | None
    content: NDArray[Any] | Decoded | DamagedInputError | None = None
    number: int | None = None
    time: float | None = None
    arrived: float | None = None
    dropped: int = 0

    def load(self) -> Pixels:
        return self.reduced(None)[0]

    def reduced(self, fit: tuple[int, int] | None) -> tuple[Pixels, int]:
        """Its pixels and what their sides were divided by, for a caller that will scale them to within `fit`."""
        if isinstance(self.content, np.ndarray):
            return as_rgb(self.content), 1
        if isinstance(self.content, DamagedInputError):
            raise self.content
        if self.content is None:
            assert self.file is not None
            return read_reduced(self.file.path, fit)
        return self.content.reduced(fit)

    def thumbnail(self, size: Callable[[int, int], tuple[int, int]]) -> Pixels:
        """A small copy for telling change, at the `size` for this width and height. A picture is then kept decoded.

        It is made as cheaply as can be, so it is not always upright, nor RGB.
        """
        if self.content is None or isinstance(self.content, np.ndarray | DamagedInputError):
            self.content = self.load()
        planes = [self.content] if isinstance(self.content, np.ndarray) else self.content.planes()
        width, height = size(planes[0].shape[1], len(planes[0]))
        return np.dstack([resize(plane, width, height) for plane in planes])


Source = PathLike | int | NDArray[Any] | Iterable[PathLike | NamedFile | Frame | NDArray[Any]]


def frames(source: Source, *, key_frames_only: bool = False) -> Iterator[Frame]:
    """Every frame of `source`, in order. With `key_frames_only`, a video's numbers count only those."""
    is_single = isinstance(source, str | os.PathLike) or (isinstance(source, np.ndarray) and source.ndim != 4)
    items: Any = [source] if is_single or not isinstance(source, Iterable) else source
    # A generator may refill one buffer, as camera loops do, while threads are still reading it.
    may_reuse = not isinstance(items, Sequence | np.ndarray)
    for item in items:
        if isinstance(item, Frame):
            yield item
        elif isinstance(item, NamedFile):
            yield from _file_frames(item, key_frames_only)
        elif isinstance(item, str | os.PathLike):
            path = Path(item)
            is_listed = not is_single and not path.is_dir()  # If it is missing, it is skipped like a damaged one.
            for file in [NamedFile(path.parent, path.name)] if is_listed else list_media(path):
                yield from _file_frames(file, key_frames_only)
        elif not hasattr(item, "__array__") and not hasattr(item, "__array_interface__"):
            raise LowhawkError(f"The source holds {item!r:.40}. Give paths or RGB arrays, or one URL or camera.")
        else:
            yield Frame(None, np.array(item) if may_reuse else np.asarray(item))


def rough_count(files: Sequence[NamedFile]) -> int:
    """About how many frames they hold, or 0 if a video doesn't tell, or there are too many to ask."""
    if not (videos := [file for file in files if file.is_video]):
        return len(files)
    from lowhawk.media.video import rough_length

    may_ask = len(videos) <= _MOST_ASKED and all(file.path.is_file() for file in videos)  # A pipe is read only once.
    lengths = [rough_length(file.path) for file in videos] if may_ask else [0]
    return round(sum(lengths)) + len(files) - len(videos) if all(lengths) else 0


def frame_size(file: NamedFile) -> tuple[int, int] | None:
    """The upright (width, height) of a picture or video, or None if it is damaged."""
    if not file.is_video:
        from lowhawk.media.formats import upright_size

        return upright_size(file.path)
    first = next(_file_frames(file))
    return None if isinstance(first.content, DamagedInputError) else first.load().shape[1::-1]


def video_frames(file: NamedFile, decoded: Iterable[tuple[float | None, Decoded]]) -> Iterator[Frame]:
    """Numbered frames, and then a damaged one if the video breaks."""
    try:
        for number, (time, content) in enumerate(decoded, 1):
            yield Frame(file, content, number, time)
    except DamagedInputError as error:
        yield Frame(file, error)


def _file_frames(file: NamedFile, key_frames_only: bool = False) -> Iterator[Frame]:
    if not file.is_video:
        return iter([Frame(file)])
    from lowhawk.media.video import read_video

    return video_frames(file, read_video(file.path, key_frames_only))
