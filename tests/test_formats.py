"""Each label format, as tools and people really write it."""

import json
import re

import pytest
from helpers import coco, detection, label, picture, read, rows, write

from lowhawk import LowhawkError
from lowhawk.data.formats import coco_json
from lowhawk.data.formats.text import TextLayout
from lowhawk.data.pairing import rescaled, with_sizes

BOX = (20, 10, 60, 50)
YOLO = "0.2 0.3 0.2 0.4"
OPEN_IMAGES = "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n"


def cvat(shapes):
    return f'<annotations><image id="0" name="a.jpg" width="200" height="100">{shapes}</image></annotations>'


def labelme(*shapes):
    return {"shapes": [{"label": "cat", **shape} for shape in shapes], "imagePath": "..\\old name.png"}


def found(folder, files, name="", **how):
    labels = read(write(folder, files) / name, **how)
    return rows(rescaled(with_sizes(labels, (200, 100)), relative=False))


CATS = {
    "coco with text ids": {"a.json": coco({"bbox": ["20", 10, 40, 40], "image_id": "1", "score": None}, names=["cat"])},
    "coco in utf-16": {"a.json": json.dumps(coco([20, 10, 40, 40], names=["cat"])).encode("utf-16")},
    "roboflow's parent class": {"a.json": coco({"bbox": [20, 10, 40, 40], "category_id": 2}, names=["cat", "cat"])},
    "cvat box": {"a.xml": cvat('<box label="cat" xtl="20" ytl="10" xbr="60" ybr="50"/><tag label="day"/>')},
    "cvat polygon": {"a.xml": cvat('<polygon label="cat" points="20,10;60,30;30,50"/>')},
    "cvat ellipse": {"a.xml": cvat('<ellipse label="cat" cx="40" cy="30" rx="20" ry="20" rotation="30"/>')},
    "cvat mask": {"a.xml": cvat('<mask label="cat" rle="0, 1600" left="20" top="10" width="40" height="40"/>')},
    "labelme drawn backwards": {"a.json": labelme({"shape_type": "rectangle", "points": [[60, 10], [20, 50]]})},
    "labelme circle": {"a.json": labelme({"shape_type": "circle", "points": [[40, 30], [52, 46]]})},
    "labelme parts": {
        "a.json": labelme(
            {"points": [[20, 10], [25, 10], [25, 20]], "group_id": 1},
            {"points": [[60, 50], [55, 50], [55, 40]], "group_id": 1},
            {"points": [[0, 0]], "shape_type": "point"},
        )
    },
    "open images": {"a.csv": OPEN_IMAGES + "a,cat,0.1,0.3,0.1,0.5,-1"},
    "open images from a spreadsheet": {
        "a.csv": "Title\n" + OPEN_IMAGES.replace(",", ";") + "a;cat;0,100;0,3;0,1;0,5;\n;;;"
    },
    "a quoted semicolon": {"a.csv": OPEN_IMAGES + '"a;b",cat,0.1,0.3,0.1,0.5,0'},
    "darknet": {"obj.names": "dog\r\ncat\r\n", "train.txt": "data/a.jpg", "obj_train_data/a.txt": f"1 {YOLO}"},
    "labelimg": {"classes.txt": "cat", "a.txt": f"0.0\t{YOLO} \n\n", "README.roboflow.txt": "About this"},
    "yolo with decimal commas": {"classes.txt": "cat", "a.txt": f"0 {YOLO}".replace(".", ",")},
    "yolo polygon": {"data.yaml": "names: {0: cat}", "labels/a.txt": "0 0.1 0.1 0.3 0.2 0.2 0.5"},
    "yolo pose": {"data.yaml": "names: [cat]\nkpt_shape: [1, 2]", "labels/a.txt": f"0 {YOLO} 0.9 0.9"},
    "text that can't be corners": {"a.txt": "cat 20 10 40 40\n", "b.txt": ""},
}


@pytest.mark.parametrize("files", CATS.values(), ids=CATS)
def test_one_cat(tmp_path, files):
    how = {"layout": TextLayout("xywh")} if "b.txt" in files else {}
    assert [row[1:] for row in found(tmp_path, files, **how)] == [("cat", BOX, "PLAIN")]


