"""Fuzz lowhawk's own parsers: `python scripts/fuzz.py FOLDER [TARGET ...]`. It needs Linux, and `pip install atheris`.

A parser must give a result or a LowhawkError. The first input for each other error or warning is kept in FOLDER, as
are those that hang or fill the memory. The exit status is 1 if there were any.
"""

import argparse
import functools
import itertools
import multiprocessing
import os
import random
import re
import sys
import tempfile
import traceback
import warnings
from contextlib import closing, suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["lowhawk"]):
    import numpy as np
    import simplejpeg

    import lowhawk.data.formats.cvat
    import lowhawk.data.formats.labelme
    from lowhawk import masks
    from lowhawk.contest.entries import read_entries
    from lowhawk.data.formats.text import TextLayout
    from lowhawk.data.labels import Picture
    from lowhawk.data.reading import Reading, read_labels
    from lowhawk.data.splits import table_groups
    from lowhawk.energy.log import LogSensor
    from lowhawk.energy.sensor import SensorError
    from lowhawk.fpga.manifest import read_manifest
    from lowhawk.measure.rules import find_rules
    from lowhawk.media.addresses import address_of
    from lowhawk.media.jpegs import read_plain
    from lowhawk.media.listing import NamedFile
    from lowhawk.networks.outlines import find_outline
    from lowhawk.people.replay import Replay
    from lowhawk.people.scene import read_scene
    from lowhawk.runtime import model_file

ROOT = Path(__file__).resolve().parent.parent
STORED = ROOT / "tests" / "stored"
MODEL = (STORED / "accelerator-v1" / "model.onnx").read_bytes()
VALUE = re.compile(rb'-?\d[\d.]*|"[^"]*"|\[[^][]*\]|\w+')
ODD_VALUES = [
    *b'0 -1 0.5 1e-320 1e18 1e308 -1e308 1e999 nan inf NaN Infinity null true "" [] [[]] {} 1,5 "1" a/b .. /'.split(),
    *rb'"\ud800" "\u0000" "\U7fffffff" 0001-01-01 9999-12-31T23:59:59 4294967296 9223372036854775808'.split(),
    *(b"", b"9" * 400, b"9" * 5000, b'"%s"' % (b"9" * 5000), b"x" * 5000, "\u00b2".encode(), "\u0663".encode()),
]


def labels(path, **how):
    for is_truth in (True, False, None):
        with suppress(lowhawk.LowhawkError):
            read_labels(path, Reading(is_truth, **how))


def folder(path):
    labels(path.parent)
    labels(path.parent, layout=TextLayout("xywh", False, "last"))


def outlines(path):
    found = read_labels(path, Reading(masks=True)).objects.masks
    for outline in () if found is None else found:
        try:
            encoded = [masks.encode(outline, (4, 3))]
        except ValueError:
            continue
        if masks.are_whole(encoded).all():
            masks.mask_corners(encoded), masks.mask_areas(encoded), masks.mask_ious(encoded, [False], encoded)


def names(path):
    (path.parent / "val").mkdir(exist_ok=True)
    (path.parent / "val" / "a.txt").write_text("0 0.5 0.5 0.2 0.2\n1 0.3 0.3 0.1 0.1\n")
    labels(path.parent / "val", names=path)
    labels(path)


def replay(path):
    with closing(Replay(path)) as own:
        list(itertools.islice(own.frames(10), 20))


def card(path):
    proto = model_file.Model.FromString(MODEL)
    for entry in proto.metadata_props:
        entry.value = path.read_bytes() if entry.key == b"lowhawk" else model_file.BLANK_CHECKSUM
    design = model_file.as_model(path, model_file.sealed(proto.SerializeToString())).card.design
    return design.macs, design.parameters


def entries(path):
    read_entries([path], find_rules("dac2022-fpga"))


def examples(page):
    return re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


