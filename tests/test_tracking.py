import json

import numpy as np
import pytest
from helpers import mot
from hypothesis import given
from hypothesis import strategies as st

import lowhawk
from lowhawk import Boxes, LowhawkError, Tracker
from lowhawk.tracking.appearance import describe
from lowhawk.tracking.departures import Departures


def tracked(frames, fps=10, tracker=None):
    """Each frame is the left edges of its 40x80 boxes."""
    tracker, settled = tracker or Tracker(), []
    for at, lefts in enumerate(frames):
        settled += tracker.update(Boxes([(x, 100, x + 40, 180) for x in lefts]), at / fps)
    return settled + tracker.flush()


@pytest.mark.parametrize("fps", [2, 10, 30])
@pytest.mark.parametrize("speed", [0, 60, 120])
def test_a_walker_keeps_an_id_and_a_box_through_two_seconds_of_hiding(fps, speed):
    lefts = np.arange(8 * fps) * speed / fps
    frames = tracked([[] if 3 * fps <= at < 5 * fps else [x] for at, x in enumerate(lefts)], fps)
    assert [own.ids for own in frames] == [[1]] * len(lefts)
    assert [own.corners[0][0] for own in frames] == pytest.approx(lefts)
    assert sum(own.scores == [0] for own in frames) == 2 * fps


@pytest.mark.parametrize(("fps", "speed"), [(5, 240), (10, 400), (30, 120)])
def test_a_lone_runner_who_turns_on_the_spot_stays_one(fps, speed):
    out = np.arange(3 * fps) * speed / fps
    assert {own.ids[0] for own in tracked([[x] for x in [*out, *out[::-1]]], fps)} == {1}


def test_two_who_pass_behind_each_other_keep_their_own_ids():
    frames = tracked([[6 * at, 480 - 6 * at] if abs(at - 40) > 3 else [240] for at in range(80)])
    assert [dict(zip(own.ids, own.boxes.xyxy[:, 0].round(), strict=True)) for own in frames[::79]] == [
        {1: 0, 2: 480},
        {1: 474, 2: 6},
    ]


def test_a_flicker_is_nobody_and_someone_back_after_five_seconds_is_new():
    frames = tracked([[0] * (at < 20 or at >= 70) + [300] * (at in (5, 6)) for at in range(90)])
    assert [own.ids for own in frames] == [[1]] * 20 + [[]] * 50 + [[2]] * 20


def test_faint_boxes_carry_a_track_on_but_start_none():
    tracker, frames = Tracker(0.5), []
    for at in range(80):
        frames += tracker.update(Boxes([(0, 0, 40, 80), (200, 0, 240, 80)], [0.9 if at < 10 else 0.2, 0.2]), at / 10)
    assert [own.ids for own in frames + tracker.flush()] == [[1]] * 80


