import re
import shutil

import pytest
from helpers import film, label, read, rows

from lowhawk import LowhawkError
from lowhawk.data.dataset import read_dataset

BOX = (10, 20, 50.5, 100)
XML = label(BOX)


@pytest.mark.parametrize(
    "content",
    [
        XML.encode(),
        XML.encode("utf-8-sig"),
        XML.encode("utf-16"),
        b"\r\n <?xml version='1.0' encoding='latin-1'?><!-- caf\xe9 -->" + XML.encode(),
        XML.replace("height", "length").encode(),
        XML.replace("<annotation>", '<annotation xmlns="urn:x">').encode(),
        XML.replace("50.5", "\n 50,5 ").encode(),
        XML.replace("<ymin>20</ymin><xmax>50.5</xmax>", "<xmax>50.5</xmax><ymin>20</ymin>").encode(),
        XML.replace("<bndbox>", "<part><bndbox><xmin>1</xmin></bndbox></part><bndbox>").encode(),
    ],
)
def test_xml_as_people_save_it(tmp_path, content):
    (path := tmp_path / "a.xml").write_bytes(content)
    assert (rows(read(path)), read(path).pictures[0].size) == ([("a.jpg", "x", BOX, "PLAIN")], (640, 360))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is not valid XML"),
        (XML[:-9], "is not valid XML (unclosed token: line 1"),
        ("<html/>", "starts with <html>, not <annotation>"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "declares XML entities"),
        (XML.replace("<ymax>100</ymax>", ""), "object 1: <ymax> is missing"),
        (XML.replace("50.5", "nan"), "object 1: <xmax> is 'nan'"),
        (XML.replace("50.5", "1,050"), "object 1: <xmax> is '1,050'"),
        (XML.replace("50.5", "5"), "is -5 wide and 80 high"),
    ],
)
def test_broken_xml(tmp_path, content, message):
    (tmp_path / "a.xml").write_text(content)
    with pytest.raises(LowhawkError, match=r"a\.xml.*" + re.escape(message)):
        read(tmp_path / "a.xml")


@pytest.mark.parametrize(
    "content",
    [
        "3,1,11,21,40.5,80,1,-1,-1,-1\n4,1,1,1,0,0,0,-1,-1,-1\n",
        "\ufeff3, 1, 11, 21, 40.5, 80\r\n\r\n,,,,,\r\n",
        "sep=;\nframe;id;bb_left;bb_top;bb_width;bb_height\n3;1;11;21;40,5;80",
        '# a comment\n"3","1","11","21","40.5","80"',
        "3;1;11,000;21;40,5;80",
        "3.0\t1\t11\t21\t4.05e1\t80",
        "  3   1 11  21 40.5 80",
    ],
)
def test_mot_as_people_save_it_counts_pixels_from_one(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content.encode())
    assert rows(read(tmp_path / "a.txt")) == [("a.txt, frame 3", "object", BOX, "PLAIN")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no boxes"),
        (b"1,1,5,5,9,9\n11,21,40,80", "line 2: has 4 of 6 values"),
        (b"0,1,5,5,9,9", "line 1: frame is 0"),
        (b"1,1,5,x,9,9", "line 1: top is 'x'"),
        (b"frame,id,x1,y1,x2,y2\n1,1,5,5,9,9", "line 1: starts with 'frame'"),
        ("1,1,5,5,9,9".encode("utf-16"), "is not UTF-8 text"),
    ],
)
def test_broken_mot(tmp_path, content, message):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(LowhawkError, match=r"a\.txt.*" + re.escape(message)):
        read(tmp_path / "a.txt")


def test_labels_are_found_across_folders_letter_case_and_unicode_forms(flight, tmp_path):
    pairs = {"images/a/1.JPG": "labels/a/1.XML", "images/b/1.jpg": "labels/b/1.xml", "Cafe\u0301.v2.jpg": "café.v2.xml"}
    for index, names in enumerate(pairs.items()):
        for name, suffix in zip(names, ("jpg", "xml"), strict=True):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(flight / f"{index}.{suffix}", tmp_path / name)
    for litter in ("._1.jpg", "Thumbs.db", "notes.txt"):
        (tmp_path / litter).write_text("litter")
    found = {clip.file.name: clip.label_path for clip in read_dataset([tmp_path, tmp_path])}
    assert found == {picture: tmp_path / name for picture, name in pairs.items()}


def test_a_video_finds_gt_txt_and_keeps_only_labelled_frames(flight, tmp_path):
    video = film(flight, tmp_path / "video.mp4", unlabelled={2})
    video.with_suffix(".txt").rename(tmp_path / "gt.txt")
    for data in (tmp_path, video):
        assert list(read_dataset(data)[0].frames) == [1, *range(3, 13)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda at: (at / "3.xml").unlink(), "3.jpg: has no label. Add 3.xml"),
        (lambda at: (at / "3.jpg").unlink(), "3.xml: has no picture"),
        (lambda at: shutil.copy(at / "3.jpg", at / "3.png"), "3.xml: could label both 3.jpg and 3.png"),
        (lambda at: (at / "3.xml").write_text(label(BOX, size=(1280, 720))), "3.xml: is for a 1280x720 picture"),
        (lambda at: (at / "3.xml").write_text(label((700, 0, 720, 9))), "lies outside its 640x360 frame"),
        (lambda at: (at / "3.xml").write_text(label((0.1, 0.1, 0.2, 0.3))), "in fractions of the frame"),
        (lambda at: (at / "3.xml").write_text(label(BOX, BOX)), "3.xml: has 2 objects"),
        (lambda at: (at / "3.xml").write_text(label()), "3.xml: has 0 objects"),
        (lambda at: film(at, at / "v.mp4").with_suffix(".txt").write_text("13,1,5,5,9,9"), "v.mp4: has 12 frames"),
        (lambda at: [path.unlink() for path in at.iterdir()], "holds no pictures or videos"),
        (shutil.rmtree, "there is no such file or folder"),
    ],
)
def test_faults_in_a_data_set(frames, change, message):
    change(frames)
    with pytest.raises(LowhawkError, match=re.escape(message)):
        [clip.targets() for clip in read_dataset(frames)]
