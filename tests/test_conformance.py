"""Other tools' test sets, against the figures that those tools give."""

import json

import numpy as np
import pytest
from helpers import figures, read, rows

import lowhawk
from lowhawk.data.pairing import rescaled, with_sizes

THEIR_NAMES = "AP AP50 AP75 APs APm APl AR1 AR10 AR100 ARs ARm ARl".split()
ENCODINGS = [
    "pascalvoc_format",
    "coco_format_v1",
    "coco_format_v2/instances_v2.json",
    "cvat_format/annotations.xml",
    "labelme_format",
    "openimages_format/all_bounding_boxes.csv",
    "yolo_format",
    "yolo_format/obj_train_data",
    "yolo_format/obj.data",
    "yolo_format/train.txt",
]


def exactly(value):
    return pytest.approx(value, abs=1e-9, rel=0)


@pytest.fixture(scope="module")
def sets(real_data):
    return real_data / "conformance"


@pytest.fixture(scope="module")
def expected(sets):
    return json.loads((sets / "expected.json").read_text())


@pytest.fixture(scope="module")
def formats(sets):
    def score(truth="pascalvoc_format", results="abs_xywh", **options):
        folder = sets / "formats"
        options = {"names": folder / "voc.names", "box_format": "xywh"} | options
        return lowhawk.evaluate(folder / "gts" / truth, folder / "dets" / results, **options)

    return score


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_coco100(sets, expected, kind):
    wanted = expected["coco100"][kind]
    files = sets / "coco100" / expected["coco100"]["gt"], sets / "coco100" / wanted["results"]
    score = lowhawk.evaluate(*files, masks=kind == "segm")
    assert figures(score) == exactly([wanted["all"][name] for name in THEIR_NAMES])
    assert {own.name: own.ap for own in score.classes if own.truths} == exactly(wanted["per_category_AP"])
    people = lowhawk.evaluate(*files, masks=kind == "segm", classes=["person"])
    assert figures(people) == exactly([wanted["person"][name] for name in THEIR_NAMES])


@pytest.mark.parametrize("iou", [0.1, 0.3, 0.5, 0.75])
@pytest.mark.parametrize("suffix", ["", "_rel"])
def test_padilla7(sets, expected, iou, suffix):
    wanted, folder = expected["padilla7"][f"iou_{iou}"], sets / "padilla7"
    options = {"image_size": (200, 200), "box_format": "yolo"} if suffix else {"box_format": "xywh"}
    files = folder / f"groundtruths{suffix}", folder / f"detections{suffix}"
    score = lowhawk.evaluate(*files, protocol="voc", iou=iou, threshold=0, **options)
    point, curve = score.operating_point, score.curve("person")
    assert (score.ap, score.ap_11_point) == exactly((wanted["ap_all_point"], wanted["ap_11_point"]))
    assert (point.tp, point.fp, score.truths) == (wanted["tp"], wanted["fp"], wanted["n_gt"])
    if "precision" in wanted:
        assert [*curve.precision, *curve.recall] == exactly(wanted["precision"] + wanted["recall"])


@pytest.mark.parametrize("iou", [0.5, 0.75])
def test_voc_counting_difficult_boxes(formats, expected, iou):
    wanted, options = expected["formats"][f"iou_{iou}"], {"iou": iou, "difficult": "count", "threshold": 0}
    score = formats(protocol="voc", **options)
    assert (score.ap, formats(protocol="voc07", **options).ap) == exactly(
        (wanted["map_all_point"], wanted["map_11_point"])
    )
    assert len(score.classes) == 20
    for own in score.classes:
        figures = own.ap_all_point, own.ap_11_point, own.counts.tp, own.counts.fp, own.truths
        assert figures == exactly(tuple(wanted["per_class"][own.name].values()))


def test_voc_ignoring_difficult_boxes(formats, expected):
    wanted = expected["formats"]["voc_ignoring_difficult"]
    score = formats(results="abs_xyx2y2", box_format="xyxy", protocol="voc")
    assert (score.ap, score.truths) == exactly((wanted["mAP"], 273 - 38))
    assert {own.name: own.ap for own in score.classes} == exactly(wanted["ap"])


@pytest.mark.parametrize("truth", ENCODINGS)
def test_every_encoding_of_the_truth_gives_pycocotools_figures(formats, expected, truth):
    assert figures(formats(truth)) == exactly([expected["formats"]["pycocotools"][name] for name in THEIR_NAMES])


@pytest.mark.parametrize(
    ("results", "box_format"), [("rel_xywh", None), ("abs_xyx2y2", "xyxy"), ("coco_format", None), ("abs_xywh", None)]
)
def test_every_encoding_of_the_results_does_too(formats, expected, results, box_format):
    score = formats("coco_format_v1", results, box_format=box_format)
    assert figures(score) == exactly([expected["formats"]["pycocotools"][name] for name in THEIR_NAMES])


def boxes_of(path):
    return sorted(row[:3] for row in rows(rescaled(with_sizes(read(path), None), relative=False)))


@pytest.mark.parametrize("truth", ENCODINGS[1:])
def test_every_encoding_gives_the_same_boxes(sets, truth):
    boxes = boxes_of(sets / "formats/gts" / truth)
    assert len(boxes) == 273
    assert boxes == boxes_of(sets / "formats/gts" / ENCODINGS[0])


@pytest.mark.parametrize(("to", "out"), [("coco", "a.json"), ("voc", "a"), ("yolo", "a")])
def test_conversion_keeps_the_figures(sets, formats, tmp_path, to, out):
    lowhawk.convert(sets / "formats/gts/cvat_format", tmp_path / out, to)
    assert figures(formats(tmp_path / out, images=sets / "formats/images")) == exactly(figures(formats()))


def test_hit_uav_as_published(real_data, tmp_path):
    lowhawk.convert(real_data / "hit_uav/ImageSets/Main/val.txt", tmp_path / "val.json", "coco")
    with pytest.raises(lowhawk.LowhawkError, match="has boxes only in the val split"):
        lowhawk.evaluate(real_data / "hit_uav", tmp_path / "val.json")
    score = lowhawk.evaluate(real_data / "hit_uav", tmp_path / "val.json", split="val")
    assert (score.ap, score.pictures) == (pytest.approx(1), 290)
    assert {own.name for own in score.classes} == {"Person", "Car", "Bicycle", "OtherVehicle"}


def test_pets09_detections_against_pycocotools(real_data, tmp_path):
    from test_oracle import official

    truth, found = (np.loadtxt(real_data / "pets09" / name, delimiter=",") for name in ("gt.txt", "det.txt"))
    document = {
        "images": [{"id": frame} for frame in range(1, 796)],
        "categories": [{"id": 1}],
        "annotations": [
            {
                "id": at,
                "image_id": int(row[0]),
                "category_id": 1,
                "bbox": row[2:6],
                "area": row[4] * row[5],
                "iscrowd": 0,
            }
            for at, row in enumerate(truth.tolist(), 1)
            if row[6]
        ],
    }
    records = [{"image_id": int(row[0]), "category_id": 1, "bbox": row[2:6], "score": row[6]} for row in found.tolist()]
    score = lowhawk.evaluate(real_data / "pets09", real_data / "pets09/det.txt", bootstrap=100)
    assert figures(score) == exactly(official(document, records))
    assert (score.uncertainty.units, score.uncertainty.unit) == (10, "stretches of video")
