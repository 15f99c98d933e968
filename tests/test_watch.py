"""The analytics, on detections whose right answer is known."""

import json
import os
from datetime import datetime
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import draw_shapes, mot, write, write_video
from hypothesis import given
from hypothesis import strategies as st

import lowhawk
from lowhawk import LowhawkError
from lowhawk.people.analytics import Analytics
from lowhawk.people.ground import Ground
from lowhawk.people.hours import Hours
from lowhawk.people.scene import View, Zone, scene_from

DOOR = "[lines.door]\npoints = [[0, 100], [640, 100]]\n"
LOBBY = "[zones.lobby]\npolygon = [[0, 0], [300, 0], [300, 200], [0, 200]]\n"
GROUND = "[ground]\npixels = [[0, 0], [600, 0], [600, 400], [0, 400]]\nmetres = [[0, 0], [6, 0], [6, 4], [0, 4]]\n"
SWAY = [*range(60, 100, 3), *[101, 99] * 15]
STANDING = [(100, 150)] * 100


def down(rows, x=300):
    return [(x, y) for y in rows]


def kinds(summary):
    return [own.kind for own in summary.alerts]


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize(
    ("walk", "counts"),
    [
        (down([*SWAY, *range(101, 141, 3)]), (1, 0)),
        (down([*SWAY, *range(99, 59, -3)]), (0, 0)),
        (down([*SWAY, 101]), (0, 0)),
        (down(range(140, 59, -4)), (0, 1)),
        (down([*range(60, 140, 4), *range(140, 59, -4)]), (1, 1)),
        (down(range(60, 140, 4), x=700), (0, 0)),
        (down(range(60, 107, 3)), (1, 0)),
        ([None if 90 < y < 110 else (300, y) for y in range(40, 160, 3)], (1, 0)),
    ],
    ids=[
        "sway on",
        "sway back",
        "sway and vanish",
        "up",
        "there and back",
        "past its end",
        "just over",
        "hidden on it",
    ],
)
def test_crossings(watch, walk, counts, ids):
    assert tuple(watch(DOOR, mot(walk, ids=ids)).lines["door"].values()) == counts


def test_swapped_points_reverse_a_line_and_an_overhead_camera_goes_by_centres(watch):
    assert (
        watch("[lines.door]\npoints = [[640, 100], [0, 100]]", mot(down(range(60, 140, 4)))).lines["door"]["out"] == 1
    )
    rows = mot(down(range(120, 180, 4)))
    assert [watch(start + DOOR, rows).lines["door"]["in"] for start in ("", 'position = "centre"\n')] == [0, 1]


@pytest.mark.parametrize("ids", [False, True])
def test_a_visit_goes_on_while_the_visitor_is_hidden(watch, ids):
    walk = [None if 48 <= at < 53 else (50 + 2 * at, 150) for at in range(100)]
    lobby = watch(LOBBY, mot(walk, ids=ids)).zones["lobby"]
    assert (lobby.peak, [(own.track, own.start, own.seconds) for own in lobby.visits]) == (1, [(1, 0, 10)])


def test_dwell_runs_from_edge_to_edge_and_grazing_the_edge_is_no_visit(watch):
    through = [(-51 + 5 * at, 150) for at in range(90)]
    grazing = [(100, 202 - 3 * (at % 10 < 3)) for at in range(90)]
    (visit,) = watch(LOBBY, mot(through, grazing, ids=True)).zones["lobby"].visits
    assert (visit.track, visit.start, visit.seconds) == (1, 1.1, 6)


def test_given_ids_are_kept_beside_tracked_ones_in_any_order_of_rows(watch):
    rows = (mot([], [], STANDING, ids=True) + mot([(250, 100)] * 50)).splitlines()
    visits = watch(LOBBY, "\n".join(reversed(rows))).zones["lobby"].visits
    assert [(own.track, own.seconds) for own in visits] == [(3, 10), (4, 5)]


@pytest.mark.parametrize("steps", [[3], [10], [2, 3]])
def test_a_detector_that_passed_over_frames_missed_nobody_in_them(watch, steps):
    seen = set(np.cumsum(steps * 40))
    summary = watch(DOOR, mot([(300, 20 + 2 * at) if at in seen else None for at in range(80)]), fps=25)
    assert summary.lines["door"] == {"in": 1, "out": 0}


