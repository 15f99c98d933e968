"""Shards and URLs on one machine. Those on Ray are in offline/cluster.py."""

import contextlib
import json
import os
import shutil
import zipfile

import fsspec
import pytest
from helpers import film, write
from hypothesis import given
from hypothesis import strategies as st

import lowhawk
from lowhawk.cluster.places import Entry
from lowhawk.errors import LowhawkError
from lowhawk.media.listing import natural_order
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.shards import Shards


class Listed:
    def __init__(self, names):
        self.names = names

    def listed(self):
        return self, (Entry(name, "") for name in self.names)


def cut(names, size):
    with contextlib.closing(Shards(Listed(names), SILENT)) as shards:
        return list(shards.cut(size, b""))


STEMS = st.text("aB01/é\udce9 ", min_size=1, max_size=5).map(lambda own: own + "x")


@given(st.sets(st.tuples(STEMS, st.sampled_from([".jpg"] * 5 + [".mp4"])).map("".join), min_size=1), st.integers(1, 9))
def test_shards_hold_every_file_once_and_in_order(names, size):
    shards = cut(names, size)
    assert [name for own in shards for name in own.names] == sorted(names, key=natural_order)
    assert all(
        len(own.names) <= (1 if any(name.endswith(".mp4") for name in own.names) else 2 * size) for own in shards
    )
    assert len({own.key for own in shards}) == len(shards)


def test_a_new_file_changes_only_the_shards_near_it():
    names = [f"{number}.jpg" for number in range(0, 20_000, 2)]
    before, after = ({own.key for own in cut(given, 100)} for given in (names, [*names, "51.jpg"]))
    assert 80 < len(before) < 130
    assert len(before - after) <= 3


class Stopping(Progress):
    def update(self, stage, done, total, detail=""):
        if stage == "Detecting" and done >= 6:
            raise KeyboardInterrupt


@pytest.fixture
def stopped(frames, tmp_path):
    """The rest of a call that was interrupted halfway."""

    def detect(**options):
        return lowhawk.detect(frames, "aerial", tmp_path / "r.json", shard_size=2, **options)

    with pytest.raises(KeyboardInterrupt):
        detect(progress=Stopping())
    return detect


def whole(source, tmp_path, name="whole.json", **options):
    return lowhawk.detect(source, "aerial", tmp_path / name, **options).out.read_bytes()


def test_a_rerun_does_only_the_rest(stopped, frames, tmp_path):
    summary = stopped()
    assert (summary.earlier_shards, summary.shards, summary.frames) == (6, 12, 12)
    assert summary.out.read_bytes() == whole(frames, tmp_path)
    assert not (tmp_path / "r.json.shards").exists()


def test_a_changed_file_is_done_again(stopped, frames, tmp_path):
    shutil.copyfile(frames / "9.jpg", frames / "0.jpg")
    summary = stopped()
    assert (summary.earlier_shards, summary.out.read_bytes()) == (5, whole(frames, tmp_path))


def test_shards_of_other_settings_are_not_taken(stopped, frames, tmp_path):
    summary = stopped(min_score=0.6)
    assert (summary.earlier_shards, summary.out.read_bytes()) == (0, whole(frames, tmp_path, min_score=0.6))


@pytest.mark.parametrize("kept", [0, 30, -4])
def test_damaged_shards_are_done_again(stopped, frames, tmp_path, kept):
    for shard in sorted((tmp_path / "r.json.shards").iterdir())[:2]:
        shard.write_bytes(shard.read_bytes()[:kept])
    (tmp_path / "r.json.shards" / "mine.txt").write_text("kept")
    summary = stopped()
    assert (summary.earlier_shards, summary.out.read_bytes()) == (4, whole(frames, tmp_path))
    assert os.listdir(tmp_path / "r.json.shards") == ["mine.txt"]


