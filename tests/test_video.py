"""Video as phones and recorders write it, and what is written of it."""

import json
import struct
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import draw_shapes, film, write_video
from hypothesis import given
from hypothesis import strategies as st

import lowhawk
from lowhawk.media.decoded import Clock
from lowhawk.media.pictures import read_picture
from lowhawk.media.sources import frames

SCENE = np.full((96, 160, 3), (200, 60, 40), np.uint8)
SCENE[:48, :80] = 30, 200, 90


def record(path, times=None, *, codec="h264", pixels="yuv420p", colours=None, options=None, muxer=None):
    """Frames of SCENE at these milliseconds, with some that look ahead."""
    times = times or range(0, 2000, 100)
    with av.open(str(path), "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, rate=10, options={"g": "5", "crf": "10", **(options or {})})
        stream.width, stream.height, stream.pix_fmt = 160, 96, pixels
        base = stream.codec_context.time_base = Fraction(1, 10 if path.suffix == ".avi" else 1000)
        if colours:
            stream.codec_context.colorspace, stream.codec_context.color_range = colours[1:]
        for time in times:
            how = {"dst_colorspace": colours[0], "dst_color_range": colours[2]} if colours else {}
            frame = av.VideoFrame.from_ndarray(SCENE, "rgb24").reformat(format=pixels, **how)
            frame.pts, frame.time_base = round(time / 1000 / base), base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def times(path):
    return [frame.time for frame in frames(path) if frame.load() is not None]


def difference(path, wanted=SCENE):
    return np.abs(next(frames(path)).load().astype(int) - wanted).mean()


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), np.rot90(SCENE, -1)),
        ((-1, 0, 0, -1), np.rot90(SCENE, 2)),
        ((0, -1, 1, 0), np.rot90(SCENE)),
        ((-1, 0, 0, 1), SCENE[:, ::-1]),
        ((0, 1, 1, 0), SCENE.swapaxes(0, 1)),
    ],
)
def test_a_phones_turn_or_mirror_is_followed(tmp_path, matrix, shown):
    content = bytearray((path := record(tmp_path / "v.mov")).read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(content)
    assert difference(path, shown) < 3


@pytest.mark.parametrize(
    "how",
    [
        {"colours": ("ITU709", 1, 1)},
        {"colours": ("ITU709", 1, 2)},
        {"codec": "hevc", "pixels": "yuv420p10le", "options": {"x265-params": "log-level=none"}},
    ],
)
def test_colours_follow_the_files_own_tags(tmp_path, how):
    assert difference(record(tmp_path / "v.mp4", **how)) < 3


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv"])
def test_times_of_a_varying_rate_that_starts_late(tmp_path, suffix):
    stamps = [5000, 5033, 5066, 5200, 5233, 6000, 6040, 9000]
    assert times(record(tmp_path / f"v{suffix}", stamps)) == pytest.approx([(own - 5000) / 1000 for own in stamps])


def test_times_in_avi_with_frames_that_look_ahead(tmp_path):
    assert times(record(tmp_path / "v.avi")) == pytest.approx(np.arange(20) / 10)


def test_a_bare_stream_has_no_times(tmp_path):
    assert times(record(tmp_path / "v.h264")) == [None] * 20


def test_a_recording_that_starts_between_key_frames(tmp_path):
    content = (path := record(tmp_path / "v.ts", options={"bf": "0"})).read_bytes()
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux()][2]
    path.write_bytes(content[start:])
    assert times(path) == pytest.approx(np.arange(15) / 10)


def test_recordings_that_were_joined_go_on_in_time(tmp_path):
    (tmp_path / "v.ts").write_bytes(2 * record(tmp_path / "a.ts").read_bytes())
    assert times(tmp_path / "v.ts") == pytest.approx(np.arange(40) / 10)