@given(st.integers(0, 10**6), st.sampled_from([0.2, 2, 10, 60]), st.booleans())
def test_every_frame_comes_out_once_in_order_and_soon_with_unbroken_tracks(seed, fps, has_looks):
    rng, tracker, frames = np.random.default_rng(seed), Tracker(), []
    places, times = rng.uniform(0, 200, (6, 2)), (rng.uniform(0.5, 1.5, 70) / fps).cumsum()
    for at, time in enumerate(times.tolist()):
        places += rng.normal(0, 4, places.shape)
        rows = np.flatnonzero(rng.random(6) < 0.3 + 0.6 * (at // 10 % 2))
        boxes = Boxes(
            np.hstack((places, places + rng.normal((40, 80), 3, (6, 2))))[rows], rng.uniform(0.3, 1, len(rows))
        )
        ids, looks = np.where(rows == 0, 1000, -1).tolist(), np.eye(6)[rows] if has_looks else None
        frames += (settled := tracker.update(boxes, time, ids=ids, looks=looks, tag=at))
        assert all(time - own.time < 5 + 10 / fps for own in settled)
    frames += tracker.flush()
    assert [own.tag for own in frames] == list(range(70))
    assert all(len(set(own.ids)) == len(own.ids) and np.isfinite(own.boxes.xyxy).all() for own in frames)
    for person in {own for frame in frames for own in frame.ids} - {1000}:
        assert set(np.diff([frame.tag for frame in frames if person in frame.ids])) <= {1}


def test_time_must_grow():
    (tracker := Tracker()).update(Boxes(), 1.0)
    with pytest.raises(LowhawkError, match="Give times that grow"):
        tracker.update(Boxes(), 1.0)


def dressed(top, legs):
    pixels = np.full((80, 40, 3), top, np.uint8)
    pixels[44:] = legs
    return describe(pixels, np.array([[0.0, 0, 40, 80]]))[0]


def test_a_handover_needs_the_look_the_travel_time_and_no_rival():
    red, darker, blue = dressed((200, 30, 30), 40), dressed((188, 28, 28), 38), dressed((30, 30, 200), 40)

    def claim(look, time, *others):
        departures = Departures({("a", "b"): (2, 10)})
        for person, own in enumerate((red, *others), 7):
            departures.note(person, "a", 0, own)
        return departures.claim("b", time, look), departures.claim("b", time, look)

    assert claim(darker, 5) == claim(darker, 5, blue) == (7, None)
    assert {claim(blue, 5), claim(red, 1), claim(red, 11), claim(red, 5, red)} == {(None, None)}


@pytest.mark.parametrize("name", ["TUD-Campus", "KITTI-17"])
def test_the_mot_protocol_gives_trackevals_figures(real_data, name):
    expected = json.loads((real_data / "conformance/expected.json").read_text())["mot"]["results"][name]
    folder = real_data / "conformance/mot" / name
    score = lowhawk.evaluate(folder / "gt.txt", folder / "tracks.txt", protocol="mot")
    fields = "hota det_a ass_a loc_a mota motp tp fp fn id_switches fragmentations mostly_tracked partly_tracked"
    found = [getattr(score, field) for field in (*fields.split(), "mostly_lost", "idf1")]
    assert found == pytest.approx(list(expected.values()), abs=1e-12)


WALK = [(100 + at, 100) for at in range(10)]


def test_a_track_split_in_two_and_no_tracks_at_all(evaluate):
    truth = mot(WALK, ids=True)
    split = evaluate(truth, mot(WALK[:6], [None] * 6 + WALK[6:], ids=True), protocol="mot", report="r.html")
    assert (split.mota, split.idf1, split.id_switches) == (0.9, 0.6, 1)
    assert split.hota == pytest.approx((0.6**2 + 0.4**2) ** 0.5)
    nothing = evaluate(truth, "", protocol="mot")
    assert (nothing.hota, nothing.mota, nothing.idf1, nothing.motp) == (0, 0, 0, None)


def test_videos_are_pooled_and_keep_their_own_ids(evaluate):
    rows = mot(WALK, ids=True)
    truth = {f"{name}/gt/gt.txt": rows for name in "ab"}
    score = evaluate(truth, {"a.txt": rows, "b.txt": mot(WALK[:5], ids=True)}, protocol="mot")
    assert (score.true_tracks, score.idf1) == (2, 30 / 35)
    assert [own.idf1 for own in score.videos.values()] == [1, 10 / 15]


@pytest.mark.parametrize(
    ("found", "options", "message"),
    [
        (mot(WALK), {}, "dt.txt, line 1: the id is -1, so these are detections"),
        (2 * mot(WALK, ids=True), {}, "line 11: id 1 has two boxes in this frame"),
        (mot(WALK, ids=True), {"bootstrap": 100}, "--bootstrap has no meaning under the mot protocol"),
    ],
    ids=range(3),
)
def test_what_is_no_tracks_is_refused(evaluate, found, options, message):
    with pytest.raises(LowhawkError, match=message):
        evaluate(mot(WALK, ids=True), found, protocol="mot", **options)


def test_real_detections_are_tracked_well(real_data, watch):
    watch("", "", detections=real_data / "pets09/det.txt", fps=7, tracks="tracks.txt")
    score = lowhawk.evaluate(real_data / "pets09/gt.txt", "tracks.txt", protocol="mot")
    assert score.idf1 > 0.63
    assert score.hota > 0.45
