"""Small copies of pictures, with boxes to lay over them."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from lowhawk.boxes import Corners
from lowhawk.errors import DamagedInputError
from lowhawk.media.listing import NamedFile
from lowhawk.progress import Progress

_LONGEST_SIDE = 720


class Mark(NamedTuple):
    """A box in the picture's pixels. `kind` is its class in the style sheet."""

    corners: Corners
    kind: str
    text: str


@dataclass(frozen=True, slots=True)
class Tile:
    """One picture of a gallery. `load_tiles` fills in `source`, a data URL, where it can read the file.

    A mark's text shows on hovering, and with `shows_text` also on the picture, if there are few.
    """

    name: str
    caption: str
    marks: Sequence[Mark]
    file: NamedFile | None
    frame: int | None
    size: tuple[float, float] | None
    shows_text: bool = True
    source: str | None = None


def load_tiles(tiles: Sequence[Tile], progress: Progress) -> list[Tile]:
    """Each video is decoded once, as far as its last tile. A tile without a picture gets room for its boxes."""
    loaded = [replace(tile, size=tile.size or _extent(tile.marks)) for tile in tiles]
    for file in dict.fromkeys(tile.file for tile in tiles if tile.file):
        wanted = {tile.frame if file.is_video else None: at for at, tile in enumerate(tiles) if tile.file == file}
        try:
            _load(file, wanted, loaded, progress)
        except DamagedInputError as error:
            progress.note(f"The report lacks a picture. {error}")
    return loaded


def _load(file: NamedFile, wanted: dict[int | None, int], tiles: list[Tile], progress: Progress) -> None:
    import cv2
    import simplejpeg

    from lowhawk.media.sources import frames

    for frame in frames([file]):
        progress.update("Reading the worst pictures", frame.number or 0, None)
        if frame.number in wanted or frame.number is None:
            pixels, at = frame.load(), wanted.pop(frame.number)
            height, width = pixels.shape[:2]
            scale = min(1, _LONGEST_SIDE / max(width, height))
            sides = max(1, round(width * scale)), max(1, round(height * scale))
            jpeg = simplejpeg.encode_jpeg(cv2.resize(pixels, sides, interpolation=cv2.INTER_AREA), 80)
            tiles[at] = replace(
                tiles[at], size=(width, height), source=f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
            )
        if not wanted:
            return


def _extent(marks: Sequence[Mark]) -> tuple[float, float]:
    width, height = (1.05 * max([1.0, *(mark.corners[side] for mark in marks)]) for side in (2, 3))
    return max(width, height / 2), max(height, width / 2)
