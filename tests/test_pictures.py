import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from lowhawk import LowhawkError
from lowhawk.boxes import Boxes
from lowhawk.errors import DamagedInputError
from lowhawk.media.draw import draw_boxes
from lowhawk.media.formats import upright_size
from lowhawk.media.pictures import as_rgb, read_picture, resize


@pytest.fixture(scope="module")
def jpeg(flight):
    return (flight / "0.jpg").read_bytes()


@pytest.fixture(scope="module")
def clean(jpeg):
    return np.asarray(Image.open(io.BytesIO(jpeg)))


def gap(path, expected):
    found = read_picture(path)
    assert (found.shape, found.dtype) == (expected.shape, np.uint8)
    assert upright_size(path) == expected.shape[1::-1]
    return np.abs(found.astype(int) - expected).mean()


@pytest.mark.parametrize(
    ("name", "mode", "options", "tolerance"),
    [
        ("a.png", "RGB", {}, 0),
        ("a.PNG", "RGBA", {}, 0),
        ("a.bmp", "RGB", {}, 0),
        ("a.tif", "RGB", {"compression": "tiff_lzw"}, 0),
        ("a.tif", "CMYK", {}, 0),
        ("a.ppm", "RGB", {}, 0),
        ("a.tga", "RGB", {}, 0),
        ("a.jp2", "RGB", {}, 0),
        ("a.webp", "RGB", {"lossless": True}, 0),
        ("really_png.jpg", "RGB", {"format": "PNG"}, 0),
        ("a.tif", "LAB", {}, 2),
        ("a.avif", "RGB", {"quality": 95, "speed": 10}, 2),
        ("a.HEIC", "RGB", {"quality": 90, "enc_params": {"preset": "ultrafast"}}, 2),
        ("a.gif", "RGB", {}, 3),
        ("a.jpg", "RGB", {"progressive": True, "quality": 98, "subsampling": 0}, 1),
        ("a.jpg", "RGB", {"keep_rgb": True, "quality": 98}, 1),
        ("a.JPEG", "CMYK", {"quality": 98}, 1),
    ],
)
def test_formats_and_colour_spaces(tmp_path, clean, name, mode, options, tolerance):
    Image.fromarray(clean).convert(mode).save(tmp_path / name, **options)
    assert gap(tmp_path / name, clean) <= tolerance


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic", ".avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(tmp_path, clean, suffix, orientation):
    clean = clean[100:196, 200:360]
    turned = np.rot90(clean)
    stored = [clean, clean[:, ::-1], clean[::-1, ::-1], clean[::-1], turned[::-1], turned, turned[:, ::-1]]
    stored.append(turned[::-1, ::-1])
    exif = Image.Exif()
    exif[274] = orientation
    options = {} if suffix == ".tif" else {"quality": 98}
    Image.fromarray(stored[orientation - 1]).save(path := tmp_path / f"a{suffix}", exif=exif.tobytes(), **options)
    assert gap(path, clean) < 2


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("grey", [True, False])
def test_sixteen_bits(tmp_path, clean, suffix, grey):
    expected = clean[..., [1, 1, 1]] if grey else clean[:40, :60]
    stored = expected[..., 0] if grey else expected[..., ::-1]
    assert cv2.imwrite(str(path := tmp_path / f"a{suffix}"), stored.astype(np.uint16) * 257)
    assert gap(path, expected) == 0


@pytest.mark.parametrize("white", [1, 255])
def test_grey_float_tiff(tmp_path, clean, white):
    Image.fromarray(clean[..., 1].astype(np.float32) * white / 255).save(tmp_path / "a.tif")
    assert gap(tmp_path / "a.tif", clean[..., [1, 1, 1]]) == 0


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_an_embedded_profile_is_applied(tmp_path, clean, suffix):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "_BGR".encode("utf-16-be"))
    Image.fromarray(clean[..., ::-1]).save(path := tmp_path / f"a{suffix}", icc_profile=swapped, quality=98)
    assert gap(path, clean) < 2


