import csv
import dataclasses
import json
import re

import numpy as np
import pytest
from helpers import write
from hypothesis import given
from hypothesis import strategies as st
from test_report import HOSTILE

import lowhawk
from lowhawk import LowhawkError
from lowhawk.data.dataset import read_dataset
from lowhawk.energy.sensor import SensorInfo
from lowhawk.measure.bench import common_fields, iou_fields
from lowhawk.measure.record import BenchRun, FrameTable, RunRecord, fingerprints, write_record
from lowhawk.metrics.bootstrap import Resampling
from lowhawk.metrics.means import percentile_intervals, resampled_means
from lowhawk.pages.charts import Axis, pareto_front

RAPL = SensorInfo("rapl", "counter", "the CPU", ("package-0",), 0.001)
TABLE = "team,iou,fps,joules\nA,0.6,20,1500\nB,0.5,5,500.5\n"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("year", "tolerance"), [(2018, 0.006), (2019, 0.001), (2022, 0.01)])
def test_the_published_tables(cli, real_data, year, tolerance):
    path = real_data / "rankings" / f"{year}_fpga.csv"
    published = {row["team"]: float(row["published_score"]) for row in csv.DictReader(path.read_text().splitlines())}
    entries = json.loads(cli("rank", path, "--rules", f"dac{year}-fpga", "--json").stdout)["entries"]
    assert [own["team"] for own in entries] == list(published)
    assert [own["total_score"] for own in entries] == pytest.approx(list(published.values()), abs=tolerance)


@pytest.fixture
def ranked(tmp_path):
    def run(text, rules="dac2018-gpu", **options):
        return lowhawk.rank(write(tmp_path, {"t.csv": text}) / "t.csv", rules, **options)

    return run


def scores(ranking):
    return {own.team: own.total_score for own in ranking.entries}


def test_the_gpu_rules_and_a_users_own(ranked, tmp_path):
    table = "team,iou,fps,watts\nA,0.6,40,72\nB,0.5,10,2\n"  # 1.8 and 0.2 J for each frame, whose mean is 1.
    assert scores(ranked(table)) == pytest.approx(
        {"A": 0.6 * (2 - 0.2 * np.log10(1.8)), "B": 0.25 * (2 + 0.2 * np.log10(5))}
    )
    write(tmp_path, {"own.toml": 'base = "dac2018-gpu"\nmin_fps = 80\nenergy = "none"', "bad.toml": "min_fsp = 3"})
    assert scores(ranked(table, "own.toml")) == {"A": 0.3, "B": 0.0625}
    with pytest.raises(LowhawkError, match=r"bad\.toml: .*min_fsp"):
        ranked(table, "bad.toml")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffResults, 2027\r\n\r\nFPS;Team Name;IoU;Energy (J);\r\n20;A;0,6;1.500;\r\n5;B;0,5;500,5;\r\n;;;;\r\n",
        'sep=,\n"team","iou","fps","joules"\n"A","60%","20","1,500"\n B ,0.5,5,500.5',
        "team\tIoU (%)\tfps\tjoules\tframes\nA\t60\t20\t150\t5250\nB\t50\t5\t500.5\t52500\n",
    ],
)
def test_tables_as_spreadsheets_save_them(ranked, text):
    assert scores(ranked(text)) == pytest.approx(scores(ranked(TABLE)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no line of headings"),
        ("team,iou,fps\n", "There are no entries"),
        ("team,iou,joules\nA,1,1", "has no fps column"),
        ("team,iou,fps,power\nA,1,1,1", "the unit of 'power' is not known"),
        (TABLE + "C,62,5,5", "line 4: iou must be from 0 to 1"),
        (TABLE + "C,0.6,,5", "line 4: iou or fps is missing"),
        (TABLE + "C,0.6,5,0", "line 4: energy and frames must be above 0"),
        (TABLE + "C,0.6,fast,5", "line 4: fps is 'fast'"),
        (TABLE + "C,0.6,1e308,5", "line 4: a figure is beyond"),
        (TABLE + "A,0.6,5,5", "line 4: the team 'A' is in"),
        ("team;iou;fps;joules\nA;1;20;1,500", "line 2: joules is '1,500'"),
    ],
)
def test_bad_tables(ranked, text, message):
    with pytest.raises(LowhawkError, match=re.escape(message)):
        ranked(text)


