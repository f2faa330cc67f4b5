"""Passes random TIFF and PNG files through the command, and compares what other libraries read before and after.

JPHAST_FILE_COUNT is the number of files from each generator, and JPHAST_SEED selects another set.
"""

import os
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

import file_generators as generators
import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from file_generators import TAG
from jphast_command import needs_command, run_jphast, run_without_warnings
from PIL import ExifTags, Image
from rasterio.enums import ColorInterp
from tifffile import COMPRESSION, PHOTOMETRIC

pytestmark = [
    needs_command,
    pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning"),
]
FILE_COUNT = int(os.environ.get("JPHAST_FILE_COUNT", "100"))
SEED = os.environ.get("JPHAST_SEED", "0")
# Tags that describe only how samples are stored.
STORAGE_TAGS = """
    NewSubfileType SubfileType Compression FillOrder StripOffsets RowsPerStrip StripByteCounts PlanarConfiguration
    T4Options T6Options Predictor TileWidth TileLength TileOffsets TileByteCounts SubIFDs JPEGTables
    YCbCrCoefficients YCbCrSubSampling ReferenceBlackWhite
""".split()
# Tags that have several equivalent encodings, and are compared through the attributes of the page.
INTERPRETED_TAGS = """
    BitsPerSample PhotometricInterpretation ImageDescription SamplesPerPixel XResolution YResolution ExtraSamples
    SampleFormat XMP IPTCNAA
""".split()
# JPEG decoders differ in their IDCT and chroma filters.
JPEG_TOLERANCE = 3


def assert_same_samples(actual: np.ndarray, expected: np.ndarray, tolerance: int = 0) -> None:
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if tolerance:
        assert np.abs(actual.astype(int) - expected).max() <= tolerance
    else:
        is_identical = actual.tobytes() == expected.tobytes()
        assert is_identical, f"{np.sum(actual != expected)} of {actual.size} samples differ"


def read_interleaved(page: tifffile.TiffPage) -> np.ndarray:
    planes, _, height, width, channels = page.shaped
    return np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1).reshape(height, width, planes * channels)


def compare_with_tifffile(source: Path, decoded: Path, tolerance: int) -> None:
    with tifffile.TiffFile(source) as source_file, tifffile.TiffFile(decoded) as decoded_file:
        before = source_file.pages.first
        after = decoded_file.pages.first
        is_converted_to_rgb = before.photometric == PHOTOMETRIC.YCBCR and before.compression == COMPRESSION.JPEG
        assert after.photometric == (PHOTOMETRIC.RGB if is_converted_to_rgb else before.photometric)
        for name in ["bitspersample", "sampleformat", "samplesperpixel", "extrasamples"]:
            assert getattr(after, name) == getattr(before, name), name
        assert after.resolution == pytest.approx(before.resolution, rel=1e-12)
        is_tifffile_shape_description = before.description.startswith('{"shape"')
        if not is_tifffile_shape_description:
            assert after.description == before.description
        for tag in before.tags.values():
            if tag.name not in STORAGE_TAGS + INTERPRETED_TAGS:
                np.testing.assert_equal(after.tags[tag.code].value, tag.value, tag.name)
        assert after.tags.valueof("XMP") == before.tags.valueof("XMP")
        # tifffile reads neither 24-bit samples nor the missing strips of every packed depth as GDAL does.
        if before.bitspersample != 24 and 0 not in before.databytecounts:
            assert_same_samples(read_interleaved(after), read_interleaved(before), tolerance)


def compare_with_pillow(source: Path, decoded: Path, tolerance: int) -> None:
    with Image.open(source) as before, Image.open(decoded) as after:
        before.load()
        after.load()
        if (before.mode, after.mode) == ("RGB", "YCbCr"):
            return  # Pillow converts YCbCr only if it is compressed.
        has_colour_key = before.mode != "P" and "transparency" in before.info
        expected = before.convert(after.mode) if has_colour_key else before
        # The suffix of "I;16B" gives only the byte order.
        assert after.mode.removesuffix("B") == expected.mode.removesuffix("B")
        assert after.getpalette() == expected.getpalette()
        assert_same_samples(np.asarray(after, "f8"), np.asarray(expected, "f8"), tolerance)
        ignored_keys = {"compression", "exif", "transparency"} if has_colour_key else {"compression", "exif"}
        for key in before.info.keys() - ignored_keys:
            # Without resolution tags, Pillow reports 1 dpi.
            assert after.info.get(key, (1, 1)) == before.info[key], key
        assert after.info.get("icc_profile") == before.info.get("icc_profile")
        for pointer in [ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo]:
            assert after.getexif().get_ifd(pointer) == before.getexif().get_ifd(pointer)
        assert after.getexif().get(ExifTags.Base.Artist) == before.getexif().get(ExifTags.Base.Artist)
        if before.format == "PNG":
            assert [chunk[:2] for chunk in after.private_chunks] == [chunk[:2] for chunk in before.private_chunks]


