"""A MOT file of detections or tracks, frame by frame, in memory that doesn't grow with it."""

from __future__ import annotations

import itertools
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from lowhawk.boxes import Boxes, Floats
from lowhawk.data.cells import read_pieces
from lowhawk.data.documents import first_bytes
from lowhawk.data.formats.mot import FIRST_PIXEL, read_table
from lowhawk.errors import LowhawkError
from lowhawk.files import writing
from lowhawk.tracking.tracker import MOST_BOXES

MAX_FILE_MB, MAX_FRAMES = 20_000, 20_000_000
_FRAME, _ID, _CORNERS, _SCORE, _LINE = 0, 1, slice(2, 6), 6, 7
_ROW_BYTES, _PIECE_ROWS = 64, 8192
_LARGEST = 1e7
_LONGEST_STRIDE_SECONDS, _FEWEST_FRAMES = 5.0, 4


class Replay:
    """Checks the whole file first, so that a fault in its last line costs no half-stored run. Close it afterwards.

    Attributes:
        best_score: Of the boxes that have no id, or None if there are none.
    """

    def __init__(self, path: Path) -> None:
        if path.is_file() and first_bytes(path)[:1] in (b"[", b"{", b"<"):
            raise LowhawkError(f"{path}: is no MOT file. `lowhawk data convert FILE --to mot --out DIR` makes one.")
        self._path, self._spool = path, tempfile.TemporaryFile()  # noqa: SIM115
        self._counted: dict[float, tuple[float, float]] = {}
        self.last_frame, self.last_id, is_sorted, scores, best = 0, 0, True, set[float](), -np.inf
        for piece in read_pieces(path, MAX_FILE_MB):
            if len(rows := self._checked(*read_table(path, piece, MAX_FRAMES)[:2])):
                is_sorted = is_sorted and bool((np.diff(rows[:, _FRAME], prepend=self.last_frame) >= 0).all())
                self.last_frame = max(self.last_frame, int(rows[:, _FRAME].max()))
                self.last_id = max(self.last_id, int(rows[:, _ID].max()))
                scores.update(np.unique(rows[:, _SCORE])[: 3 * (len(scores) < 3)].tolist())
                if scores <= {0, 1}:
                    self._note_counted(rows[rows[:, _SCORE] > 0])
                best = rows[rows[:, _ID] < 0, _SCORE].max(initial=best)
                with writing(Path(tempfile.gettempdir())):
                    self._spool.write(rows.tobytes())
                    self._spool.flush()
        # One value throughout says nothing. Zeros among ones are the flags of rows that don't count.
        self._has_scores, self._has_flags = not (len(scores) < 2 and max(scores, default=0) <= 0), scores == {0, 1}
        self.best_score = None if best == -np.inf else best if self._has_scores else 1.0
        if not is_sorted:
            try:
                self._sort()
            except sqlite3.OperationalError as error:
                raise LowhawkError(
                    f"{path}: can't be sorted by frame ({error}). Free some disk space, or set TMPDIR."
                ) from error
        self._stride, self._count, latest = MAX_FRAMES, 0, [-MAX_FRAMES]
        for rows in self._whole_frames():
            self._check_frames(rows)
            frames = np.unique(np.append(rows[:, _FRAME], latest))
            self._stride, self._count = int(np.diff(frames).min(initial=self._stride)), self._count + len(frames) - 1
            latest = [frames[-1]]

    def close(self) -> None:
        self._spool.close()

    def frames(self, fps: float) -> Iterator[tuple[Boxes, list[int] | None] | None]:
        """Each frame's boxes and ids from frame 1, and then empty frames without end.

        If no two frames in a row have boxes, the detector passed over those between, and they are None.
        """
        stride = self._stride if self._stride <= _LONGEST_STRIDE_SECONDS * fps and self._count >= _FEWEST_FRAMES else 1
        idle, given = [*[None] * (stride - 1), (Boxes(), None)], 0
        for rows in self._whole_frames():
            frames, starts = np.unique(rows[:, _FRAME].astype(int), return_index=True)
            corners, ids = rows[:, _CORNERS], rows[:, _ID].astype(int)
            scores, has_ids = rows[:, _SCORE] if self._has_scores else np.ones(len(rows)), ids.max(initial=-1) >= 0
            for frame, own in zip(
                frames.tolist(), map(slice, starts.tolist(), [*starts[1:].tolist(), None]), strict=False
            ):
                if (gap := frame - given - 1) > 0:
                    yield from itertools.islice(itertools.cycle(idle), max(0, gap - stride + 1))
                    yield from [None] * min(gap, stride - 1)
                yield Boxes(corners[own], scores[own]), ids[own].tolist() if has_ids else None
                given = frame
        yield from itertools.cycle(idle)

    def _checked(self, table: Floats, lines: Sequence[int]) -> Floats:
        is_wrong = (table[:, 4:6] < 0).any(1) | (abs(table[:, 2:6]) > _LARGEST).any(1)
        for at in np.flatnonzero(is_wrong)[:1].tolist():
            box = ", ".join(f"{value:g}" for value in table[at, 2:6])
            raise LowhawkError(
                f"{self._path}, line {lines[at]}: the box is {box}. Give left, top, width and height in pixels."
            )
        table[:, 2:4] -= FIRST_PIXEL
        table[:, 4:6] += table[:, 2:4]
        table[:, _LINE] = lines
        return table

    def _note_counted(self, rows: Floats) -> None:
        for frame, own in rows[rows[:, _ID] >= 0, :2].tolist():
            first, last = self._counted.get(own, (frame, frame))
            self._counted[own] = min(first, frame), max(last, frame)

    def _unflagged(self, rows: Floats) -> Floats:
        """Without the flagged rows, but for those in the middle of a track: they tell where that person was."""
        flagged = rows[is_flagged := rows[:, _SCORE] == 0, :2].tolist()
        spans = (self._counted.get(own, (0, 0)) for _, own in flagged)
        is_flagged[is_flagged] = [not first < row[0] < last for row, (first, last) in zip(flagged, spans, strict=True)]
        return rows.compress(~is_flagged, 0)

    def _pieces(self) -> Iterator[Floats]:
        self._spool.seek(0)
        while block := self._spool.read(_PIECE_ROWS * _ROW_BYTES):
            yield np.frombuffer(block).reshape(-1, _LINE + 1)

    def _whole_frames(self) -> Iterator[Floats]:
        rest = np.zeros((0, _LINE + 1))
        for piece in self._pieces():
            rows = np.concatenate((rest, self._unflagged(piece) if self._has_flags else piece))
            done, rest = np.split(rows, rows[:, _FRAME].searchsorted(rows[-1:, _FRAME]) if len(rows) else [0])
            yield rest if len(rest) > MOST_BOXES else done
        yield rest

    def _check_frames(self, rows: Floats) -> None:
        for at in np.flatnonzero(rows[MOST_BOXES:, _FRAME] == rows[:-MOST_BOXES, _FRAME])[:1].tolist():
            raise LowhawkError(
                f"{self._path}: frame {rows[at, _FRAME]:.0f} has over {MOST_BOXES:,} boxes. Keep the best."
            )
        given = rows[rows[:, _ID] >= 0]
        given = given[np.lexsort(given[:, (_LINE, _ID, _FRAME)].T)]
        for row in given[1:][(np.diff(given[:, :2], axis=0) == 0).all(1)][:1].tolist():
            raise LowhawkError(
                f"{self._path}, line {row[_LINE]:.0f}: id {row[_ID]:.0f} has two boxes in frame {row[_FRAME]:.0f}. "
                "Keep one, or write -1 for boxes that are to be tracked."
            )

    def _sort(self) -> None:
        """True tracks are often listed person by person. SQLite sorts them on disk."""
        with closing(sqlite3.connect("")) as scratch:
            scratch.execute("CREATE TABLE rows (frame, content)")
            for piece in self._pieces():
                scratch.executemany(
                    "INSERT INTO rows VALUES (?, ?)", zip(piece[:, _FRAME].tolist(), map(bytes, piece), strict=True)
                )
            self._spool.seek(0)
            self._spool.writelines(row for (row,) in scratch.execute("SELECT content FROM rows ORDER BY frame, rowid"))
