"""Georeferencing through the command that JPHAST names, as GDAL reads it."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from jphast_command import needs_command, run_jphast
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine, RPCTransformer

pytestmark = [needs_command, pytest.mark.usefixtures("in_temporary_directory")]
NORTH_UP = Affine(10, 0, 500_000, 0, -20, 4_000_000)
ROTATED = Affine(3, 1, 500_000, 2, -4, 4_000_000)
DEGREES = Affine(0.25, 0, -70.5, 0, -0.125, 33.25)
WINDOW = "--reduce 2 --region 3,5,6x4"
WINDOW_TO_FULL = Affine.scale(4) @ Affine.translation(3, 5)


def write_geotiff(raster_type: str = "Area", **options: Any) -> None:
    with rasterio.open("in.tif", "w", "GTiff", 64, 48, 1, dtype="int16", **options) as dataset:
        dataset.update_tags(AREA_OR_POINT=raster_type)
        dataset.write(np.arange(64 * 48, dtype="i2").reshape(1, 48, 64))


def assert_georeferencing(path: str, crs: str, transform: Affine) -> None:
    with rasterio.open(path) as dataset:
        assert dataset.crs == crs
        assert dataset.transform.almost_equals(transform, 1e-7)


@pytest.mark.parametrize("transform", [NORTH_UP, ROTATED], ids=["north_up", "rotated"])
@pytest.mark.parametrize("raster_type", ["Area", "Point"])
def test_transform_follows_region_and_reduction(transform: Affine, raster_type: str) -> None:
    write_geotiff(raster_type, crs="EPSG:32633", transform=transform)
    run_jphast("encode in.tif x.jph --verify")
    assert_georeferencing("x.jph", "EPSG:32633", transform)
    run_jphast(f"decode x.jph out.tif {WINDOW}")
    assert_georeferencing("out.tif", "EPSG:32633", transform @ WINDOW_TO_FULL)


def test_control_points_follow_region_and_reduction() -> None:
    points = [GroundControlPoint(row, column, column, -row) for row, column in [(0, 0), (40, 4), (8, 60)]]
    write_geotiff(crs="EPSG:4326", gcps=points)
    run_jphast("encode in.tif x.jph")
    run_jphast(f"decode x.jph out.tif {WINDOW}")
    with rasterio.open("out.tif") as dataset:
        positions = [WINDOW_TO_FULL @ (point.col, point.row) for point in dataset.gcps[0]]
    assert positions == [(point.col, point.row) for point in points]


def test_rational_polynomials_follow_region_and_reduction() -> None:
    constant, longitude, latitude = np.eye(3, 20).tolist()
    offsets = {"height_off": 0, "lat_off": 40, "long_off": 10, "line_off": 24, "samp_off": 32}
    scales = {"height_scale": 1, "lat_scale": 1, "long_scale": 1, "line_scale": 24, "samp_scale": 32}
    coefficients = {"line_num_coeff": latitude, "samp_num_coeff": longitude}
    write_geotiff(rpcs=RPC(**offsets, **scales, **coefficients, line_den_coeff=constant, samp_den_coeff=constant))
    run_jphast("encode in.tif x.jph")
    run_jphast(f"decode x.jph out.tif {WINDOW}")
    positions = []
    for path in ["in.tif", "x.jph", "out.tif"]:
        with rasterio.open(path) as dataset, RPCTransformer(dataset.rpcs) as transformer:
            positions.append(transformer.rowcol(10.3, 40.2, 0, op=float)[::-1])
    in_source, in_encoded, in_window = positions
    assert in_encoded == pytest.approx(in_source)
    assert WINDOW_TO_FULL @ in_window == pytest.approx(in_source)


@pytest.mark.parametrize(
    "boxes", [{}, {"GMLJP2": "NO"}, {"GeoJP2": "NO"}, {"GeoJP2": "NO", "GMLJP2V2_DEF": "YES"}], ids=str
)
@pytest.mark.parametrize("crs, transform", [("EPSG:32633", NORTH_UP), ("EPSG:4326", DEGREES)])
def test_decodes_jp2_from_gdal_to_geotiff(boxes: dict[str, str], crs: str, transform: Affine) -> None:
    write_geotiff(crs=crs, transform=transform)
    rasterio.shutil.copy("in.tif", "in.jp2", driver="JP2OpenJPEG", **boxes)
    run_jphast("decode in.jp2 out.tif")
    assert_georeferencing("out.tif", crs, transform)


@pytest.mark.parametrize(
    "crs, transform, message", [("EPSG:3035", NORTH_UP, "3035"), ("EPSG:32633", ROTATED, "north-up")]
)
def test_rejects_ambiguous_gml(crs: str, transform: Affine, message: str) -> None:
    write_geotiff(crs=crs, transform=transform)
    rasterio.shutil.copy("in.tif", "in.jp2", driver="JP2OpenJPEG", GeoJP2="NO")
    assert message in run_jphast("decode in.jp2 out.tif", expected_status=1)
    assert "GMLJP2 georeferencing is dropped" in run_jphast("decode in.jp2 out.raw")


def test_transcode_recovers_gml_after_invalid_box_length() -> None:
    write_geotiff(crs="EPSG:32633", transform=NORTH_UP)
    rasterio.shutil.copy("in.tif", "in.jp2", driver="JP2OpenJPEG", GeoJP2="NO", WRITE_METADATA="NO")
    file = Path("in.jp2").read_bytes()
    gml_offset = file.index(b"asoc") - 4
    codestream_offset = file.index(b"jp2c") - 4
    codestream_box = b"\x7f\0\0\0" + file[codestream_offset + 4 :]
    Path("in.jp2").write_bytes(file[:gml_offset] + codestream_box + file[gml_offset:codestream_offset])
    assert "may hide GMLJP2" in run_jphast("decode in.jp2 out.tif", expected_status=1)
    run_jphast("transcode in.jp2 in.jph")
    run_jphast("decode in.jph out.tif")
    assert_georeferencing("out.tif", "EPSG:32633", NORTH_UP)


@pytest.mark.parametrize("option", ["--bpp 2", "--quality 90", "--step 0.01", "--bytes 999"])
def test_rejects_lossy_coding_of_nodata(option: str) -> None:
    write_geotiff(crs="EPSG:32633", transform=NORTH_UP, nodata=-9999)
    assert "nodata" in run_jphast(f"encode in.tif x.jph {option}", expected_status=1)


def test_georeferencing_round_trips_through_png() -> None:
    with rasterio.open("in.tif", "w", "GTiff", 4, 4, 1, "EPSG:32633", NORTH_UP, "uint8") as dataset:
        dataset.write(np.ones((1, 4, 4), "u1"))
    run_jphast("encode in.tif x.jph")
    assert "eXIf" in run_jphast("decode x.jph x.png")
    run_jphast("encode x.png y.jph --verify")
    assert_georeferencing("y.jph", "EPSG:32633", NORTH_UP)
