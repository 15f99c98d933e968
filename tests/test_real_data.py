"""The bundled model and the readers on real frames."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import lowhawk
from lowhawk.boxes import paired_iou
from lowhawk.data.dataset import read_dataset

SKYNET_IOU = 0.709


@pytest.fixture(scope="module")
def held_out(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("held_out")
    for path in (real_data / "dac").glob("*[05].*"):
        shutil.copyfile(path, folder / path.name)
    return folder


@pytest.mark.parametrize("backend", ["auto", "onnxruntime"])
def test_aerial_beats_skynet_on_frames_that_it_never_saw(held_out, backend):
    run = lowhawk.bench("aerial", held_out, backend=backend)
    assert (run.frames, run.trained_frames) == (129, 0)
    assert run.iou > SKYNET_IOU + 0.06


def test_bench_says_when_it_is_given_training_frames(cli, real_data):
    done = cli("bench", "aerial", real_data / "dac", "--json")
    assert 450 < json.loads(done.stdout)["trained_frames"] <= 647 - 129
    assert "trained on" in done.stderr


def test_other_encodings_of_real_frames_give_the_same_boxes(detector, held_out, tmp_path):
    sideways = Image.Exif()
    sideways[274] = 6
    agreement = []
    for path in sorted(held_out.glob("*.jpg"))[:20]:
        image = Image.open(path)
        image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=sideways, compress_level=0)
        image.resize((1920, 1080)).convert("CMYK").save(tmp_path / "large.jpg", quality=95)
        clean, turned, large = (r.boxes.xyxy for r in detector.stream([path, *sorted(tmp_path.iterdir())[::-1]]))
        assert np.array_equal(clean, turned)
        agreement.append(paired_iou(clean, large / 3))
    assert np.median(agreement) > 0.9  # Resampling and JPEG change the pixels a little.


def test_every_published_label_is_read(real_data):
    clips = read_dataset([real_data / "dac", real_data / "uav123"])
    assert sum(len(clip.targets()) for clip in clips) == 647 + 3207


def test_thermal_finds_people_in_frames_that_it_never_saw(real_data):
    run = lowhawk.bench("thermal", real_data / "hit_uav", repeats=1, seconds=0.01)
    assert (run.frames, run.trained_frames) == (290, 0)
    assert run.class_ap50["Person"] > 0.85
