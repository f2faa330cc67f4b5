"""Conversion of data elements to Explicit VR Little Endian, which every HTJ2K transfer syntax uses (PS3.5 A.4).

pydicom would parse each value and format it again, which alters malformed values and does not swap the bytes of OW.
So an element that it has not parsed keeps its bytes here, apart from their order.
"""

import copy
from collections.abc import Iterator

import numpy as np
from pydicom import DataElement, Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import BaseTag

from .._native import InvalidDataError

Element = DataElement | RawDataElement

UNDEFINED_LENGTH = 0xFFFF_FFFF
ENCODED_PIXEL_DATA_TAG = b"\xe0\x7f\x10\x00"
# The size of the units that a byte order applies to (PS3.5 7.3). UN is always little-endian (PS3.5 6.2.2).
WORD_BYTES_BY_VR = {
    **dict.fromkeys(["AT", "OW", "SS", "US"], 2),
    **dict.fromkeys(["FL", "OF", "OL", "SL", "UL"], 4),
    **dict.fromkeys(["FD", "OD", "OV", "SV", "UV"], 8),
}


def convert_elements(dataset: Dataset, is_big_endian: bool) -> Dataset:
    """Return a copy of `dataset` in Explicit VR Little Endian. Changing the copy does not affect `dataset`."""
    elements = {tag: _convert_element(dataset, tag, is_big_endian) for tag in list(dataset.keys())}
    converted = Dataset(elements, parent_encoding=dataset._parent_encoding)
    converted.set_original_encoding(False, True, dataset.original_character_set)
    converted.is_undefined_length_sequence_item = dataset.is_undefined_length_sequence_item
    return converted


def replace_elements(dataset: Dataset, replacement: Dataset) -> None:
    """Give `dataset` the elements of `replacement`, which is a result of `convert_elements`."""
    dataset.clear()
    # The public setters would parse private elements.
    dataset._dict.update(replacement._dict)
    dataset.set_original_encoding(False, True)
    # This setter discards the cached `pixel_array`.
    dataset["PixelData"] = replacement["PixelData"]


def find_nested_images(converted: Dataset) -> Iterator[Dataset]:
    """Yield the sequence items that have Pixel Data, at any depth of a result of `convert_elements`."""
    for element in list(converted.values()):
        if isinstance(element, DataElement) and element.VR == "SQ":
            for item in element.value:
                yield from find_nested_images(item)
                if "PixelData" in item:
                    yield item


def _convert_element(dataset: Dataset, tag: BaseTag, is_big_endian: bool) -> Element:
    element: Element = dataset.get_item(tag)
    if isinstance(element, RawDataElement):
        _check_length(element)
        vr = element.VR or _find_implicit_vr(tag)
        value = element.value or b""
        if not _requires_parsing(element, vr):
            value = value if element.is_little_endian else _swap_bytes(value, vr, tag)
            return element._replace(VR=vr, value=value, is_implicit_VR=False, is_little_endian=True)
        element = dataset[tag]
    converted = copy.copy(element)
    if element.VR == "SQ":
        converted.value = [convert_elements(item, is_big_endian) for item in element.value]
    elif isinstance(element.value, bytes) and is_big_endian:
        converted.value = _swap_bytes(element.value, element.VR, tag)
    return converted


def _check_length(element: RawDataElement) -> None:
    """Reject an element that the end of the file has truncated, which pydicom reads without an error."""
    actual_length = len(element.value or b"")
    if element.length not in (actual_length, UNDEFINED_LENGTH):
        raise InvalidDataError(f"element {element.tag} has {actual_length} bytes, expected {element.length}")


def _find_implicit_vr(tag: BaseTag) -> str:
    """Return the VR of an element in Implicit VR. A private element is UN, since a dictionary might be wrong."""
    if tag.is_private_creator:
        return "LO"
    try:
        return dictionary_VR(tag)
    except KeyError:
        return "UN"


def _requires_parsing(element: RawDataElement, vr: str) -> bool:
    """Return whether `vr` is ambiguous, such as "US or SS", or is a sequence whose items may have to change."""
    if vr != "SQ":
        return len(vr) != 2
    is_explicit_little_endian = element.VR is not None and element.is_little_endian
    return not is_explicit_little_endian or ENCODED_PIXEL_DATA_TAG in (element.value or b"")


def _swap_bytes(value: bytes, vr: str, tag: BaseTag) -> bytes:
    word_bytes = WORD_BYTES_BY_VR.get(vr, 1)
    if len(value) % word_bytes:
        raise InvalidDataError(f"element {tag} has {len(value)} bytes, expected a multiple of {word_bytes} for {vr}")
    return value if word_bytes == 1 else np.frombuffer(value, f"u{word_bytes}").byteswap().tobytes()
