"""The command's JPEG and multi-page TIFF support, against files that Pillow (libjpeg) and tifffile write and read."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
import tifffile
from jphast_command import needs_command, run_jphast, run_without_warnings
from PIL import ExifTags, Image, ImageCms

pytestmark = [needs_command, pytest.mark.usefixtures("in_temporary_directory")]

STACK = np.random.default_rng(0).integers(0, 4096, (2, 3, 18, 20), dtype="u2")


def make_gradient(mode: str) -> Image.Image:
    x, y = np.meshgrid(np.arange(45), np.arange(27))
    return Image.fromarray(np.dstack([5 * x, 9 * y, 250 - 3 * x - 4 * y]).astype("u1")).convert(mode)


def measure_difference(first: Any, second: Any) -> int:
    return int(np.abs(np.asarray(first, dtype=int) - np.asarray(second, dtype=int)).max())


@pytest.mark.parametrize(
    "mode, options",
    [
        ("L", {}),
        ("RGB", {"subsampling": "4:2:0"}),
        ("RGB", {"subsampling": "4:2:2", "progressive": True}),
        ("RGB", {"keep_rgb": True, "restart_marker_rows": 1}),
        ("CMYK", {"progressive": True}),
    ],
    ids=str,
)
def test_reads_and_writes_jpeg_like_libjpeg(mode: str, options: dict[str, Any]) -> None:
    make_gradient(mode).save("in.jpg", **options)
    run_without_warnings("encode in.jpg x.jph --verify")
    run_without_warnings("decode x.jph out.tif")
    run_without_warnings("decode x.jph out.jpg --quality 100")
    with Image.open("in.jpg") as source, Image.open("out.tif") as tiff, Image.open("out.jpg") as jpeg:
        assert tiff.mode == jpeg.mode == mode
        assert measure_difference(tiff, source) <= 1
        assert measure_difference(jpeg, source) <= 4


def test_thumbnail_keeps_profile_orientation_and_comment() -> None:
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    make_gradient("RGB").save("in.jpg", icc_profile=profile, exif=exif, dpi=(300, 200), comment="plate 4", xmp=b"<x/>")
    run_without_warnings("encode in.jpg x.jph")
    run_without_warnings("decode x.jph out.jpg --reduce 1")
    with Image.open("out.jpg") as thumbnail:
        assert thumbnail.size == (23, 14)
        assert thumbnail.getexif()[ExifTags.Base.Orientation] == 6
        expected = {"icc_profile": profile, "dpi": (150, 100), "comment": b"plate 4", "xmp": b"<x/>"}
        assert {key: thumbnail.info[key] for key in expected} == expected


def decode_pages() -> list[np.ndarray]:
    """Decode the directory `pages`, and return each TIFF as an array of the shape that its description gives."""
    run_jphast("decode pages back/ --extension tif")
    return [tifffile.imread(path) for path in sorted(Path("back").iterdir())]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bigtiff": True, "byteorder": ">", "compression": "zlib", "tile": (16, 16)},
        {"truncate": True},
        {"imagej": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"ome": True},
    ],
    ids=str,
)
def test_splits_stack_into_pages(options: dict[str, Any], caplog: pytest.LogCaptureFixture) -> None:
    tifffile.imwrite("in.tif", STACK, photometric="minisblack", **options)
    run_jphast("encode in.tif pages/ --verify")
    np.testing.assert_array_equal(np.stack(decode_pages()), STACK.reshape(6, 18, 20), strict=True)
    assert not caplog.records


def test_drops_pyramid_levels_of_each_page() -> None:
    with tifffile.TiffWriter("in.tif", ome=True) as writer:
        writer.write(STACK[0], photometric="minisblack", subifds=1, tile=(16, 16))
        writer.write(STACK[0, :, ::2, ::2], photometric="minisblack", subfiletype=1, tile=(16, 16))
    assert "previews or overviews (3) are dropped" in run_jphast("encode in.tif pages/ --verify")
    np.testing.assert_array_equal(np.stack(decode_pages()), STACK[0], strict=True)


def test_splits_pages_of_different_kinds() -> None:
    pages = [make_gradient("RGB"), make_gradient("1").resize((9, 30)), make_gradient("P")]
    pages[0].save("in.tif", save_all=True, append_images=pages[1:], compression="tiff_lzw")
    run_jphast("encode in.tif pages/ --verify")
    run_jphast("decode pages back/ --extension tif")
    for page, path in zip(pages, sorted(Path("back").iterdir()), strict=True):
        with Image.open(path) as decoded:
            assert decoded.mode == page.mode
            assert measure_difference(decoded.convert("RGB"), page.convert("RGB")) == 0
