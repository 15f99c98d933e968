"""A contest's static site. It is made from rankings and statuses alone, so no frame, label or log can reach it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from lowhawk.contest.ranking import Ranking
from lowhawk.contest.report import ranking_parts
from lowhawk.contest.rounds import Round
from lowhawk.contest.settings import Settings
from lowhawk.pages.page import write_page
from lowhawk.pages.table import Table, figure

_TEMPLATE = Path(__file__).with_name("site.html")


def write_site(folder: Path, settings: Settings, rounds: Sequence[tuple[Round, Ranking | None]]) -> None:
    """A page for each round, and the latest again as index.html, with the history."""
    pages = {own.name: f"{own.name}.html" for own, _ in rounds}
    if not rounds:
        parts = {"lead": "No round has been run yet.", "pages": pages, "tables": [_rules(settings)]}
        write_page(folder / "index.html", _TEMPLATE, title=settings.title, **parts)
    for at, (own, ranking) in enumerate(rounds, 1):
        part = "the part of the test set that no earlier round used" if own.is_final else "a part of the test set"
        failures = [[team, failure.status] for team, failure in sorted(own.failures.items())]
        parts = (ranking_parts(ranking) if ranking else {}) | {
            "lead": f"The {'final' if own.is_final else 'round'} of {own.date}, on {part}.",
            "pages": pages,
            "tables": [
                *[Table("Not ranked", [], failures)] * bool(failures),
                _history(rounds[:at]),
                _rules(own.settings),
            ],
        }
        for name in [pages[own.name], *["index.html"] * (at == len(rounds))]:
            write_page(folder / name, _TEMPLATE, title=settings.title, **parts)


def _history(rounds: Sequence[tuple[Round, Ranking | None]]) -> Table:
    columns = [
        {own.team: f"{own.rank} ({figure(own.total_score)})" for own in (ranking.entries if ranking else ())}
        | {team: failure.status for team, failure in round_.failures.items()}
        for round_, ranking in rounds
    ]
    teams = dict.fromkeys(team for column in reversed(columns) for team in column)
    rows = [[team, *(column.get(team, "") for column in columns)] for team in teams]
    return Table("History", ["Team", *(own.name for own, _ in rounds)], rows, "Each team's rank, and its score.")


def _rules(settings: Settings) -> Table:
    rules, limits = settings.rules, settings.limits
    rows = {
        "Score": rules.name,
        "Full marks from": f"{rules.min_fps:g} FPS",
        "Frames in a batch": f"{rules.batch:,}",
        "Frames come as": "files" if rules.clock == "files" else "decoded RGB",
        "Time to start": f"{limits.start_seconds:g} s",
        "Time for each frame": f"{limits.frame_seconds:g} s",
        "Memory": f"{limits.memory_mb:,} MB",
    }
    return Table("Rules", [], list(rows.items()))
