"""Stacks of images in Zarr, Dask and numcodecs."""

from pathlib import Path

import dask.array
import imagecodecs
import numcodecs
import numpy as np
import pytest
import tifffile
import zarr
from dask.distributed import Client

import jphast
from jphast.zarr import JphastCodec

rng = np.random.default_rng(9)


def create_zarr_array(store, array, chunks, **options):
    codec = JphastCodec(**options)
    return zarr.create_array(
        store, shape=array.shape, dtype=array.dtype, chunks=chunks, serializer=codec, compressors=None
    )


@pytest.mark.parametrize("dtype", ["bool", "u1", ">i2", "f4"])
@pytest.mark.parametrize("shape, chunks", [((50,), (16,)), ((20, 30), (16, 16)), ((3, 5, 20, 3), (2, 2, 8, 3))])
@pytest.mark.parametrize("channels_last", [False, True])
def test_zarr_round_trips(dtype, shape, chunks, channels_last):
    array = rng.integers(0, 200, shape).astype(dtype)
    stored = create_zarr_array({}, array, chunks, channels_last=channels_last)
    stored[...] = array
    assert np.array_equal(stored[...], array)


def test_zarr_rejects_invalid_settings_at_creation():
    with pytest.raises(jphast.InvalidArgumentError, match="float64"):
        create_zarr_array({}, np.zeros((4, 4)), (4, 4))
    with pytest.raises(jphast.InvalidArgumentError, match="loss"):
        create_zarr_array({}, np.zeros((4, 4), "f4"), (4, 4), quality=90)


@pytest.mark.parametrize("name", ["rgb_default_axes", "stack"])
def test_released_zarr_arrays_open(name):
    directory = Path(__file__).parent / "released/106ea75"
    stored = zarr.open_array(directory / f"{name}.zarr", mode="r")
    assert np.array_equal(stored[...], tifffile.imread(directory / f"{name}.tif"))


def test_dask_worker_process_writes_and_reads_zarr(tmp_path):
    stack = (np.arange(8 * 50 * 50) % 3000).astype(np.uint16).reshape(8, 50, 50)
    stored = create_zarr_array(tmp_path, stack, (2, 32, 32), depth=12)
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None):
        dask.array.from_array(stack, chunks=stored.chunks).store(stored, lock=False)
        assert np.array_equal(dask.array.from_zarr(str(tmp_path)).compute(), stack)
    assert np.array_equal(jphast.decode(tmp_path / "c/1/0/0", channel_axis=0), stack[2:4, :32, :32])


@pytest.mark.parametrize("shards", [None, (32, 64, 3)])
def test_zarr_encodes_rgb_chunks_as_rgb_images(shards):
    rgb = rng.integers(0, 256, (32, 64, 3), np.uint8)
    store = {}
    options = {"chunks": (32, 32, 3), "shards": shards, "serializer": JphastCodec(), "compressors": None}
    zarr.create_array(store, data=rgb, **options)
    assert jphast.encode(rgb[:, :32], codestream=True) in store["c/0/0/0"].to_bytes()
    assert np.array_equal(zarr.open_array(store, mode="r")[...], rgb)


@pytest.mark.parametrize("dtype", ["bool", "u1", ">u2", "<i4", "f4"])
@pytest.mark.parametrize("chunks", [(7,), (6, 7), (6, 7, 3), (3, 6, 7), (2, 5, 6, 2)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_numcodecs_round_trips_through_zarr_format_2(dtype, chunks, order):
    array = rng.integers(0, 200, (chunks[0] + 1, *chunks[1:])).astype(dtype)
    store = {}
    codec = numcodecs.get_codec({"id": "jphast"})
    zarr.create_array(store, data=array, chunks=chunks, order=order, compressors=codec, zarr_format=2)
    assert np.array_equal(zarr.open_array(store, mode="r")[...], array)


def test_numcodecs_restores_the_bytes_of_any_buffer():
    codec = numcodecs.get_codec({"id": "jphast", "depth": 7})
    assert numcodecs.get_codec(codec.get_config()) == codec
    rgb = rng.integers(0, 128, (6, 7, 3)).astype(">u2")
    for buffer in [rgb, np.asfortranarray(rgb), b"plain bytes"]:
        expected = np.asarray(memoryview(buffer)).tobytes(order="A")
        out = bytearray(len(expected))
        codec.decode(codec.encode(buffer), out=out)
        assert out == expected
    assert np.array_equal(codec.decode(codec.encode(rgb[::2, 1:])), rgb[::2, 1:])
    assert np.array_equal(imagecodecs.jpeg2k_decode(codec.encode(rgb)), rgb)


def test_numcodecs_rejects_invalid_input():
    codec = numcodecs.get_codec({"id": "jphast"})
    with pytest.raises(jphast.InvalidArgumentError, match="int64"):
        codec.encode(np.zeros(4, np.int64))
    encoded = codec.encode(np.zeros((4, 4), np.uint8))
    foreign = jphast.encode(np.zeros((4, 4), np.uint8), codestream=True)
    for invalid in [b"", foreign, encoded[:-3], encoded.replace(b'"shape"', b'"sh"pe"')]:
        with pytest.raises(jphast.InvalidDataError):
            codec.decode(invalid)
