"""Streams from real servers on loopback."""

import contextlib
import functools
import http.server
import itertools
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from urllib.parse import quote

import av
import numpy as np
import pytest
import simplejpeg
from conftest import lacking
from helpers import film, free_port

import lowhawk
from lowhawk.errors import without_secrets
from lowhawk.media.addresses import address_of
from lowhawk.media.pictures import read_picture
from lowhawk.workers import prompt_map

PASSWORD = "s3c#ret@x"
CONFIGURATION = """
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
{others}
authInternalUsers:
- {{user: admin, pass: "{password}", permissions: [{{action: publish}}, {{action: read}}]}}
paths: {{all_others: }}
"""


class Notes(lowhawk.Progress, list):
    note = list.append


class Camera:
    """mediamtx, and a thread that publishes 30 frames a second to it."""

    def __init__(self, folder, scene):
        if not (program := shutil.which("mediamtx")):
            lacking("needs mediamtx on the PATH, such as conda-forge's")
        self.port = free_port()
        others = "\n".join(f"{name}: no" for name in ("rtmp", "hls", "webrtc", "srt"))
        (settings := folder / "server.yml").write_text(
            CONFIGURATION.format(port=self.port, others=others, password=PASSWORD)
        )
        self.url, self._command, self._scene = (
            f"rtsp://admin:{PASSWORD}@127.0.0.1:{self.port}/door",
            [program, settings],
            scene,
        )

    def start(self):
        self._server = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True, cwd=self._command[1].parent)
        assert any("RTSP" in line for line in self._server.stdout), "mediamtx did not start"
        self._publisher = threading.Thread(target=self._publish)
        self._publisher.start()
        assert any("publishing" in line for line in self._server.stdout)
        threading.Thread(target=self._server.stdout.read).start()

    def stop(self):
        self._server.kill()
        self._server.wait()
        self._publisher.join()

    def _publish(self):
        url = self.url.replace(PASSWORD, quote(PASSWORD))
        with contextlib.suppress(av.FFmpegError), av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as out:
            stream = out.add_stream("h264", 30, {"g": "10", "preset": "ultrafast", "tune": "zerolatency"})
            stream.height, stream.width = self._scene.shape[:2]
            began = time.monotonic()
            for count in itertools.count():
                time.sleep(max(0, began + count / 30 - time.monotonic()))
                out.mux(stream.encode(av.VideoFrame.from_ndarray(self._scene, "rgb24")))


@pytest.fixture
def camera(tmp_path, flight):
    own = Camera(tmp_path, read_picture(flight / "0.jpg"))
    own.start()
    yield own
    own.stop()


@contextlib.contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_slow_detector_gets_the_newest_frame_and_drops_are_counted(camera, monkeypatch):
    detector = lowhawk.Detector("aerial", threads=1)
    monkeypatch.setattr(detector, "find", lambda *_: time.sleep(0.1) or lowhawk.Boxes())
    results = list(itertools.islice(detector.stream(camera.url, lock=False), 20))
    assert sum(own.dropped for own in results) == results[-1].frame - 20 > 20
    assert np.median([own.latency_seconds for own in results]) < 0.2
    assert results[-1].time - results[5].time == pytest.approx((results[-1].frame - results[5].frame) / 30, abs=0.01)


