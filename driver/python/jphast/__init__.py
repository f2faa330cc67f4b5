"""A fast HTJ2K (JPEG 2000 Part 15) codec for NumPy arrays. Encoding and decoding release the GIL.

>>> import jphast, numpy as np
>>> image = np.arange(48 * 64 * 3, dtype=np.uint16).reshape(48, 64, 3)
>>> encoded = jphast.encode(image)
>>> np.array_equal(jphast.decode(encoded), image)
True
"""

from importlib.metadata import version

from ._decoding import (
    PartialWarning,
    decode,
    decode_all,
    decode_all_to_device,
    decode_planes,
    decode_to_device,
    info,
    resolution_ends,
    transcode,
)
from ._device import DeviceArray
from ._encoding import encode, encode_all, encode_planes
from ._native import (
    Error,
    GpuError,
    InvalidArgumentError,
    InvalidDataError,
    LimitExceededError,
    TruncatedDataError,
    UnsupportedFeatureError,
    last_route,
)
from ._types import DecodeOptions, Info, LabEncoding, Options, Source

__all__ = [
    "DecodeOptions",
    "DeviceArray",
    "Error",
    "GpuError",
    "Info",
    "InvalidArgumentError",
    "InvalidDataError",
    "LabEncoding",
    "LimitExceededError",
    "Options",
    "PartialWarning",
    "Source",
    "TruncatedDataError",
    "UnsupportedFeatureError",
    "decode",
    "decode_all",
    "decode_all_to_device",
    "decode_planes",
    "decode_to_device",
    "encode",
    "encode_all",
    "encode_planes",
    "info",
    "last_route",
    "resolution_ends",
    "transcode",
]

__version__ = version("jphast")
