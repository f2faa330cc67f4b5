"""Conversion of a data set to an HTJ2K transfer syntax."""

import copy

from pydicom import Dataset, uid
from pydicom.uid import UID

from .._decoding import info
from .._native import Error, InvalidArgumentError, InvalidDataError, UnsupportedFeatureError
from .._types import Options
from . import _elements, _frames, _lossy, _pixels
from ._plugin import HTJ2K_SYNTAXES, SUPPORTED_SYNTAXES

# Classic TIFF and BigTIFF, in both byte orders.
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PREAMBLE_LENGTH = 128


def compress(
    dataset: Dataset,
    transfer_syntax: str | None = None,
    *,
    quality: int | None = None,
    step: float | None = None,
    bpp: float | None = None,
    threads: int | None = None,
) -> None:
    """Convert `dataset` to an HTJ2K transfer syntax, in place. After an error, it is unchanged.

    The conversion is lossless unless one of `quality`, `step` and `bpp` is given. Every frame is decoded again, and
    compared with its source if it is lossless. A lossy result is a derived image with a new SOP Instance UID.

    Args:
        dataset: A data set with Pixel Data, in any transfer syntax that pydicom can decode.
        transfer_syntax: `HTJ2KLossless` (.201), `HTJ2KLosslessRPCL` (.202) or `HTJ2K` (.203) of `pydicom.uid`. By
            default, lossy coding uses .203, JPEG 2000 is transcoded to .201 or .203, HTJ2K is left unchanged, and
            all other pixel data is encoded to .202.
        quality: As in `jphast.encode`.
        step: As in `jphast.encode`.
        bpp: As in `jphast.encode`, for each frame.
        threads: The number of CPU threads. By default, one for each core.

    Raises:
        InvalidArgumentError: An argument is invalid, or `dataset` has no pixel data or no transfer syntax.
        InvalidDataError: `dataset` is corrupt or inconsistent, or pydicom cannot decode its pixel data.
        UnsupportedFeatureError: DICOM does not allow the pixel data in HTJ2K, or the conversion would lose data.
    """
    options = Options(quality=quality, step=step, bpp=bpp)
    lossy_options = Options(**{name: value for name, value in options.items() if value is not None})  # type: ignore[typeddict-item]
    requested_syntax = select_transfer_syntax(transfer_syntax, is_lossy=bool(lossy_options))
    source_syntax = _check_source(dataset)
    if not lossy_options and is_converted(source_syntax, requested_syntax):
        return
    try:
        converted = _convert_dataset(dataset, source_syntax, requested_syntax, lossy_options, threads)
    except Error:
        raise
    except (AttributeError, RuntimeError, ValueError) as error:
        # pydicom raises these for missing attributes, missing plugins and corrupt pixel data.
        raise InvalidDataError(f"pydicom cannot read the data set: {error}") from error
    _elements.replace_elements(dataset, converted)
    dataset.file_meta = converted.file_meta
    # A TIFF header would point to the previous pixel data (PS3.10 7.5).
    if (getattr(dataset, "preamble", None) or b"").startswith(TIFF_SIGNATURES):
        dataset.preamble = bytes(PREAMBLE_LENGTH)


def select_transfer_syntax(transfer_syntax: str | None, is_lossy: bool) -> UID | None:
    """Validate the argument `transfer_syntax`. Return `None` if the result depends on the source."""
    valid_syntaxes = (uid.HTJ2K,) if is_lossy else HTJ2K_SYNTAXES
    if transfer_syntax is None:
        return uid.HTJ2K if is_lossy else None
    if transfer_syntax not in valid_syntaxes:
        raise InvalidArgumentError(
            f"`transfer_syntax` must be {' or '.join(valid_syntaxes)} for {'lossy' if is_lossy else 'lossless'} "
            f"coding, got {transfer_syntax!r}"
        )
    return UID(transfer_syntax)


def is_converted(source_syntax: str | None, requested_syntax: str | None) -> bool:
    """Return whether a lossless conversion has nothing to do."""
    return source_syntax in HTJ2K_SYNTAXES and requested_syntax in (None, source_syntax)


def _check_source(dataset: Dataset) -> UID:
    """Return the transfer syntax of `dataset`."""
    if "FloatPixelData" in dataset or "DoubleFloatPixelData" in dataset:
        raise UnsupportedFeatureError("DICOM allows floating-point pixel data only in native format (PS3.5 8.2)")
    if "PixelData" not in dataset:
        raise InvalidArgumentError("the data set has no PixelData")
    source_syntax = getattr(dataset, "file_meta", {}).get("TransferSyntaxUID")
    if not source_syntax:
        raise InvalidArgumentError("the file meta information has no TransferSyntaxUID")
    return UID(source_syntax)


def _convert_dataset(
    dataset: Dataset, source_syntax: UID, requested_syntax: UID | None, lossy_options: Options, threads: int | None
) -> Dataset:
    """Return a verified copy of `dataset` with HTJ2K pixel data."""
    converted = _elements.convert_elements(dataset, is_big_endian=source_syntax == uid.ExplicitVRBigEndian)
    if dataset.get("DigitalSignaturesSequence"):
        raise UnsupportedFeatureError("the conversion would invalidate the digital signatures (PS3.3 C.12.1.1.3)")
    _pixels.check_pixel_attributes(dataset, source_syntax)
    if requested_syntax == uid.HTJ2K and (lossy_options or dataset.PhotometricInterpretation == "PALETTE COLOR"):
        _lossy.check_allows_loss(dataset)

    frames = None
    if source_syntax in SUPPORTED_SYNTAXES and not lossy_options:
        frames = _frames.transcode_frames(dataset, source_syntax, requested_syntax, threads)
    if frames is None:
        options = lossy_options | Options(threads=threads)
        frames = _frames.encode_frames(dataset, source_syntax, requested_syntax or uid.HTJ2KLosslessRPCL, options)

    converted.file_meta = copy.deepcopy(dataset.file_meta)
    converted.file_meta.TransferSyntaxUID = frames.transfer_syntax
    converted.BitsStored = frames.bits_stored
    converted.HighBit = frames.bits_stored - 1
    _pixels.store_codestreams(converted, frames.codestreams, frames.interpretation)
    for item in _elements.find_nested_images(converted):
        _pixels.decompress_nested_image(item, source_syntax)
    if source_syntax in SUPPORTED_SYNTAXES:
        _preserve_icc_profile(converted, dataset)
    _lossy.record_source_loss(converted, dataset, source_syntax)
    if frames.digests is None:
        _lossy.record_new_loss(converted, frames.codestreams)
    _frames.verify_frames(converted, frames.digests, threads)
    return converted


def _preserve_icc_profile(converted: Dataset, source: Dataset) -> None:
    """Move a profile out of a JP2 header, which DICOM does not allow (PS3.5 A.4.4), unless the data set has its own."""
    if "ICCProfile" in source or "OpticalPathSequence" in source:
        return
    if profile := info(_pixels.read_encapsulated_frames(source)[0])["icc_profile"]:
        converted.ICCProfile = profile + bytes(len(profile) % 2)
