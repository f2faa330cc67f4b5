"""The HTJ2K codestreams for the frames of a data set, and their verification."""

import hashlib
import warnings
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.uid import UID

from .._decoding import DecoderSettings, decode, info, transcode
from .._encoding import encode, encode_all
from .._native import DecodeRequest, Error, InvalidArgumentError, InvalidDataError, UnsupportedFeatureError
from .._types import Options
from ._pixels import iterate_frames, read_encapsulated_frames
from ._plugin import YCBCR_INTERPRETATIONS

MAX_QUALITY = 100


class CodedFrames(NamedTuple):
    """A codestream for each frame, and the attributes that describe them."""

    codestreams: list[bytes]
    transfer_syntax: UID
    interpretation: str
    bits_stored: int
    digests: list[bytes] | None
    """The hash of each source frame, or `None` if the codestreams decode to other samples."""


class CodestreamLayout(NamedTuple):
    """The parameters of a codestream that the data set must agree with, in all frames."""

    depth: int
    is_signed: bool
    is_reversible: bool
    has_colour_transform: bool


def transcode_frames(
    dataset: Dataset, source_syntax: UID, requested_syntax: UID | None, threads: int | None
) -> CodedFrames | None:
    """Transcode JPEG 2000 frames. Return `None` if the result would violate PS3.5 8.2.14 or `requested_syntax`."""
    frames = read_encapsulated_frames(dataset)
    layout, *other_layouts = set(map(_read_layout, frames))
    if layout is None or other_layouts:
        return None
    # A reversible codestream can be lossy by truncation, so only the source's transfer syntax can exclude that.
    is_lossless = layout.is_reversible and source_syntax not in (uid.JPEG2000, uid.HTJ2K)
    valid_syntaxes = [uid.HTJ2KLossless, uid.HTJ2K] if is_lossless else [uid.HTJ2K]
    transfer_syntax = requested_syntax or valid_syntaxes[0]
    interpretation = dataset.PhotometricInterpretation
    # Encoding lossy frames again would multiply their size, so Bits Stored takes their depth instead if it can.
    has_valid_depth = layout.depth == dataset.BitsStored or (not is_lossless and _allows_depth(dataset, layout.depth))
    is_valid = (
        transfer_syntax in valid_syntaxes
        and has_valid_depth
        and layout.is_signed == bool(dataset.PixelRepresentation)
        and not (interpretation == "PALETTE COLOR" and transfer_syntax == uid.HTJ2K)
        and not (interpretation in YCBCR_INTERPRETATIONS and layout.has_colour_transform)
    )
    if not is_valid:
        return None
    try:
        codestreams = [transcode(frame, codestream=True, threads=threads) for frame in frames]
    except (InvalidArgumentError, UnsupportedFeatureError):
        # The frames have JP2 boxes that affect their samples, or a feature that can only be decoded.
        return None
    digests = [_hash_frame(frame) for frame, _ in iterate_frames(dataset, source_syntax, threads, layout.depth)]
    interpretation = _select_interpretation(interpretation, codestreams[0])
    if layout.depth != dataset.BitsStored:
        warnings.warn(f"BitsStored {dataset.BitsStored} becomes {layout.depth}, the codestream's depth", stacklevel=1)
    return CodedFrames(codestreams, transfer_syntax, interpretation, layout.depth, digests)


def _allows_depth(dataset: Dataset, depth: int) -> bool:
    """Return whether `depth` may replace Bits Stored.

    Without a window, Bits Stored determines which value is white. A lower one may be below the minimum of the IOD.
    """
    has_window = dataset.PhotometricInterpretation.startswith("MONOCHROME") and bool(dataset.get("WindowWidth"))
    return has_window and bool(dataset.BitsStored < depth <= dataset.BitsAllocated)


def _read_layout(frame: bytes) -> CodestreamLayout | None:
    """Return `None` if the components differ, or if there is a region of interest, which few HTJ2K decoders read."""
    header = info(frame)
    request = DecodeRequest(frame, DecoderSettings(conversion="none"))
    if header["roi"] or len(set(request.depths)) > 1 or set(request.subsampling) != {(1, 1)}:
        return None
    is_signed = header["dtype"].kind == "i"
    return CodestreamLayout(header["depth"], is_signed, header["reversible"], header["colour_transform"])


def encode_frames(dataset: Dataset, source_syntax: UID, transfer_syntax: UID, options: Options) -> CodedFrames:
    """Encode the decoded frames. `options` has `threads`, and any option for lossy coding."""
    is_lossy_request = bool(options.keys() - {"threads"})
    frames = iterate_frames(dataset, source_syntax, options["threads"])
    first_frame, interpretation = next(frames)
    digests = []

    def hash_frames() -> Iterator[NDArray[Any]]:
        for frame, frame_interpretation in chain([(first_frame, interpretation)], frames):
            if frame_interpretation != interpretation:
                raise InvalidDataError(f"the frames are partly {interpretation} and partly {frame_interpretation}")
            digests.append(_hash_frame(frame))
            yield frame

    options = options | Options(depth=dataset.BitsStored, colour_transform=interpretation == "RGB")
    # The preset meets PS3.5 10.18.1, and thereby suits the other transfer syntaxes too.
    options |= Options(codestream=True) if is_lossy_request else Options(preset="dicom")
    codestreams = encode_all(hash_frames(), channel_axis=-1, **options)
    is_lossy = is_lossy_request and not all(info(codestream)["reversible"] for codestream in codestreams)
    if is_lossy and interpretation == "RGB":
        codestreams = [_make_irreversible(codestream, options) for codestream in codestreams]
    interpretation = _select_interpretation(interpretation, codestreams[0])
    return CodedFrames(codestreams, transfer_syntax, interpretation, dataset.BitsStored, None if is_lossy else digests)


def _make_irreversible(codestream: bytes, options: Options) -> bytes:
    """YBR_ICT describes all frames, but the encoder uses the RCT for a frame that meets `bpp` without loss."""
    if not info(codestream)["reversible"]:
        return codestream
    return encode(decode(codestream), channel_axis=-1, **options | Options(bpp=None, quality=MAX_QUALITY))


def _select_interpretation(source_interpretation: str, codestream: bytes) -> str:
    """Return the Photometric Interpretation that PS3.5 8.2.14 requires for `codestream`."""
    header = info(codestream)
    if header["components"] == 1:
        return source_interpretation
    if header["colour_transform"]:
        return "YBR_RCT" if header["reversible"] else "YBR_ICT"
    return "YBR_FULL" if source_interpretation in YCBCR_INTERPRETATIONS else "RGB"


def verify_frames(converted: Dataset, digests: list[bytes] | None, threads: int | None) -> None:
    """Check that pydicom decodes every frame of `converted`, and that the frames have `digests` if there are any."""
    for index, (frame, _) in enumerate(iterate_frames(converted, converted.file_meta.TransferSyntaxUID, threads)):
        if digests is not None and _hash_frame(frame) != digests[index]:
            raise Error(f"verification failed: frame {index} decodes to other samples than its source")


def _hash_frame(frame: NDArray[Any]) -> bytes:
    return hashlib.sha256(frame.data).digest()
