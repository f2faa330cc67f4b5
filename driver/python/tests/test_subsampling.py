"""Images with subsampled components."""

import imagecodecs
import numpy as np
import pytest
from jphast_command import needs_command, run_jphast
from PIL import Image

import jphast


@pytest.mark.parametrize(
    ("shapes", "expected_colour"),
    [
        ([(9, 11), (5, 6), (5, 6)], "sycc"),
        ([(9, 11), (9, 3), (9, 3), (9, 11)], "sycc"),
        ([(9, 11)] * 3, "srgb"),
        ([(3, 4), (9, 11)], "grey"),
    ],
)
def test_planes_round_trip(shapes, expected_colour):
    planes = [np.random.default_rng(9).integers(0, 1024, shape, np.uint16)[::-1] for shape in shapes]
    file = jphast.encode_planes(planes, depth=10)
    assert jphast.info(file)["colour"] == expected_colour
    for decoded_plane, plane in zip(jphast.decode_planes(file), planes, strict=True):
        assert np.array_equal(decoded_plane, plane)


def test_openjpeg_reads_420_planes_as_the_same_colours():
    planes = [np.random.default_rng(9).integers(64, 192, shape, np.uint8) for shape in [(8, 12), (4, 6), (4, 6)]]
    file = jphast.encode_planes(planes)
    assert np.abs(imagecodecs.jpeg2k_decode(file).astype(int) - jphast.decode(file)).max() <= 1


def test_encode_planes_rejects_mismatched_planes():
    luma = np.zeros((8, 8), np.uint8)
    for planes, message in [([], "2-D"), (luma, "2-D"), ([luma, luma[:5]], "length 5"), ([luma, luma + 0.0], "dtype")]:
        with pytest.raises(jphast.InvalidArgumentError, match=message):
            jphast.encode_planes(planes)


@needs_command
def test_420_is_decoded_to_rgb_as_by_the_command(tmp_path):
    planes = [np.random.default_rng(9).integers(0, 256, shape, np.uint8) for shape in [(20, 30), (10, 15), (10, 15)]]
    (tmp_path / "in.yuv").write_bytes(b"".join(plane.tobytes() for plane in planes))
    path = tmp_path / "x.jph"
    run_jphast("encode", tmp_path / "in.yuv", path, "--raw 30x20 --layout yuv420")
    run_jphast("decode", path, tmp_path / "x.png")

    assert jphast.encode_planes(planes) == path.read_bytes()
    expected = np.asarray(Image.open(tmp_path / "x.png"))
    assert np.array_equal(jphast.decode(path), expected)
    planar_region = jphast.decode(path, region=(3, 5, 9, 7), channel_axis=0)
    assert np.array_equal(planar_region, expected[5:12, 3:12].transpose(2, 0, 1))
    assert np.array_equal(jphast.decode_all([path, path]), [expected, expected])
    for decoded_plane, plane in zip(jphast.decode_planes(path), planes, strict=True):
        assert np.array_equal(decoded_plane, plane)
