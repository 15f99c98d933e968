"""The database, its totals, and alerts to real receivers on loopback."""

import csv
import http.server
import json
import queue
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest
from conftest import lacking
from helpers import eventually, free_port, mot, write
from test_live import serving
from test_watch import DOOR, LOBBY, STANDING, down

import lowhawk
from lowhawk import LowhawkError

PACING = down([*range(60, 140, 4), *range(140, 60, -4)])
GUARDED = LOBBY + "intrusion = true\n"
TWO = mot(STANDING, [None] * 10 + [(250, 100)] * 50)


def ask(query, path="e.db"):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(query).fetchall()


def totals(**options):
    return {(own.period, own.kind): own.count for own in lowhawk.events("e.db", **options).totals}


def test_totals_follow_the_sites_clock_through_a_change_and_show_gaps(watch):
    scene = f'time_zone = "Europe/Berlin"\n{DOOR}'
    for at, start in enumerate(("2026-10-24T23:59:58", "2026-10-25T02:30+02:00", "2026-10-25T02:30+01:00")):
        watch(scene, mot(PACING * (at + 1)), db="e.db", start=start)
    assert totals() == {
        ("2026-10-24", "in"): 1,
        ("2026-10-24", "out"): 0,
        ("2026-10-25", "in"): 5,
        ("2026-10-25", "out"): 6,
    }
    assert {period[11:]: count for (period, kind), count in totals(by="hour").items() if kind == "in"} == {
        "23:00+02:00": 1,
        "00:00+02:00": 0,
        "01:00+02:00": None,
        "02:00+02:00": 2,
        "02:00+01:00": 3,
    }
    assert totals(by="hour", time_zone="Asia/Kathmandu")["2026-10-25 03:00+05:45", "out"] == 1
    assert ask("PRAGMA journal_mode") == [("wal",)]


def test_a_recording_is_never_counted_twice(watch):
    first, again = (watch(DOOR + LOBBY, mot(PACING * 3), db="e.db") for _ in range(2))
    assert (first.lines, first.zones) == (again.lines, again.zones)
    assert totals()["undated", "in"] == 3
    with pytest.raises(LowhawkError, match="would count its people twice"):
        watch(DOOR, mot(PACING * 3), db="e.db")


def test_a_time_is_never_counted_twice(watch):
    watch(DOOR, mot(PACING * 5), db="e.db", start="2027-01-04T09:00")
    for start in ("09:00:00", "09:00:10", "08:59:50"):
        with pytest.raises(LowhawkError, match=r"holds camera at 2027-01-04T09:00.* already"):
            watch(DOOR, mot(PACING * 6), db="e.db", start=f"2027-01-04T{start}")
    assert watch(DOOR, mot(PACING), db="e.db", start="2027-01-04T09:00:19").lines["door"]["in"] == 1


def test_after_a_kill_the_database_opens_and_the_counts_go_on(watch):
    write(Path(), {"scene.toml": DOOR, "boxes.txt": mot(PACING * 100)})
    slow = "import lowhawk, time; lowhawk.watch(scene='scene.toml', detections='boxes.txt', fps=10, db='e.db', {})"
    with subprocess.Popen([sys.executable, "-c", slow.format("on_event=lambda _: time.sleep(0.2)")]) as process:
        try:
            committed = eventually(lambda: Path(".e.db.lock").exists() and lowhawk.events("e.db").events)
            with pytest.raises(LowhawkError, match="is in use by another"):
                watch(DOOR, mot(PACING * 100), db="e.db")
        finally:
            process.kill()
    assert committed <= lowhawk.events("e.db").events < 200
    assert ask("PRAGMA integrity_check") == [("ok",)]
    assert watch(DOOR, mot(PACING * 100), db="e.db").lines["door"] == {"in": 100, "out": 100}
    assert ask("SELECT count(DISTINCT time), count(*), (SELECT round(sum(seconds)) FROM heat) FROM events") == [
        (200, 200, 400)
    ]


def test_retention_deletes_old_events_and_keeps_their_totals(watch):
    watch(DOOR, mot(PACING), db="e.db", start="2020-01-01T12:00")
    watch(DOOR, mot(PACING * 2), db="e.db")
    assert lowhawk.events("e.db").events == 6
    watch(f"keep_days = 30\n{DOOR}", "", db="e.db")
    assert (lowhawk.events("e.db").events, totals()["2020-01-01", "in"]) == (4, 1)


def test_names_stay_text_in_sql_and_csv(watch):
    name = "=1+1'); DROP TABLE events; --"
    assert watch(LOBBY.replace("lobby", json.dumps(name)), mot(STANDING), db="e.db").zones[name].visits
    lowhawk.events("e.db", csv="all.csv", totals_csv="totals.csv")
    for file in ("all.csv", "totals.csv"):
        assert [row["name"] for row in csv.DictReader(Path(file).read_text().splitlines())] == [f"'{name}"]