def read_georeferencing(dataset: rasterio.DatasetReader) -> tuple[Any, ...]:
    control_points, control_point_crs = dataset.gcps
    positions = [(point.row, point.col, point.x, point.y) for point in control_points]
    return dataset.crs, dataset.transform, positions, control_point_crs if positions else None


def compare_with_gdal(source: Path, decoded: Path, tolerance: int) -> None:
    with rasterio.open(source) as before, rasterio.open(decoded) as after:
        assert_same_samples(after.read(), before.read(), tolerance)
        assert read_georeferencing(after) == read_georeferencing(before)
        assert after.colorinterp == before.colorinterp
        assert after.descriptions == before.descriptions
        assert after.tags().items() >= before.tags().items()
        # As strings, so that NaN equals NaN.
        assert str(after.nodata) == str(before.nodata)


def compare_jph_with_gdal(source: Path, encoded: Path) -> None:
    with rasterio.open(source) as before:
        # GDAL's JPEG 2000 drivers have no floats and no 32-bit integers.
        if np.dtype(before.dtypes[0]).itemsize <= 2:
            with rasterio.open(encoded) as after:
                assert read_georeferencing(after) == read_georeferencing(before)
                assert after.colorinterp.count(ColorInterp.alpha) == before.colorinterp.count(ColorInterp.alpha)


def compare_appearance(source: Path, encoded: Path) -> None:
    """Check that OpenJPEG reads from `encoded` what Pillow reads from a bilevel, grey, palette or RGB `source`."""
    with Image.open(source) as image:
        is_converted = image.format == "TIFF" and (
            image.tag_v2[TAG["Compression"]] == COMPRESSION.JPEG
            or image.tag_v2[TAG["PhotometricInterpretation"]] == PHOTOMETRIC.YCBCR
        )
        if image.mode in ("1", "L", "P", "RGB", "RGBA") and not is_converted:
            # imagecodecs would apply the ICC profile of the boxes.
            data = encoded.read_bytes()
            actual = imagecodecs.jpeg2k_decode(data[data.index(b"jp2c\xff\x4f") + 4 :])
            mode = {(): "L", (2,): "LA", (3,): "RGB", (4,): "RGBA"}[actual.shape[2:]]
            # Pillow omits a fourth band that is not alpha.
            if (image.format, image.mode) == ("TIFF", "RGB"):
                actual = actual[..., :3]
                mode = "RGB"
            assert_same_samples(actual * 255 if image.mode == "1" else actual, np.asarray(image.convert(mode)))


GENERATORS = [
    (generators.write_with_tifffile, "tif", [compare_with_tifffile]),
    (generators.write_image_codec_with_tifffile, "tif", [compare_with_tifffile]),
    (generators.write_tiff_with_pillow, "tif", [compare_with_pillow, compare_with_tifffile]),
    (generators.write_with_gdal, "tif", [compare_with_gdal, compare_with_tifffile]),
    (generators.write_png_with_pillow, "png", [compare_with_pillow]),
    (generators.write_png_with_gdal, "png", [compare_with_gdal, compare_with_pillow]),
]


def check_file(source: Path, expected_rejection: str | None, comparisons: list[Callable], writer_name: str) -> None:
    encoded = source.with_name("encoded.jph")
    decoded = source.with_stem("decoded")
    stderr = run_jphast("encode", source, encoded, "--verify", expected_status=1 if expected_rejection else 0)
    if expected_rejection:
        assert expected_rejection in stderr
        assert len(stderr.splitlines()) == 1
        assert not encoded.exists()
        return
    run_without_warnings("decode", encoded, decoded)
    tolerance = 0
    if source.suffix == ".tif":
        with tifffile.TiffFile(source) as file:
            tolerance = JPEG_TOLERANCE if file.pages.first.compression == COMPRESSION.JPEG else 0
    for compare in comparisons:
        compare(source, decoded, tolerance)
    if writer_name == "write_with_gdal":
        compare_jph_with_gdal(source, encoded)
    if writer_name.endswith("pillow"):
        compare_appearance(source, encoded)


@pytest.mark.parametrize("write, extension, comparisons", GENERATORS, ids=[entry[0].__name__ for entry in GENERATORS])
def test_round_trips_random_files(write: Callable, extension: str, comparisons: list[Callable], tmp_path: Path) -> None:
    rejections: Counter[str] = Counter()
    failures = []
    for index in range(FILE_COUNT):
        source = tmp_path / str(index) / f"source.{extension}"
        source.parent.mkdir()
        with rasterio.Env(GDAL_PAM_ENABLED=False, GDAL_TIFF_INTERNAL_MASK=True):
            expected_rejection = write(Random(f"{SEED} {index}"), source)
            try:
                check_file(source, expected_rejection, comparisons, write.__name__)
            except Exception as error:
                lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__)]
                failures.append(f"{source}, lines {lines}: {error!r:.300}")
        if expected_rejection:
            rejections[expected_rejection] += 1
    print(f"{write.__name__}: {FILE_COUNT} tried, rejected: {dict(rejections)}")
    assert not failures, "\n".join(failures)
