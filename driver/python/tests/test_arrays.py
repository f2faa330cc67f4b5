"""Encoding and decoding of single images in host memory."""

import multiprocessing
import threading
import tracemalloc

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import jphast

rng = np.random.default_rng(9)
RGB = rng.integers(0, 256, (40, 50, 3), np.uint8)


@pytest.mark.parametrize("dtype", ["u1", "i1", "<u2", ">u2", ">i2", "u4", ">i4", "f2", ">f2", "f4", ">f4"])
def test_round_trips_all_bits_in_either_byte_order(dtype):
    array = np.frombuffer(rng.bytes(4 * 21 * 17), dtype)[: 21 * 17].reshape(21, 17)
    decoded = jphast.decode(jphast.encode(array))
    assert decoded.dtype == array.dtype.newbyteorder("=")
    assert decoded.astype(dtype).tobytes() == array.tobytes()


def test_converts_other_dtypes_only_if_values_are_preserved():
    for array in [RGB > 99, RGB.astype(int) - 99, RGB.astype(int) << 24, RGB / 4]:
        assert np.array_equal(jphast.decode(jphast.encode(array)), array)
    for array in [RGB / 3, RGB.astype(int) << 25, (RGB.astype(int) << 24) - 1]:
        with pytest.raises(jphast.InvalidArgumentError, match="cannot represent the values"):
            jphast.encode(array)
    with pytest.raises(TypeError, match="complex"):
        jphast.encode(RGB * 1j)


