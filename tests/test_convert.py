import json
import re
import shutil
from xml.etree import ElementTree

import pytest
from helpers import coco, detection, label, read, rows, write
from hypothesis import given
from hypothesis import strategies as st

import lowhawk
from lowhawk.data.dataset import read_dataset
from lowhawk.data.pairing import rescaled, with_sizes

OUTS = {"coco": "out.json", "voc": "out", "yolo": "out", "mot": "out"}
names = st.text(st.characters(categories=("L", "P", "S")), min_size=1, max_size=6)
quarters = st.integers(8, 900).map(lambda count: count / 4)
entries = st.fixed_dictionaries(
    {"image_id": st.integers(1, 3), "category_id": st.integers(1, 2), "bbox": st.tuples(*[quarters] * 4)}
)


@pytest.mark.parametrize("to", OUTS)
@given(st.lists(entries, min_size=1, max_size=6), st.lists(names, min_size=2, max_size=2, unique=True))
def test_a_round_trip_keeps_every_box(tmp_path_factory, to, annotations, classes):
    folder = write(tmp_path_factory.mktemp("round"), {"in/a.json": coco(*annotations, images=3, names=classes)})
    summary = lowhawk.convert(folder / "in", folder / OUTS[to], to)
    before, after = (
        sorted(
            (re.findall(r"\d", name)[-1], *rest)
            for name, *rest in rows(rescaled(with_sizes(read(path), (640, 480)), relative=False))
        )
        for path in (folder / "in", summary.out)
    )
    assert (after, summary.boxes) == (before, len(annotations))


@pytest.mark.parametrize("to", OUTS)
def test_results_keep_their_scores(tmp_path, to):
    write(tmp_path, {"dt.json": [detection([10, 10, 40, 80], 0.875, category_name="cat")]})
    lowhawk.convert(tmp_path / "dt.json", tmp_path / OUTS[to], to, image_size=(640, 480))
    assert read(tmp_path / OUTS[to], is_truth=False).objects.scores.tolist() == [0.875]


def test_the_contests_result_xml(cli, tmp_path):
    found = [
        detection([0, 0, 5, 5], 0.1, file_name="10.jpg"),
        *(detection([10.4, 10, 39.6, 80], file_name=f"{n}.jpg") for n in (10, 2)),
    ]
    write(tmp_path, {"dt.json": found, **{f"gt/{n}.xml": label((10, 10, 50, 90)) for n in (2, 10)}})
    done = cli("data", "convert", "dt.json", "--to", "dac", "--out", "results.xml", "--image-size", "640x360")
    assert "1 box: left out, as the contest takes the best one" in done.stderr
    first, second = ElementTree.parse(tmp_path / "results.xml").getroot()
    assert (first.findtext("filename"), second.findtext("filename"), first.findtext("size/length")) == (
        "2.jpg",
        "10.jpg",
        "360",
    )
    assert [(side.tag, side.text) for side in second.find("object/bndbox")] == [
        ("xmin", "10"),
        ("xmax", "50"),
        ("ymin", "10"),
        ("ymax", "90"),
    ]
    assert json.loads(cli("evaluate", "gt", "results.xml", "--json").stdout)["iou"] == 1


def test_what_a_format_cannot_hold_is_named(tmp_path):
    write(tmp_path, {"a.json": coco({"bbox": [1, 1, 5, 5], "iscrowd": 1, "segmentation": [[1, 1, 5, 1, 5, 5]]})})
    notes = lowhawk.convert(tmp_path / "a.json", tmp_path / "out", "yolo").notes
    assert notes == ("1 box flagged crowd: left out, as yolo lacks that flag.", "1 mask: written as boxes alone.")


def test_nothing_is_overwritten_or_written_outside(tmp_path):
    document = coco([1, 1, 5, 5])
    document["images"][0]["file_name"] = "/../../escape.jpg"
    write(tmp_path, {"a.json": document})
    lowhawk.convert(tmp_path / "a.json", tmp_path / "out", "voc")
    for out, to in (("out", "yolo"), ("a.json", "coco"), ("a.json", "voc")):
        with pytest.raises(lowhawk.LowhawkError, match=r"is there already|is also an input"):
            lowhawk.convert(tmp_path / "a.json", tmp_path / out, to)
    assert sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")) == [
        "a.json",
        "out",
        "out/escape.xml",
    ]


@pytest.mark.parametrize(("to", "out"), [("coco", "annotations/train.json"), ("yolo", ""), ("voc", "Annotations")])
def test_train_and_bench_read_the_same_targets_from_any_format(flight, tmp_path, to, out):
    lowhawk.convert(flight, tmp_path / out, to)
    shutil.copytree(flight, tmp_path / "images", ignore=shutil.ignore_patterns("*.xml"))
    for data in {tmp_path, tmp_path / out}:
        assert [clip.targets() for clip in read_dataset(data)] == [clip.targets() for clip in read_dataset(flight)]
    assert lowhawk.bench("aerial", tmp_path / out).iou == lowhawk.bench("aerial", flight).iou
