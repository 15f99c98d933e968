import os
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from helpers import film
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lowhawk import Detector, LowhawkError
from lowhawk.boxes import paired_iou
from lowhawk.media.pictures import read_picture
from lowhawk.runtime.backends import installed_backends


@pytest.fixture(scope="module")
def pictures(flight):
    return [read_picture(flight / f"{index}.jpg") for index in range(12)]


def corners(results):
    return [result.boxes.xyxy.tolist() for result in results]


def test_every_way_in_gives_the_same_boxes_in_natural_order(detector, flight, pictures):
    expected = [detector(picture).xyxy.tolist() for picture in pictures]
    assert len({str(box) for box in expected}) == 12
    paths = [flight / f"{index}.jpg" for index in range(12)]
    for source in (flight, str(flight), paths, iter(paths), pictures, np.stack(pictures)):
        assert corners(detector.stream(source)) == expected
    with ThreadPoolExecutor(4) as pool:
        assert [boxes.xyxy.tolist() for boxes in pool.map(detector, pictures * 5)] == expected * 5


def test_a_camera_loop_that_refills_one_buffer(detector, pictures):
    def camera():
        buffer = np.empty_like(pictures[0])
        for picture in pictures * 5:
            buffer[:] = picture
            yield buffer

    assert corners(detector.stream(camera())) == corners(detector.stream(pictures)) * 5


def test_a_grey_file_and_a_flat_array_agree(detector, pictures, tmp_path):
    Image.fromarray(grey := pictures[0][..., 1]).save(tmp_path / "grey.png")
    assert corners(detector.stream(tmp_path / "grey.png")) == [detector(grey).xyxy.tolist()]


def test_a_frame_of_another_shape_leaves_no_trace(detector, pictures):
    before = detector(pictures[0])
    detector(np.full((384, 640, 3), 255, np.uint8))
    assert np.array_equal(detector(pictures[0]).scores, before.scores)


def test_an_enlarged_frame_gives_the_enlarged_box(detector, pictures):
    for factor in (2, 3, 4):
        large = cv2.resize(pictures[0], None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
        assert paired_iou(detector(large).xyxy / factor, detector(pictures[0]).xyxy) > 0.9


@given(st.integers(1, 900), st.integers(1, 900), st.integers(0, 9))
def test_any_size_gives_one_box_inside_the_frame(detector, width, height, seed):
    boxes = detector(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))
    ((x1, y1, x2, y2),) = boxes.xyxy
    assert 0 <= x1 < x2 <= width + 1e-9
    assert 0 <= y1 < y2 <= height + 1e-9
    assert 0 <= boxes.scores[0] <= 1


@pytest.mark.parametrize("backend", installed_backends())
def test_back_ends_agree(detector, pictures, backend):
    other = Detector("aerial", backend=backend)
    assert np.median([paired_iou(other(picture).xyxy, detector(picture).xyxy) for picture in pictures]) > 0.98


def test_min_score(detector, pictures):
    score = detector(pictures[0]).scores[0]
    assert [len(Detector("aerial", min_score=least)(pictures[0])) for least in (score, score + 1e-6)] == [1, 0]


def test_unreadable_files_keep_their_place(detector, frames):
    (frames / "1.jpg").write_bytes(b"junk")
    results = list(detector.stream([frames / "0.jpg", frames / "1.jpg", frames / "gone.jpg", frames / "2.jpg"]))
    assert [len(result.boxes) for result in results] == [1, 0, 0, 1]
    assert "1.jpg: is damaged" in results[1].error
    assert "gone.jpg: can't be read" in results[2].error


def test_a_folder_that_links_to_itself_is_read_once(detector, frames):
    os.symlink(frames, frames / "loop")
    assert len(list(detector.stream(frames))) == 12


def test_video_frames_are_numbered_and_timed(detector, flight, tmp_path):
    results = list(detector.stream(film(flight, tmp_path / "a: b.MP4")))
    assert [result.frame for result in results] == list(range(1, 13))
    assert [result.time for result in results] == pytest.approx(np.arange(12) / 10)


@pytest.mark.parametrize(("suffix", "resumes_at"), [(".mp4", 1), (".mkv", 1), (".avi", 1), (".ts", 1), (".ts", 0.7)])
def test_a_cut_or_holed_video_gives_its_good_frames_and_says_so(detector, flight, tmp_path, suffix, resumes_at):
    video = film(flight, tmp_path / f"cut{suffix}", movflags="faststart")
    assert [result.error for result in detector.stream(video)] == [None] * 12
    content = video.read_bytes()
    video.write_bytes(content[: int(len(content) * 0.45)] + content[int(len(content) * resumes_at) :])
    *good, last = detector.stream(video)
    assert 3 <= len(good) < 12
    assert f"after frame {len(good)}" in last.error


@pytest.mark.parametrize("source", [0.5, None, [None]])
def test_sources_that_are_no_frames_are_refused(detector, source):
    with pytest.raises(LowhawkError, match="Give paths or RGB arrays"):
        list(detector.stream(source))


@pytest.mark.parametrize("options", [{"backend": "tpu"}, {"threads": 0}, {"min_score": 50}])
def test_bad_options_are_refused(options):
    with pytest.raises(LowhawkError, match=str(*options.values())):
        Detector("aerial", **options)
