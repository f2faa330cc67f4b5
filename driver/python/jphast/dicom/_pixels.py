"""The frames of a data set: checking that HTJ2K may store them, reading them, and storing new ones."""

import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from pydicom import DataElement, Dataset, uid
from pydicom.encaps import encapsulate, encapsulate_extended, generate_fragments, generate_frames
from pydicom.fileutil import reset_buffer_position
from pydicom.pixels import as_pixel_options, get_decoder, pack_bits
from pydicom.pixels.utils import get_expected_length
from pydicom.uid import UID

from .._native import InvalidDataError, UnsupportedFeatureError
from ._plugin import COLOUR_TRANSFORM_INTERPRETATIONS, PLUGIN_NAME, SUPPORTED_SYNTAXES

# PS3.5 table 8.2.14-1, up to the codec's 32 bits: Samples per Pixel, Pixel Representation and Bits Allocated.
# YBR_FULL_422 is decoded to YBR_FULL.
CONSTRAINED_KEYWORDS = ("SamplesPerPixel", "PixelRepresentation", "BitsAllocated")
VALID_VALUES_BY_INTERPRETATION = {
    **dict.fromkeys(["MONOCHROME1", "MONOCHROME2"], ((1,), (0, 1), (1, 8, 16, 32))),
    "PALETTE COLOR": ((1,), (0,), (8, 16)),
    **dict.fromkeys(["RGB", "YBR_FULL", "YBR_FULL_422", "YBR_RCT", "YBR_ICT"], ((3,), (0,), (8, 16, 32))),
}
# The Basic Offset Table has 32-bit offsets, which also count each item's header and padding.
MAX_BASIC_OFFSET = 2**32 - 1
MAX_ITEM_OVERHEAD = 9
# The start of a frame of JPEG or JPEG-LS, of a JPEG 2000 codestream, and of a JP2 file.
FRAME_SIGNATURES = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")
# These describe the encapsulation of the pixel data.
ENCAPSULATION_KEYWORDS = ("ExtendedOffsetTable", "ExtendedOffsetTableLengths", "EncapsulatedPixelDataValueTotalLength")


def check_pixel_attributes(dataset: Dataset, transfer_syntax: UID) -> None:
    """Reject pixel data that the HTJ2K transfer syntaxes do not allow, or whose meaning is unclear."""
    interpretation = dataset.get("PhotometricInterpretation")
    valid_values = VALID_VALUES_BY_INTERPRETATION.get(str(interpretation))
    if not interpretation:
        raise InvalidDataError("the data set has no PhotometricInterpretation (PS3.3 C.7.6.3)")
    if valid_values is None:
        raise UnsupportedFeatureError(f"HTJ2K does not allow PhotometricInterpretation {interpretation} (PS3.5 8.2.14)")
    for keyword, values in zip(CONSTRAINED_KEYWORDS, valid_values, strict=True):
        if dataset.get(keyword) not in values:
            raise UnsupportedFeatureError(
                f"{keyword} is {dataset.get(keyword)}, expected one of {values} for {interpretation} (PS3.5 8.2.14)"
            )
    if interpretation in COLOUR_TRANSFORM_INTERPRETATIONS and transfer_syntax not in SUPPORTED_SYNTAXES:
        raise InvalidDataError(f"{transfer_syntax.name} does not allow {interpretation} (PS3.5 8.2)")
    bits_stored = dataset.get("BitsStored")
    if bits_stored not in range(1, dataset.BitsAllocated + 1):
        raise InvalidDataError(f"BitsStored is {bits_stored}, expected 1 to {dataset.BitsAllocated} (PS3.5 8.1.1)")
    # pydicom ignores High Bit, so it would return the wrong bits.
    if dataset.get("HighBit") not in (None, bits_stored - 1):
        raise InvalidDataError(f"HighBit is {dataset.HighBit}, expected {bits_stored - 1} (PS3.5 8.1.1)")


