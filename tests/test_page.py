"""The live page in a real browser, and live cameras from a real stream server."""

import contextlib
import http.client
import http.server
import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import draw_shapes, eventually, free_port, mot, write
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from test_events import PACING
from test_live import PASSWORD, Camera, serving
from test_watch import DOOR, LOBBY, STANDING, filmed

import lowhawk
from lowhawk import LowhawkError
from lowhawk.people.live import WallClock
from lowhawk.people.page.editing import Drawn, SceneFile, Shape
from lowhawk.people.scene import read_scene

HOSTILE = '<img src=x onerror="document.title=1">\\"},x="'
TOKEN = "sixteen letters or more"
expect.set_options(timeout=20_000)


def fetch(port, path, method="GET", body=None, **headers):
    with (
        contextlib.suppress(ConnectionRefusedError),
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as own,
    ):
        own.request(method, path, body, {key.replace("_", "-"): value for key, value in headers.items()})
        return (answer := own.getresponse()).status, answer.read().decode()


def metrics(port):
    families = text_string_to_metric_families((fetch(port, "/metrics") or (0, ""))[1])
    return {
        (own.name.removeprefix("lowhawk_"), *own.labels.values()): own.value
        for family in families
        for own in family.samples
    }


@contextlib.contextmanager
def served(watch, scene, rows, **options):
    port, stop = free_port(), threading.Event()
    with ThreadPoolExecutor() as pool:
        run = pool.submit(watch, scene, rows, listen=str(port), stop=stop, **options)
        try:
            eventually(lambda: run.done() or fetch(port, "/"))
            yield port
        finally:
            stop.set()
            run.result()


@pytest.fixture
def page(browser):
    own, errors = browser.new_page(viewport={"width": 1200, "height": 900}), []
    own.on("pageerror", lambda error: errors.append(error))
    yield own
    own.close()
    assert not errors


def click(page, *places):
    """In the pixels of a picture that is 320 wide."""
    scale = page.locator("#stage").bounding_box()["width"] / 320
    for x, y in places:
        page.click("#stage", position={"x": x * scale, "y": y * scale})


def test_a_scene_is_drawn_saved_and_put_to_use(watch, page):
    filmed("a", ((200, 30, 30), [(200, 150)] * 300), frames=300)
    scene = f"# Mine.\n{LOBBY}loitering_seconds = 99  # Long.\n{DOOR}"
    with served(watch, scene, "", source="a.mp4", detections="a.txt") as port:
        page.goto(f"http://127.0.0.1:{port}")
        expect(page.locator("#picture")).to_have_attribute("href", re.compile("^data:image/jpeg"))
        expect(page.locator("#people rect")).to_have_count(1)
        page.get_by_label("Name of zone").fill("hall")
        page.click("text=Flip")
        page.click("text=Add line")
        click(page, (20, 30), (90, 40))
        page.click("text=Add zone")
        click(page, (150, 110), (250, 110), (250, 190), (150, 190), (150, 110))
        page.get_by_label("Name of zone").last.fill(HOSTILE)
        page.click("text=Add ground points")
        click(page, (10, 190), (310, 190), (260, 60))
        for at, value in enumerate((0, 0, 5, 0, 5, 8)):
            page.locator("#list .ground input").nth(at).fill(str(value))
        page.click("#save")
        expect(page.locator("#message")).to_contain_text("ground has 3 points")
        assert Path("scene.toml").read_text() == scene
        click(page, (60, 60))
        page.get_by_label("X, metres").last.fill("0")
        page.get_by_label("Y, metres").last.press_sequentially("8")
        page.click("#save")
        expect(page.locator("#message")).to_contain_text("Saved.")
        expect(page.locator("[data-zone]").last).to_have_text("1 now")
        expect(page.locator("#figures th", has_text=HOSTILE)).to_have_count(1)
        assert (page.title(), page.locator("img").count()) == ("lowhawk watch", 0)
        assert metrics(port)["zone_people", "camera", HOSTILE] == 1
    saved = read_scene(Path("scene.toml"))
    assert re.findall("#.*", Path("scene.toml").read_text()) == ["# Mine.", "# Long."]
    assert (saved.size, saved.zones["hall"].loitering_seconds, list(saved.zones)) == ((320, 200), 99, ["hall", HOSTILE])
    assert saved.lines["door"].points == ((640, 100), (0, 100))
    assert np.abs(np.subtract(saved.lines["line 2"].points, [(20, 30), (90, 40)])).max() <= 1
    assert saved.ground.metres == ((0, 0), (5, 0), (5, 8), (0, 8))


