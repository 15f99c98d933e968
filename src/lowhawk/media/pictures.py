"""Pictures from files and arrays, as upright 8-bit sRGB."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from lowhawk.errors import DamagedInputError, LowhawkError
from lowhawk.files import read_bytes

Pixels = NDArray[np.uint8]
"""A (height, width, 3) RGB picture."""

MAX_PIXELS = 120_000_000
MAX_FILE_MB = 1000

_MOST_REDUCTION, _SMALLEST_FIT = 8, (640, 384)
JPEG_START = b"\xff\xd8\xff"
EXIF_OR_PROFILE = (0xE1, 0xE2)
SCAN_START = 0xDA
# libjpeg's words for lost picture data. Its other warnings are quirks that sound cameras have.
_LOST_DATA = re.compile(r"premature end|bad \w+ code|instead of RST|extraneous bytes before marker 0xd[0-79]", re.I)
_PADDED_END = re.compile(rb"\x00\x00\xff+\xd9\x00*$")


def read_picture(path: Path) -> Pixels:
    """Decode a picture by its content, whatever its name. Raises `DamagedInputError` if it can't."""
    return read_reduced(path, None)[0]


def read_reduced(path: Path, fit: tuple[int, int] | None) -> tuple[Pixels, int]:
    """The same, and the `reduction` that a JPEG's decoder could make on the way."""
    data = read_bytes(path, MAX_FILE_MB, DamagedInputError)
    pixels, factor = (data.startswith(JPEG_START) and _decode_jpeg(data, path, fit)) or (None, 1)
    if pixels is not None and not _has_metadata(data):
        return pixels, factor
    from lowhawk.media import formats  # Pillow takes longer to import than a plain JPEG takes to detect.

    return formats.decode(data, path, pixels), factor


def reduction(width: int, height: int, fit: tuple[int, int] | None) -> int:
    """What `resize` would first divide a frame's sides by, exactly, to bring it within `fit` either way up.

    A decoder's halving rounds a little differently, so it is kept for large frames, where it saves much.
    """
    factor, fit = 1, fit and (max(*fit, _SMALLEST_FIT[0]), max(min(fit), _SMALLEST_FIT[1]))
    while fit and factor < _MOST_REDUCTION and not (width % (2 * factor) or height % (2 * factor)):
        if max(width, height) <= 2 * factor * max(fit) and min(width, height) <= 2 * factor * min(fit):
            break
        factor *= 2
    return factor


def check_pixel_count(width: int, height: int, path: object) -> None:
    if width * height > MAX_PIXELS:
        raise too_large(path)


def too_large(path: object) -> DamagedInputError:
    return DamagedInputError(f"{path}: has more pixels than the limit of {MAX_PIXELS:,}. Scale it down or cut it up.")


def damaged(path: Path, cause: object) -> DamagedInputError:
    return DamagedInputError(f"{path}: is damaged or is no picture ({cause}). Replace it or remove it.")


def _decode_jpeg(data: bytes, path: Path, fit: tuple[int, int] | None) -> tuple[Pixels, int] | None:
    """The stored pixels and their reduction, or None for a sound JPEG of a kind that is Pillow's to read.

    The fast DCT is not used: it would save 5%, and a JPEG would no longer give the boxes of its lossless copy.
    """
    try:
        height, width, colour_space, _ = simplejpeg.decode_jpeg_header(data)
        check_pixel_count(width, height, path)
        factor = reduction(width, height, fit)
        size = {"min_width": width // factor, "min_height": height // factor} if factor > 1 else {}
        pixels: Pixels = simplejpeg.decode_jpeg(data, **size)
    except ValueError as error:
        is_padding = "extraneous" in str(error) and _PADDED_END.search(data[-4096:])
        if _LOST_DATA.search(str(error)) and not is_padding:
            raise damaged(path, error) from error
        return None
    except KeyError:  # simplejpeg has no name for some rare samplings.
        return None
    return None if colour_space in ("CMYK", "YCCK") else (pixels, factor)


def _has_metadata(jpeg: bytes) -> bool:
    """Whether a segment before the scan may hold an orientation or a colour profile."""
    at = 2
    while at + 4 <= len(jpeg) and jpeg[at] == 0xFF and jpeg[at + 1] not in (*EXIF_OR_PROFILE, 0xFF):
        if jpeg[at + 1] == SCAN_START:
            return False
        at += 2 + (jpeg[at + 2] << 8 | jpeg[at + 3])
    return True


def as_rgb(array: NDArray[Any]) -> Pixels:
    """A grey, RGB or RGBA array of uint8, uint16 or floats from 0 to 1, as `Pixels`. Alpha is dropped."""
    if not isinstance(array, np.ndarray):
        raise LowhawkError(f"Expected a NumPy array, not {type(array).__name__}. For files, use Detector.stream.")
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or array.size == 0:
        raise LowhawkError(f"The array has shape {array.shape}. Give (height, width, 3) RGB or (height, width) grey.")
    if array.shape[2] == 4:
        array = array[..., :3]
    if array.dtype != np.uint8:
        if array.dtype.kind == "u" and array.dtype.itemsize == 2:
            array = (array >> 8).astype(np.uint8)
        elif array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
            array = np.rint(array * 255).astype(np.uint8)
        else:
            raise LowhawkError(
                f"The array holds {array.dtype} of an unknown range. Give uint8, uint16, or floats from 0 to 1."
            )
    return np.ascontiguousarray(array.repeat(3, 2) if array.shape[2] == 1 else array)


def resize(picture: Pixels, width: int, height: int, out: Pixels | None = None) -> Pixels:
    """Scale without aliasing, into `out` if it is given. Otherwise one that has the size already is not copied."""
    result: Any = picture
    steps = resize_steps(picture.shape[1], len(picture), width, height)
    for size in steps[:-1]:
        result = cv2.resize(result, size)
    if steps or out is not None:
        result = cv2.resize(result, (width, height), out)
    scaled: Pixels = result
    return scaled


def resize_steps(width: int, height: int, to_width: int, to_height: int) -> list[tuple[int, int]]:
    """The sizes to pass through. Halvings and one bilinear step are several times faster than an area filter."""
    steps = []
    while width > 2 * to_width and height > 2 * to_height:
        width, height = (width + 1) // 2, (height + 1) // 2
        steps.append((width, height))
    return steps + [(to_width, to_height)] * ((width, height) != (to_width, to_height))


def shrink(picture: Pixels, longest_side: int) -> Pixels:
    """In its own shape, with no side longer than this."""
    scale = min(1, longest_side / max(picture.shape))
    return resize(picture, max(1, round(scale * picture.shape[1])), max(1, round(scale * len(picture))))
