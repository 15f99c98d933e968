import os
import re
import sqlite3
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import coco, detection, read, rows, write

import lowhawk
from lowhawk import LowhawkError
from lowhawk.files import read_bytes
from lowhawk.media.addresses import address_of
from lowhawk.media.film import film_writer
from lowhawk.people.replay import Replay
from lowhawk.progress import SILENT

YOLO = {"val/a.txt": "0 0.5 0.5 0.2 0.2\n"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data.yaml", r'val: "\U7fffffff"', "is not valid YAML"),
        ("data.yaml", r'val: "\Uffffffff"', "is not valid YAML"),
        ("data.yaml", "val: " + "x" * 300, "is not found under"),
        ("obj.data", "valid = " + "x" * 300, "names no list beside it"),
    ],
    ids=["no character", "a huge character", "a long folder", "a long list"],
)
def test_broken_descriptions_of_data_are_refused(tmp_path, name, content, message):
    with pytest.raises(LowhawkError, match=message):
        read(write(tmp_path, YOLO | {name: content}) / name)


@pytest.mark.parametrize("table", ["person,0", "0.0,person", "1,person", "0,", ""])
def test_a_table_of_names_must_name_every_number(tmp_path, table):
    write(tmp_path, YOLO | {"names.csv": table})
    with pytest.raises(LowhawkError, match=r"a\.txt, line 1: class 0 is not in .*names\.csv\. Add a row"):
        read(tmp_path / "val", names=tmp_path / "names.csv")


def test_a_table_of_names_may_have_headings(tmp_path):
    write(tmp_path, YOLO | {"names.csv": "id;name\n0;person"})
    assert rows(read(tmp_path / "val", names=tmp_path / "names.csv"))[0][1] == "person"


def test_a_class_is_the_same_in_either_unicode_form(tmp_path):
    found = [detection([1, 1, 9, 9], category_id=None, category_name="cafe\u0301")]
    write(tmp_path, {"truth.json": coco([1, 1, 9, 9], names=["caf\u00e9", "car"]), "found.json": found})
    assert lowhawk.evaluate(tmp_path / "truth.json", tmp_path / "found.json").ap50 == pytest.approx(1)


@pytest.mark.skipif(not os.path.exists("/dev/zero"), reason="needs /dev/zero")
def test_an_endless_input_stops_at_the_limit():
    with pytest.raises(LowhawkError, match="goes on past the limit of 1 MB"):
        read_bytes("/dev/zero", 1)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_short_replay_tells_of_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: open("/dev/full", "r+b"))  # noqa: SIM115
    with pytest.raises(LowhawkError, match=re.escape("can't be written (No space left on device)")):
        Replay(write(tmp_path, {"a.txt": "1,1,5,5,9,9,1\n"}) / "a.txt")


@pytest.fixture
def fill_disk(monkeypatch):
    """After a call, no SQLite database that is opened can grow."""
    connect = sqlite3.connect

    def cramped(*arguments, **options):
        (connection := connect(*arguments, **options)).execute("PRAGMA max_page_count = 1")
        return connection

    return lambda: monkeypatch.setattr(sqlite3, "connect", cramped)


def test_sorting_a_replay_tells_of_a_full_disk(tmp_path, fill_disk):
    fill_disk()
    with pytest.raises(LowhawkError, match=re.escape("can't be sorted by frame (database or disk is full)")):
        Replay(write(tmp_path, {"a.txt": "2,1,5,5,9,9,1\n1,1,5,5,9,9,1\n"}) / "a.txt")


@pytest.mark.parametrize("is_full_at_first", [True, False])
def test_a_search_tells_of_a_full_disk_and_resumes(tmp_path, fill_disk, monkeypatch, is_full_at_first):
    from lowhawk.tuning.study import opened

    def search(then, *, resume):
        with opened(tmp_path / "a.onnx", "same", [], 0, resume, 0, SILENT) as study:
            then()
            study.remember("long", "x" * 100_000)

    if is_full_at_first:
        fill_disk()
    with pytest.raises(LowhawkError, match=r"can't be written \(database or disk is full\)\. Fix that, and add --res"):
        search(fill_disk, resume=False)
    monkeypatch.undo()
    search(lambda: None, resume=True)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("is_live", [False, True])
def test_a_film_tells_of_a_full_disk(is_live):
    def write_noise():
        with film_writer(Path("/dev/full"), is_live=is_live) as add:
            for pixels in np.random.default_rng(0).integers(256, size=(70, 96, 128, 3), dtype=np.uint8):
                add(pixels, None)

    with pytest.raises(LowhawkError, match="/dev/full: can't be written"):
        write_noise()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_to_a_full_disk_is_one_message(cli):
    done = cli("recipes", before="import os; os.dup2(os.open('/dev/full', os.O_WRONLY), 1)")
    assert (done.returncode, done.stderr.count("\n"), "No space left on device" in done.stderr) == (2, 1, True)


def test_a_url_that_is_no_utf_8_is_refused():
    with pytest.raises(LowhawkError, match="holds bytes that are no UTF-8"):
        address_of(os.fsdecode(b"rtsp://127.0.0.1/caf\xe9"))
