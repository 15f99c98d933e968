"""Host a contest between SkyNet, UltraNet and `aerial`, on the contest frames that `aerial` never saw.

    python benchmarks/example_contest.py OUT

The two winners enter as programs, each with its published weights and the script that runs them at their best.
OUT gets the contest, with its site, and a report of the final with the analysis that the site must not show.
"""

from __future__ import annotations

import shutil
from pathlib import Path

from common import is_held_out, parser, split_dac

import lowhawk
from lowhawk.cli.progress import ConsoleProgress
from lowhawk.cli.rank import print_ranking

PROGRAM = """
import json, os, sys
from concurrent.futures import ThreadPoolExecutor

import cv2
from tools import run_peers

detect = run_peers.{name}()
with ThreadPoolExecutor(os.cpu_count()) as pool:
    print(json.dumps({{"ready": True}}))
    for line in sys.stdin:
        boxes = pool.map(lambda frame: detect(cv2.imread(frame["path"])).tolist(), json.loads(line)["frames"])
        print(json.dumps({{"boxes": list(boxes)}}))
"""


def program(name: str, shared: Path, folder: Path) -> Path:
    for part in ("tools/run_peers.py", f"peers/{name}_int8.onnx"):
        (folder / part).parent.mkdir(parents=True)
        shutil.copyfile(shared / part, folder / part)
    (folder / "main.py").write_text(PROGRAM.format(name=name))
    return folder


def main() -> None:
    options = parser(__doc__)
    options.add_argument("out", type=Path)
    given = options.parse_args()
    out, scenes = given.out, given.shared / "data" / "dac_scenes.csv"
    test = split_dac(given.shared, is_held_out, out / "frames")[1]
    with ConsoleProgress() as progress:
        contest = lowhawk.Contest.create(out / "contest", test, "dac2020-fpga", title="An example contest")
        contest.submit("aerial", "aerial")
        for team in ("SkyNet", "UltraNet"):
            contest.submit(program(team.lower(), given.shared, out / team), team)
        for is_final in (False, True):
            summary = contest.run(final=is_final, progress=progress)
            print_ranking(summary.ranking, *summary.failures.values(), f"{summary.frames} frames.", "")
        runs, hidden = contest.folder / "rounds" / f"{summary.date}-final" / "runs", contest.folder / "hidden" / "final"
        lowhawk.rank(runs, "dac2020-fpga", data=hidden, categories=scenes, report=out / "final.html")
    print(f"The site is {contest.site / 'index.html'}, and the analysis {out / 'final.html'}.")


if __name__ == "__main__":
    main()
