"""The class and the message of each kind of error."""

import pickle

import numpy as np
import pytest
from PIL import Image

import jphast

RGB = np.random.default_rng(9).integers(0, 256, (40, 50, 3), np.uint8)
RGB_FILE = jphast.encode(RGB)
FLOAT_FILE = jphast.encode(RGB / 4)
TRUNCATED_FILE = RGB_FILE[:-500]
ERROR_CLASSES = [
    jphast.InvalidArgumentError,
    jphast.InvalidDataError,
    jphast.TruncatedDataError,
    jphast.UnsupportedFeatureError,
    jphast.LimitExceededError,
    jphast.GpuError,
]


@pytest.mark.parametrize("error_class", ERROR_CLASSES)
def test_every_error_is_a_jphast_error_and_a_value_error(error_class):
    assert issubclass(error_class, jphast.Error)
    assert issubclass(error_class, ValueError)


@pytest.mark.parametrize("error_class", ERROR_CLASSES)
def test_errors_can_be_sent_between_processes(error_class):
    error = pickle.loads(pickle.dumps(error_class("message")))
    assert type(error) is error_class
    assert str(error) == "message"


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (Image.fromarray(RGB).convert("P"), {}, "mode P"),
        (np.ma.masked_less(RGB, 9), {}, "masked"),
        (RGB[:0], {}, r"non-empty axes, got shape \(0, 50, 3\)"),
        (RGB, {"channel_axis": 3}, "`channel_axis` must be -3 to 2, got 3"),
        (RGB, {"depth": 7}, "0 to 127"),
        (RGB, {"preset": "camera", "quality": 70}, "camera.*quality"),
        (RGB, {"preset": "poster"}, '`preset` must be one of .*, got "poster"'),
        (RGB, {"order": "LLLL"}, 'invalid `order` "LLLL"'),
        (RGB, {"quality": 9, "bpp": 1}, "at most one of"),
        (RGB, {"quality": 300}, "invalid `quality` 300"),
        (RGB, {"levels": 99}, "99"),
        (RGB, {"codestream": True, "xmp": b"<x/>"}, "cannot store XMP"),
    ],
)
def test_encode_rejects_invalid_argument(array, options, message):
    with pytest.raises(jphast.InvalidArgumentError, match=message):
        jphast.encode(array, **options)


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        (RGB_FILE, {"out": np.empty(RGB.shape, np.float32)}, "f32 cannot"),
        (FLOAT_FILE, {"out": np.empty(RGB.shape, np.int32)}, "`out` has samples of type i32, expected f32"),
        (RGB_FILE, {"out": np.empty((50, 40, 3), np.uint8)}, r"has shape \(50, 40, 3\), expected \(40, 50, 3\)"),
        (RGB_FILE, {"region": (45, 0, 9, 9)}, "region"),
        (RGB_FILE, {"reduce": 30}, "30"),
        (RGB_FILE, {"backend": "tpu"}, 'backend.*"tpu"'),
    ],
    ids=["float_out", "integer_out", "out_shape", "region", "reduce", "backend"],
)
def test_decode_rejects_invalid_argument(file, options, message):
    with pytest.raises(jphast.InvalidArgumentError, match=message):
        jphast.decode(file, **options)


@pytest.mark.parametrize("function", [jphast.decode, jphast.info, jphast.transcode])
def test_rejects_data_of_another_format(function):
    with pytest.raises(jphast.InvalidDataError, match="not a JPEG 2000"):
        function(b"")


def test_truncated_file_requires_partial():
    assert issubclass(jphast.TruncatedDataError, jphast.InvalidDataError)
    with pytest.raises(jphast.TruncatedDataError, match="truncated"):
        jphast.decode(TRUNCATED_FILE)
    with pytest.warns(jphast.PartialWarning) as warnings:
        assert jphast.decode(TRUNCATED_FILE, partial=True).shape == RGB.shape
        assert jphast.decode_all([TRUNCATED_FILE], partial=True)[0].shape == RGB.shape
    assert [warning.filename for warning in warnings] == [__file__] * 2


def test_reduced_floats_are_unsupported():
    with pytest.raises(jphast.UnsupportedFeatureError, match="floats"):
        jphast.decode(FLOAT_FILE, reduce=1)


def test_reports_exceeded_limits():
    with pytest.raises(jphast.LimitExceededError, match="max_memory"):
        jphast.decode(RGB_FILE, max_memory=100)
    with pytest.raises(jphast.LimitExceededError, match="10 bytes"):
        jphast.encode(RGB, max_bytes=10)


def test_missing_device_is_a_gpu_error():
    with pytest.raises(jphast.GpuError):
        jphast.decode_to_device(RGB_FILE, device=99)
    with pytest.raises(jphast.GpuError, match="^file 0: "):
        jphast.decode_all_to_device([RGB_FILE], device=99)


def test_batch_error_has_the_index_and_the_class_of_the_item():
    with pytest.raises(jphast.InvalidArgumentError, match="^image 1: "):
        jphast.encode_all([RGB // 2, RGB], depth=7)
    with pytest.raises(jphast.InvalidDataError, match="^file 1: "):
        jphast.decode_all([RGB_FILE, b""])
    with pytest.raises(jphast.TruncatedDataError, match="^file 1: "):
        jphast.decode_all([RGB_FILE, TRUNCATED_FILE])
