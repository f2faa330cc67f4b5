"""The Pillow plugin, through Pillow. Its own JPEG 2000 plugin, which uses OpenJPEG, is the independent decoder."""

import io

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageFile, UnidentifiedImageError

import jphast
import jphast.pillow

rng = np.random.default_rng(9)
RGBA = rng.integers(0, 256, (21, 34, 4), np.uint8)


def save_image(image, format="HTJ2K", **parameters):
    file = io.BytesIO()
    image.save(file, format, **parameters)
    return file


def open_with_openjpeg(file):
    return Image.open(file, formats=["JPEG2000"])


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA", "CMYK", "I", "F"])
def test_modes_round_trip(mode):
    image = Image.fromarray(RGBA).convert(mode)
    opened = Image.open(save_image(image))
    assert (opened.format, opened.mode, opened.size) == ("HTJ2K", mode, image.size)
    assert opened.tobytes() == image.tobytes()
    if mode not in ("1", "I", "F"):
        assert open_with_openjpeg(save_image(image)).tobytes() == image.tobytes()


@pytest.mark.parametrize(
    ("mode", "expected_mode", "tolerance"), [("P", "RGBA", 0), ("YCbCr", "RGB", 2), ("RGBa", "RGBA", 1)]
)
def test_other_modes_open_as_rgb(mode, expected_mode, tolerance):
    image = Image.fromarray(RGBA).convert(mode)
    opened = Image.open(save_image(image))
    assert opened.mode == expected_mode
    assert np.abs(np.asarray(opened, int) - image.convert(expected_mode)).max() <= tolerance


@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_16_bit_grey_round_trips(byte_order):
    samples = rng.integers(0, 65536, (9, 7)).astype(f"{byte_order}u2")
    assert np.array_equal(Image.open(save_image(Image.fromarray(samples))), samples)


@pytest.mark.parametrize(
    ("dtype", "depth", "channel_count"), [("u2", 12, 1), ("i2", 12, 1), ("i2", 16, 1), ("i1", 8, 1), ("u2", 10, 3)]
)
def test_depths_are_scaled_as_by_pillow(dtype, depth, channel_count):
    min_value = -(2 ** (depth - 1)) if dtype[0] == "i" else 0
    # Pillow's plugin wraps the few highest values of deep colour around to 0.
    samples = rng.integers(min_value, min_value + 2**depth - 2, (9, 7, channel_count), dtype)
    file = io.BytesIO(jphast.encode(samples, depth=depth))
    opened = Image.open(file).copy()
    expected = open_with_openjpeg(file)
    assert (opened.mode, opened.tobytes()) == (expected.mode, expected.tobytes())


@pytest.mark.parametrize(("dtype", "depth"), [("u1", 4), ("u2", 10)])
def test_maximum_value_is_white(dtype, depth):
    file = jphast.encode(np.full((5, 5, 3), 2**depth - 1, dtype), depth=depth)
    assert Image.open(io.BytesIO(file)).getpixel((0, 0)) == (255, 255, 255)


def test_part_1_files_stay_with_pillow(tmp_path):
    image = Image.fromarray(RGBA)
    for name in ["x.jp2", "x.j2k", "x.j2c"]:
        image.save(tmp_path / name)
        assert jphast.info(tmp_path / name)["block_coder"] == "part1"
        with Image.open(tmp_path / name) as opened:
            assert (opened.format, opened.tobytes()) == ("JPEG2000", image.tobytes())
    assert Image.open(io.BytesIO((tmp_path / "x.j2k").read_bytes()[:-50])).format == "JPEG2000"


def test_extension_selects_the_container(tmp_path):
    for name, is_codestream, mime_type in [("x.jph", False, "image/jph"), ("x.JHC", True, "image/jphc")]:
        Image.fromarray(RGBA).save(tmp_path / name, quality=80)
        header = jphast.info(tmp_path / name)
        assert (header["codestream"], header["reversible"]) == (is_codestream, False)
        with Image.open(tmp_path / name) as opened:
            assert opened.get_format_mimetype() == mime_type


@pytest.mark.parametrize(("size", "reduce"), [((34, 21), 0), ((17, 11), 0), ((17, 10), 1), ((8, 5), 2), ((1, 1), 3)])
def test_draft_selects_the_lowest_sufficient_resolution(size, reduce):
    file = jphast.encode(RGBA, levels=3)
    image = Image.open(io.BytesIO(file))
    image.draft(None, size)
    assert np.array_equal(image, jphast.decode(file, reduce=reduce))
    assert image.draft(None, (1, 1)) is None


@pytest.mark.parametrize("mode", ["1", "RGB", "F"])
def test_thumbnail_resembles_that_of_the_full_image(mode):
    gradient = Image.linear_gradient("L").resize((67, 90))
    image = Image.open(save_image(gradient.convert(mode)))
    image.thumbnail((12, 12))
    gradient.thumbnail((12, 12))
    assert np.abs(np.asarray(image.convert("L"), int) - gradient).mean() < 8


def test_metadata_round_trips():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif = Image.Exif()
    exif[274] = 6
    metadata = {"icc_profile": profile, "exif": exif, "xmp": b"<x/>", "dpi": (300, 150)}
    opened = Image.open(save_image(Image.fromarray(RGBA), **metadata))
    assert (opened.info["icc_profile"], opened.info["xmp"], opened.getexif()[274]) == (profile, b"<x/>", 6)
    assert opened.info["dpi"] == pytest.approx((300, 150), rel=1e-4)
    assert Image.open(save_image(opened)).info == {"icc_profile": profile}
    assert Image.open(save_image(opened.convert("L"))).info == {}


def test_errors_follow_the_conventions_of_pillow(monkeypatch):
    with pytest.raises(OSError, match="cannot write mode HSV"):
        save_image(Image.new("HSV", (4, 4)))
    with pytest.raises(UnidentifiedImageError):
        Image.open(io.BytesIO(jphast.encode(np.zeros((5, 6, 7), np.uint8), channel_axis=0)))
    truncated = jphast.encode(RGBA)[:-200]
    with pytest.raises(OSError, match="truncated"):
        Image.open(io.BytesIO(truncated)).load()
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert np.array_equal(np.asarray(Image.open(io.BytesIO(truncated)))[..., :3], RGBA[..., :3])