@pytest.mark.parametrize(
    ("rows", "walk", "seconds"),
    [
        ((300, 480), [(100, 481 + at % 3) for at in range(200)], 20),
        ((300, 314), down(range(251, 400, 2)), 0.7),
        ((0, 200), [(100, 199 + 6 * np.sin(at / 10)) for at in range(30, 600)], pytest.approx(56, abs=1.5)),
    ],
    ids=["past the picture's edge", "a narrow strip", "swaying on the edge"],
)
def test_one_intruder_is_one_alert(watch, rows, walk, seconds):
    polygon = [[0, rows[0]], [640, rows[0]], [640, rows[1]], [0, rows[1]]]
    summary = watch(f"size = [640, 480]\n[zones.a]\npolygon = {polygon}\nintrusion = true", mot(walk))
    assert (kinds(summary), summary.zones["a"].mean_seconds) == (["intrusion"], seconds)


def test_the_live_count_holds_someone_whose_feet_are_past_the_edge():
    view = View(zones={"a": Zone(polygon=((0, 300), (640, 300), (640, 480), (0, 480)))})
    assert Analytics("door", view, None, 0.3).occupancy([[80, 400, 120, 490]], (640, 480)) == {"a": 1}


def test_flagged_rows_count_only_in_the_middle_of_a_track(watch):
    rows = "".join(f"{at},1,80,70,40,80,{int(at in (11, 80))}\n{at},2,180,70,40,80,0\n" for at in range(1, 101))
    assert [(own.track, own.start, own.seconds) for own in watch(LOBBY, rows).zones["lobby"].visits] == [(1, 1, 7)]


def test_a_long_file_is_read_in_pieces_without_a_seam(watch):
    walk = down([*range(60, 140, 4), *range(140, 60, -4)]) * 400
    assert watch(DOOR, mot(walk, walk, ids=True)).lines["door"] == {"in": 800, "out": 800}


@pytest.mark.parametrize(
    "saved",
    [
        lambda rows: "\ufeff" + rows.replace("\n", "\r\n"),
        lambda rows: rows.replace("\n", "\r"),
        lambda rows: "frame,id,left,top,width,height,score\n" + rows + "\n\n",
        lambda rows: rows.replace(",", ";").replace(".", ","),
        lambda rows: rows.replace(",0.9", ",-1,-1,-1,-1"),
        lambda rows: rows.replace(",0.9", ""),
    ],
)
def test_detections_as_people_save_them(watch, saved):
    assert watch(DOOR, saved(mot(down(range(60, 140, 4))))).lines["door"]["in"] == 1


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (mot(STANDING) + "101,-1,5,5,-4,9,1", {}, "line 101: the box is 5, 5, -4, 9"),
        (2 * mot(STANDING, ids=True), {}, "line 101: id 1 has two boxes in frame 1"),
        (mot(STANDING).replace("0.9", "0.2"), {}, "its best score is 0.2"),
        (mot(STANDING).encode("utf-16"), {}, "is not UTF-8"),
        ("1,-1,5,5,4,9,1\n" * 9000, {}, "frame 1 has over 2,000 boxes"),
        ("[]", {}, "is no MOT file"),
        ("", {"fps": None}, "has no times. Give --fps"),
        ("", {"fps": 0}, "--fps is 0"),
        ("", {"model": "thermal"}, "Both a model and detections"),
        ("", {"start": "noon"}, "--start is 'noon'"),
        ("", {"tracks": "boxes.txt"}, "is also an input"),
        ("", {"draw": "a.mp4"}, "--draw needs pictures"),
    ],
    ids=range(12),
)
def test_bad_input_is_named_and_nothing_is_stored(watch, rows, options, message):
    with pytest.raises(LowhawkError, match=message):
        watch(DOOR, rows, db="e.db", **options)
    assert sorted(os.listdir()) == ["boxes.txt", "scene.toml"]


def test_intrusion_and_loitering_come_once_for_a_visit(watch):
    summary = watch(LOBBY + "intrusion = true\nloitering_seconds = 5", mot(STANDING, [(250, 100)] * 30))
    assert [(own.kind, own.track, own.time) for own in summary.alerts] == [
        ("intrusion", 1, 0),
        ("intrusion", 2, 0),
        ("loitering", 1, 5),
    ]


def test_intrusion_keeps_the_sites_hours(watch):
    scene = f'time_zone = "Asia/Kolkata"\n{LOBBY}intrusion = true\nhours = ["22:00-06:00"]'
    assert not watch(scene, mot(STANDING), start="2027-01-04T21:00").alerts
    (alert,) = watch(scene, mot(STANDING), start="2027-01-04T16:29:55Z").alerts
    assert alert.time == pytest.approx(datetime.fromisoformat("2027-01-04T22:00+05:30").timestamp(), abs=0.11)
    with pytest.raises(LowhawkError, match=r"zones\.lobby\.hours needs the time of day. Give --start"):
        watch(scene, mot(STANDING))


