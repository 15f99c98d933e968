"""Hosting a contest in a folder. See docs/hosting.md."""

from __future__ import annotations

import contextlib
import datetime
import json
import os
import shutil
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from lowhawk.analysis.split import divide
from lowhawk.contest.program import EntryError
from lowhawk.contest.ranking import Ranking
from lowhawk.contest.rounds import Failure, Round, read_rounds
from lowhawk.contest.settings import FILE_NAME, Limits, Settings, read_settings, settings_text
from lowhawk.contest.site import write_site
from lowhawk.contest.submission import is_program, require_sandbox, store
from lowhawk.contest.trial import Trial, check_pictures
from lowhawk.data.dataset import read_dataset
from lowhawk.data.documents import read_json
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, check_new_folder, optional_path, write_bytes, write_folder, writing
from lowhawk.measure.record import write_record
from lowhawk.measure.rules import find_rules
from lowhawk.media.listing import list_media
from lowhawk.progress import SILENT, Progress

_LONGEST_NAME = 100


@dataclass(frozen=True, slots=True)
class Submitted:
    """`submission` is the hash of its content, and `replaces` that of the team's earlier one."""

    team: str
    submission: str
    replaces: str | None


@dataclass(frozen=True, slots=True)
class RoundSummary:
    """A finished round. `failures` says what became of each entry that is not in the ranking."""

    date: str
    is_final: bool
    frames: int
    ranking: Ranking | None
    failures: Mapping[str, str]
    site: Path