@pytest.mark.parametrize(
    "quirk",
    [
        lambda data: data,
        lambda data: data + b"a trailer, such as a motion photo's video",
        lambda data: data[:-2] + bytes(40) + data[-2:],
        lambda data: data.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1),
        lambda data: data[:2] + b"\xff\xe1\0\x10Exif\0\0nonsense" + data[2:],
    ],
)
def test_harmless_jpeg_quirks(tmp_path, jpeg, clean, quirk):
    (tmp_path / "a.jpg").write_bytes(quirk(jpeg))
    assert gap(tmp_path / "a.jpg", clean) == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"<html>404</html>",
        lambda data: data[:100],
        lambda data: data[: len(data) // 2],
        lambda data: data[: len(data) // 2] + b"\xff\xd9",
        lambda data: data[:5000] + data[9000:],
        lambda data: data[: len(data) // 2].ljust(len(data), b"\0"),
    ],
)
def test_damage_is_named(tmp_path, jpeg, damage):
    (tmp_path / "a.jpg").write_bytes(damage(jpeg))
    with pytest.raises(DamagedInputError, match=r"a\.jpg: is damaged or is no picture"):
        read_picture(tmp_path / "a.jpg")


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "BMP", "GIF"]), st.integers(0, 400), st.binary(min_size=1, max_size=4))
@pytest.mark.filterwarnings("ignore")
def test_any_change_to_a_file_gives_pixels_or_a_named_error(tmp_path_factory, clean, kind, at, junk):
    Image.fromarray(clean[:24, :32]).save(buffer := io.BytesIO(), kind)
    path = tmp_path_factory.getbasetemp() / "changed"
    path.write_bytes(buffer.getvalue()[:at] + junk + buffer.getvalue()[at + len(junk) :])
    try:
        outcome = read_picture(path).shape[2] == 3
    except DamagedInputError as error:
        outcome = str(error).startswith(str(path))
    assert outcome


@pytest.mark.parametrize("side", [12_000, 60_000])
@pytest.mark.filterwarnings("ignore")
def test_the_pixel_limit_is_checked_from_the_header(tmp_path, jpeg, side):
    at = jpeg.index(b"\xff\xc0") + 5
    (tmp_path / "a.jpg").write_bytes(jpeg[:at] + struct.pack(">HH", side, side) + jpeg[at + 4 :])
    Image.new("RGB", (1, 1)).save(buffer := io.BytesIO(), "PNG")
    png = buffer.getvalue()
    header = png[12:16] + struct.pack(">II", side, side) + png[24:29]
    (tmp_path / "a.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    for name in ("a.jpg", "a.png"):
        with pytest.raises(DamagedInputError, match="more pixels than the limit of 120,000,000"):
            read_picture(tmp_path / name)


def test_arrays_of_every_usual_kind(clean):
    rgba = np.dstack((clean, np.full(clean.shape[:2], 255, np.uint8)))
    for array in (rgba, clean / 255, clean.astype(np.uint16) * 257, np.asfortranarray(clean)):
        assert np.array_equal(as_rgb(array), clean)


@pytest.mark.parametrize(
    "array", [np.zeros((3, 20, 30), np.uint8), np.zeros((0, 5, 3), np.uint8), np.full((5, 5, 3), 200.0), "a.jpg"]
)
def test_arrays_that_would_be_misread_are_refused(array):
    with pytest.raises(LowhawkError):
        as_rgb(array)


def test_shrinking_does_not_alias():
    stripes = np.zeros((1080, 1920, 3), np.uint8)
    stripes[:, ::2] = 200
    assert np.ptp(resize(stripes, 640, 360)) <= 2


def test_labels_keep_their_size_until_a_picture_is_twice_as_large():
    boxes = Boxes(np.array([[50.0, 50, 90, 90]]), np.array([0.9]), np.array([0]))
    small, middling = (draw_boxes(np.zeros((200, width, 3), np.uint8), boxes) for width in (640, 960))
    assert small.sum() == middling.sum() > 0
