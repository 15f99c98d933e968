from fractions import Fraction

import av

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


def film(flight, path, unlabelled=(), **options):
    """A folder of numbered frames, as a video with MOT labels."""
    count = len(list(flight.glob("*.jpg")))
    path.parent.mkdir(exist_ok=True)
    write_video(path, [read_picture(flight / f"{index}.jpg") for index in range(count)], **options)
    boxes = {index + 1: read(flight / f"{index}.xml").objects.xyxy[0] for index in range(count)}
    rows = [f"{n},1,{a + 1},{b + 1},{c - a},{d - b},1\n" for n, (a, b, c, d) in boxes.items() if n not in unlabelled]
    path.with_suffix(".txt").write_text("".join(rows))
    return path