@pytest.mark.parametrize(
    ("hours", "inside", "outside"),
    [
        ("Mon-Fri 18:00 \u2013 8:00", ["04 18:00", "09 07:59"], ["04 07:00", "09 18:00", "05 08:00"]),
        ("sat, sunday", ["09 00:00", "10 23:59"], ["08 23:59", "11 00:00"]),
        ("fri-mon 00:00-24:00", ["04 12:00", "10 12:00"], ["05 00:00"]),
    ],
)
def test_hours_of_a_week_that_starts_on_monday_the_4th(hours, inside, outside):
    found = [datetime.fromisoformat(f"2027-01-{own}") in Hours(hours) for own in inside + outside]
    assert found == [True] * len(inside) + [False] * len(outside)


@pytest.mark.parametrize(
    ("limit", "count"), [("people = 3", 1), ("people = 4", 0), ("density = 0.5", 1), ("density = 0.6", 0)]
)
def test_congestion_must_hold_and_a_brief_dip_is_the_same_spell(watch, limit, count):
    fidget = [(250, 190 + 30 * (50 <= at < 55)) for at in range(100)]
    scene = f"{LOBBY}congestion = {{ {limit}, seconds = 3 }}\n{GROUND}"
    rows = mot(STANDING, [(180, 100)] * 100, fidget, [(30, 90)] * 20, ids=True)
    assert kinds(watch(scene, rows)) == ["congestion"] * count


def test_distancing_is_in_metres_and_spares_those_who_only_pass(watch):
    passing = [(600 - 20 * at, 170) for at in range(40)]
    rows = mot(STANDING, [(190, 150)] * 100, [(400, 390)] * 100, passing, ids=True)
    (alert,) = watch(f"{GROUND}[distancing]\nmetres = 1", rows).alerts
    assert (alert.kind, alert.track, alert.other, alert.value, alert.time) == ("distancing", 1, 2, 0.9, 2)


@given(st.floats(3, 20), st.floats(0.3, 1.2), st.sampled_from([0, 5_400_000]))
def test_four_points_give_the_metres_of_any_other_and_none_above_the_horizon(height, tilt, origin):
    def seen(x, y):
        depth = y * np.cos(tilt) + height * np.sin(tilt)
        return 640 + 900 * x / depth, 360 + 900 * (height * np.cos(tilt) - y * np.sin(tilt)) / depth

    known = np.array([(-3, 5), (3, 5), (4, 14), (-2, 12)])
    ground = Ground([seen(*own) for own in known], known + origin)
    near, sky = ground.metres([seen(1, 20), (640, 350 - 900 * np.tan(tilt))]) - origin
    assert near == pytest.approx((1, 20), abs=0.01)
    assert np.isnan(sky).all()


def poses(*keys):
    """MOT rows that move steadily between (frame, top, bottom, width)."""
    frames, *sides = zip(*keys, strict=True)
    rows = ((at, *(np.interp(at, frames, own) for own in sides)) for at in range(1, frames[-1] + 1))
    return "".join(f"{at},-1,{300 - wide / 2},{top},{wide},{bottom - top},0.9\n" for at, top, bottom, wide in rows)


UP, DOWN = (100, 300, 70), (250, 310, 190)


