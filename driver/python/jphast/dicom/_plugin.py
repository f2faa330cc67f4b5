"""The decoding plugin. pydicom requires the names `is_available` and `DECODER_DEPENDENCIES` in this module."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

from .._arrays import DTYPE_BY_SAMPLE_TYPE
from .._decoding import DecoderSettings, decode_planes, decode_request
from .._native import DecodeRequest, InvalidDataError

PLUGIN_NAME = "jphast"
HTJ2K_SYNTAXES = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
SUPPORTED_SYNTAXES = (uid.JPEG2000Lossless, uid.JPEG2000, *HTJ2K_SYNTAXES)
DECODER_DEPENDENCIES = dict.fromkeys(SUPPORTED_SYNTAXES, ("jphast",))
# With these, the decoded samples are YCbCr, which pydicom converts to RGB on request.
YCBCR_INTERPRETATIONS = ("YBR_FULL", "YBR_FULL_422")
# These name the codestream's colour transform, so the decoded samples are RGB.
COLOUR_TRANSFORM_INTERPRETATIONS = ("YBR_RCT", "YBR_ICT")


def is_available(transfer_syntax: str) -> bool:
    return transfer_syntax in SUPPORTED_SYNTAXES


def register_plugin() -> None:
    for transfer_syntax in SUPPORTED_SYNTAXES:
        decoder = get_decoder(transfer_syntax)
        if PLUGIN_NAME not in decoder.available_plugins:
            decoder.add_plugin(PLUGIN_NAME, (__name__, decode_frame.__name__))
        # pydicom tries the plugins in this order, and has no public way to change it.
        decoder._available = {PLUGIN_NAME: decode_frame} | decoder._available


def decode_frame(source: bytes, runner: DecodeRunner) -> bytearray:
    """Return the interleaved little-endian samples of one frame, and update the options that describe them."""
    is_ycbcr = runner.photometric_interpretation in YCBCR_INTERPRETATIONS
    settings = DecoderSettings(threads=runner.get_option("threads"), conversion="none" if is_ycbcr else "rgb")
    request = DecodeRequest(source, settings)
    shapes = request.component_shapes
    sample_dtype = DTYPE_BY_SAMPLE_TYPE[request.sample_type]
    shape = (runner.rows, runner.columns, runner.samples_per_pixel)
    if (*shapes[0], len(shapes)) != shape or sample_dtype.kind == "f":
        raise InvalidDataError(
            f"the codestream has {sample_dtype} components of shapes {shapes}, "
            f"expected integers with the Rows, Columns and Samples per Pixel {shape}"
        )
    # The signedness is that of the codestream. pydicom corrects it if Pixel Representation differs.
    dtype = np.dtype(f"<{sample_dtype.kind}{_count_container_bytes(runner.bits_allocated)}")
    frame = bytearray(prod(shape) * dtype.itemsize)
    samples = np.frombuffer(frame, dtype).reshape(shape)
    if len(set(shapes)) > 1:
        _upsample_planes(decode_planes(source, threads=settings.threads), request.subsampling, samples)
    elif dtype.isnative and sample_dtype.itemsize <= dtype.itemsize <= 4:
        decode_request(request, samples)
    else:
        _copy_exactly(decode_request(request, np.empty(shape, sample_dtype)), samples)

    runner.set_option("bits_allocated", 8 * dtype.itemsize)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    if runner.photometric_interpretation in COLOUR_TRANSFORM_INTERPRETATIONS:
        runner.set_option("photometric_interpretation", "RGB")
    return frame


def _count_container_bytes(bits_allocated: int) -> int:
    """Return the size of the smallest NumPy integer with at least `bits_allocated` bits."""
    return next(byte_count for byte_count in (1, 2, 4, 8) if 8 * byte_count >= bits_allocated)


def _upsample_planes(planes: list[NDArray[Any]], subsampling: list[tuple[int, int]], output: NDArray[Any]) -> None:
    """Interleave `planes` into `output`, and repeat the samples of those that are subsampled."""
    height, width, _ = output.shape
    for index, (plane, (horizontal, vertical)) in enumerate(zip(planes, subsampling, strict=True)):
        upsampled = plane.repeat(vertical, axis=0).repeat(horizontal, axis=1)
        _copy_exactly(upsampled[:height, :width], output[..., index])


def _copy_exactly(samples: NDArray[Any], output: NDArray[Any]) -> None:
    output[...] = samples
    if not np.array_equal(output, samples):
        raise InvalidDataError(
            f"the codestream has samples from {samples.min()} to {samples.max()}, "
            f"which exceed Bits Allocated {8 * output.itemsize}"
        )
