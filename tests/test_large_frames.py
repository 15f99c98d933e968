"""Frames that their decoder halves."""

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lowhawk.boxes import paired_iou
from lowhawk.media.pictures import reduction, resize, resize_steps
from lowhawk.media.sources import frames
from lowhawk.runtime.fitting import Placement

FIT = 640, 384


@given(st.integers(1, 700), st.integers(1, 700), st.sampled_from([1, 2, 4, 8]))
def test_a_reduction_is_exact_and_never_goes_below_the_models_size(width, height, unit):
    width, height = width * unit, height * unit
    factor = reduction(width, height, FIT)
    assert (width % factor, height % factor) == (0, 0)
    for size in ((width, height), (height, width)):
        steps = resize_steps(*size, *Placement.of(size, *FIT)[2:4])
        assert factor == 1 or min(size) < 64 or (size[0] // factor, size[1] // factor) in steps


@pytest.fixture(scope="module")
def large(flight, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    pictures = [Image.open(flight / f"{at}.jpg").resize((1920, 1080)) for at in range(8)]
    (turned := Image.Exif())[274] = 6
    for at, picture in enumerate(pictures):
        picture.resize((3840, 2160) if at % 2 else picture.size).save(folder / f"{at}.jpg", quality=92)
    pictures[0].transpose(Image.Transpose.ROTATE_90).save(folder / "turned.jpg", exif=turned, quality=92)
    with av.open(str(folder / "v.mp4"), "w") as out:
        stream = out.add_stream("libx264", rate=10, options={"preset": "ultrafast", "crf": "15"})
        stream.width, stream.height, stream.codec_context.colorspace = 1920, 1080, 1  # BT.709
        for picture in pictures:
            out.mux(stream.encode(av.VideoFrame.from_image(picture)))
        out.mux(stream.encode())
    return folder


def test_reduced_frames_are_the_whole_ones_halved(large):
    factors = []
    for frame in frames(large):
        small, factor = frame.reduced(FIT)
        factors.append(factor)
        assert small.shape == (540, 960, 3)
        assert np.abs(small - resize(frame.load(), 960, 540).astype(int)).mean() < 1.5
    assert factors == [2, 4] * 4 + [2] * 9


@pytest.mark.parametrize("lock", [False, True])
def test_boxes_and_drawings_are_in_the_whole_frames_pixels(large, detector, lock):
    whole, sizes = [frame.load() for frame in frames(large / "v.mp4")], set()
    ours = list(detector.stream(large / "v.mp4", lock=lock, on_frame=lambda _, pixels: sizes.add(pixels.shape)))
    pairs = zip(ours, detector.stream(whole, lock=lock), strict=True)
    assert np.median([paired_iou(a.boxes.xyxy, b.boxes.xyxy) for a, b in pairs if a.boxes and b.boxes]) > 0.9
    assert sizes == {(1080, 1920, 3)}
    plain = detector.stream(large / "v.mp4", lock=lock)
    assert [own.boxes.xyxy.tolist() for own in plain] == [own.boxes.xyxy.tolist() for own in ours]
