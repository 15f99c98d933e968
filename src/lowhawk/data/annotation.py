"""What every label reader gives, and the checks that they share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from lowhawk.boxes import Corners
from lowhawk.errors import LowhawkError


@dataclass(frozen=True, slots=True)
class Annotation:
    """The labelled objects of one frame.

    Attributes:
        origin: The label file.
        names: Each object's class, or "" where the format has none.
        size: The picture's (width, height), if the label states it.
    """

    origin: Path
    corners: tuple[Corners, ...]
    names: tuple[str, ...]
    size: tuple[int, int] | None = None


def number(text: str | None, place: str, field: str) -> float:
    """A finite number, written with a decimal point or a decimal comma."""
    if text is None or not text.strip():
        raise LowhawkError(f"{place}: {field} is missing. Add it.")
    is_ambiguous = "," in text and len(text.strip().partition(",")[2]) == 3  # 1,234 has two readings.
    try:
        value = math.nan if is_ambiguous else float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise LowhawkError(f"{place}: {field} is {text.strip()[:40]!r}. Write a plain number, such as 12.5.")
    return value


def checked_box(box: Corners, place: str) -> Corners:
    x1, y1, x2, y2 = box
    if x2 <= x1 or y2 <= y1:
        raise LowhawkError(f"{place}: the box is {x2 - x1:g} wide and {y2 - y1:g} high. Both must be above 0.")
    return box
