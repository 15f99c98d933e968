"""Frames of video files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from lowhawk.errors import DamagedInputError
from lowhawk.media.pictures import Pixels, check_pixel_count

# A file can be a playlist that names other hosts.
_LOCAL_ONLY = {"protocol_whitelist": "file"}


def read_video(path: Path) -> Iterator[tuple[float | None, Pixels]]:
    """Each upright frame, with its seconds from the first (None if the container has no timestamps).

    A broken file yields its good frames, then raises `DamagedInputError`.
    """
    count, start, packets = 0, None, 0
    converter = VideoReformatter()
    with _opened(path) as container:
        stream = container.streams.video[0]
        try:
            for packet in container.demux(stream):
                packets += packet.size > 0
                for frame in packet.decode():
                    start = frame.time if start is None else start
                    pixels = converter.reformat(frame, format="rgb24").to_ndarray()
                    upright = np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)), np.uint8)
                    count += 1
                    yield None if frame.time is None else frame.time - start, upright
        except av.FFmpegError as error:
            raise _broken(path, f"it breaks after frame {count}: {error.strerror}") from error
        # AVI counts dropped frames too, so only MP4's count shows that the end is missing.
        if count == 0 or ("mp4" in container.format.name and packets < stream.frames):
            raise _broken(path, f"it ends after frame {count} of {stream.frames}")


def stated_length(path: Path) -> int | None:
    """The number of frames that the header gives, if it gives one."""
    try:
        with _opened(path) as container:
            return container.streams.video[0].frames or None
    except DamagedInputError:
        return None


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    try:
        container = av.open(f"file:{path}", container_options=_LOCAL_ONLY, metadata_errors="replace")
    except av.FFmpegError as error:
        raise _broken(path, error.strerror) from error
    with container:
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise _broken(path, "it has no video track in a known format")
        check_pixel_count(container.streams.video[0].width, container.streams.video[0].height, path)
        yield container


def _broken(path: Path, cause: object) -> DamagedInputError:
    return DamagedInputError(f"{path}: is damaged or is no video ({cause}). Replace it or remove it.")
