"""What a camera gives for each frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lowhawk.boxes import Boxes, Floats
from lowhawk.media.pictures import Pixels


@dataclass(slots=True)
class Sight:
    """A frame's boxes.

    Attributes:
        time: As `Event` has it.
        frame: Its place in the video, from 1.
        ids: Those of a MOT file, where -1 is to be tracked.
        size: The picture's width and height, if there is one.
        looks: Each box's appearance.
        jpeg: The picture, only if it is to be drawn on.
        pixels: The same for the live page, which takes them at once.
        private: With either, the corners of every place where someone may be: faint boxes, and the lately seen.
        dropped: How many live frames were passed over before it.
    """

    camera: str
    time: float
    frame: int
    boxes: Boxes
    ids: Sequence[int] | None = None
    size: tuple[int, int] | None = None
    looks: Floats | None = None
    jpeg: bytes | None = None
    pixels: Pixels | None = None
    private: Sequence[Sequence[float]] = ()
    dropped: int = 0