def test_a_lost_stream_is_taken_up_again_with_longer_waits(camera, detector):
    notes = Notes()
    with contextlib.closing(detector.stream(camera.url, progress=notes)) as stream:
        before = next(stream)
        camera.stop()
        while len(notes) < 2:
            time.sleep(0.05)
        camera.start()
        after = next(own for own in stream if "is back" in notes[-1] and own.time > before.time + 1)
    assert [note.rpartition(" in ")[2] for note in notes[:2]] == ["0.5 s.", "1 s."]
    assert after.frame > before.frame
    assert "ret" not in "".join(notes)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_however_a_live_run_ends_its_results_are_whole_and_hold_no_password(camera, tmp_path, how):
    (out := tmp_path / "results.json").write_text("earlier")
    # A shell's background jobs inherit deafness to Ctrl-C.
    start = "import signal, lowhawk.cli; signal.signal(2, signal.default_int_handler); lowhawk.cli.main()"
    command = [sys.executable, "-c", start, "detect", camera.url, "--model", "aerial", "--draw", "drawn", "--json"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        while process.poll() is None and (not out.exists() or out.stat().st_size < 2000):
            time.sleep(0.05)
        process.send_signal(how)
        printed = process.stdout.read()
    assert {record["file_name"] for record in json.loads(out.read_text())} == {f"rtsp://127.0.0.1:{camera.port}/door"}
    assert (tmp_path / "results.1.json").read_text() == "earlier"
    (drawn,) = (tmp_path / "drawn").iterdir()
    assert "s3c" not in printed + drawn.name
    if how == signal.SIGINT:
        assert process.returncode == 0
        with av.open(str(drawn)) as container:
            assert abs(len(list(container.decode())) - json.loads(printed.splitlines()[-1])["frames"]) <= 1


def test_a_wrong_password_is_refused_and_not_shown(camera, cli):
    url = camera.url.replace(PASSWORD, "wrong/s3c")
    for call in (
        ("detect", url, "--model", "aerial"),
        ("detect", "a", url),
        ("distill", url, "--out", "m.onnx"),
        ("bench", url, "."),
    ):
        done = cli(*call)
        assert (done.returncode, "s3c" in done.stderr) == (2, False)
    assert "door: can't be opened (Server returned 401" in cli("detect", url, "--model", "aerial").stderr


def test_a_file_on_a_web_server_gives_every_frame_and_ends(detector, flight, tmp_path):
    film(flight, tmp_path / "v.mp4", movflags="faststart")
    with serving(functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)) as host:
        assert [own.frame for own in detector.stream(f"{host}/v.mp4?token=1")] == list(range(1, 13))


def test_motion_jpeg_is_timed_by_its_arrival(detector, flight):
    jpeg = simplejpeg.encode_jpeg(read_picture(flight / "0.jpg"))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=f\r\n\r\n")
            with contextlib.suppress(OSError):
                while True:
                    self.wfile.write(
                        b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
                    )
                    time.sleep(0.2)

    with serving(Handler) as host:
        results = list(itertools.islice(detector.stream(host), 8))
    assert results[-1].time > 0.6  # FFmpeg's own stamps would make it 25 FPS.


@pytest.mark.skipif(sys.platform != "linux", reason="names a Linux device")
def test_a_missing_camera_is_named(cli):
    assert "camera:63: can't be opened (No such file" in cli("detect", "63", "--model", "aerial").stderr


@pytest.mark.parametrize(
    ("typed", "name", "target"),
    [
        ("RTSP://u:p@ss@cam:554/a", "rtsp://cam:554/a", "rtsp://u:p%40ss@cam:554/a"),
        ("rtsp://u:p/#%23@cam/a", "rtsp://cam/a", "rtsp://u:p%2F%23%23@cam/a"),
        ("http://cam/v.cgi?usr=u&pwd=p@x", "http://cam/v.cgi", "http://cam/v.cgi?usr=u&pwd=p@x"),
        ("rtsp://cam:554/user=u&password=p&c=1.sdp?", "rtsp://cam:554", "rtsp://cam:554/user=u&password=p&c=1.sdp?"),
        (" http://[::1]:80/a/b ", "http://[::1]:80/a/b", "http://[::1]:80/a/b"),
    ],
)
def test_urls_as_people_type_them(typed, name, target):
    assert (address_of(typed).name, address_of(typed).target) == (name, target)


@pytest.mark.parametrize("typed", ["rtsp://john.doe:12/s3c@cam/a", "rtsp://u:123/s3c@cam/a", "rtsp:/u:s3c@cam/a"])
def test_a_url_that_may_be_read_two_ways_is_refused_and_not_shown(typed):
    with pytest.raises(lowhawk.LowhawkError, match="URL") as refusal:
        address_of(typed)
    assert "s3c" not in str(refusal.value)


@pytest.mark.parametrize("text", ["a@2x.jpg: is damaged", "C:/me@work/a.jpg", "hf:some/model@v1.0", "line 3: a=b?"])
def test_other_text_keeps_its_marks(text):
    assert without_secrets(text) == text


def test_a_prompt_map_keeps_order_and_never_reads_ahead():
    taken = []
    items = (taken.append(item) or item for item in range(30))
    for item in prompt_map(lambda item: time.sleep(0.002 * (item % 3)) or item, items, 3):
        assert taken[item] == item >= len(taken) - 3
    assert item == 29
