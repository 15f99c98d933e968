"""What needs Pillow: formats besides JPEG, orientation, colour profiles and bit depths."""

from __future__ import annotations

import functools
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from lowhawk.errors import DamagedInputError
from lowhawk.media.pictures import Pixels, as_rgb, check_pixel_count, damaged, too_large

pillow_heif.register_heif_opener()

# Listed, because some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM", "TGA")
_SIDEWAYS = (5, 6, 7, 8)


def decode(data: bytes, path: Path, stored: Pixels | None = None) -> Pixels:
    """The upright sRGB picture in `data`. `stored` gives its pixels where they are decoded already."""
    with _opened(io.BytesIO(data), path) as file:
        to_srgb = _to_srgb(file.info.get("icc_profile"), "CMYK" if file.mode == "CMYK" else "RGB")
        image: Image.Image = file
        if stored is not None:
            if to_srgb is None and _orientation(file) == 1:
                return stored
            image = Image.fromarray(stored)
            image.info = file.info
        image.load()
        if _orientation(image) != 1:
            image = _upright(image)
        if image.mode == "F":
            values = np.asarray(image)
            return as_rgb((values / (255 if values.max() > 2 else 1)).clip(0, 1))
        if image.mode.startswith("I"):
            return as_rgb(np.asarray(image).clip(0, 65535).astype(np.uint16))
        if image.mode == "P":
            image = image.convert("RGBA")
        if to_srgb:
            image = to_srgb.apply(image.convert(to_srgb.input_mode))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def is_as_stored(jpeg: bytes | bytearray, path: Path) -> bool:
    """Whether its metadata asks for neither a turn nor other colours."""
    try:
        with _opened(io.BytesIO(jpeg), path) as file:
            return _orientation(file) == 1 and _to_srgb(file.info.get("icc_profile"), "RGB") is None
    except DamagedInputError:
        return False


def read_class_numbers(path: Path) -> NDArray[Any]:
    """The (height, width) values of a grey or palette picture, as stored."""
    with _opened(path, path) as file:
        values, is_lossy = np.asarray(file), file.format in ("JPEG", "MPO", "AVIF", "HEIF")
    if is_lossy:
        raise DamagedInputError(f"{path}: is compressed with loss, which changes class numbers. Save labels as PNG.")
    if values.ndim == 3:
        if values.shape[2] > 2 and (values[..., :2] != values[..., 1:3]).any():
            raise DamagedInputError(f"{path}: is in colour. Save class numbers as a grey or palette PNG.")
        values = values[..., 0]
    if values.dtype.kind == "f" or values.min() < 0 or values.max() >= 1 << 16:
        raise DamagedInputError(f"{path}: holds values that are no class numbers. Give whole numbers below 65,536.")
    return values.astype(np.uint8) if values.dtype == bool else values


def upright_size(path: Path) -> tuple[int, int] | None:
    """A picture's (width, height) from its header alone, or None if it is damaged."""
    try:
        with _opened(path, path) as file:
            # Pillow reports a TIFF's size upright already.
            is_sideways = file.format != "TIFF" and _orientation(file) in _SIDEWAYS
            return (file.height, file.width) if is_sideways else file.size
    except DamagedInputError:
        return None


@contextmanager
def _opened(source: Path | io.BytesIO, path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(source, formats=_FORMATS) as file:
            check_pixel_count(file.width, file.height, path)
            yield file
    except DamagedInputError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large(path) from error
    except UnidentifiedImageError as error:
        raise damaged(path, "its content is in no format that lowhawk reads") from error
    except Exception as error:  # Pillow's readers raise a dozen kinds of error on broken data.
        raise damaged(path, error) from error


def _orientation(image: Image.Image) -> int:
    # The base class reads what the header gave. PNG's own method would decode the whole picture first.
    try:
        return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError):  # Viewers, too, show a picture with broken EXIF as it is stored.
        return 1


def _upright(image: Image.Image) -> Image.Image:
    """Turn by the orientation alone: Pillow rewrites all other tags as it turns, and can fail on odd ones."""
    bare = image.copy()
    bare.info = {}
    bare.getexif()[ExifTags.Base.Orientation] = _orientation(image)
    ImageOps.exif_transpose(bare, in_place=True)
    return bare


@functools.lru_cache(maxsize=8)
def _to_srgb(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The conversion from an embedded profile. None where there is none, or it is sRGB, grey or broken."""
    if not profile:
        return None
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        shareable = ImageCms.Flags.NOCACHE
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=shareable)
    except (OSError, ImageCms.PyCMSError):
        return None
