"""A settled frame with its scene and people drawn on, and pictures in which nobody can be recognised."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np

from lowhawk.media.draw import COLOURS, write_label
from lowhawk.media.pictures import Pixels
from lowhawk.people.analytics import Analytics
from lowhawk.people.site import Settled

_BLOCKS, _MARGIN = 7, 0.12
_LINE, _ZONE = (255, 230, 0), (60, 220, 255)


def blur(pixels: Pixels, boxes: Iterable[Sequence[float]]) -> None:
    """In place. Each box becomes a few blocks, about one for a head, which no sharpening can undo."""
    for x1, y1, x2, y2 in boxes:
        margin = _MARGIN * max(x2 - x1, y2 - y1)
        left, top, right, bottom = (max(0, round(own)) for own in (x1 - margin, y1 - margin, x2 + margin, y2 + margin))
        if (place := pixels[top:bottom, left:right]).size:
            block = max(right - left, bottom - top) / _BLOCKS
            blocks = [max(1, round(side / block)) for side in place.shape[1::-1]]
            place[:] = cv2.resize(cv2.resize(place, blocks, interpolation=cv2.INTER_AREA), place.shape[1::-1])


def draw_frame(pixels: Pixels, settled: Settled, analytics: Analytics, counts: Mapping[tuple[str, str], int]) -> None:
    """In place. `counts` is by a line's name and direction."""
    weight, scale = max(1, round(max(pixels.shape[:2]) / 800)), (analytics.scale(settled.sight.size) or (1, 1))[:2]
    for name, zone in analytics.view.zones.items():
        corners = np.divide(zone.polygon, scale).round().astype(np.int32)
        left, top = corners[corners.sum(1).argmin()].tolist()
        cv2.polylines(pixels, [corners], True, _ZONE, weight, cv2.LINE_AA)
        write_label(pixels, f"{name}: {analytics.zones[name].count}", left, top, _ZONE, weight)
    for name, line in analytics.view.lines.items():
        first, second = ends = np.divide(line.points, scale)
        inward = (second - first)[::-1] * (-14 * weight, 14 * weight) / np.linalg.norm(second - first)
        start, end, middle, tip = (
            own.round().astype(int).tolist() for own in (*ends, ends.mean(0), ends.mean(0) + inward)
        )
        cv2.line(pixels, start, end, _LINE, 2 * weight, cv2.LINE_AA)
        cv2.arrowedLine(pixels, middle, tip, _LINE, weight, cv2.LINE_AA, tipLength=0.4)
        text = f"{name}: {counts.get((name, 'in'), 0)} in, {counts.get((name, 'out'), 0)} out"
        write_label(pixels, text, end[0], end[1], _LINE, weight)
    for person, corners_ in zip(settled.people, settled.frame.corners, strict=True):
        x1, y1, x2, y2 = map(round, corners_)
        cv2.rectangle(pixels, (x1, y1), (x2, y2), colour := COLOURS[person.track % len(COLOURS)], weight)
        write_label(pixels, str(person.track), x1, y1 - 2 * weight, colour, weight)
