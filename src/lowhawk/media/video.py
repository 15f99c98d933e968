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
_SLACK_FRAMES, _SLACK_SECONDS = 2, 0.25


def read_video(path: Path) -> Iterator[tuple[float | None, Pixels]]:
    """Each upright frame, with its seconds from the first (None if the container has no timestamps).

    A broken file yields its frames up to the damage, then raises `DamagedInputError`. Going on past a
    hole would give every later frame the wrong number, and so the wrong label.
    """
    count, start, converter = 0, None, VideoReformatter()
    with _opened(path) as container:
        try:
            for frame in _sound_frames(container):
                start = frame.time if start is None else start
                pixels = converter.reformat(frame, format="rgb24").to_ndarray()
                upright = np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)), np.uint8)
                count += 1
                yield None if frame.time is None else frame.time - start, upright
        except (av.FFmpegError, _LostDataError) as error:
            cause = error.strerror if isinstance(error, av.FFmpegError) else error
            raise _broken(path, f"it breaks after frame {count}: {cause}") from error
    if count == 0:
        raise _broken(path, "it has no frames")


class _LostDataError(Exception):
    """Damage that FFmpeg would conceal or pass over."""


def _sound_frames(container: InputContainer) -> Iterator[av.VideoFrame]:
    stream, packets, last_tick, end_seconds = container.streams.video[0], 0, 0, 0.0
    for packet in container.demux():
        if packet.pts is not None and packet.time_base:
            end_seconds = max(end_seconds, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        if packet.size:
            packets, last_tick = packets + 1, (packet.dts or 0) + (packet.duration or 1)
        frames = stream.decode(None if packet.is_corrupt else packet)
        for frame in frames:
            if frame.is_corrupt:
                raise _LostDataError("a frame is corrupt")
            yield frame
        if packet.is_corrupt:
            raise _LostDataError("data is missing")
    # Each container states its length in its own way. AVI counts dropped frames too.
    kind = container.format.name
    if (
        ("mp4" in kind and packets < stream.frames)
        or (kind == "avi" and last_tick + _SLACK_FRAMES < stream.frames)
        or ("matroska" in kind and end_seconds + _SLACK_SECONDS < (container.duration or 0) / av.time_base)
    ):
        raise _LostDataError("it ends before its stated length")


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
