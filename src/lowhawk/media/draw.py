"""Pictures with their boxes drawn on."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import simplejpeg

from lowhawk.boxes import Boxes
from lowhawk.files import write_bytes
from lowhawk.media.listing import DRAWN_SUFFIX, FILMED_SUFFIX
from lowhawk.media.pictures import Pixels

_LONGEST_NAME_BYTES = 240
COLOURS = ((255, 230, 0), (60, 220, 255), (255, 130, 220), (120, 255, 110), (255, 160, 60), (200, 180, 255))
_BLACK = (0, 0, 0)
_FEW, _TEXT_SCALE = 6, 0.4


def draw_boxes(picture: Pixels, boxes: Boxes, classes: Sequence[str] = ()) -> Pixels:
    """A copy of the picture with each box and its score, in a colour for each of `classes`.

    Lines lie outside the box, to leave a tiny target visible, and a box too narrow for its text gets less of it.
    """
    canvas = picture.copy()
    weight = max(1, max(picture.shape[:2]) // 640)
    rows = zip(boxes.xyxy.round().astype(int).tolist(), boxes.scores.tolist(), boxes.labels.tolist(), strict=True)
    for (x1, y1, x2, y2), score, label in reversed(list(rows)):
        own = COLOURS[label % len(COLOURS)]
        for gap, colour in ((2 * weight, _BLACK), (weight, own)):
            cv2.rectangle(canvas, (x1 - gap, y1 - gap), (x2 + gap - 1, y2 + gap - 1), colour, weight)
        if len(boxes) > _FEW and x2 - x1 < 20 * weight:
            continue
        is_named = classes and (len(boxes) <= _FEW or x2 - x1 > 40 * weight)
        text = f"{classes[label] if is_named else ''} {score:.2f}".strip()
        height = _text_size(text, weight)[1]
        base = y1 - 5 * weight if y1 > height + 7 * weight else y2 + height + 4 * weight
        write_label(canvas, text, x1 - 2 * weight, base, own, weight)
    return canvas


def write_label(canvas: Pixels, text: str, left: int, base: int, colour: tuple[int, int, int], weight: int) -> None:
    """Black text on a patch of colour, moved inside the picture if need be."""
    width, height = _text_size(text, weight)
    left, base = max(0, min(left, canvas.shape[1] - width)), max(height, min(base, len(canvas) - 3 * weight))
    cv2.rectangle(canvas, (left, base - height - weight), (left + width, base + 2 * weight), colour, cv2.FILLED)
    cv2.putText(canvas, text, (left, base), cv2.FONT_HERSHEY_SIMPLEX, _TEXT_SCALE * weight, _BLACK, weight, cv2.LINE_AA)


def _text_size(text: str, weight: int) -> Sequence[int]:
    return cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, _TEXT_SCALE * weight, weight)[0]


def drawn_name(file_name: str, *, is_video: bool) -> str:
    """`a.jpg` gives `a.boxes.jpg`, `a.png` gives `a.png.boxes.jpg`, and `v.avi` gives `v.avi.boxes.mp4`."""
    folder, slash, base = file_name.rpartition("/")
    if len(raw := os.fsencode(base)) > _LONGEST_NAME_BYTES:  # With a suffix added, file systems would refuse it.
        file_name = f"{folder}{slash}{base[:50]}-{hashlib.sha256(raw).hexdigest()[:12]}"
    return file_name.removesuffix(".mp4") + FILMED_SUFFIX if is_video else file_name.removesuffix(".jpg") + DRAWN_SUFFIX


def save_jpeg(path: Path, picture: Pixels) -> None:
    write_bytes(path, simplejpeg.encode_jpeg(picture, quality=90, colorsubsampling="420"), durable=False)
