"""Hosting, with real programs under the real bubblewrap."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import write
from test_energy import KRIA
from test_profile import names, shots
from test_report import HOSTILE

import lowhawk
from lowhawk import Contest, LowhawkError
from lowhawk.contest import sandbox

pytestmark = pytest.mark.usefixtures("_sandbox")

PROGRAM = """
import json, os, sys, time
{start}
print("Loading.")
print(json.dumps({{"ready": True}}))
for batch, line in enumerate(sys.stdin):
    frames = json.loads(line)["frames"]
    boxes = [[10, 10, 22, {bottom}] for frame in frames]
    {work}
    print(json.dumps({{"boxes": boxes}}))
"""


def program(work="pass", start="", bottom=22):
    return PROGRAM.format(work=work, start=start, bottom=bottom)


def edit(contest, **values):
    text = (path := contest.folder / "contest.toml").read_text()
    for key, value in values.items():
        text = re.sub(rf"^{key} = .*", f"{key} = {json.dumps(value)}", text, flags=re.M)
    path.write_text(text)
    return Contest(contest.folder)


@pytest.fixture
def contest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return edit(
        Contest.create("c", shots(tmp_path / "test", range(20), "secret"), "dac2018-fpga"), batch=4, memory_mb=600
    )


def enter(contest, **programs):
    for team, code in programs.items():
        contest.submit(write(Path("entries"), {f"{team}.py": code}) / f"{team}.py", team)


def test_rounds_the_final_and_the_site(contest, cli, show, tmp_path):
    monthly, final = names("c/hidden/monthly"), names("c/hidden/final")
    assert (len(monthly), len(final), monthly & final) == (6, 14, set())
    enter(contest, half=program(bottom=16), leaky=program("sys.exit('secret3 at 10, 10')"))
    assert cli("contest", "submit", "c", "aerial", "--team", HOSTILE).returncode == 0
    first = json.loads(cli("contest", "run", "c", "--date", "2027-01-31", "--json").stdout)
    assert (first["ranking"]["entries"][0]["team"], first["ranking"]["entries"][0]["iou"]) == ("half", 0.5)
    assert first["failures"] == {
        "leaky": "crashed. It ended with status 1 before its last reply, saying: secret3 at 10, 10"
    }
    with pytest.raises(LowhawkError, match="Give a later --date"):
        contest.run(date="2027-01-31")
    enter(contest, leaky=program())
    last = contest.run(date="2027-02-28", final=True)
    assert (last.frames, [own.team for own in last.ranking.entries]) == (14, ["leaky", "half", HOSTILE])
    with pytest.raises(LowhawkError, match="is closed"):
        enter(contest, late=program())

    for path in contest.site.iterdir():
        assert not re.search(rf"secret|data:image|\.jpg|{tmp_path}", path.read_text())
    page = show("c/site/index.html")
    history = page.locator("#history tbody tr").first.locator("th, td").all_text_contents()
    assert (history, page.locator("img").count()) == (["leaky", "crashed", "1 (1.0000)"], 0)
    page.click("text=2027-01-31")
    assert page.locator("#leaderboard tbody th").all_text_contents() == ["half", HOSTILE]
    report = cli("rank", "c/rounds/2027-02-28-final/runs", "--rules", "c/contest.toml", "--data", "c/hidden/final")
    assert "Mean IoU by brightness" in report.stdout


def test_failing_entries_are_marked_and_the_round_goes_on(contest):
    marker = f"left-{os.getpid()}"
    programs = {
        "crashed 1": "raise SystemExit(3)",
        "crashed 2": program("batch == 2 and os.kill(os.getpid(), 11)"),
        "timed out": program(f"batch and os.system('setsid sh -c \"sleep 999; : {marker}\" & sleep 999')"),
        "over its limits 1": program("held = b'x' * 700_000_000; time.sleep(9)"),
        "over its limits 2": program("held = bytes(10**11)"),
        "over its limits 3": program("os.system('for n in $(seq 80); do sleep 99 & done; wait')"),
        "returned nonsense 1": program("boxes.pop()"),
        "returned nonsense 2": program("boxes[0][0] = float('nan')"),
        "returned nonsense 3": program("boxes[0] = [9, 9, 1, 1]"),
        "returned nonsense 4": program("print('{\"boxes\": [')"),
        "returned nonsense 5": program("while True: print('x' * 100_000)"),
    }
    enter(contest, **programs, sound=program("boxes[0] = None"))
    summary = edit(contest, frame_seconds=0.5).run()
    assert {team: failure.partition(".")[0] for team, failure in summary.failures.items()} == {
        team: team.rstrip(" 12345") for team in programs
    }
    assert [(own.team, own.iou) for own in summary.ranking.entries] == [("sound", pytest.approx(4 / 6))]
    assert marker not in subprocess.run(["sh", "-c", "cat /proc/[0-9]*/cmdline"], capture_output=True).stdout.decode(
        errors="replace"
    )


def test_an_entry_sees_only_its_own_files_and_its_batch(contest, tmp_path, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "private")
    with socket.create_server(("127.0.0.1", 0)) as server:
        start = f"""
import glob, socket
def can(action):
    try:
        action()
    except OSError:
        return False
    return True