@pytest.mark.parametrize("name", ["labels", "labels.txt", "labels.dat"])
def test_the_content_tells_the_format(tmp_path, name):
    for content in (coco([20, 10, 40, 40]), label(BOX), OPEN_IMAGES + "a,cat,0.1,0.3,0.1,0.5,0", "1,1,21,11,40,40"):
        assert found(tmp_path, {name: content}, name)[0][2] == BOX


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ({"a.xml": label(BOX).replace("<name>", "<difficult>True</difficult><name>")}, "DIFFICULT"),
        ({"a.csv": OPEN_IMAGES + "a,cat,0.1,0.3,0.1,0.5,1"}, "CROWD"),
        ({"a.json": labelme({"points": [[20, 10], [60, 50]], "flags": {"difficult": True}})}, "DIFFICULT"),
        (
            {"a.xml": cvat('<polygon points="20,10;60,50"><attribute name="iscrowd">true</attribute></polygon>')},
            "CROWD",
        ),
        ({"gt.txt": "1,1,21,11,40,40,0,7,1\n1,2,1,1,5,5,0,9,1\n2,3,1,1,5,5,1,1,1"}, "DISTRACTOR"),
    ],
)
def test_flags(tmp_path, files, kind):
    assert found(tmp_path, files)[0][2:] == (BOX, kind)


def test_a_turned_cvat_box_and_a_track(tmp_path):
    box = '<box frame="2" xtl="30" ytl="10" xbr="50" ybr="50" rotation="90"/>'
    track = f'<track label="cat">{box}<box frame="3" outside="1"/></track>'
    text = (
        f"<annotations><meta><task><stop_frame>9</stop_frame><source>v.mp4</source></task></meta>{track}</annotations>"
    )
    assert found(tmp_path, {"a.xml": text}) == [("v.mp4, frame 3", "cat", (20, 20, 60, 40), "PLAIN")]
    assert len(read(tmp_path).pictures) == 10


@pytest.mark.parametrize(
    ("line", "layout"),
    [
        (f"3 0.97 {YOLO}", {}),
        ("3 0.2 0.3 0.2 0.4 0.97", {}),
        ("3 0.97 20 10 60 50", {"box_format": "xyxy"}),
        ("3 20 10 40 40 0.97", {"box_format": "xywh"}),
        ("3, .97, 20, 10, 40, 40", {"box_format": "xywh"}),
        ("traffic light 0.97 20 10 40 40", {"box_format": "xywh"}),
        ("3 0.1 0.1 0.3 0.2 0.2 0.5 0.97", {}),
    ],
)
def test_text_results(tmp_path, line, layout):
    how = {"is_truth": False, "layout": TextLayout(**layout)}
    assert found(tmp_path, {"a.txt": line}, **how)[0][1:3] == ("traffic light" if "light" in line else "3", BOX)
    assert read(tmp_path, **how).objects.scores.tolist() == [0.97]


ULTRALYTICS = {
    "data.yaml": "path: ../moved\ntrain: ../train/images\nval: ../valid/images\nnames: [no, cat]",
    "train/images/1.jpg": picture(50, 50),
    "train/images/2.jpg": picture(50, 50),
    "train/labels/1.txt": f"0 {YOLO}",
    "train/labels/2.txt": f"0 {YOLO}",
    "valid/images/1.jpg": picture(),
    "valid/images/2.jpg": picture(),
    "valid/labels/1.txt": f"1 {YOLO}",
}


@pytest.mark.parametrize(
    ("name", "split"), [("data.yaml", None), ("", "valid"), ("valid", None), ("valid/labels", None)]
)
def test_an_ultralytics_set_with_a_background_picture(tmp_path, name, split):
    labels = with_sizes(read(write(tmp_path, ULTRALYTICS) / name, split=split).selected(), None)
    assert [row[1:3] for row in rows(rescaled(labels, relative=False))] == [("cat", BOX)]
    assert (len(labels.pictures), labels.classes[0].name) == (2, "no")


