"""Frames of video files."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from lowhawk.errors import DamagedInputError
from lowhawk.media.decoded import Clock, Decoded
from lowhawk.media.pictures import check_pixel_count

# A file can be a playlist that names other hosts.
_LOCAL_ONLY = {"protocol_whitelist": "file"}
_SLACK_FRAMES, _SLACK_SECONDS = 2, 0.25
_CUT_ANYWHERE = ("mpegts", "h264", "hevc", "dhav", "mpeg")
_UNTIMED = ("h264", "hevc", "mjpeg")

Packet = Any
Timed = tuple[float | None, Decoded]


def read_video(path: Path, key_frames_only: bool = False) -> Iterator[Timed]:
    with _opened(path) as container:
        if key_frames_only:
            picture_track(container, path).codec_context.skip_frame = "NONKEY"
        yield from whole_video(container, path)


def whole_video(container: InputContainer, name: object) -> Iterator[Timed]:
    """Each frame, with its seconds from the first (None if the container has no timestamps).

    A broken file yields its frames up to the damage, then raises `DamagedInputError`. Going on past a
    hole would give every later frame the wrong number, and so the wrong label.
    """
    count, clock, kind = 0, Clock(), container.format.name
    time = None
    try:
        for frame in _sound_frames(container, picture_track(container, name)):
            # AVI stores only the order of decoding, so its frames' own stamps are shuffled if some look ahead.
            tick = frame.dts if kind == "avi" else frame.pts
            is_timed = tick is not None and frame.time_base and kind not in _UNTIMED
            count, time = count + 1, clock.time_of(float(tick * frame.time_base) if is_timed else None)  # type: ignore[operator]
            yield time, Decoded(frame)
    except (av.FFmpegError, _LostDataError) as error:
        cause = error.strerror if isinstance(error, av.FFmpegError) else error
        if count == 0 and not isinstance(name, Path):
            remedy = "An MP4 with its index at the end needs a server that can seek. Download it first."
            raise DamagedInputError(f"{name}: can't be read ({cause}). {remedy}") from None
        place = f"frame {count}" + (f", at {time:.2f} s" if time else "")
        raise broken(name, f"it breaks after {place}: {cause}" + "; the frames before are kept" * bool(count)) from None
    if count == 0:
        raise broken(name, "it has no frames")


def picture_track(container: InputContainer, name: object) -> av.VideoStream:
    """The first track that is no cover picture."""
    tracks = [own for own in container.streams.video if not own.disposition & Disposition.attached_pic]
    if not tracks or tracks[0].codec_context is None:
        raise broken(name, "it has no video track in a known format")
    check_pixel_count(tracks[0].width, tracks[0].height, name)
    return tracks[0]


class _LostDataError(Exception):
    """Damage that FFmpeg would conceal or pass over."""


def _sound_frames(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    kind, packets, last_tick, end_seconds = container.format.name, 0, 0, 0.0

    def own_packets() -> Iterator[Packet]:
        nonlocal end_seconds
        is_waiting = kind in _CUT_ANYWHERE  # A recorder may start a file between key frames.
        for packet in container.demux():
            if packet.pts is not None and packet.time_base:
                end_seconds = max(end_seconds, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream and not (is_waiting := is_waiting and not packet.is_keyframe):
                yield packet

    for packet, is_lost in (
        _with_joins(own_packets()) if kind == "mpegts" else ((p, p.is_corrupt) for p in own_packets())
    ):
        if packet.size:
            packets, last_tick = packets + 1, (packet.dts or 0) + (packet.duration or 1)
        try:
            frames = stream.decode(None if is_lost else packet)
        except av.InvalidDataError:
            frames, is_lost = stream.decode(None), True
        for frame in frames:
            if frame.is_corrupt:
                raise _LostDataError("a frame is corrupt")
            frame.time_base = stream.time_base
            yield frame
        if is_lost:
            raise _LostDataError("data is missing")
    # Each container states its length in its own way. AVI counts dropped frames too.
    if (
        ("mp4" in kind and packets < stream.frames and _is_cut(container, stream))
        or (kind == "avi" and last_tick + _SLACK_FRAMES < stream.frames)
        or ("matroska" in kind and end_seconds + _SLACK_SECONDS < (container.duration or 0) / av.time_base)
    ):
        raise _LostDataError("it ends before its stated length")


def _with_joins(packets: Iterator[Packet]) -> Iterator[tuple[Packet, bool]]:
    """Each packet of a transport stream, and whether data is lost there.

    Its counter also jumps where two recordings were joined. There a key frame follows, and no time is missing.
    """
    last = 0
    for packet in packets:
        run = [packet, *itertools.islice(packets, 2 if packet.is_corrupt else 0)]
        longest = 1.5 * (packet.duration or (packet.dts or 0) - last)
        is_steady = all((b.dts or 0) - (a.dts or 0) <= longest for a, b in itertools.pairwise(run))
        is_join, last = is_steady and any(own.is_keyframe for own in run[1:]), run[-1].dts or 0
        yield from ((own, own.is_corrupt and not is_join) for own in run)


def _is_cut(container: InputContainer, stream: av.VideoStream) -> bool:
    """A clip that was trimmed on a phone counts frames that its edit list leaves out, so its index decides."""
    entries = stream.index_entries
    return not len(entries) or any(entry.pos + entry.size > (container.size or 0) for entry in entries[-64:])


def stated_length(path: Path) -> int | None:
    """The number of frames that the header gives, if it gives one."""
    try:
        with _opened(path) as container:
            return picture_track(container, path).frames or None
    except DamagedInputError:
        return None


def rough_length(path: Path) -> float:
    """About how many frames there are, or 0 if the header gives no hint."""
    try:
        with _opened(path) as container:
            track = picture_track(container, path)
            return track.frames or (container.duration or 0) / av.time_base * float(track.guessed_rate or 0)
    except DamagedInputError:
        return 0


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    try:
        container = av.open(f"file:{path}", container_options=_LOCAL_ONLY, metadata_errors="replace")
    except av.FFmpegError as error:
        raise broken(path, error.strerror) from error
    with container:
        yield container


def broken(name: object, cause: object) -> DamagedInputError:
    return DamagedInputError(f"{name}: is damaged or is no video ({cause}). Replace it or remove it.")