@pytest.mark.parametrize("rules", ["dac2018-gpu", "dac2022-fpga"])
def test_missing_energy_ranks_all_without_it_and_says_so(cli, ranked, rules):
    ranking, least = ranked(TABLE.replace("500.5", ""), rules), 20 if "gpu" in rules else 30
    assert (ranking.uses_energy, scores(ranking)) == (
        False,
        pytest.approx({"A": 0.6 * 20 / least, "B": 0.5 * 5 / least}),
    )
    assert "IoU after the FPS penalty, without energy" in cli("rank", "t.csv", "--rules", rules).stdout


def test_team_names_stay_text(ranked, show, tmp_path):
    names = [HOSTILE, "=1+1", "#1; the|best", "007", "two\nlines"]
    quoted = [name.replace('"', '""') for name in names]
    text = "team,iou,fps,joules\n" + "".join(
        f'"{name}",0.{9 - at},{30 + at},{9 + at}\n' for at, name in enumerate(quoted)
    )
    assert list(scores(ranked(text, report="report.html", csv="out.csv"))) == names
    with open("out.csv", newline="") as file:
        assert [row["team"] for row in csv.DictReader(file)] == [HOSTILE, "'=1+1", *names[2:]]
    page = show()
    assert (page.locator("#leaderboard tbody th").all_text_contents(), page.locator("img").count()) == (names, 0)
    assert [chart.locator(".front").count() for chart in page.locator("#fronts svg").all()] == [5, 1]


def record(path, table, shifts, **changes):
    """A run whose boxes are the targets, moved sideways by these shares of their width."""
    targets = np.array(table.targets, float)
    boxes = targets + np.outer(shifts * (targets[:, 2] - targets[:, 0]), [1, 0, 1, 0])
    table = FrameTable(table.files, table.fingerprints, table.numbers, table.targets, boxes.tolist(), table.scores)
    run = BenchRun(
        **common_fields("", None),
        **iou_fields(table, None),
        **dict.fromkeys(("latency_p50_ms", "latency_p99_ms", "peak_memory_mb", "joules")),
        model="",
        backend="",
        threads=1,
        trained_frames=0,
        fps=30,
        passes=1,
        skipped=(),
    )
    write_record(path, RunRecord(dataclasses.replace(run, **{"sensor": RAPL, "mj_per_frame": 5} | changes), table))


def made_up(count):
    names = [f"{at}.jpg" for at in range(count)]
    return FrameTable(names, names, [None] * count, [(0, 0, 50, 50)] * count, [], [None] * count)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data_sha256": "0" * 64}, "ran on different data"),
        ({"clock": "callback"}, "were timed from different points"),
        ({"sensor": dataclasses.replace(RAPL, rails=("psys",))}, "had different meters"),
        ({"sensor": dataclasses.replace(RAPL, method="sampled")}, "had different meters"),
    ],
)
def test_unlike_runs_are_refused(tmp_path, changes, message):
    record(tmp_path / "a.json", made_up(5), 0.1)
    record(tmp_path / "b.json", made_up(5), 0.2, **changes)
    with pytest.raises(LowhawkError, match=f"a.json and b.json are not comparable: they {message}"):
        lowhawk.rank(["a.json", "b.json"], "dac2018-fpga")
    if "meters" in message:
        assert not lowhawk.rank(tmp_path, "dac2018-fpga", ignore_energy=True).uses_energy


