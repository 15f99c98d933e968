"""Pictures with their boxes drawn on."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

import cv2
import simplejpeg

from lowhawk.boxes import Boxes
from lowhawk.files import write_bytes
from lowhawk.media.listing import DRAWN_SUFFIX
from lowhawk.media.pictures import Pixels

_LONGEST_NAME_BYTES = 240
_YELLOW, _BLACK = (255, 230, 0), (0, 0, 0)


def draw_boxes(picture: Pixels, boxes: Boxes) -> Pixels:
    """A copy of the picture with each box and its score. Lines lie outside the box, to leave a tiny target visible."""
    canvas = picture.copy()
    weight = max(1, round(max(picture.shape[:2]) / 640))
    for (x1, y1, x2, y2), score in zip(boxes.xyxy.round().astype(int).tolist(), boxes.scores, strict=True):
        for gap, colour in ((2 * weight, _BLACK), (weight, _YELLOW)):
            cv2.rectangle(canvas, (x1 - gap, y1 - gap), (x2 + gap - 1, y2 + gap - 1), colour, weight)
        text, size = f"{score:.2f}", 0.4 * weight
        (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, weight)
        left = max(0, min(x1 - 2 * weight, picture.shape[1] - width))
        base = y1 - 5 * weight if y1 > height + 7 * weight else y2 + height + 4 * weight
        cv2.rectangle(canvas, (left, base - height - weight), (left + width, base + 2 * weight), _YELLOW, cv2.FILLED)
        cv2.putText(canvas, text, (left, base), cv2.FONT_HERSHEY_SIMPLEX, size, _BLACK, weight, cv2.LINE_AA)
    return canvas


def drawn_name(file_name: str, frame: int | None) -> str:
    """`a.jpg` gives `a.boxes.jpg`, `a.png` gives `a.png.boxes.jpg`, and a video gives a folder of frames."""
    folder, slash, base = file_name.rpartition("/")
    if len(raw := os.fsencode(base)) > _LONGEST_NAME_BYTES:  # With a suffix added, file systems would refuse it.
        file_name = f"{folder}{slash}{base[:50]}-{hashlib.sha256(raw).hexdigest()[:12]}"
    stem = file_name.removesuffix(".jpg") if frame is None else f"{file_name}.frames/{frame:06}"
    return stem + DRAWN_SUFFIX


def save_jpeg(path: Path, picture: Pixels) -> None:
    write_bytes(path, simplejpeg.encode_jpeg(picture, quality=90, colorsubsampling="420"), durable=False)