def iterate_frames(
    dataset: Dataset, transfer_syntax: UID, threads: int | None = None, depth: int | None = None
) -> Iterator[tuple[NDArray[Any], str]]:
    """Yield the stored values of each frame as a contiguous array, with their Photometric Interpretation.

    `depth` replaces Bits Stored.
    """
    frame_count = 0
    options = as_pixel_options(dataset, raw=True, correct_unused_bits=False, threads=threads)
    dtype = np.dtype(f"{'ui'[dataset.PixelRepresentation]}{max(dataset.BitsAllocated // 8, 1)}")
    for frame, properties in _decode_frames(dataset, transfer_syntax, options):
        samples = _extend_sign(np.ascontiguousarray(frame, dtype), depth or dataset.BitsStored, frame_count)
        interpretation = properties["photometric_interpretation"]
        yield samples, "YBR_FULL" if interpretation == "YBR_FULL_422" else interpretation
        frame_count += 1
    _check_frame_count(frame_count, options["number_of_frames"])
    if transfer_syntax.is_encapsulated:
        _check_fragments(dataset, transfer_syntax, frame_count)
    else:
        _check_padding(dataset)


def _check_fragments(dataset: Dataset, transfer_syntax: UID, frame_count: int) -> None:
    """Reject further frames, which pydicom appends to the last one if there is no offset table."""
    # The first item is the Basic Offset Table.
    fragments = islice(generate_fragments(_read_pixel_data(dataset)), 1, None)
    # Each RLE fragment is a frame (PS3.5 A.4.2).
    signatures = b"" if transfer_syntax == uid.RLELossless else FRAME_SIGNATURES
    start_count = sum(fragment.startswith(signatures) for fragment in fragments)
    _check_frame_count(max(start_count, frame_count), frame_count)


def _check_padding(dataset: Dataset) -> None:
    """Reject native data after the last frame, which pydicom discards. Zeros are only padding."""
    expected_length = get_expected_length(dataset)
    pixel_data = _read_pixel_data(dataset)
    if any(pixel_data[expected_length + expected_length % 2 :]):
        raise InvalidDataError(
            f"PixelData has {len(pixel_data)} bytes, expected {expected_length} for its Rows, Columns and "
            "NumberOfFrames, and the excess is not zero (PS3.5 8.1.1)"
        )


def _read_pixel_data(dataset: Dataset) -> bytes:
    if not dataset["PixelData"].is_buffered:
        return cast(bytes, dataset.PixelData)
    with reset_buffer_position(dataset.PixelData):
        return cast(bytes, dataset.PixelData.read())


def _decode_frames(
    dataset: Dataset, transfer_syntax: UID, options: dict[str, Any]
) -> Iterator[tuple[NDArray[Any], dict[str, Any]]]:
    decoder = get_decoder(transfer_syntax)
    if transfer_syntax.is_encapsulated:
        plugin = PLUGIN_NAME if transfer_syntax in SUPPORTED_SYNTAXES else ""
        yield from decoder.iter_array(dataset, decoding_plugin=plugin, **options)
        return
    # pydicom 3.0's `iter_array` misreads the later frames of native YBR_FULL_422 and of 1-bit samples.
    options = options | {"view_only": _allows_view(dataset, transfer_syntax)}
    frames, properties = decoder.as_array(dataset, **options)
    for frame in frames if int(properties["number_of_frames"]) > 1 else [frames]:
        yield frame, properties


def _allows_view(dataset: Dataset, transfer_syntax: UID) -> bool:
    """Return whether pydicom can return native pixel data without a copy. It logs a warning otherwise."""
    is_packed = dataset.BitsAllocated == 1 or dataset.PhotometricInterpretation == "YBR_FULL_422"
    return transfer_syntax.is_little_endian and not is_packed