def test_a_line_drawn_on_an_ended_recording_counts_from_its_start(watch, page):
    filmed("a", ((200, 30, 30), [(60 + 5 * at, 150) for at in range(40)]), frames=40)
    with served(watch, "", "", source="a.mp4", detections="a.txt") as port:
        page.goto(f"http://127.0.0.1:{port}")
        expect(page.locator("#status")).to_have_text("The recording has ended")
        page.click("text=Add line")
        click(page, (160, 195), (160, 5))
        page.click("#save")
        expect(page.locator("#message")).to_contain_text('Press "Count from the start"')
        expect(page.locator("#figures td")).to_have_text(["0", "0"])
        page.click("#restart")
        expect(page.locator("#figures td")).to_have_text(["1", "0"])
        line, arrow = (own.bounding_box() for own in page.locator("#figures .line polyline").all())
        assert arrow["x"] + arrow["width"] / 2 > line["x"] + line["width"]


LINE, ZONE = "[[0, 9], [9, 9]]", "[[0, 0], [9, 0], [9, 9]]"


@pytest.mark.parametrize(
    "scene",
    [
        f"[lines.door]\npoints = {LINE}\n[zones.z]\npolygon = {ZONE}\nintrusion = true\n[lines.gate]\npoints = {LINE}",
        f'lines.door.points = {LINE}\nzones.z.polygon = {ZONE}\nzones.z.intrusion = true\ntime_zone = "UTC"',
        f"lines = {{ door = {{ points = {LINE} }} }}\nzones.z = {{ polygon = {ZONE}, intrusion = true }}",
        f"[cameras.camera]\nlines.door.points = {LINE}\nsource = 0\nzones.z.polygon = {ZONE}\n"
        "zones.z.intrusion = true\n[cameras.b]\nsource = 1",
        f"[cameras.camera]\nsource = 0\n[cameras.b]\nsource = 1\n[cameras.camera.lines]\ndoor.points = {LINE}\n"
        f"[cameras.camera.zones.z]\npolygon = {ZONE}\nintrusion = true",
    ],
    ids=["tables", "dotted", "inline", "dotted cameras", "out of order"],
)
def test_shapes_are_saved_into_any_layout_of_the_file(tmp_path, scene):
    file = SceneFile(path := write(tmp_path, {"s.toml": f"# Mine.\n{scene}\n"}) / "s.toml")
    corners = [(0.0, 0.0), (50.0, 0.0), (50.0, 50.0), (0.0, 50.0)]
    lines = [Shape("door", "door", corners[:2]), Shape("new one", None, corners[2:])]
    file.save("camera", Drawn(file.revision, lines, [Shape("hall", "z", corners)], corners, corners), (64, 64), print)
    view = read_scene(path).views["camera"]
    assert {name: list(own.points) for name, own in view.lines.items()} == {own.name: own.points for own in lines}
    assert (list(view.zones), view.zones["hall"].intrusion, view.size) == (["hall"], True, (64, 64))
    assert (list(view.ground.metres), path.read_text()[:7]) == (corners, "# Mine.")


def test_a_scene_that_was_edited_meanwhile_is_not_overwritten(watch):
    with served(watch, DOOR, mot(STANDING)) as port:
        drawn = json.dumps(json.loads(fetch(port, "/cameras/0")[1])["scene"])
        Path("scene.toml").write_text(LOBBY)
        assert "was edited after" in fetch(port, "/cameras/0/scene", "PUT", drawn, X_Lowhawk="1")[1]
    assert Path("scene.toml").read_text() == LOBBY


