"""MOTChallenge: one text file for each video, with a row for each box."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.data.cells import Piece, numbers, parse_number, plain_table, read_rows, read_text
from lowhawk.data.class_names import names_file, read_names
from lowhawk.data.labels import Category, Labels, Picture, counted, numbered
from lowhawk.data.names import safe_stem
from lowhawk.errors import LowhawkError
from lowhawk.objects import Kind, Objects

MAX_FRAMES = 2_000_000
NAMES_FILE = "labels.txt"
_FIELDS = ("frame", "id", "left", "top", "width", "height", "the flag or score", "class")
_HEADER = re.compile(r"frame\w* \w*id (bb_)?(left|x1?) (bb_)?(top|y1?) (bb_)?w(idth)? (bb_)?h(eight)?\b", re.I)
_LAYOUT = "Each row must start with frame, id, left, top, width, height."
_MOST_CLASSES = 200
_DISTRACTORS = (2, 7, 8, 12)  # A person on a vehicle, a still person, a look-alike and a reflection.
FIRST_PIXEL = 1
_ROW = "%d,%d,%.12g,%.12g,%.12g,%.12g,%.12g,%d"
_TRACK_ROW = "%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,-1,-1,-1\n"


def read_mot(path: Path, video: str, *, is_truth: bool | None) -> Labels:
    """Every frame up to the last with a row. The seventh value is a flag in truth, and a score in results.

    If `is_truth` is None, the values tell.
    """
    table, lines, has_scores, width = read_table(path, (1, read_text(path).rstrip().splitlines()))

    def place(row: int) -> str:
        return f"{path}, line {lines[row]}"

    frames, tracks, sevenths, labels = table[:, 0], table[:, 1], table[:, 6], table[:, 7]
    # The eighth value is a class in MOT16's layout and VisDrone's. In MOT15's it is -1, or a place on the ground.
    if width < 9 or (labels % 1).any() or not 0 <= labels.min() <= labels.max() < _MOST_CLASSES:
        labels = np.full(len(labels), -1)

    if is_truth is None:
        is_truth = bool(np.isin(sevenths, (0, 1)).all())
    is_flagged = (sevenths == 0) & is_truth
    if is_truth and is_flagged.all():
        raise LowhawkError(f"{path}: holds no boxes. {_LAYOUT}")
    classes, numbers_ = _classes(path, labels, is_flagged)
    is_distractor = is_flagged & np.isin(labels, _DISTRACTORS) & (classes == [Category()] and width == 9)
    objects = Objects.of(
        xywh=table[:, 2:6] - (FIRST_PIXEL, FIRST_PIXEL, 0, 0),
        pictures=frames - 1,
        labels=numbers_,
        scores=None if is_truth else sevenths,
    ).replace(kinds=(is_distractor * Kind.DISTRACTOR).astype(np.uint8), tracks=tracks.astype(np.int64))
    pictures = [Picture(video, path, frame=frame) for frame in range(1, int(frames.max(initial=0)) + 1)]
    result = Labels(path, "mot", pictures, classes, objects, place, has_scores and not is_truth)
    if (is_dropped := is_flagged & ~is_distractor).any():
        result = result.keeping(~is_dropped).noting(f"{path}: left out {counted(is_dropped.sum(), 'row')} flagged 0.")
    return result


def read_sequences(files: Mapping[str, Path], *, is_truth: bool | None) -> list[Labels]:
    """Each video's file, by its name. A single row can stand for many empty frames, so the limit is on all together."""
    parts, count = [], 0
    for video, path in files.items():
        parts.append(read_mot(path, video, is_truth=is_truth))
        if (count := count + len(parts[-1].pictures)) > MAX_FRAMES:
            raise LowhawkError(f"{path}: brings the frames past the limit of {MAX_FRAMES:,}. Give fewer videos.")
    return parts


def read_table(path: Path, piece: Piece, most_frames: int = MAX_FRAMES) -> tuple[Floats, Sequence[int], bool, int]:
    """The `_FIELDS` of each row, its line, whether every row has a seventh value, and the last row's length."""
    table, lines, _, width = parsed = _parse(path, piece)
    frames, tracks = table[:, 0], table[:, 1]
    if len(table) and width >= 8 and (table[:, 4] == (table[:, 4] > 0)).all():
        raise LowhawkError(f"{path}: every fifth value is 0 or 1, as in VisDrone's picture labels. Convert them first.")
    for at in np.flatnonzero((frames < 1) | (frames > most_frames) | (frames % 1 > 0))[:1].tolist():
        check_frame(frames[at], f"{path}, line {lines[at]}", most_frames)
    for at in np.flatnonzero((tracks % 1 > 0) | (abs(tracks) > 2**53))[:1].tolist():
        raise LowhawkError(f"{path}, line {lines[at]}: id is {tracks[at]:g}. {_LAYOUT}")
    return parsed