def _extend_sign(frame: NDArray[Any], bits_stored: int, frame_index: int) -> NDArray[Any]:
    """Return the values of the low `bits_stored` bits. The other bits must be zeros, or copies of the sign."""
    unused_bit_count = 8 * frame.itemsize - bits_stored
    if unused_bit_count == 0:
        return frame
    min_value = int(frame.min())
    max_value = int(frame.max())
    limits = np.iinfo(frame.dtype)
    description = f"frame {frame_index} has values from {min_value} to {max_value}"
    if min_value < limits.min >> unused_bit_count or max_value >= 1 << bits_stored:
        raise UnsupportedFeatureError(
            f"{description}, so it has data outside BitsStored {bits_stored}, such as an embedded overlay. "
            "HTJ2K stores only those bits (PS3.5 8.1.1 and 8.2.14)"
        )
    if max_value <= limits.max >> unused_bit_count:
        return frame
    if min_value < 0:
        warnings.warn(f"{description}; those with bit {bits_stored - 1} set are negative (PS3.5 8.1.1)", stacklevel=1)
    extended: NDArray[Any] = (frame << unused_bit_count) >> unused_bit_count
    return extended


def _check_frame_count(frame_count: int, expected_count: int) -> None:
    if frame_count != expected_count:
        raise InvalidDataError(f"PixelData has {frame_count} frames, but NumberOfFrames is {expected_count}")


def read_encapsulated_frames(dataset: Dataset) -> list[bytes]:
    """Return the compressed bytes of each frame."""
    options = as_pixel_options(dataset)
    pixel_data = _read_pixel_data(dataset)
    expected_count = options["number_of_frames"]
    offsets = options.get("extended_offsets")
    frames = list(generate_frames(pixel_data, number_of_frames=expected_count, extended_offsets=offsets))
    _check_frame_count(len(frames), expected_count)
    return frames


def store_codestreams(dataset: Dataset, codestreams: list[bytes], interpretation: str) -> None:
    """Encapsulate each of `codestreams` as one fragment (PS3.5 A.4.4), with an offset table (PS3.3 C.7.6.3)."""
    max_offset = sum(len(codestream) + MAX_ITEM_OVERHEAD for codestream in codestreams)
    has_extended_table = "ExtendedOffsetTable" in dataset or max_offset > MAX_BASIC_OFFSET
    _reset_pixel_attributes(dataset, interpretation)
    if has_extended_table:
        pixel_data, offsets, lengths = encapsulate_extended(codestreams)
        dataset.ExtendedOffsetTable = offsets
        dataset.ExtendedOffsetTableLengths = lengths
    else:
        pixel_data = encapsulate(codestreams)
    dataset["PixelData"] = DataElement("PixelData", "OB", pixel_data, is_undefined_length=True)


def decompress_nested_image(item: Dataset, transfer_syntax: UID) -> None:
    """Make the pixel data of a sequence item native, which is valid in every transfer syntax (PS3.5 A.4)."""
    if not item["PixelData"].is_undefined_length:
        return
    check_pixel_attributes(item, transfer_syntax)
    frames, interpretations = zip(*iterate_frames(item, transfer_syntax), strict=True)
    samples = np.stack(frames)
    if item.BitsAllocated == 1:
        pixel_data = pack_bits(samples)
    else:
        pixel_data = samples.astype(samples.dtype.newbyteorder("<")).tobytes()
    _reset_pixel_attributes(item, interpretations[0])
    vr = "OB" if item.BitsAllocated <= 8 else "OW"
    item["PixelData"] = DataElement("PixelData", vr, pixel_data + bytes(len(pixel_data) % 2))


def _reset_pixel_attributes(dataset: Dataset, interpretation: str) -> None:
    """Describe interleaved pixels of `interpretation` without an offset table."""
    for keyword in ENCAPSULATION_KEYWORDS:
        dataset.pop(keyword, None)
    dataset.PhotometricInterpretation = interpretation
    if dataset.SamplesPerPixel == 1:
        dataset.pop("PlanarConfiguration", None)
    else:
        dataset.PlanarConfiguration = 0