def test_a_clip_trimmed_by_an_edit_list_is_whole(tmp_path):
    content = bytearray((path := record(tmp_path / "v.mp4", options={"bf": "0"})).read_bytes())
    scale = struct.unpack_from(">I", content, content.index(b"mdhd") + 16)[0]
    struct.pack_into(">2I", content, content.index(b"elst") + 12, 500, scale * 7 // 10)
    path.write_bytes(content)
    assert times(path) == pytest.approx(np.arange(5) / 10)


def test_a_fragmented_file_cut_by_a_power_loss_says_where(tmp_path, detector):
    path = record(tmp_path / "v.mp4", muxer={"movflags": "frag_keyframe+empty_moov"})
    path.write_bytes((content := path.read_bytes())[: content.rindex(b"mdat") + 30])
    *good, last = detector.stream(path)
    assert len(good) == 15
    assert "it breaks after frame 15, at 1.40 s" in last.error


@given(st.lists(st.none() | st.floats(-1e6, 1e6), max_size=20))
def test_time_never_runs_backward(stamps):
    own = list(map(Clock().time_of, [3.0, *stamps]))
    assert own == sorted(own)
    assert own[0] == 0


def test_a_drawn_video_plays_in_a_browser_with_its_times(cli, tmp_path, browser):
    record(tmp_path / "v.mkv", [0, 100, 200, 900, 1000])
    assert cli("detect", "v.mkv", "--model", "aerial", "--draw", "out.mp4").returncode == 0
    assert times(tmp_path / "out.mp4") == pytest.approx([0, 0.1, 0.2, 0.9, 1])
    (tmp_path / "a.html").write_text('<video src="out.mp4" muted autoplay></video>')
    (page := browser.new_page()).goto((tmp_path / "a.html").as_uri())
    page.wait_for_function("document.querySelector('video').ended", timeout=20_000)
    assert page.evaluate("document.querySelector('video').videoWidth") == 160
    assert "is also an input" in cli("detect", "out.mp4", "--model", "aerial", "--draw", "out.mp4").stderr


def test_lines_go_to_another_program_which_may_stop_reading(flight, tmp_path):
    command = [
        sys.executable,
        "-m",
        "lowhawk",
        "detect",
        film(flight, tmp_path / "v.mp4"),
        "--model",
        "aerial",
        "--out",
        "-",
    ]
    done = subprocess.run([*command, "--seconds", "0.45"], capture_output=True, text=True, check=True)
    assert [json.loads(line)["frame"] for line in done.stdout.splitlines()] == [1, 2, 3, 4, 5]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_the_gate_runs_the_model_only_when_something_moves(shapes_model, tmp_path):
    places = [40] * 30 + [44, 48, 52] + [52] * 5
    pictures = [draw_shapes(np.random.default_rng(0), places=[(0, x, 60)])[0] for x in places]
    noise = np.random.default_rng(1)
    write_video(tmp_path / "v.mp4", [own + noise.integers(6, size=own.shape, dtype=np.uint8) for own in pictures])
    detector = lowhawk.Detector(shapes_model.model)
    results = list(detector.stream(tmp_path / "v.mp4", motion_gate=True))
    assert [own.frame for own in results if not own.is_reused] == [1, 21, 31, 32, 33]  # And every two seconds.
    assert [own.boxes.xyxy[0, ::2].mean() for own in results] == pytest.approx(places, abs=2)
    assert sum(not own.is_reused for own in detector.stream(pictures, motion_gate=True)) == 4


def test_the_lock_gives_no_box_while_the_target_is_gone(detector, flight):
    seen = read_picture(flight / "0.jpg")
    run = [seen] * 5 + [np.full_like(seen, 110)] * 10 + [seen] * 5
    counts = [len(own.boxes) for own in detector.stream(run, lock=True)]
    assert (counts[:5], counts[9:15], counts[-2:]) == ([1] * 5, [0] * 6, [1] * 2)
    assert all(own.boxes for own in detector.stream(run))


def test_the_lock_is_not_taken_by_a_look_alike_that_wins_one_frame(detector, flight):
    source = read_picture(flight / "0.jpg")
    x1, y1, x2, y2 = detector(source).xyxy[0].astype(int) + np.array([-8, -8, 8, 8])
    alone = np.full_like(source, source.mean((0, 1)))
    alone[40 : 40 + y2 - y1, 60 : 60 + x2 - x1] = source[y1:y2, x1:x2]
    both = alone.copy()
    both[160 : 160 + y2 - y1, 300 : 300 + x2 - x1] = source[y1:y2, x1:x2]
    lefts = {
        lock: [own.boxes.xyxy[0, 0] < 200 for own in detector.stream([alone] * 4 + [both, alone], lock=lock)]
        for lock in (False, True)
    }
    assert lefts == {False: [True] * 4 + [False, True], True: [True] * 6}
