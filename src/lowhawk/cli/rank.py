from __future__ import annotations

from typing import TYPE_CHECKING, Any

from click import argument, command, option

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.options import PATH
from lowhawk.cli.output import print_json, print_tables, written
from lowhawk.cli.progress import ConsoleProgress

if TYPE_CHECKING:
    from lowhawk.contest.ranking import Ranking


@command()
@argument("entries", type=PATH, nargs=-1, required=True)
@option("--rules", required=True, help=options.RULES_HELP)
@option("--data", type=PATH, multiple=True, help="The frames that the runs were on, for slices and hard examples.")
@options.categories
@option("--groups", help="Resample these whole: pictures, folders, videos, or a CSV file of picture and group.")
@option("--bootstrap", default=20_000, help="Rounds for the intervals, or 0 for none.")
@option("--confidence", default=0.999, help="The intervals' confidence.")
@option("--seed", default=0, help="For the resampling.")
@option("--ignore-energy", is_flag=True, help="Rank by IoU after the FPS penalty.")
@options.report
@option("--csv", type=PATH, help="A CSV file for the leaderboard.")
@options.as_json
def rank(as_json: bool, **given: Any) -> None:
    """Rank entries by a contest's rules.

    ENTRIES are run records from `lowhawk bench --out`, folders of them, or a CSV file of team, iou, fps and joules
    or watts.
    """
    with ConsoleProgress() as progress:
        ranking = lowhawk.rank(**given, progress=progress)
    if as_json:
        print_json(ranking)
    else:
        print_ranking(ranking, *written(given["report"], given["csv"]))


def print_ranking(ranking: Ranking, *remarks: str) -> None:
    from lowhawk.contest.tables import leaderboard, significance, slice_tables

    print_tables("", filter(None, [leaderboard(ranking), significance(ranking), *slice_tables(ranking)]), *remarks)
