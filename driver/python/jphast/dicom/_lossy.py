"""The attributes that record lossy compression (PS3.3 C.7.6.1.1.5)."""

from collections.abc import Sequence
from typing import Any

from pydicom import Dataset, uid
from pydicom.multival import MultiValue
from pydicom.uid import UID

from .._decoding import info
from .._native import UnsupportedFeatureError
from ._pixels import read_encapsulated_frames

LOSSY = "01"
METHOD_BY_SYNTAX = {
    uid.JPEGBaseline8Bit: "ISO_10918_1",
    uid.JPEGExtended12Bit: "ISO_10918_1",
    uid.JPEGLSNearLossless: "ISO_14495_1",
    uid.JPEG2000: "ISO_15444_1",
    uid.HTJ2K: "ISO_15444_15",
}
# Value and meaning of codes in the scheme DCM (PS3.16, CID 7202 and CID 7203).
UNCOMPRESSED_PREDECESSOR = ("121320", "Uncompressed predecessor")
LOSSY_PREDECESSOR = ("121330", "Lossy compressed predecessor")
LOSSY_COMPRESSION = ("113040", "Lossy Compression")
# The maximum length of Derivation Description, whose VR is ST.
MAX_DESCRIPTION_LENGTH = 1024


def check_allows_loss(dataset: Dataset) -> None:
    """Reject samples that are indexes or labels, for which a nearby value has an unrelated meaning."""
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        raise UnsupportedFeatureError(f"transfer syntax {uid.HTJ2K} does not allow PALETTE COLOR (PS3.5 8.2.14)")
    if dataset.BitsStored == 1 or dataset.get("SegmentationType") == "LABELMAP":
        raise UnsupportedFeatureError("lossy compression would corrupt a 1-bit image or a label map")


def record_source_loss(converted: Dataset, source: Dataset, source_syntax: UID) -> None:
    """Record a loss for which the transfer syntax or the codestreams of `source` are the only evidence."""
    flag = source.get("LossyImageCompression")
    if source_syntax not in METHOD_BY_SYNTAX or flag == LOSSY:
        return
    frames = read_encapsulated_frames(source)
    if source_syntax == uid.JPEGLSNearLossless:
        is_lossy = flag != "00"
    elif source_syntax in (uid.JPEG2000, uid.HTJ2K):
        is_lossy = not all(info(frame)["reversible"] for frame in frames)
    else:
        is_lossy = True
    if is_lossy and converted.get("LossyImageCompressionMethod"):
        converted.LossyImageCompression = LOSSY
    elif is_lossy:
        _append_lossy_step(converted, METHOD_BY_SYNTAX[source_syntax], _compute_ratio(source, frames))


def record_new_loss(dataset: Dataset, codestreams: Sequence[bytes]) -> None:
    """Make `dataset` a new instance that is derived from its predecessor by the lossy `codestreams`."""
    has_lossy_predecessor = dataset.get("LossyImageCompression") == LOSSY
    _reference_predecessor(dataset, LOSSY_PREDECESSOR if has_lossy_predecessor else UNCOMPRESSED_PREDECESSOR)
    ratio = _compute_ratio(dataset, codestreams)
    _append_lossy_step(dataset, METHOD_BY_SYNTAX[uid.HTJ2K], ratio)
    _describe_derivation(dataset, ratio)
    _set_derived_type(dataset)
    dataset.pop("SmallestImagePixelValue", None)
    dataset.pop("LargestImagePixelValue", None)
    dataset.SOPInstanceUID = uid.generate_uid(prefix=None)
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID


def _compute_ratio(dataset: Dataset, frames: Sequence[bytes]) -> str:
    frame_bits = dataset.Rows * dataset.Columns * dataset.SamplesPerPixel * dataset.BitsAllocated
    return f"{len(frames) * frame_bits / 8 / sum(map(len, frames)):.2f}"


def _list_values(dataset: Dataset, keyword: str) -> list[Any]:
    value = dataset.get(keyword)
    if value is None or value == "":
        return []
    return list(value) if isinstance(value, MultiValue | list) else [value]


def _append_lossy_step(dataset: Dataset, method: str, ratio: str) -> None:
    """Append to the methods and the ratios. Their values correspond, so a missing earlier one becomes empty."""
    methods = _list_values(dataset, "LossyImageCompressionMethod")
    ratios = _list_values(dataset, "LossyImageCompressionRatio")
    step_count = max(len(methods), len(ratios))
    dataset.LossyImageCompression = LOSSY
    dataset.LossyImageCompressionMethod = [*methods, *[""] * (step_count - len(methods)), method]
    dataset.LossyImageCompressionRatio = [*ratios, *[""] * (step_count - len(ratios)), ratio]


def _make_code(value: str, meaning: str) -> Dataset:
    code = Dataset()
    code.CodeValue = value
    code.CodingSchemeDesignator = "DCM"
    code.CodeMeaning = meaning
    return code


def _reference_predecessor(dataset: Dataset, purpose: tuple[str, str]) -> None:
    if "SOPClassUID" in dataset and "SOPInstanceUID" in dataset:
        reference = Dataset()
        reference.ReferencedSOPClassUID = dataset.SOPClassUID
        reference.ReferencedSOPInstanceUID = dataset.SOPInstanceUID
        reference.PurposeOfReferenceCodeSequence = [_make_code(*purpose)]
        dataset.SourceImageSequence = [*dataset.get("SourceImageSequence", []), reference]


def _describe_derivation(dataset: Dataset, ratio: str) -> None:
    dataset.DerivationCodeSequence = [*dataset.get("DerivationCodeSequence", []), _make_code(*LOSSY_COMPRESSION)]
    description = "; ".join([*_list_values(dataset, "DerivationDescription"), f"HTJ2K lossy compression {ratio}:1"])
    if len(description) <= MAX_DESCRIPTION_LENGTH:
        dataset.DerivationDescription = description


def _set_derived_type(dataset: Dataset) -> None:
    """Set value 1 of Image Type, and of each Frame Type, which it summarises (PS3.3 C.8.16.1)."""
    dataset.ImageType = ["DERIVED", *(_list_values(dataset, "ImageType")[1:] or ["SECONDARY"])]
    for keyword in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in dataset.get(keyword, []):
            for element in group.iterall():
                if element.keyword == "FrameType" and element.VM > 1:
                    element.value = ["DERIVED", *element.value[1:]]