COCO = """{"images": [{"id": 1, "file_name": "a.jpg", "width": 4, "height": 3, "frame": 1}],
"categories": [{"id": 1, "name": "x"}], "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2],
"area": 4, "iscrowd": 0, "segmentation": %s}]}"""
RESULT = '{"image_id": "a", "file_name": "a.mp4", "frame": 2, "category_name": "x", "bbox": [1, 1, 2, 2], "score": 0.5}'
RUNS = '{"size": [3, 4], "counts": [4, 2, 6]}', '{"size": [3, 4], "counts": "42102"}', "[[0, 0, 3, 0, 3, 2]]"
VOC = """<filename>a.jpg</filename><size><width>64</width><height>36</height></size><object><name>x</name><score>1
</score><difficult>0</difficult><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax><ymax>8</ymax></bndbox></object>"""
CVAT = """<annotations><image name="a.jpg" width="9" height="9"><polygon label="x" points="1,1;5,1;5,5"/>
<mask label="x" left="1" top="1" width="2" height="2" rle="1, 3"/><ellipse cx="4" cy="4" rx="2" ry="1" rotation="30">
<attribute name="difficult">true</attribute></ellipse></image></annotations>"""
TRACKS = """<annotations><meta><task><start_frame>0</start_frame><stop_frame>4</stop_frame><frame_filter>step=2
</frame_filter><original_size><width>9</width><height>9</height></original_size></task></meta><track label="x">
<box frame="0" outside="0" xtl="1" ytl="1" xbr="5" ybr="5" rotation="10"/></track></annotations>"""
LABELME = """{"imagePath": "a.jpg", "imageWidth": 9, "imageHeight": 9, "shapes": [{"label": "x", "group_id": 1,
"points": [[1, 1], [5, 1], [5, 5]]}, {"label": "y", "shape_type": "circle", "points": [[4, 4], [5, 5]]}]}"""
OPEN_IMAGES = "ImageID,LabelName,Score,XMin,XMax,YMin,YMax,IsGroupOf\na,/m/1,0.5,0.1,0.5,0.2,0.6,0\n"
MOT = "2,1,5,5,9,9,1,1,1\n1,2,5,5,9,9,0,7,1\n3,2,5,5,9,9,1,3,1\n", "frame;id;x;y;w;h\n1;-1;5,5;5;9;9\n"
TEXTS = "0 0.5 0.5 0.2 0.2\n", "a b 0.9 10 10 5 5\n", "1 .1 .1 .5 .1 .5 .5\n", "0 .5 .5 .4 .4 .5 .5 2 .4 .4 1\n" * 3
YAML = 'path: "."\ntrain: [val]\nval: val\nkpt_shape: [2, 3]\nnames:\n  0: x\n  1: "y"\n'
CAMERAS = """keep_days = 3\nalerts = { webhook = "http://localhost:1/a", mqtt = "mqtt://u:p@localhost:1/a" }
routes = [{ between = ["a", "b"], seconds = [1, 5] }]\ncameras = { a = { source = "a" }, b = { source = 0 } }"""
RECIPE = """backbone = "conv 8, pool, down 8, fire 8, pool, separable 8"\nneck = "bypass"\nhead = "yolo"\nwidth = 1.0
size = [64, 64]\nbits = { "*" = [8, 5] }\naugmentation = { pasted = 2 }\nscore_loss = "focal"\nstrided_pools = 1"""
BACKBONE = "patch 16, down 32, fire 32, pool, separable 64, point 8, pool"
RULES = 'base = "dac2022-fpga"\nname = "x"\nmin_fps = 5\nenergy = "none"\nframes = 9\n', "[rules]\nlog_base = 2\n"
RANKINGS = "team,iou,fps,joules,frames\na,0.6,11.5,40,100\nb,50%,9,-,\n", 'Team;IoU %;FPS;watts\n"a";60,5;1.200;4\n'
LOGS = "time,energy_J\n1800000000,1\n1800000001,2\n", "date;time;V;mA\n" + "2027-01-31;12:00:00,5;5;100\n" * 2
RECORDS = [path.read_bytes() for path in sorted(STORED.glob("run-*.json"))]
CARD = next(entry.value for entry in model_file.Model.FromString(MODEL).metadata_props if entry.key == b"lowhawk")
JPEG = simplejpeg.encode_jpeg(np.zeros((8, 8, 3), np.uint8))
EXIF = b"\xff\xe1\0\x22Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x01\0\0\0\0\0\0\0"
ADDRESSES = "rtsp://user:p%2Fw@localhost:554/a;b?c=d", "http://[::1]:80/a.mjpg", "camera:0", "/dev/video0"