REFUSALS = [
    ({"a.json": coco({"bbox": BOX, "image_id": 5})}, "annotation 1: the file lists no image with the id 5"),
    ({"a.json": coco(BOX, {"bbox": BOX, "category_id": 0})}, "annotation 2: the file lists no category with the id 0"),
    ({"a.json": coco({"bbox": []})}, "annotation 1: bbox is wrong (Expected `array` of length 4, got 0)"),
    ({"a.json": coco({})}, "annotation 1: bbox is missing"),
    ({"a.json": coco([0, 0, 1e300, 5])}, "All must be finite"),
    (
        {"a.json": coco() | {"images": [{"id": 1, "file_name": "a"}, {"id": 1, "file_name": "b"}]}},
        "a and b both have the id 1",
    ),
    ({"train.json": coco(), "val.json": coco()}, "holds several label files (train.json, val.json)"),
    ({"a.xml": '<!DOCTYPE a [<!ENTITY b SYSTEM "other.xml">]><annotations>&b;</annotations>'}, "declares XML entities"),
    ({"a.xml": '<!DOCTYPE a [<!ENTITY b "c">]><annotation/>'.encode("utf-16")}, "declares XML entities"),
    ({"a.xml": label(BOX).replace("object", "item")}, "has a <bndbox> that is not in an <object>"),
    ({"a.xml": cvat('<box label="a" xtl="1" ytl="1" xbr="9"/>')}, "image 1 (a.jpg), shape 1: ybr is missing"),
    ({"a.json": labelme({"points": [[1, 1]], "shape_type": "rectangle"})}, "shape 1: a rectangle needs two"),
    ({"a.json": labelme({"points": [], "shape_type": "box"})}, "shape 1: shape_type can't be 'box'"),
    ({"a.csv": OPEN_IMAGES + "a,cat,0,1,0,3,0,1,0,5,0"}, "line 2: has 11 values under 7 headings"),
    ({"a.csv": OPEN_IMAGES + "a,cat,10,30,10,50,0"}, "line 2: has a corner above 1"),
    ({"a.txt": "cat 20 10 60 50"}, "Give --box-format xywh or xyxy"),
    ({"a.txt": "0 0.5 0.4 0.4 0.3 0.3"}, "Give --score-column second or last"),
    ({"a.txt": "0 0.05 0.05 0.9 0.9"}, "many boxes leave their picture"),
    ({"a.txt": f"0 {YOLO}\n0 {YOLO}\n0 20 10 40 40"}, "line 3: is in pixels, but most rows are fractions"),
    ({"a.txt": f"0 {YOLO}\n0 0.9 {YOLO}"}, "line 2: has 5 numbers, but"),
    ({"a.txt": "0 0.2 0.3 O.2 0.4"}, "line 1: number 3 is 'O.2'"),
    ({"a.txt": f"1 {YOLO}", "classes.txt": "cat"}, "line 1: class 1 is not in"),
    ({"a.txt": f"0 {YOLO}", "classes.txt": "cat", "obj.names": "dog"}, "name the classes"),
    ({"a.txt": "Car 0.00 0 -1.5 599.4 156.4 629.7 189.2 2.8 2.6 12.3 0.4 1.4 69.4 -1.5"}, "has 14 numbers"),
    ({"a.txt": "684,8,273,116,0,0,0,0\n406,119,265,70,1,4,0,0\n" * 2}, "as in VisDrone's picture labels"),
    ({"a.txt": f"0 {YOLO}" + " 0.2 0.3 2" * 17}, "seems to be a box with keypoints"),
    ({"a.txt": f"0 {YOLO} 17"}, "its rows end in track ids"),
    ({"comp4_det_test_cat.txt": "a 0.9 1 1 5 5"}, "is VOC's file for a class"),
    ({"a.txt": f"0 {YOLO}", "a.yaml": "x: &x [1]\nnames: [*x, *x]"}, "uses YAML aliases"),
    ({"gt.txt": "99999999999,1,5,5,9,9"}, "frame is 99999999999. Number frames from 1, up to 2,000,000"),
]


@pytest.mark.parametrize(("files", "message"), REFUSALS, ids=range(len(REFUSALS)))
def test_refusals_name_the_cause(tmp_path, files, message):
    with pytest.raises(LowhawkError, match=re.escape(message)):
        read(write(tmp_path, files))


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "extra", [{}, {"note": '}, {"bbox"}, {'}, {"parts": [{"bbox": 1}] * 9}, {"file_name": "p2.jpg"}], ids=str
)
def test_cutting_a_long_file_never_changes_it(tmp_path, monkeypatch, extra, indent):
    records = [detection([at, 0, 5, 5], image_id=at % 3 + 1, **(extra if at % 5 == 0 else {})) for at in range(200)]
    document = coco(*records, images=3) | {"more": records[:30]}
    write(
        tmp_path, {"list.json": json.dumps(records, indent=indent), "whole.json": json.dumps(document, indent=indent)}
    )
    monkeypatch.setattr(coco_json, "_PIECE_BYTES", 700)
    for name in ("list.json", "whole.json"):
        assert len(coco_json._cuts(tmp_path / name)) > 5
        labels = read(tmp_path / name, is_truth=False)
        assert labels.objects.xyxy[:, 0].tolist() == list(range(200))
        assert [labels.pictures[at].id for at in labels.objects.pictures] == [at % 3 + 1 for at in range(200)]