def test_other_files_are_refused_and_left_alone(watch):
    write(Path(), {"notes.db": "my notes, " * 20})
    ask("CREATE TABLE mine (x)", "other.db")
    watch(DOOR, "", db="e.db")
    ask("PRAGMA user_version = 9")
    for name, message in (
        ("notes.db", "not a database"),
        ("other.db", "no event database"),
        ("e.db", "version 9, newer"),
    ):
        before = Path(name).read_bytes()
        with pytest.raises(LowhawkError, match=message):
            watch(DOOR, mot(PACING), db=name)
        assert Path(name).read_bytes() == before


def test_a_stored_database_of_format_1_opens_whole_and_takes_more(watch):
    shutil.copy(Path(__file__).parent / "stored/events-v1.db", "e.db")
    stored = lowhawk.events("e.db")
    assert (stored.events, stored.unsent_alerts, stored.time_zone) == (6, 1, "Europe/Berlin")
    watch(DOOR, mot(PACING), db="e.db", start="2027-01-04T12:00Z")
    assert totals(time_zone="UTC")["2027-01-04", "in"] == 3


def receiver(heard, answer):
    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            heard.append((body, self.headers, self.path))
            self.send_response(answer(body))
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    return Hook


@pytest.mark.parametrize("status", [503, 302])
def test_alerts_wait_for_a_failing_webhook_and_keep_their_ids(watch, status):
    heard, answers = [], [status]
    with serving(receiver(heard, lambda _: answers[0])) as url:
        scene = f'{GUARDED}[alerts]\nwebhook = "{url.replace("//", "//me:s3cret@")}/hook?key=a"'
        assert watch(scene, TWO).unsent_alerts == 2
        failed, answers[0] = len(heard), 204
        assert watch(scene, "").unsent_alerts == 0
    sent = sorted((body["track"], body["kind"], body["name"], path) for body, _, path in heard[failed:])
    assert sent == [(track, "intrusion", "lobby", "/hook?key=a") for track in (1, 2)]
    assert len({body["id"] for body, _, _ in heard}) == 2
    assert all(
        own["Idempotency-Key"] == body["id"] and own["Authorization"] == "Basic bWU6czNjcmV0" for body, own, _ in heard
    )
    assert b"s3cret" not in Path("scene.db").read_bytes()


def test_an_alert_that_is_refused_holds_up_no_other(watch):
    heard = []
    with serving(receiver(heard, lambda body: 400 if body["track"] == 1 else 200)) as url:
        scene = f'{GUARDED}[alerts]\nwebhook = "{url}"'
        watch(scene, TWO)
        assert watch(scene, "").unsent_alerts == 1


def test_a_silent_receiver_doesnt_stall_the_watch(watch):
    times = []
    with socket.create_server(("127.0.0.1", 0)) as silent:
        scene = f'{DOOR}[alerts]\nkinds = ["in"]\nwebhook = "http://127.0.0.1:{silent.getsockname()[1]}"'
        summary = watch(scene, mot(PACING * 10), on_event=lambda _: (time.sleep(0.1), times.append(time.monotonic())))
    assert summary.unsent_alerts == 10
    assert times[-1] - times[0] < 10  # One wait for its answer takes that long.


def test_alerts_reach_a_broker_that_was_down_at_first(watch):
    if not (program := shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")):
        lacking("needs mosquitto, such as Debian's package")
    port, heard = free_port(), queue.Queue()
    scene = f'{GUARDED}[alerts]\nmqtt = "mqtt://127.0.0.1:{port}/site"'
    assert watch(scene, TWO).unsent_alerts == 2
    write(Path(), {"broker.conf": f"listener {port} 127.0.0.1\nallow_anonymous true\n"})
    with subprocess.Popen([program, "-c", "broker.conf"], stderr=subprocess.PIPE, text=True) as broker:
        try:
            assert any("running" in line for line in broker.stderr)
            client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
            client.on_subscribe = client.on_message = lambda *given: heard.put(given[2])
            client.connect("127.0.0.1", port)
            client.subscribe("site/#", 1)
            client.loop_start()
            heard.get(timeout=10)
            assert watch(scene, "").unsent_alerts == 0
            messages = [heard.get(timeout=10) for _ in range(2)]
            client.disconnect()
        finally:
            broker.kill()
    assert [(own.topic, json.loads(own.payload)["track"]) for own in messages] == [
        ("site/camera/intrusion", 1),
        ("site/camera/intrusion", 2),
    ]