class Contest:
    """A folder with rules, a hidden test set, submissions and dated rounds. `create` makes one."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.settings = read_settings(self.folder)
        self.site = self.folder / "site"
        self._hidden, self._submissions = self.folder / "hidden", self.folder / "submissions"

    @classmethod
    def create(
        cls,
        folder: PathLike,
        test: PathLike,
        rules: PathLike,
        *,
        title: str | None = None,
        final_share: float = 0.7,
        categories: PathLike | None = None,
        groups: PathLike | None = None,
        meter: str = "auto",
        seed: int = 0,
        progress: Progress = SILENT,
    ) -> Contest:
        """Copy the test set into a new folder, divided as `split` would: `final_share` for the final alone."""
        check_new_folder(folder := Path(folder))
        test = Path(test).resolve()
        if folder.resolve().is_relative_to(test):
            raise LowhawkError(f"{folder}: is in the test set's folder. Choose another.")
        limits = Limits(hide=(str(test if test.is_dir() else test.parent),))
        settings = Settings(title=title or folder.resolve().name, meter=meter, rules=find_rules(rules), limits=limits)
        check_pictures(read_dataset(test, "all"))
        parts = divide(test, final_share, optional_path(categories), groups and str(groups), False, seed, progress)  # type: ignore[arg-type]
        if parts.skipped:
            raise LowhawkError(
                f"{test}: has pictures that no entry could read, named above. Replace them or take them out."
            )
        # Other users of the machine are shut out from the start, and let in to nothing but the site.
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        write_folder(folder / "hidden", parts.files("monthly", "final"), is_private=True)
        (folder / "rounds").mkdir(0o700)
        (folder / "submissions").mkdir(0o700)
        write_bytes(folder / FILE_NAME, settings_text(settings))
        contest = cls(folder)
        contest.publish()
        return contest

    def frames(self) -> tuple[int, int]:
        """How many the dated rounds are scored on, and how many the final."""
        monthly, final = (len(list_media(self._hidden / part)) for part in ("monthly", "final"))
        return monthly, final

    def submit(self, submission: PathLike, team: str) -> Submitted:
        """Take a copy as the team's entry for the rounds that start from now on."""
        team = unicodedata.normalize("NFC", team).strip()
        if not 0 < len(team) <= _LONGEST_NAME or not team.isprintable():
            raise LowhawkError(f"--team is {team[:120]!r}. Give 1 to {_LONGEST_NAME} printable characters.")
        self._refuse_if_over(read_rounds(self.folder))
        if (path := Path(submission)).is_dir() and self.folder.resolve().is_relative_to(path.resolve()):
            raise LowhawkError(f"{path}: holds the contest itself, with its labels. Give the entry's own folder.")
        stored = store(os.fspath(submission), self._submissions, self.settings.limits)
        with self._locked(".submitting", must_wait=True):
            teams = self._teams()
            write_bytes(self._submissions / "teams.json", json.dumps(teams | {team: stored.name}, indent=1).encode())
        return Submitted(team, stored.name, teams.get(team))

    def run(self, *, date: str | None = None, final: bool = False, progress: Progress = SILENT) -> RoundSummary:
        """Run each team's latest entry, rank them and write the site. A round that was cut short is finished first.

        Args:
            date: The round's, as 2027-01-31. The default is today.
            final: Score the other part of the test set, and close the contest.
        """
        with self._locked(".running", must_wait=False):
            round_ = self._open_round(date, final, progress)
            clips = read_dataset(self._hidden / ("final" if round_.is_final else "monthly"))
            pending = {
                team: self._submissions / stored
                for team, stored in round_.submissions.items()
                if team not in round_.failures and not round_.record_path(self.folder, team).exists()
            }
            for team in (team for team, stored in pending.items() if is_program(stored)):
                require_sandbox(team)
            limits, scratch = round_.settings.limits, self._hidden / ".on-their-way"
            limits = msgspec.structs.replace(limits, hide=(*limits.hide, str(self.folder.resolve())))
            _check_shown(limits)
            trial = Trial(clips, msgspec.structs.replace(round_.settings, limits=limits), scratch, progress)
            round_.save(self.folder)
            try:
                for team, stored in pending.items():
                    self._run_entry(round_, trial, team, stored, progress)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
            if round_.is_final and round_.failures.keys() == round_.submissions.keys():
                (round_.folder(self.folder) / "round.json").unlink()
                raise LowhawkError(
                    "Every entry failed, so the final was not held. Mend them or the limits, and run it again."
                )
            # The site comes first, so that a round which is marked finished always has its page.
            ranking = self._publish([*(own for own in read_rounds(self.folder) if own.is_finished), round_])
            round_.is_finished = True
            round_.save(self.folder)
        failures = {team: f"{own.status}. {own.message}" for team, own in round_.failures.items()}
        return RoundSummary(round_.date, round_.is_final, len(clips), ranking, failures, self.site)

    def publish(self) -> Path:
        """Write the site from the finished rounds, and return its folder."""
        self._publish([own for own in read_rounds(self.folder) if own.is_finished])
        return self.site

    def _publish(self, rounds: list[Round]) -> Ranking | None:
        ranked = [(own, own.ranking(self.folder)) for own in rounds]
        write_site(self.site, self.settings, ranked)
        return ranked[-1][1] if ranked else None

    def _run_entry(self, round_: Round, trial: Trial, team: str, stored: Path, progress: Progress) -> None:
        path = round_.record_path(self.folder, team)
        try:
            write_record(path, record := trial.run(team, stored, path.with_suffix(".log")))
            if record.run.sensor and record.run.energy_reason:
                progress.note(f"{team}: its energy was not measured. {record.run.energy_reason}")
        except EntryError as error:
            round_.failures[team] = Failure(error.status, str(error).encode(errors="replace").decode())
            round_.save(self.folder)
            progress.note(f"{team}: {error.status}. {error}")

    def _open_round(self, date: str | None, final: bool, progress: Progress) -> Round:
        try:
            day = (datetime.date.fromisoformat(date) if date else datetime.date.today()).isoformat()
        except ValueError:
            raise LowhawkError(f"--date is {date!r}. Write it as 2027-01-31.") from None
        rounds = read_rounds(self.folder)
        if open_ := next((own for own in rounds if not own.is_finished), None):
            if (date and day != open_.date) or (final and not open_.is_final):
                raise LowhawkError(f"The round {open_.name} was cut short. Finish it first, with no --date or --final.")
            progress.note(f"Going on with the round {open_.name}.")
            return open_
        self._refuse_if_over(rounds)
        if final and rounds and not date:
            day = max(day, rounds[-1].date)
        if rounds and (day, final) <= (rounds[-1].date, False):
            raise LowhawkError(
                f"The round {rounds[-1].name} has been run. Give a later --date, or remove its folder in rounds."
            )
        if not (teams := self._teams()):
            raise LowhawkError(f"{self.folder}: has no entries. `lowhawk contest submit` adds one.")
        return Round(date=day, is_final=final, settings=self.settings, submissions=teams)

    def _refuse_if_over(self, rounds: list[Round]) -> None:
        if any(own.is_final for own in rounds):
            raise LowhawkError(f"{self.folder}: has had its final, and is closed. Create another contest.")

    def _teams(self) -> dict[str, str]:
        path = self._submissions / "teams.json"
        return dict(read_json(path)) if path.exists() else {}

    @contextlib.contextmanager
    def _locked(self, name: str, *, must_wait: bool) -> Iterator[None]:
        """The system lets go of the lock if this process is killed."""
        import fcntl

        with contextlib.ExitStack() as stack:
            with writing(self.folder):
                file = stack.enter_context(open(self.folder / name, "w"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if must_wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise LowhawkError(f"{self.folder}: a round is being run already. Wait for it to end.") from None
            yield


def _check_shown(limits: Limits) -> None:
    """The host's own slip must neither show entries the labels, nor count as their failure."""
    for path in (*limits.devices, *limits.read_only):
        if not os.path.isabs(path) or not os.path.exists(path):
            raise LowhawkError(f"{FILE_NAME}: {path} is not the whole path of anything here. Correct it.")
        if secret := next((own for own in limits.hide if Path(path).resolve().is_relative_to(own)), None):
            raise LowhawkError(f"{FILE_NAME}: {path} is in {secret}, which entries must not see. Move it.")