def test_the_plain_command_goes_on_from_shards(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        lowhawk.detect(frames, "aerial", tmp_path / "r.json", shard_size=500, progress=Stopping())
    assert lowhawk.detect("frames", "aerial", "r.json").earlier_shards == 1
    assert not (tmp_path / "r.json.shards").exists()


def test_videos_odd_names_and_lines_equal_the_plain_runs(frames, flight, tmp_path):
    film(flight, frames / "4b.mp4")
    (frames / "3.jpg").rename(frames / os.fsdecode(b"caf\xe9.jpg"))
    (frames / "7.jpg").write_text("junk")
    for name in ("r.json", "r.jsonl"):
        assert whole(frames, tmp_path, name, shard_size=3) == whole(frames, tmp_path, f"plain-{name}")


def test_nothing_readable_leaves_an_earlier_output(tmp_path):
    write(tmp_path, {"in/a.jpg": "junk", "in/b.jpg": "junk", "r.json": "earlier"})
    with pytest.raises(LowhawkError, match="no frame could be read"):
        lowhawk.detect(tmp_path / "in", "aerial", tmp_path / "r.json", shard_size=5)
    assert sorted(os.listdir(tmp_path)) == ["in", "r.json"]
    assert (tmp_path / "r.json").read_text() == "earlier"


@pytest.fixture
def memory(flight):
    (files := fsspec.filesystem("memory")).put(str(flight), "/drone/flight", recursive=True)
    yield files
    files.rm("/drone", recursive=True)


def test_any_fsspec_url(memory, flight, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for path in flight.iterdir():
            archive.write(path, f"in/{path.name}")
    for source in ("memory://drone/flight/", f"zip://in::{tmp_path}/a.zip", flight.as_uri()):
        summary = lowhawk.detect(source, "aerial", "memory://drone/out/r.json")
        assert (summary.out, memory.cat_file(summary.out)) == ("memory://drone/out/r.json", whole(flight, tmp_path))
    assert memory.find("/drone/out") == ["/drone/out/r.json"]
    assert json.loads(whole("memory://drone/flight/3.jpg", tmp_path))[0]["file_name"] == "3.jpg"


def test_training_from_a_url_follows_its_changes(memory):
    counts = []
    for _ in range(2):
        summary = lowhawk.train("memory://drone/flight", "memory://drone/m.onnx", steps=1, device="cpu")
        counts.append(summary.frames + summary.validation_frames)
        memory.rm([f"/drone/flight/{len(counts)}.{kind}" for kind in ("jpg", "xml")])
    assert (counts, summary.model) == ([12, 11], "memory://drone/m.onnx")
    assert memory.size("/drone/m.onnx") == summary.size_bytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shard_size": 0}, "--shard-size is 0"),
        ({"cluster": "my head"}, "--cluster is 'my head'. Give local, auto, or the head's HOST:PORT"),
        ({"cluster": "local", "draw": "drawn"}, "--draw doesn't go with --cluster"),
        ({"shard_size": 5, "lock": True}, "--lock goes from one picture to the next"),
        ({"source": "rtsp://127.0.0.1:9/a", "cluster": "local"}, "A stream doesn't go with --cluster"),
        ({"out": "https://me:hunter2@127.0.0.1:9/r.json"}, "^https:// is a URL, which this output can't be"),
        ({"draw": "s3://bucket/drawn"}, "^s3:// is a URL, which this output can't be"),
        ({"source": "S3://"}, "^s3://: names no bucket"),
        ({"source": "s3://me:hunter2@bucket/a"}, "^s3://bucket/a: has a login"),
        ({"out": "memory://drone/r.txt"}, "memory://drone/r.txt: is the wrong kind of name"),
        ({"source": "memory://nothing"}, "memory://nothing: can't be listed"),
        ({"source": "sftp://me:hunter2@127.0.0.1:9/a"}, r"sftp://127.0.0.1:9/a: can't be opened \((?!.*hunter2)"),
    ],
)
def test_refusals(flight, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(LowhawkError, match=message):
        lowhawk.detect(**{"source": flight, "model": "aerial", "out": tmp_path / "r.json"} | options)


@pytest.mark.parametrize("arguments", [("--cluster", "local"), ("--out", "s3://bucket/r.json")])
def test_the_missing_extra_is_named(cli, flight, arguments):
    lacking = "import sys; sys.modules['ray'] = sys.modules['fsspec'] = None"
    done = cli("detect", flight, "--model", "aerial", *arguments, before=lacking)
    assert (done.returncode, 'pip install ".[cluster]"' in done.stderr) == (2, True)
