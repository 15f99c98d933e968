from __future__ import annotations

from pathlib import Path
from typing import Any

from click import argument, group, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import PATH
from lowhawk.cli.output import finish, print_json
from lowhawk.cli.progress import ConsoleProgress
from lowhawk.cli.rank import print_ranking

_SUBMISSION = "SUBMISSION is a model, a .py file, an executable, or a folder with main.py or run."


@group()
def contest() -> None:
    """Host a contest, or check an entry for one."""


@contest.command()
@argument("folder", type=PATH)
@option("--test", type=PATH, required=True, help="Labelled pictures to hide, with one target each.")
@option("--rules", required=True, help=options.RULES_HELP)
@option("--title", help="For the site.  [default: the folder's name]")
@option("--final-share", default=0.7, help="The share of the test set that is kept for the final.")
@options.categories
@options.whole_groups
@options.meter
@option("--seed", default=0, help="For dividing the test set.")
@options.as_json
def create(as_json: bool, **given: Any) -> None:
    """Make a contest in a new folder."""
    with ConsoleProgress() as progress:
        made = lowhawk.Contest.create(**given, progress=progress)
    monthly, final = made.frames()
    summary = {
        "settings": made.folder / "contest.toml",
        "site": made.site,
        "monthly_frames": monthly,
        "final_frames": final,
    }
    rows = {
        "Settings": str(summary["settings"]),
        "Site": str(made.site),
        "Frames": f"{monthly:,} for rounds, {final:,} for the final",
    }
    finish(summary, as_json, rows, "Publish the site's folder alone.")


@contest.command(help=f"Enter a submission, in place of the team's last.\n\n{_SUBMISSION}")
@argument("folder", type=PATH)
@argument("submission")
@option("--team", required=True, help="The team's name.")
@options.as_json
def submit(folder: Path, submission: str, team: str, as_json: bool) -> None:
    own = lowhawk.Contest(folder).submit(submission, team)
    rows = {"Team": own.team, "Submission": own.submission[:12]} | (
        {"Replaces": own.replaces[:12]} if own.replaces else {}
    )
    finish(own, as_json, rows)


@contest.command()
@argument("folder", type=PATH)
@option("--date", help="The round's, as 2027-01-31.  [default: today]")
@option("--final", is_flag=True, help="Score the rest of the test set, and close the contest.")
@options.as_json
def run(folder: Path, as_json: bool, **given: Any) -> None:
    """Run a round, or finish one that was cut short, and write the site."""
    with ConsoleProgress() as progress:
        own = lowhawk.Contest(folder).run(**given, progress=progress)
    remarks = [f"Not ranked: {team}: {failure}" for team, failure in own.failures.items()]
    kind, closing = ("final", " The contest is closed.") if own.is_final else ("round", "")
    remarks.append(f"The {kind} of {own.date} ran on {own.frames:,} frames. The site is in {own.site}.{closing}")
    if as_json:
        print_json(own)
    elif own.ranking:
        print_ranking(own.ranking, *own.ranking.notes, *remarks)
    else:
        finish(own, as_json, {"Ranked": "none"}, *remarks)


@contest.command()
@argument("folder", type=PATH)
@options.as_json
def publish(folder: Path, as_json: bool) -> None:
    """Write the site again, as after a change of title."""
    site = lowhawk.Contest(folder).publish()
    finish({"site": site}, as_json, {"Site": str(site)})


@contest.command(help=f"Try a submission on your own labelled pictures, as a contest would run it.\n\n{_SUBMISSION}")
@argument("submission")
@argument("data", type=PATH, nargs=-1, required=True)
@option("--rules", required=True, help=f"{options.RULES_HELP} Or the host's contest.toml, with its limits.")
@options.meter
@option("--out", type=PATH, help="A JSON file to record the run in.")
@options.as_json
def check(as_json: bool, **given: Any) -> None:
    from lowhawk.measure.rows import bench_rows

    with ConsoleProgress() as progress:
        own = lowhawk.check_entry(**given, progress=progress)
    rows = {label: text for label, text in bench_rows(own).items() if label not in ("Run by", "Peak memory")}
    finish(own, as_json, rows, "The submission works.")
