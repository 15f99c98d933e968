"""Entries to rank, from run records or a table of results."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lowhawk.boxes import Floats
from lowhawk.data.cells import numbers
from lowhawk.data.documents import first_bytes
from lowhawk.data.tables import HeadedTable, plain_heading, read_table
from lowhawk.errors import LowhawkError
from lowhawk.files import paused_collector
from lowhawk.forks import map_shared
from lowhawk.measure.record import BenchRun, FrameTable, RunRecord, frame_ious, read_run
from lowhawk.measure.rules import ContestRules
from lowhawk.media.listing import list_files

MAX_ENTRIES = 2000
_LAYOUT = "It needs the columns team, iou and fps, and for energy either joules or watts."
_HEADINGS = {
    "team": ("team", "team name", "name", "entry"),
    "iou": ("iou", "mean iou", "accuracy", "iou %"),
    "fps": ("fps", "frame rate", "throughput", "frame rate fps", "throughput fps"),
    "joules": ("joules", "energy", "energy j", "energy joules"),
    "watts": ("watts", "power w", "power watts"),
    "milliwatts": ("milliwatts", "power mw"),
    "frames": ("frames",),
}
_LEAST, _MOST = 1e-9, 1e12
_UNMEASURED = ("", "-", "n/a", "na", "null", "none")


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """One team's result.

    Attributes:
        joules: For a run of the rules' number of frames, or None.
        run: The record, if it came from one.
        ious: For each frame, in the order of `FrameTable.order`, as are `boxes`.
    """

    team: str
    source: str
    iou: float
    fps: float
    joules: float | None
    run: BenchRun | None = None
    ious: Floats | None = None
    boxes: Floats | None = None


def read_entries(paths: Sequence[Path], rules: ContestRules) -> tuple[list[Entry], FrameTable | None]:
    """The entries, and the frames of the first that lists them. A folder stands for the records in it."""
    files = [file.path for path in paths for file in list_files(path) if file.suffix == ".json" or not path.is_dir()]
    files = list({file.resolve(): file for file in files}.values())
    stems = Counter(file.stem for file in files)

    def read(file: Path) -> list[Entry]:
        if first_bytes(file)[:1] in (b"{", b"[") or file.suffix == ".json":
            name = file.stem if stems[file.stem] == 1 else str(file.with_suffix(""))
            return [entry_of(read_run(file), name, file, rules)]
        return _read_results_table(file, rules)

    with paused_collector():
        entries = [entry for own in map_shared(read, files[: MAX_ENTRIES + 1], 1) for entry in own]
    if len(entries) > MAX_ENTRIES:
        raise LowhawkError(f"{entries[MAX_ENTRIES].source}: is past the limit of {MAX_ENTRIES:,} entries. Rank fewer.")
    if not entries:
        raise LowhawkError(
            f"There are no entries in {', '.join(map(str, paths)) or 'the call'}. Give run records, or a CSV file."
        )
    owners: dict[str, Entry] = {}
    for entry in entries:
        if (other := owners.setdefault(entry.team, entry)) is not entry:
            raise LowhawkError(
                f"{entry.source}: the team {entry.team!r} is in {other.source} too. Rename one, or take it out."
            )
    return entries, next((read_run(entry.source).per_frame for entry in entries if entry.ious is not None), None)


def entry_of(record: RunRecord, name: str, source: Path, rules: ContestRules) -> Entry:
    """IoU is taken afresh from the boxes, as the rules' pixels may differ from the run's."""
    run, table = record.run, record.per_frame
    if run.iou is None:
        raise LowhawkError(f"{source}: is a run on many objects, and contests rank by one target's IoU. Leave it out.")
    if not (0 <= run.iou <= 1 and all(_LEAST < own < _MOST for own in (run.fps, run.mj_per_frame) if own is not None)):
        raise LowhawkError(f"{source}: its iou, fps or energy is out of range. Run `lowhawk bench` again.")
    joules = run.mj_per_frame and run.mj_per_frame / 1000 * rules.frames
    if table is None:
        return Entry(run.name or name, str(source), run.iou, run.fps, joules, run)
    if fault := next((own for side in table.objects() for own in side.faults()), None):
        raise LowhawkError(f"{source}: {fault[1]}")
    order = table.order()
    boxes = table.corners()[order]
    ious = frame_ious(table.target_corners()[order], boxes, rules.pixels)
    return Entry(
        run.name or name, str(source), float(ious.mean()), run.fps, joules, run, ious, boxes.astype(np.float32)
    )


def _read_results_table(path: Path, rules: ContestRules) -> list[Entry]:
    known = {plain_heading(name) for key in ("team", "iou", "fps") for name in _HEADINGS[key]}
    if first_bytes(path).startswith(b"PK\3\4"):
        raise LowhawkError(f"{path}: is a spreadsheet or an archive. Save it as CSV.")
    table = read_table(path, lambda cells: len(known & set(map(plain_heading, cells))) > 1, _LAYOUT)
    headings = {key: table.find(*names) for key, names in _HEADINGS.items()}
    if missing := [key for key in ("team", "iou", "fps") if not headings[key]]:
        raise LowhawkError(f"{path}: has no {missing[0]} column. {_LAYOUT}")
    if not any(headings[key] for key in ("joules", "watts", "milliwatts")):
        for heading in (own for own in table.headings if re.search("energy|power|joule|watt", own, re.I)):
            raise LowhawkError(f"{path}: the unit of {heading!r} is not known. Call it joules, watts or milliwatts.")
    teams = table.column(headings["team"])
    iou, fps, joules, watts, milliwatts, frames = _columns(table, [headings[key] for key in list(_HEADINGS)[1:]]).T
    if "%" in (headings["iou"] or "") and not any("%" in cell for cell in table.column(headings["iou"])):
        iou = iou / 100
    figures = np.array([fps, joules, watts, milliwatts, frames])
    is_wild = (figures > _MOST) | ((figures > 0) & (figures < _LEAST))
    faults = {
        "the team has no name. Add it, or remove the row": np.array([not team for team in teams], bool),
        f"a figure is beyond {_LEAST:g} to {_MOST:g}. Correct it": is_wild.any(0),
        "iou or fps is missing. Add it, or remove the row": np.isnan(iou + fps),
        "frames is missing. Add it": np.isnan(frames) & ~np.isnan(joules) & bool(headings["frames"]),
        "iou must be from 0 to 1, or have a % sign": ~((iou >= 0) & (iou <= 1)),
        "fps must be above 0": ~(fps > 0),
        "energy and frames must be above 0, or blank if not measured": (figures[1:] <= 0).any(0),
    }
    for cause, is_wrong in faults.items():
        if is_wrong.any():
            raise LowhawkError(f"{table.place(int(is_wrong.argmax()))}: {cause}.")
    from_power = np.where(np.isnan(watts), milliwatts / 1000, watts) / fps * rules.frames
    energy = np.where(np.isnan(joules), from_power, joules * np.nan_to_num(rules.frames / frames, nan=1))
    rows = zip(teams, iou.tolist(), fps.tolist(), energy.tolist(), strict=True)
    return [Entry(team, table.place(at), a, b, None if math.isnan(c) else c) for at, (team, a, b, c) in enumerate(rows)]


def _columns(table: HeadedTable, headings: Sequence[str | None]) -> Floats:
    """(rows, headings) numbers, with NaN for blanks. They are read together, as any may settle the decimal mark."""
    cells = [cell for row in zip(*map(table.column, headings), strict=True) for cell in row]
    texts = ["0" if cell.lower() in _UNMEASURED else cell.removesuffix("%").strip() for cell in cells]
    scales = [math.nan if cell.lower() in _UNMEASURED else 0.01 if cell.endswith("%") else 1 for cell in cells]
    values = numbers(texts, [str(own) for own in headings], table.place)
    return values * np.array(scales, np.float64).reshape(values.shape)


def check_comparable(entries: Sequence[Entry], *, by_energy: bool) -> None:
    """Refuse entries whose figures are of different things."""

    def same(what: str, remedy: str, key: Callable[[BenchRun], object]) -> None:
        known = [(entry, value) for entry in entries if entry.run and (value := key(entry.run)) is not None]
        for entry, value in known:
            if value != known[0][1]:
                raise LowhawkError(
                    f"{known[0][0].source} and {entry.source} are not comparable: "
                    f"they {what} ({known[0][1]}; {value}). {remedy}."
                )

    for entry in (entry for entry in entries if (entry.run is None) != (entries[0].run is None)):
        raise LowhawkError(
            f"{entries[0].source} and {entry.source} are not comparable: a table doesn't say what data and meter it is "
            "from. Rank run records and tables apart."
        )
    again = "Run `lowhawk bench` for both"
    same("ran on different data", f"{again} on the same frames", lambda run: f"{run.frames:,} frames")
    same("ran on different data", f"{again} on the same frames", lambda run: run.data_sha256 and run.data_sha256[:16])
    same("were timed from different points", f"{again} with the same --rules", lambda run: run.clock)
    if by_energy:
        same("had different meters", "Measure both alike, or give --ignore-energy", meter_kind)


def meter_kind(run: BenchRun) -> str | None:
    return f"{own.name}, {own.method}, on {' + '.join(sorted(own.rails))}" if (own := run.sensor) else None
