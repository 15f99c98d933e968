"""A contest's dated rounds, as they are stored."""

from __future__ import annotations

import dataclasses
import hashlib
import re
from pathlib import Path

import msgspec

from lowhawk.contest.entries import entry_of, meter_kind
from lowhawk.contest.rank import frame_groups
from lowhawk.contest.ranking import CONFIDENCE, ROUNDS, Ranking, rank_entries
from lowhawk.contest.settings import FORMAT_VERSION, Settings
from lowhawk.data.documents import read_json
from lowhawk.errors import LowhawkError
from lowhawk.files import write_bytes
from lowhawk.measure.record import read_run
from lowhawk.metrics.bootstrap import Resampling


class Failure(msgspec.Struct, frozen=True):
    """`message` is for the host alone."""

    status: str
    message: str


class Round(msgspec.Struct, kw_only=True):
    """What a round started with, and how far it has come. A team's run is done once its record exists.

    Attributes:
        submissions: The folder of each team's, by its name.
    """

    format_version: int = FORMAT_VERSION
    date: str
    is_final: bool
    is_finished: bool = False
    settings: Settings
    submissions: dict[str, str]
    failures: dict[str, Failure] = {}

    @property
    def name(self) -> str:
        return self.date + "-final" * self.is_final

    def folder(self, contest: Path) -> Path:
        return contest / "rounds" / self.name

    def record_path(self, contest: Path, team: str) -> Path:
        """A team's name can be any text, so its file is named by a safe part of it and its hash."""
        mark = hashlib.sha256(team.encode()).hexdigest()[:10]
        return (
            self.folder(contest)
            / "runs"
            / f"{re.sub(r'[^A-Za-z0-9]+', '-', team)[:30].strip('-') or 'team'}-{mark}.json"
        )

    def save(self, contest: Path) -> None:
        write_bytes(self.folder(contest) / "round.json", msgspec.json.format(msgspec.json.encode(self), indent=1))

    def ranking(self, contest: Path) -> Ranking | None:
        """None if every entry failed."""
        rules, entries, frames = self.settings.rules, [], None
        for team in self.submissions.keys() - self.failures.keys():
            record = read_run(path := self.record_path(contest, team))
            entry = entry_of(record, team, path, rules)
            if rules.energy == "absolute" and entry.joules:  # Its formula has no value at 1 J, which a stub can reach.
                entry = dataclasses.replace(entry, joules=max(entry.joules, 2))
            entries.append(entry)
            frames = frames or record.per_frame
        if not frames:
            return None
        entries.sort(key=lambda entry: entry.team)
        meters = {meter_kind(entry.run) for entry in entries if entry.run and entry.joules}
        settings = Resampling(ROUNDS, CONFIDENCE, 0)
        return rank_entries(entries, rules, frame_groups(frames, None), settings, ignore_energy=len(meters) > 1)


def read_rounds(contest: Path) -> list[Round]:
    """The oldest first."""
    rounds = []
    for path in contest.glob("rounds/*/round.json"):
        try:
            rounds.append(msgspec.convert(read_json(path), Round))
        except msgspec.ValidationError as error:
            raise LowhawkError(f"{path}: is damaged ({error}). Restore it, or remove its folder.") from error
    return sorted(rounds, key=lambda own: (own.date, own.is_final))