@pytest.mark.parametrize(
    ("keys", "count"),
    [
        ([(1, *UP), (20, *UP), (28, *DOWN), (200, *DOWN)], 1),
        ([(1, *UP), (20, *UP), (28, *DOWN), (36, *DOWN), (44, *UP), (90, *UP)], 0),
        ([(1, *UP), (20, *UP), (80, *DOWN), (150, *DOWN)], 0),
        ([(1, *UP), (20, *UP), (28, 170, 300, 90), (90, 170, 300, 90)], 0),
        ([(1, 160, 360, 70), (20, 160, 360, 70), (30, 320, 360, 70)], 0),
    ],
    ids=["fall", "stumble", "lying down", "sitting", "leaving at the bottom"],
)
def test_a_fall_is_a_quick_drop_and_then_staying_down(watch, keys, count):
    alerts = watch("size = [640, 360]\n[falls]", poses(*keys) + "210,-1,0,0,9,9,0.1").alerts
    assert [(own.kind, own.track) for own in alerts] == [("fall", 1)] * count


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        ("[line.door]", "line is no key of a scene. Did you mean lines?"),
        ("[lines]\npoints = [[0, 0], [5, 5]]", r"lines needs a name for each"),
        ("[lines.door]", r"lines\.door\.points is missing"),
        ("[lines.door]\npoints = [[0, 100]]", r"lines\.door\.points is wrong .*Give two points"),
        ("[lines.door]\npoints = [[0, nan], [9, 9]]", r"lines\.door\.points is wrong"),
        ("[lines.door]\npoints = [[5, 5], [5, 5]]", r"lines\.door\.points are the same point"),
        ("[lines.door]\npoints = [[0, 0.5], [1, 0.5]]", "seem to be fractions"),
        ('[zones."a b"]\npolygon = [[0, 0], [9, 9], [9, 0], [0, 9]]', r'zones\."a b"\.polygon crosses itself'),
        ("[zones.a]\npolygon = [[0, 0], [9, 9]]", r"zones\.a\.polygon has 2 corners"),
        (LOBBY + 'intrusion = true\nhours = ["10pm-6am"]', r"zones\.lobby\.hours holds '10pm-6am'"),
        (LOBBY + 'hours = ["sat"]', "Add intrusion = true"),
        (LOBBY + "congestion = 5", r"zones\.lobby\.congestion is no table"),
        (LOBBY + "congestion = { density = 2 }", r"zones\.lobby\.congestion\.density needs metres"),
        ("[distancing]\nmetres = 2", "distancing needs metres, and pixels are no measure"),
        (GROUND.replace("[6, 4], [0, 4]", "[0, 4], [6, 4]"), "ground has points that no camera could see"),
        (GROUND.replace("[6, 4]", "[3, 0]"), "ground has metres that lie nearly on one line"),
        (GROUND.replace(", [0, 4]]", "]"), "4 points in pixels and 3 in metres"),
        ('time_zone = "europe/berln"', "time_zone .* Give one like 'Europe/Berlin'"),
        ('[alerts]\nwebhook = "ftp://me:secret@host"', r"alerts\.webhook is no such address"),
        ('[alerts]\nkinds = ["falls"]', r"alerts\.kinds holds 'falls'"),
        (DOOR + '[cameras.a]\nsource = "a.mp4"', r"lines belongs to no camera. Move it to cameras\.a\.lines"),
        ("[cameras.a]", r"cameras\.a\.source is missing"),
        ('[[routes]]\nbetween = ["a", "a"]\nseconds = [1, 5]', r"routes\[1\]\.between names 'a'"),
    ],
    ids=range(23),
)
def test_a_mistake_in_the_scene_is_named_by_its_key(watch, scene, message):
    with pytest.raises(LowhawkError, match=r"^scene\.toml: .*" + message) as refusal:
        watch(scene, "")
    assert "secret" not in str(refusal.value)


KEYS = "lines zones points polygon ground pixels metres cameras source routes alerts webhook hours size falls a".split()
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.dates(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
)


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2))
def test_any_scene_is_read_or_refused_by_name(table):
    try:
        assert scene_from(table, Path("s.toml")).views
    except LowhawkError as error:
        assert any(key in str(error) for key in table)  # noqa: PT017


def camera(name, more=""):
    zone = "zones.all.polygon = [[0, 0], [900, 0], [900, 500], [0, 500]]"
    return f'[cameras.{name}]\ndetections = "{name}.txt"\n{more}\n{zone}\n'


@pytest.mark.parametrize(("planes", "people"), [(("hall", "hall"), 2), (("hall", "yard"), 4)])
def test_cameras_on_one_plane_give_each_person_one_id(watch, planes, people):
    walks = [[(100 + 5 * at, y) for at in range(60)] for y in (150, 300)]
    turned = [[None] * 20 + [(600 - x, 400 - y) for x, y in walk[20:]] for walk in walks]
    write(Path(), {"a.txt": mot(*walks), "b.txt": mot(*turned)})
    corners = [[0, 0], [6, 0], [6, 4], [0, 4]]
    pixels = (100 * np.array(corners)).tolist()
    scene = "".join(
        camera(name, f'ground = {{ plane = "{plane}", pixels = {pixels}, metres = {metres} }}')
        for name, plane, metres in zip("ab", planes, (corners, corners[2:] + corners[:2]), strict=True)
    )
    zones = watch(scene, "", detections=None, tracks="out").zones
    assert len({visit.track for zone in zones.values() for visit in zone.visits}) == people
    last = [{row[1]: row[3] + row[5] - 1 for row in np.loadtxt(f"out/{name}.txt", delimiter=",")[-2:]} for name in "ab"]
    assert all(last[0][own] + last[1][own] == 400 for own in last[0].keys() & last[1].keys())


