"""A search's state on disk: Optuna's study in SQLite, beside its candidates' files. It holds no code."""

from __future__ import annotations

import contextlib
import shutil
import sqlite3
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import optuna
import sqlalchemy

from lowhawk.errors import LowhawkError
from lowhawk.files import check_output_folder
from lowhawk.progress import Progress
from lowhawk.tuning.limits import Measurement

FORMAT_VERSION = 1
Outcome = Literal["trained", "final", "too costly", "stopped early", "diverged", "unbuildable"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One candidate of a search.

    Attributes:
        keys: What it changes in the recipe.
        outcome: "trained", or "final" for the best of those trained further. One that is "too costly" was measured
            untrained, at its fastest, and dropped.
        parent: The one whose weights it started from.
        score: Its accuracy, or the contest's score.
        is_on_front: No other trained one is as accurate and as fast, and with a sensor as frugal.
    """

    number: int
    keys: dict[str, Any]
    outcome: Outcome
    measured: Measurement | None = None
    score: float | None = None
    parent: int | None = None
    meets: bool = False
    is_on_front: bool = False


class Study:
    """Use `opened`."""

    def __init__(self, folder: Path, study: optuna.Study, started: float) -> None:
        self.folder, self.optuna = folder, study
        self._started = started - float(self.recall("seconds") or 0)

    @property
    def seconds(self) -> float:
        """The time spent, over all runs."""
        return time.monotonic() - self._started

    def trials(self) -> list[Trial]:
        stored = (own.user_attrs.get("trial") for own in self.optuna.trials if own.state.is_finished())
        return [msgspec.convert(own, Trial) for own in stored if own]

    def record(self, asked: optuna.Trial, trial: Trial, value: float | None) -> None:
        """`value` steers the next choices. Without one, the trial counts as pruned."""
        asked.set_user_attr("trial", asdict(trial))
        self.optuna.tell(asked, value, optuna.trial.TrialState.PRUNED if value is None else None)
        self.remember("seconds", self.seconds)

    def halfway_bar(self) -> float:
        """The finished candidates' median accuracy then, once there are a few and one meets the limits."""
        finished = self.optuna.get_trials(states=[optuna.trial.TrialState.COMPLETE])
        known = [value for own in finished for value in own.intermediate_values.values()]
        return statistics.median(known) if len(known) >= 3 and any(own.meets for own in self.trials()) else 0.0

    def recall(self, key: str) -> Any:
        return self.optuna.user_attrs.get(key)

    def remember(self, key: str, value: object) -> None:
        self.optuna.set_user_attr(key, value)

    def model_path(self, trial: Trial) -> Path:
        """The final one's number may be that of a candidate that was cut short, so its file has a name of its own."""
        return self.folder / ("final.onnx" if trial.outcome == "final" else f"{trial.number}.onnx")


@contextlib.contextmanager
def opened(
    out: Path,
    identity: str,
    first_choices: Sequence[Mapping[str, Any]],
    seed: int,
    resume: bool,
    started: float,
    progress: Progress,
) -> Iterator[Study]:
    """The study for the model `out`. It is deleted if the block ends without an error."""
    folder = out.with_name(f"{out.name}.search")
    if folder.exists() and not resume:
        raise LowhawkError(f"{folder}: holds an unfinished search. Add --resume, or delete it to start again.")
    if resume and not folder.exists():
        if out.exists():
            raise LowhawkError(f"{out}: is finished, and has no search to resume. Leave out --resume to replace it.")
        progress.note(f"There is no search at {folder}, so it starts from the beginning.")
    check_output_folder(folder)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with _alone(folder):
            study = Study(folder, _load(folder, seed), started)
            if (known := study.recall("identity")) not in (None, [FORMAT_VERSION, identity]):
                raise LowhawkError(
                    f"{folder}: was made with other data, limits, recipe or seed, or by another lowhawk. "
                    "Give the same ones, or delete it to start again."
                )
            for own in study.optuna.get_trials(states=[optuna.trial.TrialState.RUNNING]):  # It was cut short.
                study.optuna.tell(own.number, state=optuna.trial.TrialState.FAIL)
                study.optuna.enqueue_trial(own.params)
            if not known:
                for choices in first_choices:
                    study.optuna.enqueue_trial(dict(choices), skip_if_exists=True)
                study.remember("identity", [FORMAT_VERSION, identity])
            elif count := len(study.trials()):
                progress.note(f"Resuming after {count} candidates and {study.seconds / 60:.0f} minutes.")
            yield study
    except (sqlite3.OperationalError, sqlalchemy.exc.OperationalError, optuna.exceptions.StorageInternalError) as error:
        cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
        raise LowhawkError(f"{folder}: its study can't be written ({cause}). Fix that, and add --resume.") from error
    finally:
        optuna.logging.set_verbosity(verbosity)
    shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _alone(folder: Path) -> Iterator[None]:
    """SQLite's lock works on every system, and ends with its process."""
    with contextlib.closing(sqlite3.connect(folder / "lock", timeout=0)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")  # So it takes no room, and a full disk is not taken for a lock.
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            raise LowhawkError(f"{folder}: is in use by another search. Wait for it, or give another --out.") from error
        yield


def _load(folder: Path, seed: int) -> optuna.Study:
    # Connecting by hand keeps the folder's name out of a URL, where some characters would mean something else.
    connecting = {"creator": lambda: sqlite3.connect(folder / "study.db"), "poolclass": sqlalchemy.NullPool}
    try:
        storage = optuna.storages.RDBStorage("sqlite://", connecting)
        study = optuna.create_study(storage=storage, study_name="lowhawk", direction="maximize", load_if_exists=True)
    except sqlalchemy.exc.OperationalError:
        raise
    except (sqlalchemy.exc.SQLAlchemyError, RuntimeError) as error:
        cause = getattr(error, "orig", error)
        raise LowhawkError(f"{folder}: its study can't be read ({cause}). Delete it to start again.") from error
    # With the same seed, a resumed search would draw the same random candidates again.
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=6, seed=(seed + len(study.trials)) % 2**32)
    return study
