"""Profiling and splitting data sets."""

import csv
import json
import shutil
from collections import Counter

import numpy as np
import pytest
import simplejpeg
from helpers import film, label, write
from hypothesis import given
from hypothesis import strategies as st
from test_formats import ULTRALYTICS

import lowhawk
from lowhawk import LowhawkError
from lowhawk.analysis import twins
from lowhawk.analysis.traits import brightness, information
from lowhawk.data.dataset import read_dataset


@given(st.integers(0, 99), st.integers(1, 500))
def test_brightness_is_the_papers(seed, height):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, 300, 3), np.uint8)
    assert brightness(pixels) == pytest.approx(
        np.sqrt(pixels.astype(float) ** 2 @ [0.241, 0.691, 0.068]).mean(), rel=1e-5
    )


@given(
    st.integers(0, 99),
    st.sampled_from([1, 3, 256]),
    st.integers(-5, 25),
    st.integers(-5, 25),
    st.sampled_from([6, 15, 70]),
)
def test_information_is_the_mean_entropy_of_5x5_windows(seed, levels, x, y, side):
    grey = np.random.default_rng(seed).integers(0, levels, (50, 60), np.uint8)
    padded, entropies = np.pad(grey, 2, "edge"), []
    for row, column in np.ndindex(grey.shape):
        if y <= row < y + side and x <= column < x + side:
            shares = np.array(list(Counter(padded[row : row + 5, column : column + 5].ravel().tolist()).values())) / 25
            entropies.append(-(shares * np.log(shares)).sum() / np.log(25))
    assert information(np.dstack([grey] * 3), (x, y, x + side, y + side)) == pytest.approx(
        np.mean(entropies), abs=1e-9 if side < 20 else 0.015
    )


def scene(seed, light=0, shift=0):
    coarse = np.random.default_rng(seed).integers(0, 150, (10, 17, 3), np.uint8)
    return simplejpeg.encode_jpeg(
        np.ascontiguousarray(coarse.repeat(10, 0).repeat(10, 1)[:90, shift : shift + 160] + light)
    )


def shots(folder, seeds, name="x", **changes):
    text = label((10, 10, 22, 22), size=(160, 90)).replace(">x<", f">{name}<")
    for seed in seeds:
        write(
            folder,
            {
                f"{name}{seed}{'t' * bool(changes)}.{suffix}": own
                for suffix, own in (("jpg", scene(seed, **changes)), ("xml", text))
            },
        )
    return folder


def test_train_against_test(tmp_path, show):
    train = shots(shots(tmp_path / "train", range(6), "car1"), range(6, 8), "boat2")
    test = shots(shots(tmp_path / "test", [3], "car7", light=100, shift=1), [50], "boat2")
    found = lowhawk.profile(train, test, report=tmp_path / "report.html")
    category, size = found.slices["category"], found.slices["size_ratio"]
    assert (category.bins, category.train, category.test, category.gap) == (["car", "boat"], [6, 2], [1, 1], 0.25)
    assert (size.bins, found.train.size_ratio, found.slices["brightness"].gap >= 0.5) == (["1 to 2%"], 0.01, True)
    assert ([(twin.test, twin.train) for twin in found.twins], found.faults) == ([("car73t.jpg", "car13.jpg")], [])
    page = show()
    assert (page.locator(".bars").count(), page.locator("#twins image").count()) == (4, 2)
    assert str(tmp_path) not in page.content()


def test_faults_are_listed_and_not_refused(cli, tmp_path):
    folder, box, size = shots(tmp_path / "data", range(40)), (10, 10, 22, 22), {"size": (160, 90)}
    faults = {
        "x0.xml": ("<annotation>", "is not valid XML"),
        "x1.xml": (label((30, 10, 20, 22), **size), "is -10 wide"),
        "x2.xml": (label(box), "is for a 640x360 picture"),
        "x3.xml": (label((200, 10, 220, 20), **size), "lies outside"),
        "x4.xml": (label((150, 10, 170, 20), **size), "reaches past the frame's edge"),
        "x5.xml": (label((10, 10, 10, 20), **size), "is only 0 by 10 pixels"),
        "x6.xml": (label(box, box, **size), "is labelled twice"),
        "lone.xml": (label(box), "has no picture"),
        "lone2.jpg": (scene(99), "has no label"),
        "y.xml": (label((50, 50, 60, 60), **size), "is a copy of x9.jpg, whose labels differ"),
    }
    write(folder, {name: content for name, (content, _) in faults.items()} | {"y.jpg": scene(9), "x7.jpg": b"junk"})
    done = cli("data", "profile", "data", "--json")
    found = json.loads(done.stdout)
    for name, (_, cause) in faults.items():
        assert any(name in fault and cause in fault for fault in found["faults"]), name
    assert (len(found["faults"]), done.returncode, len(found["skipped"])) == (len(faults) + 2, 1, 1)  # 0 and 2 objects.