def filmed(name, *people, frames=70):
    """A video and its detections, of people who each have a shirt's colour and a walk."""
    pictures = np.full((frames, 200, 320, 3), 120, np.uint8)
    for shirt, walk in people:
        for picture, (x, y) in ((own, at) for own, at in zip(pictures, walk, strict=False) if at):
            picture[y - 80 : y, x - 20 : x + 20] = shirt
            picture[y - 78 : y - 60 : 4, x - 10 : x + 10] = 255
    write_video(Path(f"{name}.mp4"), pictures)
    Path(f"{name}.txt").write_text(mot(*(walk for _, walk in people)))


def test_a_route_hands_over_by_appearance(watch):
    filmed("a", ((200, 30, 30), [(60, 100)] * 20), ((30, 30, 200), [(200, 150)] * 20))
    filmed("b", ((30, 180, 30), [None] * 45 + [(60, 100)] * 20), ((30, 30, 200), [None] * 50 + [(250, 100)] * 20))
    scene = camera("a", 'source = "a.mp4"') + camera("b", 'source = "b.mp4"')
    zones = watch(scene + '[[routes]]\nbetween = ["a", "b"]\nseconds = [1, 9]', "", detections=None).zones
    assert [[own.track for own in zone.visits] for zone in zones.values()] == [[1, 2], [3, 2]]


def test_no_picture_is_stored_unless_asked_and_blur_covers_the_hidden_too(watch):
    filmed("a", ((200, 30, 30), [(200, 150)] * 30), frames=30)
    rows = mot([None if at == 15 or at > 24 else (200, 150) for at in range(30)])
    watch(DOOR, rows, source="a.mp4", db="e.db", report="r.html")
    assert "data:image" not in Path("r.html").read_text()
    assert {own.suffix for own in Path().iterdir()} == {".mp4", ".txt", ".toml", ".db", ".lock", ".html"}

    def detail(blur):
        watch("", rows, source="a.mp4", draw="out.mp4", blur=blur)
        with av.open("out.mp4") as video:
            faces = [frame.to_ndarray(format="gray")[76:90, 192:208] for frame in video.decode()]
        return [cv2.Laplacian(face, cv2.CV_32F).std() for face in faces]

    assert len(detail(False)) == 30
    assert max(detail(True)) < min(detail(False)) / 10


def test_a_scene_is_scaled_to_the_picture_or_else_refused_if_it_lies_outside(watch):
    filmed("a", ((200, 30, 30), down(range(90, 190, 4), x=200)), frames=25)
    scene, options = "[lines.door]\npoints = [[0, 600], [1280, 600]]", {"source": "a.mp4", "detections": "a.txt"}
    assert watch(f"size = [1280, 800]\n{scene}", "", **options).lines["door"]["in"] == 1
    with pytest.raises(LowhawkError, match=r"lines\.door lies outside the 320x200 picture"):
        watch(scene, "", **options)


def test_the_command_gives_the_fixed_json_with_a_model(cli, tmp_path, shapes_model):
    frames = [draw_shapes(np.random.default_rng(3), places=[(0, 90, y), (1, 30, y)])[0] for y in range(20, 110, 3)]
    write_video(tmp_path / "a.mp4", frames)
    write(tmp_path, {"s.toml": DOOR.replace("100", "70") + LOBBY})
    command = "watch", "a.mp4", "--scene", "s.toml", "--model", shapes_model.model
    assert "no class called person" in cli(*command).stderr
    summary = json.loads(cli(*command, "--class", "disc", "--json").stdout)
    assert summary["lines"] == {"door": {"in": 1, "out": 0}}
    assert (summary["zones"]["lobby"]["peak"], summary["zones"]["lobby"]["visits"]) == (
        1,
        [{"track": 1, "start": 0, "seconds": 3}],
    )


def test_real_detections_count_nearly_as_the_true_tracks_do(real_data):
    options = {"scene": real_data / "pets09/scene.toml", "fps": 7}
    true, found = (lowhawk.watch(detections=real_data / "pets09" / name, **options) for name in ("gt.txt", "det.txt"))
    errors = [abs(count - found.lines[name][way]) for name, own in true.lines.items() for way, count in own.items()]
    assert sum(errors) < 0.11 * sum(sum(own.values()) for own in true.lines.values())