seen = {{
    "server": can(lambda: socket.create_connection({server.getsockname()}, 2)),
    "labels": glob.glob({str(tmp_path)!r} + "/**/*.xml", recursive=True),
    "entries": glob.glob({str(tmp_path)!r} + "/c/submissions/*"),
    "shown": os.path.exists({str(tmp_path / "entries/probe.py")!r}),
    "writes": [place for place in "/ /entry /frames /dev /usr /tmp".split() if can(lambda: open(place + "/x", "w"))],
    "token": "A_TOKEN" in os.environ,
    "processes": len(glob.glob("/proc/[0-9]*")),
    "early": os.listdir("/frames"),
}}
print(seen, file=sys.stderr)
"""
        enter(
            contest,
            probe=program("print(sorted(os.listdir('/frames/batch')), file=sys.stderr)", start),
            other=program(),
        )
        # Even a host who shares the folder that holds it all shows neither the contest nor its source.
        edit(contest, read_only=[str(tmp_path)]).run()
    lines = [
        line
        for line in next(tmp_path.glob("c/rounds/*/runs/probe*.log")).read_text().splitlines()
        if line != "Loading."
    ]
    wanted = {"server": False, "labels": [], "entries": [], "shown": True, "writes": ["/tmp"], "token": False}
    assert lines[0] == str(wanted | {"processes": 2, "early": []})
    assert lines[-1] == "['0.jpg', '1.jpg']"


def test_the_host_holds_the_clock_and_the_meter(contest, sysfs):
    sysfs(KRIA)
    check_rgb = "assert all(os.path.getsize(f['path']) == 3 * f['width'] * f['height'] == 43200 for f in frames)"
    enter(contest, slow=program("time.sleep(0.6)"), quick=program(f"{check_rgb}; time.sleep(0.15)"))
    ranking = edit(contest, clock="callback").run().ranking
    quick, slow = ranking.entries
    assert (ranking.uses_energy, quick.team, slow.fps <= 6 / 1.2) == (True, "quick", True)
    assert slow.joules == pytest.approx(4.25 / slow.fps * 52_500)


def test_a_stub_too_quick_for_the_sensor_costs_nobody_their_energy_score(contest, sysfs):
    sysfs(KRIA)
    enter(contest, stub=program("print('...', end='')"), real=program("time.sleep(0.3)"))
    ranking = contest.run().ranking
    assert (ranking.uses_energy, ranking.entries[0].joules >= 2 * 0.1 * 4.25 / 6 * 52_500) == (True, True)


def test_a_final_that_every_entry_fails_is_not_held(contest):
    enter(contest, team=program("held = b'x' * 700_000_000; time.sleep(0.2)"))
    with pytest.raises(LowhawkError, match="the final was not held"):
        contest.run(final=True)
    assert edit(contest, memory_mb=2000).run(final=True).ranking.entries[0].iou == 1


def test_a_killed_round_resumes(contest, tmp_path):
    enter(contest, first=program(), second=program("time.sleep(0.7)"))
    process = subprocess.Popen([sys.executable, "-m", "lowhawk", "contest", "run", "c", "--date", "2027-03-01"])
    while not (done := list(tmp_path.glob("c/rounds/*/runs/first*.json"))):
        assert process.poll() is None
        time.sleep(0.02)
    with pytest.raises(LowhawkError, match="being run already"):
        contest.run()
    process.kill()
    process.wait()
    before = done[0].read_bytes()
    enter(contest, second=program(bottom=16), third=program())
    summary = contest.run()
    assert (summary.date, done[0].read_bytes()) == ("2027-03-01", before)
    assert {own.team: own.iou for own in summary.ranking.entries} == {"first": 1, "second": 1}


def test_without_a_sandbox_only_models_run(contest, monkeypatch, tmp_path):
    contest.submit("aerial", "model")
    with monkeypatch.context() as patch:
        patch.setattr(sandbox.shutil, "which", lambda name: "/bin/false")
        with pytest.raises(LowhawkError, match=r"there is no sandbox to run it in\. bubblewrap fails here"):
            enter(contest, code=program())
        assert [own.team for own in contest.run(date="2027-01-01").ranking.entries] == ["model"]
    enter(contest, code=program(start=f"open({str(tmp_path / 'ran')!r}, 'w')"))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(LowhawkError, match="bubblewrap is not installed"):
        contest.run(date="2027-02-01")
    assert not (tmp_path / "ran").exists()


def test_a_link_cannot_fetch_the_labels(contest, tmp_path):
    (write(tmp_path / "entry", {"main.py": program()}) / "labels").symlink_to(tmp_path / "c/hidden")
    with pytest.raises(LowhawkError, match="is a link"):
        contest.submit("entry", "a")


def test_an_entrant_checks_first(contest, cli, tmp_path):
    script = "#!/bin/sh\nexec python helper.py"
    write(tmp_path, {"good/run": script, "good/helper.py": program(bottom=16), "bad.py": "import no_such_package"})
    assert lowhawk.check_entry("good", "test", "c/contest.toml", out="good.json").iou == 0.5
    assert lowhawk.rank("good.json", "dac2018-fpga").entries[0].team == "good"
    done = subprocess.run(
        [sys.executable, "-m", "lowhawk", *"contest check bad.py test --rules dac2022-fpga".split()],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "bad.py: crashed" in done.stderr, "No module named 'no_such_package'" in done.stderr) == (
        2,
        True,
        True,
    )


@pytest.mark.parametrize("rules", ["dac2020-fpga", "dac2022-fpga"])
def test_a_model_scores_as_in_bench(flight, tmp_path, rules):
    checked = lowhawk.check_entry("aerial", flight, rules)
    run = lowhawk.bench("aerial", flight, repeats=1, rules=rules, xml=tmp_path / "r.xml")
    assert (checked.iou, checked.data_sha256) == (pytest.approx(run.iou, abs=0.02), run.data_sha256)