def test_large_sets_find_nearly_all_twins_without_all_pairs(monkeypatch):
    rng = np.random.default_rng(0)
    first = rng.normal(size=(3000, 336))
    both = np.r_[first, first + 0.25 * rng.normal(size=first.shape)].astype(np.float32)
    both /= np.linalg.norm(both, axis=1, keepdims=True)
    monkeypatch.setattr(twins, "_ALL_PAIRS_UP_TO", 100)
    monkeypatch.setattr(twins, "_BUCKET", 400)
    assert (twins.nearest_twins(both, np.arange(6000) < 3000)[0] == np.arange(3000)).mean() > 0.99
    assert 3000 <= len(set(twins.families(both, np.arange(6000)))) < 3030


def names(folder):
    return {clip.file.name for clip in read_dataset(folder)}


def test_a_split_is_seeded_balanced_and_keeps_twins_together(tmp_path):
    data = shots(shots(tmp_path / "data", range(20), "car1"), range(20, 30), "car2")
    shots(data, range(10), "car1", light=20, shift=1)
    first, again, other = (
        lowhawk.split(data, tmp_path / name, seed=seed) for name, seed in zip("abc", (1, 1, 2), strict=True)
    )
    assert first.sub_categories == {"car1": (21, 9), "car2": (7, 3)}
    assert names(first.test) == names(again.test) != names(other.test)
    assert sorted([*names(first.train), *names(first.test)]) == sorted(names(data))
    assert lowhawk.profile(first.train, first.test).twins == []
    parted = lowhawk.split(data, tmp_path / "d", part_twins=True)
    assert lowhawk.profile(parted.train, parted.test).twins
    for out in (tmp_path / "a", data / "inside"):
        with pytest.raises(LowhawkError, match=r"is there already|is in the data's folder"):
            lowhawk.split(data, out)


@pytest.mark.parametrize(("to", "out"), [("coco", "labels.json"), ("yolo", "")])
def test_a_split_of_other_formats_keeps_its_labels(tmp_path, to, out):
    source = shots(shots(tmp_path / "source", range(5), "cat"), range(5, 10), "dog")
    lowhawk.convert(source, tmp_path / "data" / out, to)
    shutil.copytree(source, tmp_path / "data/images", ignore=shutil.ignore_patterns("*.xml"))
    own = lowhawk.split(tmp_path / "data", tmp_path / "out")
    found = [
        (clip.file.path.name[:3], *clip.frames[None].names, clip.targets()[None])
        for clip in read_dataset([own.train, own.test])
    ]
    assert sorted(found) == [(name, name, (10, 10, 22, 22)) for name in ["cat"] * 5 + ["dog"] * 5]


def test_a_split_keeps_cocos_fields_and_yolos_layout(real_data, tmp_path):
    own = lowhawk.split(real_data / "coco128", tmp_path / "coco", part_twins=True)
    source, train, test = (
        json.loads(next(folder.glob("*.json")).read_text()) for folder in (real_data / "coco128", own.train, own.test)
    )
    assert sorted(train["annotations"] + test["annotations"], key=str) == sorted(source["annotations"], key=str)
    assert train["licenses"] == source["licenses"]
    own = lowhawk.split(write(tmp_path / "y", ULTRALYTICS), tmp_path / "yolo", part_twins=True)
    assert sorted(path.parts[-3:] for path in own.train.parent.rglob("*.txt")) == sorted(
        tuple(name.split("/")) for name in ULTRALYTICS if "labels" in name
    )
    assert lowhawk.profile(tmp_path / "y/train/images", tmp_path / "y/valid/images").test.frames == 2


def test_one_video_cannot_be_split(flight, tmp_path):
    with pytest.raises(LowhawkError, match="all its frames belong together"):
        lowhawk.split(film(flight, tmp_path / "videos/v.mp4").parent, tmp_path / "out")


def test_real_frames_by_scene_and_their_twins(real_data, tmp_path):
    table = real_data / "dac_scenes.csv"
    scenes = {row["file_name"]: row["scene"] for row in csv.DictReader(table.read_text().splitlines())}
    whole = lowhawk.split(real_data / "dac", tmp_path / "whole", groups=table)
    assert not {scenes[name] for name in names(whole.train)} & {scenes[name] for name in names(whole.test)}
    assert whole.test_frames == pytest.approx(0.3 * 647, abs=10)
    parted = lowhawk.split(real_data / "dac", tmp_path / "parted", categories=table, part_twins=True)
    assert all(abs(test - 0.3 * (train + test)) <= 1 for train, test in parted.sub_categories.values())
    found = lowhawk.profile(parted.train, parted.test).twins
    assert 0.4 < len(found) / parted.test_frames < 0.6
    assert all(scenes[twin.test] == scenes[twin.train] for twin in found)


def test_real_videos_stay_whole(real_data, tmp_path):
    own = lowhawk.split(real_data / "uav123", tmp_path, part_twins=True)
    assert own.test_frames / (own.train_frames + own.test_frames) == pytest.approx(0.3, abs=0.1)
    assert len(names(own.train) | names(own.test)) == len(names(own.train)) + len(names(own.test)) == 10