def test_a_short_runs_energy_is_scaled_and_the_years_pixels_are_used(tmp_path):
    record(tmp_path / "a.json", made_up(5), 0.2, mj_per_frame=1024 / 52.5)
    (entry,) = lowhawk.rank("a.json", "dac2022-fpga").entries
    assert (entry.joules, entry.iou, entry.total_score) == pytest.approx(
        (1024, 41 / 61, 10 * (1 - 5 * (0.7 - 41 / 61)))
    )


def test_neighbours_are_compared_frame_by_frame_whatever_their_order(tmp_path):
    rng, table = np.random.default_rng(0), made_up(400)
    shifts, backwards = rng.uniform(0.05, 0.6, 400), made_up(400)
    backwards.files.reverse()
    record(tmp_path / "a.json", table, shifts)
    record(tmp_path / "b.json", backwards, shifts[::-1] + rng.normal(0.005, 0.005, 400))
    record(tmp_path / "c.json", table, rng.permutation(shifts) + 0.02)
    a, b, c = (ranking := lowhawk.rank(tmp_path, "dac2018-fpga")).entries
    assert (ranking.resampling.rounds, ranking.resampling.confidence) == (20_000, 0.999)
    assert a.iou_interval[0] < b.iou < a.iou_interval[1]
    assert [own.differs_from_next for own in (a, b, c)] == [True, False, None]


@pytest.mark.parametrize("frames", [300, 6000])
def test_resampled_means_spread_as_theory_says(frames):
    """With many frames, each draw is used for several shuffles."""
    values = np.random.default_rng(1).beta(2, 1, (3, frames))
    values[1] = 0.8 * values[0] + 0.2 * values[1]
    draws = resampled_means(values, np.arange(frames), Resampling(20_000, 0.999, 0))
    assert np.cov(draws.T) * frames == pytest.approx(np.cov(values), abs=0.002)
    (low, high), error = percentile_intervals(values.mean(1), draws, frames, 0.999)[0], values[0].std() / frames**0.5
    assert [(end - values[0].mean()) / error for end in (low, high)] == pytest.approx([-3.29, 3.29], abs=0.3)


def test_slices_and_hard_examples(flight, frames, show, tmp_path):
    clips = read_dataset(flight)
    table, is_hard = FrameTable.of(clips, fingerprints(clips), {}), np.arange(12) < 2
    write(tmp_path, {"kinds.csv": "".join(f"{at}.jpg,{'boat' if at < 3 else 'car'}\n" for at in range(12))})
    record(tmp_path / "a.json", table, is_hard * 1.0, data=(str(flight),))
    record(tmp_path / "b.json", table, (np.arange(12) < 5) * 1.0)
    ranking = lowhawk.rank(["b.json", "a.json"], "dac2018-fpga", categories="kinds.csv", report="report.html")
    own = ranking.slices["category"]
    assert (own.bins, own.frames, own.ious) == (["car", "boat"], [9, 3], {"a": [1, 1 / 3], "b": [7 / 9, 0]})
    assert sum(ranking.hard_examples.values()) == show().locator("#hard image").count() == 2
    (frames / "0.jpg").write_bytes((frames / "1.jpg").read_bytes())
    with pytest.raises(LowhawkError, match="has other pictures or labels than the runs had"):
        lowhawk.rank("a.json", "dac2018-fpga", data=frames)
    assert "Give them by --data" in lowhawk.rank("b.json", "dac2018-fpga", report="report.html").notes[-1]


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), max_size=12))
def test_the_pareto_front(points):
    assert pareto_front(points) == [
        not any(other != own and min(np.subtract(other, own)) >= 0 for other in points) for own in points
    ]


@given(st.lists(st.floats(1e-6, 1e9) | st.just(0.0), min_size=1, max_size=4))
def test_an_axis_holds_its_values(values):
    axis = Axis.around("", values)
    assert all(0 <= axis.at(value) <= 1 for value in values)
    assert 1 <= len(axis.ticks()) <= 12
