"""JPEG files that a GPU's decoder can be trusted with."""

from __future__ import annotations

import os
from typing import NamedTuple

from lowhawk.media.listing import NamedFile
from lowhawk.media.pictures import EXIF_OR_PROFILE, JPEG_START, SCAN_START

SUFFIXES = (".jpg", ".jpeg")
_LARGEST_BYTES, _MOST_PIXELS = 50_000_000, 60_000_000
_BASELINE, _TABLES, _ADOBE = 0xC0, 0xC4, 0xEE


class PlainJpeg(NamedTuple):
    data: bytearray
    area: int


def read_plain(file: NamedFile) -> PlainJpeg | None:
    """A whole baseline JPEG, grey or YCbCr, that is shown as it is stored.

    Any other file, and one that can't be read, is left to `read_picture`, which also says what is wrong.
    """
    try:
        # At a GPU's pace, pathlib and buffered files would take as long as the decoding.
        handle = os.open(f"{file.root}/{file.name}", os.O_RDONLY | getattr(os, "O_BINARY", 0))
    except OSError:
        return None
    try:
        data = bytearray(os.read(handle, min(os.fstat(handle).st_size, _LARGEST_BYTES)))
    except OSError:
        return None
    finally:
        os.close(handle)
    if not (data.startswith(JPEG_START) and data.endswith(b"\xff\xd9")):
        return None
    area, has_metadata, at = 0, False, 2
    while at + 12 < len(data) and data[at] == 0xFF and (marker := data[at + 1]) != SCAN_START:
        if marker == _BASELINE and data[at + 9] in (1, 3) and data[at + 10] != ord("R"):
            area = (data[at + 5] << 8 | data[at + 6]) * (data[at + 7] << 8 | data[at + 8])
        elif (marker >> 4 == 0xC and marker != _TABLES) or marker in (_ADOBE, 0xFF):
            return None
        has_metadata = has_metadata or marker in EXIF_OR_PROFILE
        at += 2 + (data[at + 2] << 8 | data[at + 3])
    if data[at : at + 2] != bytes((0xFF, SCAN_START)) or not 0 < area <= _MOST_PIXELS:
        return None
    if has_metadata:
        from lowhawk.media.formats import is_as_stored

        if not is_as_stored(data, file.path):
            return None
    return PlainJpeg(data, area)