# A target's file name, its reader, and its seeds.
TARGETS = {
    "coco": ("a.json", labels, [COCO % "null", f"[{RESULT}]", f"{RESULT}\n{RESULT}\n"]),
    "masks": ("a.json", outlines, [COCO % own for own in RUNS]),
    "voc": ("a.xml", labels, [f"<annotation>{VOC}</annotation>", f"<results><image>{VOC}</image></results>"]),
    "cvat": ("a.xml", functools.partial(labels, masks=True), [CVAT, TRACKS]),
    "labelme": ("a.json", labels, [LABELME]),
    "open-images": ("a.csv", labels, [OPEN_IMAGES]),
    "mot": ("a.txt", labels, MOT),
    "text": ("a.txt", folder, TEXTS),
    "yaml": ("data.yaml", names, [YAML]),
    "names": ("obj.data", names, ["x\ny\n", "valid = val.txt\n"]),
    "groups": ("a.csv", lambda path: table_groups([Picture("a.jpg", path)], path), ['file,group\na.jpg,"x"\nb;y\n']),
    "scene": ("a.toml", read_scene, [*examples("scene.md"), CAMERAS]),
    "recipe": ("a.toml", find_outline, [*examples("recipes.md"), RECIPE, 'base = "aerial"\nhead = "many"']),
    "backbone": ("a", lambda path: find_outline({"backbone": os.fsdecode(path.read_bytes())}), [BACKBONE]),
    "rules": ("a.toml", find_rules, RULES),
    "ranking": ("a.csv", entries, RANKINGS),
    "record": ("a.json", entries, RECORDS),
    "meter": ("a.csv", lambda path: LogSensor(str(path)), LOGS),
    "replay": ("a.txt", replay, MOT),
    "accelerator": (
        "accelerator.json",
        lambda path: read_manifest(path.parent),
        [(STORED / "accelerator-v1" / "accelerator.json").read_bytes()],
    ),
    "model": ("a.onnx", model_file.read_model, [MODEL]),
    "card": ("a.json", card, [CARD]),
    "address": ("a", lambda path: address_of(os.fsdecode(path.read_bytes())), ADDRESSES),
    "jpeg": ("a.jpg", lambda path: read_plain(NamedFile(path.parent, path.name)), [JPEG, JPEG[:2] + EXIF + JPEG[2:]]),
}


def mutate(data, most, seed):
    """Half of the time, one whole value becomes an odd one, which leaves the syntax sound."""
    rng = random.Random(seed)
    if rng.random() < 0.5 or not (values := list(VALUE.finditer(data))):
        return atheris.Mutate(data, most)
    value = rng.choice(values)
    return (data[: value.start()] + rng.choice(ODD_VALUES) + data[value.end() :])[:most]


def fuzz(target, scratch, out, seconds):
    (name, read, seeds), corpus = TARGETS[target], scratch / "corpus"
    path = scratch / "data" / "set" / "labels" / name
    path.parent.mkdir(parents=True)
    corpus.mkdir()
    for at, seed in enumerate(seeds):
        (corpus / str(at)).write_bytes(seed.encode() if isinstance(seed, str) else seed)

    def attempt(data):
        path.unlink(missing_ok=True)  # Some file systems wait for the disk when a file is overwritten.
        path.write_bytes(data)
        try:
            read(path)
        except (lowhawk.LowhawkError, SensorError):
            pass
        except Exception as error:
            *_, last = (own for own in traceback.extract_tb(error.__traceback__) if str(ROOT) in own.filename)
            if not (kept := out / f"{target}-{Path(last.filename).stem}-{last.lineno}-{type(error).__name__}").exists():
                kept.write_bytes(data)
                print(f"{kept}: {error!s:.200}", flush=True)

    warnings.simplefilter("error", RuntimeWarning)
    limits = (
        f"-max_total_time={seconds} -timeout=10 -rss_limit_mb=2000 -max_len=16000 -verbosity=0 -print_final_stats=1"
    )
    atheris.Setup(
        [target, str(corpus), f"-artifact_prefix={out}/{target}-", *limits.split()], attempt, custom_mutator=mutate
    )
    atheris.Fuzz()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=30, help="for each target")
    given = parser.parse_args()
    given.folder.mkdir(parents=True)
    for target in given.targets:
        print(target, flush=True)
        with tempfile.TemporaryDirectory() as scratch:  # libFuzzer ends its process.
            arguments = target, Path(scratch), given.folder, given.seconds
            (process := multiprocessing.get_context("fork").Process(target=fuzz, args=arguments)).start()
            process.join()
    sys.exit(any(given.folder.iterdir()))
