from fractions import Fraction

import av

from lowhawk.data.voc import read_xml
from lowhawk.media.pictures import read_picture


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
    boxes = {index + 1: read_xml(flight / f"{index}.xml").corners[0] for index in range(count)}
    rows = [f"{n},1,{a + 1},{b + 1},{c - a},{d - b},1\n" for n, (a, b, c, d) in boxes.items() if n not in unlabelled]
    path.with_suffix(".txt").write_text("".join(rows))
    return path
