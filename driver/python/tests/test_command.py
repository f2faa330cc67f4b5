"""The `jphast` command, on files that other libraries write and check."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from file_generators import CMYK_PROFILE, GREY_PROFILE, SRGB_PROFILE, TAG, XMP
from jphast_command import needs_command, run_jphast, run_without_warnings
from jpylyzer import jpylyzer
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

import jphast

pytestmark = [needs_command, pytest.mark.usefixtures("in_temporary_directory")]
RELEASED_DIRECTORY = Path(__file__).resolve().parents[3] / "tests/vectors/released"
rng = np.random.default_rng(9)


def make_noise(shape, dtype="u1"):
    return rng.integers(0, 100, shape).astype(dtype)


def round_trip(input_path, output_path):
    """Encode to x.jph and decode it, both without warnings."""
    run_without_warnings(f"encode {input_path} x.jph --verify")
    run_without_warnings(f"decode x.jph {output_path}")


def list_tiff_cases():
    """Return each dtype in each layout, with and without a predictor. Each compression meets each dtype and layout."""
    strips = {"rowsperstrip": 7}
    tiles = {"tile": (16, 32), "byteorder": ">", "bigtiff": True}
    layouts = [chunks | {"planarconfig": config} for chunks in (strips, tiles) for config in ("contig", "separate")]
    cases = []
    for dtype_index, dtype in enumerate(["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4"]):
        for layout_index, layout in enumerate(layouts):
            alternative = (dtype_index + layout_index) % 2
            cases.append((dtype, layout | {"compression": [None, "packbits"][alternative], "predictor": False}))
            cases.append((dtype, layout | {"compression": ["lzw", "zlib"][alternative], "predictor": True}))
    return cases


@pytest.mark.parametrize("dtype, options", list_tiff_cases(), ids=str)
def test_round_trips_tiff_layout(dtype, options):
    array = make_noise((37, 45, 3), dtype) * (1 if np.dtype(dtype).kind == "u" else -1)
    stored = array.transpose(2, 0, 1) if options["planarconfig"] == "separate" else array
    tifffile.imwrite("in.TIF", stored, photometric="rgb", **options)
    round_trip("in.TIF", "out.tif")
    assert np.array_equal(jphast.decode("x.jph"), array)
    np.testing.assert_array_equal(tifffile.imread("out.tif"), array, strict=True)


@pytest.mark.parametrize("compression", ["raw", "group4", "packbits"])
def test_round_trips_bilevel_tiff(compression):
    image = Image.fromarray(make_noise((20, 21)) > 50)
    image.save("in.tif", compression=compression)
    run_jphast("encode in.tif x.jph")
    run_jphast("decode x.jph out.tif")
    assert np.array_equal(Image.open("out.tif"), image)


def test_reads_jpeg_compressed_tiff():
    ramp = np.dstack(np.meshgrid(np.arange(64), np.arange(64)) + (np.full((64, 64), 200),)).astype("u1")
    tifffile.imwrite("in.tif", ramp, compression="jpeg", compressionargs={"level": 98}, tile=(32, 32))
    run_jphast("encode in.tif x.jph")
    run_jphast("decode x.jph out.png")
    assert np.abs(np.asarray(Image.open("out.png"), int) - ramp).max() <= 5


@pytest.mark.parametrize(
    "channel_count, options",
    [
        (2, {"photometric": "minisblack", "extrasamples": ["unassalpha"]}),
        (4, {"photometric": "rgb", "extrasamples": ["unassalpha"]}),
        (4, {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
        (4, {"photometric": "separated", "iccprofile": CMYK_PROFILE}),
        (3, {"photometric": "minisblack", "planarconfig": "contig"}),
    ],
)
def test_preserves_colour_interpretation(channel_count, options):
    tifffile.imwrite("in.tif", make_noise((9, 8, channel_count)), **options)
    round_trip("in.tif", "out.tif")
    with tifffile.TiffFile("in.tif") as before, tifffile.TiffFile("out.tif") as after:
        for name in ["photometric", "extrasamples", "iccprofile"]:
            assert getattr(before.pages[0], name) == getattr(after.pages[0], name)
        assert np.array_equal(before.asarray(), after.asarray())


def test_white_is_zero_is_inverted():
    array = make_noise((9, 8), "u2")
    tifffile.imwrite("in.tif", array, photometric="miniswhite")
    run_jphast("encode in.tif x.jph")
    assert np.array_equal(jphast.decode("x.jph"), 65535 - array)


@pytest.mark.parametrize(
    "array, options, message",
    [
        (make_noise((2, 9, 8)), {}, "further pages"),
        (make_noise((5, 9, 8)), {"imagej": True, "truncate": True}, "a stack"),
        (make_noise((5, 9, 8)), {"truncate": True}, "a stack"),
        (make_noise((5, 9, 8)), {"volumetric": True, "tile": (16, 16, 16)}, "a stack"),
        (make_noise((9, 8, 4)), {"photometric": "separated", "extratags": [("InkSet", "H", 1, 2)]}, "InkSet 2"),
        (
            make_noise((9, 8, 3)),
            {"photometric": "ycbcr", "extratags": [("YCbCrCoefficients", "2I", 3, (2, 9, 6, 9, 1, 9))]},
            "Coefficients",
        ),
        (make_noise((9, 8, 3), "f4"), {"photometric": "cielab"}, "only for unsigned"),
        (make_noise((9, 8), "f8"), {}, "64 bits"),
    ],
)
def test_rejects_tiff_that_cannot_be_preserved(array, options, message):
    tifffile.imwrite("in.tif", array, **options)
    assert message in run_jphast("encode in.tif x.jph", expected_status=1)
    assert os.listdir() == ["in.tif"]


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_reads_missing_tile_as_zeros(compression):
    tiles = iter([make_noise((16, 16)) + 1, None])
    tifffile.imwrite("in.tif", tiles, shape=(16, 32), dtype="u1", tile=(16, 16), compression=compression)
    run_jphast("encode in.tif x.jph")
    assert np.array_equal(jphast.decode("x.jph"), tifffile.imread("in.tif"))


def test_reduction_scales_unitless_resolution():
    scale_tag = TAG["ModelPixelScaleTag"]
    scale = (scale_tag, "d", 3, (2.0, 2.0, 0.0))
    tifffile.imwrite("in.tif", make_noise((9, 8)), resolution=(3.5, 3.5), resolutionunit=1, extratags=[scale])
    round_trip("in.tif", "out.tif")
    run_jphast("decode x.jph reduced.tif --reduce 1")
    with tifffile.TiffFile("out.tif") as full, tifffile.TiffFile("reduced.tif") as reduced:
        assert full.pages[0].resolution == (3.5, 3.5)
        assert full.pages[0].tags[scale_tag].value == (2.0, 2.0, 0.0)
        assert reduced.pages[0].resolution == (1.75, 1.75)
        assert reduced.pages[0].tags[scale_tag].value == (4.0, 4.0, 0.0)


def test_reports_dropped_metadata():
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"sBIT", b"\5")
    Image.fromarray(make_noise((9, 8))).save("in.png", pnginfo=chunks)
    run_without_warnings("encode in.png x.jph")
    assert "sBIT" in run_jphast("decode x.jph out.tif")
    tifffile.imwrite("in.tif", make_noise((9, 8, 4)), photometric="minisblack", planarconfig="contig")
    assert "not alpha" in run_jphast("encode in.tif x.j2c", expected_status=1)
    assert "colour space and channel definitions" in run_jphast("encode in.tif x.j2c --drop-metadata")


def test_reads_jpeg_strip_wider_than_16384() -> None:
    array = np.tile(np.arange(250, dtype="u1").repeat(80), (16, 1))
    tifffile.imwrite("in.tif", array, compression="jpeg")
    run_jphast("encode in.tif x.jph --verify")
    assert np.abs(jphast.decode("x.jph").astype(int) - tifffile.imread("in.tif")).max() <= 1


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_png_gamma_becomes_a_profile(mode: str) -> None:
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", (100_000).to_bytes(4, "big"))
    Image.new("L", (4, 4), 128).convert(mode).save("in.png", pnginfo=chunks)
    run_jphast("encode in.png x.jph --verify")
    run_jphast("decode x.jph out.tif")
    image = Image.open("out.tif")
    profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
    displayed = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB")
    # 188 is the sRGB value of half the light.
    assert displayed.getpixel((0, 0)) == pytest.approx((188, 188, 188), abs=1)


def test_maker_note_keeps_offset_and_byte_order() -> None:
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.MakerNote: b"maker note"}
    Image.fromarray(make_noise((9, 8))).save("in.png", exif=exif.tobytes())
    run_jphast("encode in.png x.jph")
    run_jphast("decode x.jph out.tif")
    source = exif.tobytes().removeprefix(b"Exif\0\0")
    output = Path("out.tif").read_bytes()
    assert output[:2] == source[:2], "the byte order differs"
    assert output.index(b"maker note") == source.index(b"maker note")


@pytest.mark.parametrize("path", sorted(RELEASED_DIRECTORY.glob("*/*.j??")), ids=lambda path: path.name)
def test_opens_released_file(path: Path) -> None:
    Path("in").write_bytes(path.read_bytes())
    run_jphast("decode in out.tif")
    with tifffile.TiffFile(path.with_suffix(".tif")) as expected, tifffile.TiffFile("out.tif") as actual:
        assert actual.asarray().tobytes() == expected.asarray().tobytes()
        for tag in expected.pages[0].tags.values():
            if tag.name != "StripOffsets":
                assert actual.pages[0].tags[tag.code].value == tag.value, tag.name


def test_previews_are_reported():
    with tifffile.TiffWriter("in.tif") as file:
        file.write(make_noise((16, 16)))
        file.write(make_noise((8, 8)), subfiletype=1)
    assert "previews" in run_jphast("encode in.tif x.jph")


@pytest.mark.parametrize("source", ["png", "tif"])
@pytest.mark.parametrize("target", ["png", "tif"])
def test_round_trips_metadata(source, target):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    exif[ExifTags.Base.Artist] = "odd"
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FNumber: 2.5}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    if source == "tif":
        exif[ExifTags.Base.XMLPacket] = XMP
    image = Image.fromarray(make_noise((9, 8, 4)))
    image.save(f"in.{source}", icc_profile=SRGB_PROFILE, dpi=(300, 600), exif=exif.tobytes(), pnginfo=text)
    round_trip(f"in.{source}", f"out.{target}")

    decoded = Image.open(f"out.{target}")
    tags = decoded.getexif()
    assert decoded.mode == "RGBA"
    assert decoded.info["icc_profile"] == SRGB_PROFILE
    assert decoded.info["xmp"] == XMP
    assert decoded.info["dpi"] == pytest.approx((300, 600), abs=0 if source == target == "tif" else 0.02)
    assert tags[ExifTags.Base.Orientation] == 3
    assert tags[ExifTags.Base.Artist] == "odd"
    assert tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FNumber] == 2.5
    assert tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] == "N"
    assert "ICC profile, EXIF, XMP, resolution" in run_jphast(f"encode in.{source} x.j2c")
    assert "ICC profile, EXIF, XMP, resolution" in run_jphast("decode x.jph out.pam")


@pytest.mark.parametrize(
    "channel_count, profile",
    [(1, GREY_PROFILE), (2, GREY_PROFILE), (3, SRGB_PROFILE), (4, SRGB_PROFILE)],
    ids="g ga rgb rgba".split(),
)
@pytest.mark.parametrize("dtype", ["u1", "i2"])
@pytest.mark.parametrize("has_profile", [False, True])
@pytest.mark.parametrize("quality", [None, 80])
def test_jpylyzer_validates_output(channel_count, profile, dtype, has_profile, quality):
    metadata = {"icc_profile": profile, "xmp": XMP, "pixels_per_metre": (11811, 300 / 0.0254)} if has_profile else {}
    with open("x.jph", "wb") as file:
        file.write(jphast.encode(make_noise((40, 50, channel_count), dtype), quality=quality, **metadata))
    report = jpylyzer.checkOneFile("x.jph", "jph")
    assert report.findtext("isValid") == "True", [test.tag for test in report.find("tests").iter()]
    assert (report.find(".//icc") is not None) == has_profile