def test_output_is_independent_of_strides():
    for _ in range(500):
        base = rng.integers(0, 999, rng.integers(1, 7, 3), np.uint16).transpose(rng.permutation(3))
        slices = [slice(rng.integers(length) // 2, None, rng.choice([1, 1, 1, 2, -1])) for length in base.shape]
        array = base[tuple(slices)]
        if rng.random() < 0.1:
            array = np.broadcast_to(array[:1], array.shape)
        axis = int(rng.integers(-3, 3))
        file = jphast.encode(array, channel_axis=axis)
        assert file == jphast.encode(np.moveaxis(array, axis, -1).copy(), channel_axis=-1)
        assert np.array_equal(jphast.decode(file, channel_axis=axis, out=np.empty(array.shape, np.int32)), array)


def test_encodes_unaligned_array():
    unaligned = np.frombuffer(bytes(range(13)), np.uint16, offset=1).reshape(2, 3)
    assert np.array_equal(jphast.decode(jphast.encode(unaligned)), unaligned)


def test_crops_and_planes_are_not_copied():
    planar = np.zeros((3, 300, 300), np.uint8)
    tracemalloc.start()
    jphast.encode(planar[:, 10:, 10:-10], channel_axis=0)
    jphast.encode(planar.reshape(300, 300, 3)[10:, 10:])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < planar.nbytes // 4


@pytest.mark.parametrize("shape", [(3, 40, 50), (10, 40, 50), (3, 40, 3)])
def test_ambiguous_shape_requires_channel_axis(shape):
    array = rng.integers(0, 256, shape, np.uint8)
    with pytest.raises(jphast.InvalidArgumentError, match="channel_axis"):
        jphast.encode(array)
    assert np.array_equal(jphast.decode_all(jphast.encode_all(array)), array)


@pytest.mark.parametrize("channel_count", [2, 4])
def test_only_uint8_has_alpha_by_default(channel_count):
    def has_alpha(dtype, **options):
        return jphast.info(jphast.encode(np.zeros((8, 8, channel_count), dtype), **options))["alpha"]

    assert [has_alpha(dtype) for dtype in ["u1", "i1", "u2", "i2", "u4", "f4"]] == [True] + [False] * 5
    assert has_alpha("u2", alpha=True)
    assert not has_alpha("u1", alpha=False)
    premultiplied = jphast.encode(np.zeros((8, 8, channel_count), "u2"), premultiplied_alpha=True)
    assert jphast.info(premultiplied)["premultiplied_alpha"]
    with pytest.raises(jphast.InvalidArgumentError, match="contradicts"):
        has_alpha("u1", alpha=False, premultiplied_alpha=True)


def test_sycc_is_decoded_to_rgb():
    ycc = np.asarray(Image.fromarray(RGB).convert("YCbCr"))
    file = jphast.encode(ycc, colour="sycc")
    expected = np.asarray(Image.frombytes("YCbCr", (50, 40), ycc.tobytes()).convert("RGB"))
    for decoded in [
        jphast.decode(file),
        jphast.decode(file, out=np.empty(RGB.shape, "u2")),
        *jphast.decode_all([file]),
    ]:
        assert np.abs(decoded.astype(int) - expected).max() <= 1
    assert np.array_equal(jphast.decode_planes(file), ycc.transpose(2, 0, 1))


def test_colour_spaces_and_metadata_are_stored():
    cmyk = rng.integers(0, 256, (8, 8, 4), np.uint8)
    file = jphast.encode(cmyk, colour="cmyk", geotiff=b"II*\0")
    assert {"colour": "cmyk", "alpha": False, "geotiff": b"II*\0"}.items() <= jphast.info(file).items()
    assert np.array_equal(jphast.decode(file), cmyk)

    encoding = {"ranges": (100, 255, 255), "offsets": (0, 128, 128), "illuminant": 0x00443530}
    file = jphast.encode(np.full((8, 8, 3), (255, 128, 128), np.uint8), colour="lab", lab_encoding=encoding)
    assert jphast.info(file)["lab_encoding"] == encoding
    assert (jphast.decode(file) == 255).all()


def test_quality_follows_the_used_depth():
    image = rng.integers(-1024, 3072, (128, 128), np.int16)
    image[:, :9] = -32768
    errors = jphast.decode(jphast.encode(image, quality=90)).astype(int) - image
    assert errors.std() < 40


@pytest.mark.parametrize("options", [{"quality": 50}, {"step": 0.1}, {"bpp": 12}])
def test_lossy_encoding_keeps_alpha_lossless(options):
    rgba = rng.integers(0, 256, (40, 50, 4), np.uint8)
    decoded = jphast.decode(jphast.encode(rgba, **options))
    assert not np.array_equal(decoded[..., 0], rgba[..., 0])
    assert np.array_equal(decoded[..., 3], rgba[..., 3])


def test_out_must_not_overlap_source():
    file = jphast.encode(RGB)
    memory = np.zeros(2 * RGB.size + len(file), np.uint8)
    source = memory[RGB.size : -RGB.size]
    source[:] = np.frombuffer(file, np.uint8)

    def decode_to_offset(offset):
        return jphast.decode(source, out=memory[offset : offset + RGB.size].reshape(RGB.shape))

    for offset in [1, RGB.size, RGB.size + len(file) - 1]:
        with pytest.raises(jphast.InvalidArgumentError, match="`out` overlaps `source`"):
            decode_to_offset(offset)
    for offset in [0, RGB.size + len(file)]:
        assert np.array_equal(decode_to_offset(offset), RGB)


def test_transcodes_part1_file():
    part1_file = imagecodecs.jpeg2k_encode(RGB, level=30)
    ht_file = jphast.transcode(part1_file)
    assert jphast.info(part1_file)["block_coder"] == "part1"
    assert jphast.info(ht_file)["block_coder"] == "ht"
    assert np.array_equal(jphast.decode(ht_file), jphast.decode(part1_file))


def test_decodes_region_from_any_kind_of_source(tmp_path):
    file = jphast.encode(RGB, precincts=[(32, 32)], plt=True)
    (tmp_path / "ä b.jph").write_bytes(file)
    for source in [file, bytearray(file), memoryview(file), tmp_path / "ä b.jph", str(tmp_path / "ä b.jph")]:
        assert np.array_equal(jphast.decode(source, region=(5, 7, 20, 10)), RGB[7:17, 5:25])
    assert jphast.decode(file, reduce=1).shape == (20, 25, 3)
    assert np.array_equal(jphast.decode_planes(file), RGB.transpose(2, 0, 1))
    with pytest.raises(FileNotFoundError):
        jphast.decode(tmp_path / "absent.jph")


def test_info_reports_the_encoding_options():
    options = {"levels": 2, "tile": (32, 16), "xmp": b"<x/>", "pixels_per_metre": (100.0, 200.0), "depth": 9}
    info = jphast.info(jphast.encode(RGB.astype(np.uint16), quality=80, **options))
    assert info.keys() == jphast.Info.__required_keys__
    expected = options | {"dtype": np.uint16, "colour": "srgb", "reversible": False}
    assert {name: info[name] for name in expected} == expected
    assert 1940 <= len(jphast.encode(RGB, max_bytes=2000)) <= 2000
    assert jphast.info(jphast.encode(RGB[..., 0], colour="GBRG"))["colour"] == "GBRG"


def round_trip_on_two_threads():
    # The image is large enough to be split between threads.
    array = np.resize(RGB, (520, 520))
    return np.array_equal(jphast.decode(jphast.encode(array, threads=2), threads=2), array)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_creates_new_threads():
    assert round_trip_on_two_threads()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(round_trip_on_two_threads).get(timeout=60)


def test_the_gil_is_released():
    file = jphast.encode(np.ones((1000, 1000), np.uint8))
    # A fast decode may finish before this thread is scheduled, so it is repeated.
    assert any(observes_half_decoded_image(file, (1000, 1000)) for _ in range(50))


def observes_half_decoded_image(file, shape):
    out = np.zeros(shape, np.uint8)
    thread = threading.Thread(target=lambda: jphast.decode(file, out=out, threads=1))
    first_and_last_row = out[:: len(out) - 1, 0]
    snapshots = set()
    thread.start()
    while thread.is_alive():
        snapshots.add(tuple(first_and_last_row.tolist()))
    # `tolist` holds the GIL, so it sees a half-written image only if the decoder runs without the GIL.
    return (1, 0) in snapshots
