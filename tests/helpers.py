import json
import socket
import time
from fractions import Fraction

import av
import cv2
import numpy as np
import simplejpeg

from lowhawk.data.reading import Reading, read_labels
from lowhawk.media.pictures import read_picture
from lowhawk.objects import Kind


def read(path, **how):
    return read_labels(path, Reading(**how))


def rows(labels):
    """Each object as (picture, class, corners, kind)."""
    objects = labels.objects
    return [
        (str(labels.pictures[picture]), str(labels.classes[name]), tuple(corners), Kind(kind).name)
        for picture, name, corners, kind in zip(
            objects.pictures, objects.labels, objects.xyxy.round(6).tolist(), objects.kinds, strict=True
        )
    ]


def label(*boxes, size=(640, 360)):
    objects = "".join(
        f"<object><name>x</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
        for a, b, c, d in boxes
    )
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"


def write_video(path, pictures, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("mpeg4", rate=Fraction(10), options={"g": "1"})
        stream.height, stream.width = pictures[0].shape[:2]
        stream.bit_rate = 20_000_000
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())


def draw_shapes(rng, size=(192, 128), places=None):
    """A picture, and its (class, corners): 0 is a red disc and 1 a blue square."""
    pixels = cv2.resize(rng.integers(70, 150, (4, 6, 3), np.uint8), size)
    cells = [(x, y) for x in range(24, size[0] - 20, 48) for y in range(22, size[1] - 18, 42)]
    if places is None:
        drawn = rng.permutation(cells)[: rng.integers(6)]
        places = [(rng.integers(2), *(cell + rng.integers(-6, 7, 2))) for cell in drawn]
    objects = []
    for kind, x, y in places:
        half = int(rng.integers(7, 14))
        if kind:
            pixels[y - half : y + half, x - half : x + half] = 30, 60, 235
        else:
            cv2.circle(pixels, (int(x), int(y)), half, (235, 40, 40), cv2.FILLED)
        objects.append((int(kind), [int(side) for side in (x - half, y - half, x + half, y + half)]))
    return pixels, objects


def write_shapes(folder, count, seed):
    rng, files, entries = np.random.default_rng(seed), {}, []
    for number in range(1, count + 1):
        pixels, objects = draw_shapes(rng)
        files[f"p{number}.jpg"] = simplejpeg.encode_jpeg(pixels, 95)
        for kind, (a, b, c, d) in objects:
            entries.append({"image_id": number, "category_id": kind + 1, "bbox": [a, b, c - a, d - b]})
    document = coco(*entries, images=count, names=("disc", "square"))
    for image in document["images"]:
        image |= {"width": 192, "height": 128}
    return write(folder, files | {"labels.json": document})


def film(flight, path, unlabelled=(), **options):
    """A folder of numbered frames, as a video with MOT labels."""
    count = len(list(flight.glob("*.jpg")))
    path.parent.mkdir(exist_ok=True)
    write_video(path, [read_picture(flight / f"{index}.jpg") for index in range(count)], **options)
    boxes = {index + 1: read(flight / f"{index}.xml").objects.xyxy[0] for index in range(count)}
    rows = [f"{n},1,{a + 1},{b + 1},{c - a},{d - b},1\n" for n, (a, b, c, d) in boxes.items() if n not in unlabelled]
    path.with_suffix(".txt").write_text("".join(rows))
    return path


def write(folder, files):
    """Write each text, bytes or JSON value under its name, and return the folder."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def picture(width=200, height=100):
    return simplejpeg.encode_jpeg(np.full((height, width, 3), 120, np.uint8))


def coco(*annotations, images=1, names=("person",)):
    """A COCO document. An annotation is a box, or the fields that differ from those of a person in picture 1."""
    entries = [entry if isinstance(entry, dict) else {"bbox": entry} for entry in annotations]
    return {
        "images": [{"id": n, "file_name": f"p{n}.jpg", "width": 640, "height": 480} for n in range(1, images + 1)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(names, 1)],
        "annotations": [{"id": n, "image_id": 1, "category_id": 1, **entry} for n, entry in enumerate(entries, 1)],
    }


def detection(bbox, score=0.9, **fields):
    return {"image_id": 1, "category_id": 1, "bbox": bbox, "score": score, **fields}


COCO_FIGURES = "ap ap50 ap75 ap_small ap_medium ap_large ar_1 ar_10 ar_100 ar_small ar_medium ar_large".split()


def figures(score):
    """COCO's 12, with its -1 for the undefined."""
    return [-1 if getattr(score, name) is None else getattr(score, name) for name in COCO_FIGURES]


def mot(*walks, ids=False, size=(40, 80)):
    """MOT rows for walks, each a place of the feet for every frame, or None where they are not seen."""
    return "".join(
        f"{frame},{number if ids else -1},{at[0] - size[0] / 2 + 1},{at[1] - size[1] + 1},{size[0]},{size[1]},0.9\n"
        for number, walk in enumerate(walks, 1)
        for frame, at in enumerate(walk, 1)
        if at
    )


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def eventually(check, seconds=40):
    deadline = time.monotonic() + seconds
    while not (outcome := check()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.05)
    return outcome