def _parse(path: Path, piece: Piece) -> tuple[Floats, Sequence[int], bool, int]:
    if (plain := plain_table(piece[1], ",")) is not None and plain.shape[1] > 6:
        table = np.column_stack([plain[:, :8], np.full(len(plain), -1)])[:, :8]
        return table, range(piece[0], piece[0] + len(plain)), True, plain.shape[1]
    cells, lines, has_scores, width = list[str](), [], True, 0
    for line, row in read_rows(path, piece):
        if len(row) < 6:
            remedy = "For one text file for each picture, give their folder."
            raise LowhawkError(f"{path}, line {line}: has {len(row)} of 6 values. {_LAYOUT} {remedy}")
        if row[0][:1].isalpha():
            if _HEADER.match(" ".join(cell.replace(" ", "_") for cell in row)):
                continue
            raise LowhawkError(f"{path}, line {line}: starts with {row[0][:40]!r}. {_LAYOUT}")
        seventh = row[6] if len(row) > 6 else ""
        has_scores = has_scores and bool(seventh)
        label = row[7] if len(row) > 7 and math.isfinite(parse_number(row[7])) else "-1"
        cells += (row[0], row[1] or "-1", *row[2:6], seventh or "1", label)
        lines.append(line)
        width = len(row)
    return numbers(cells, _FIELDS, lambda row: f"{path}, line {lines[row]}"), lines, has_scores, width


def check_frame(frame: float, place: str, most: int = MAX_FRAMES) -> int:
    if not 1 <= frame <= most or frame % 1:
        raise LowhawkError(f"{place}: frame is {frame:.12g}. Number frames from 1, up to {most:,}.")
    return int(frame)


def _classes(path: Path, labels: np.ndarray, is_flagged: np.ndarray) -> tuple[list[Category], np.ndarray]:
    """The class column counts if it tells counted rows apart, or has its names beside it, from 1, as CVAT writes."""
    used = np.unique(labels[~is_flagged])
    names = read_names(listed) if (listed := path.with_name(NAMES_FILE)).is_file() and listed != path else {}
    if len(used) < 2 and not all(label - 1 in names for label in used.tolist() or [0]):
        return [Category()], np.zeros(len(labels), np.int64)
    return [Category(names.get(label - 1), label) for label in map(int, used)], used.searchsorted(labels)


def track_rows(frame: int, ids: Sequence[int], corners: Sequence[Sequence[float]], scores: Sequence[float]) -> bytes:
    """One frame's tracks."""
    return "".join(
        _TRACK_ROW % (frame, own, x1 + FIRST_PIXEL, y1 + FIRST_PIXEL, x2 - x1, y2 - y1, score)
        for own, (x1, y1, x2, y2), score in zip(ids, corners, scores, strict=True)
    ).encode()


def write_mot(labels: Labels) -> dict[str, bytes]:
    """A file for each video. Pictures become the frames of one, in their order."""
    objects, is_classed = labels.objects, len(labels.classes) > 1
    videos, _ = numbered(picture.name if picture.frame else "" for picture in labels.pictures)
    lines: dict[str, list[str]] = {video: [] for video in videos}
    count, is_distractor = len(objects), (objects.kinds == Kind.DISTRACTOR) & (not is_classed)
    frames = np.array([picture.frame or 0 for picture in labels.pictures])
    columns = (
        np.where(frames > 0, frames, np.cumsum(frames == 0))[objects.pictures],
        np.full(count, -1) if objects.tracks is None else objects.tracks,
        *(objects.xyxy[:, :2] + FIRST_PIXEL).T,
        *(objects.xyxy[:, 2:] - objects.xyxy[:, :2]).T,
        objects.scores if labels.has_scores else objects.kinds <= Kind.DIFFICULT,
        np.where(is_distractor, _DISTRACTORS[2], objects.labels + 1 if is_classed else -1),
    )
    table = list(zip(*(column.tolist() for column in columns), strict=True))
    for picture, rows in zip(labels.pictures, labels.rows_by_picture(), strict=True):
        own = (_ROW % table[row] + (",1\n" if table[row][-1] > 0 else ",-1,-1\n") for row in rows)
        lines[picture.name if picture.frame else ""] += own
    lone = "det" if labels.has_scores else "gt"
    files = {f"{safe_stem(video) or lone}.txt": "".join(own).encode() for video, own in lines.items()}
    if len(files) < len(lines):
        raise LowhawkError(f"{labels.path}: two videos have the same name but for the suffix. Rename one.")
    if is_classed:
        folders = {name[: name.rfind("/") + 1] for name in files}
        files |= {folder + NAMES_FILE: names_file(labels.classes) for folder in folders}
    return files