class OtherSite(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()


def test_other_web_sites_can_neither_read_nor_change_it(watch, page):
    with served(watch, DOOR, mot(STANDING)) as port, serving(OtherSite) as other:
        drawn = json.dumps(json.loads(fetch(port, "/cameras/0")[1])["scene"] | {"lines": []})
        page.goto(other)
        attempts = """([url, body]) => Promise.allSettled([fetch(url), fetch(url, {mode: "no-cors"}),
            fetch(url + "/scene", {method: "PUT", body, headers: {"X-Lowhawk": "1"}})])
            .then(all => all.map(own => own.status))"""
        assert page.evaluate(attempts, [f"http://127.0.0.1:{port}/cameras/0", drawn]) == ["rejected"] * 3
        assert fetch(port, "/cameras/0", Host=f"rebound.example:{port}")[0] == 403
        assert fetch(port, "/cameras/0/scene", "PUT", drawn)[0] == 403
        assert fetch(port, "/cameras/0/scene", "PUT", drawn, X_Lowhawk="1", Origin=other)[0] == 403
        assert Path("scene.toml").read_text() == DOOR
        assert fetch(port, "/cameras/0/scene", "PUT", drawn, X_Lowhawk="1")[0] == 200
    assert not read_scene(Path("scene.toml")).lines


def test_any_address_but_loopback_needs_a_token_which_then_guards_everything(watch, page):
    for token, message in ((None, "so it needs a token"), ("short", "too short")):
        with pytest.raises(LowhawkError, match=message):
            watch(DOOR, "", listen="0.0.0.0:1", token=token)
    with served(watch, DOOR, mot(STANDING), token=TOKEN) as port:
        assert {fetch(port, path, Authorization="Bearer x")[0] for path in ("/cameras/0", "/figures", "/metrics")} == {
            401
        }
        assert fetch(port, "/metrics", Authorization=f"Bearer {TOKEN}")[0] == 200
        page.goto(f"http://127.0.0.1:{port}")
        page.fill("#token", TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_label("Name of line")).to_have_value("door")


def test_watts_are_a_metric_where_there_is_a_sensor(watch):
    with served(watch, DOOR, mot(STANDING), meter="command:echo 4.2") as port:
        assert eventually(lambda: metrics(port).get(("watts",))) == pytest.approx(4.2)


def test_the_report_is_offline_and_its_names_are_text(watch, show):
    watch(DOOR + LOBBY.replace("lobby", json.dumps(HOSTILE)), mot(PACING * 5), report="report.html")
    page = show()
    assert page.locator("tr", has_text="door").inner_text().split() == ["door", "5", "5"]
    assert (page.locator("th", has_text=HOSTILE).count(), page.locator("img").count()) == (1, 0)
    assert page.locator("section", has_text="door: crossings").locator(".columns rect").count() == 10
    assert page.locator(".warm").count() > 3


def test_a_live_clock_follows_the_wall_and_keeps_the_cameras_steps():
    clock, delays = WallClock(), np.random.default_rng(0).exponential(0.05, 40_000)
    dates = np.array([clock.date(at / 10 * 0.9995, 1000 + at / 10 + delay) for at, delay in enumerate(delays)])
    assert abs(dates[-1] - 4999.9) < 0.05
    assert np.abs(np.diff(dates) - 0.1).max() < 0.021


def test_a_dead_camera_is_a_gap_the_others_run_on_and_a_restart_keeps_the_counts(tmp_path, shapes_model):
    picture = draw_shapes(np.random.default_rng(3), places=[(0, 90, 60)])[0]
    cameras, port = {name: Camera(write(tmp_path / name, {"a": ""}), picture) for name in ("hall", "yard")}, free_port()
    zone = "zones.all.polygon = [[0, 0], [192, 0], [192, 128], [0, 128]]"
    write(
        tmp_path,
        {"site.toml": "".join(f'[cameras.{name}]\nsource = "{own.url}"\n{zone}\n' for name, own in cameras.items())},
    )
    command = [
        sys.executable,
        "-m",
        "lowhawk",
        "watch",
        "--scene",
        "site.toml",
        "--model",
        shapes_model.model,
        "--class",
        "disc",
    ]

    @contextlib.contextmanager
    def running():
        with subprocess.Popen(
            [*command, "--listen", str(port), "--fps", "10", "--json"], cwd=tmp_path, stdout=-1, stderr=-1, text=True
        ) as own:
            try:
                yield own
            finally:
                own.kill()

    with contextlib.ExitStack() as stack:
        for own in cameras.values():
            own.start()
            stack.callback(own.stop)
        with running():
            eventually(lambda: metrics(port).get(("frames_total", "yard"), 0) > 20)
            assert metrics(port)["zone_people", "yard", "all"] == 1
            cameras["yard"].stop()
            eventually(lambda: metrics(port)["visits_total", "yard", "all"])
            now = metrics(port)
            assert (now["camera_up", "yard"], ("zone_people", "yard", "all") in now) == (0, False)
            assert (now["camera_up", "hall"], now["zone_people", "hall", "all"]) == (1, 1)
            assert now["fps", "hall"] < 11
            eventually(lambda: "not watched" in fetch(port, "/figures")[1])
            assert PASSWORD not in fetch(port, "/cameras/1")[1]
        with running() as process:
            eventually(lambda: metrics(port).get(("alerts_total", "yard", "camera_lost")) == 2)
            cameras["yard"].start()
            eventually(lambda: metrics(port)["frames_total", "yard"] > 15)
            os.kill(process.pid, signal.SIGTERM)
            output, log = process.communicate(timeout=30)
    summary = json.loads(output)
    assert process.returncode == 0
    assert [len(own["gaps"]) for own in summary["cameras"].values()] == [0, 1]
    assert [own["kind"] for own in summary["alerts"]] == ["camera_lost", "camera_back"]
    stored = lowhawk.events(tmp_path / "site.db").totals
    assert sum(own.count for own in stored if (own.camera, own.kind) == ("yard", "visit")) == 2
    assert "s3c" not in output + log + (tmp_path / "site.db").read_text("latin-1")
