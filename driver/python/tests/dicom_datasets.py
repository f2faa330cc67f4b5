"""Data sets for the DICOM tests."""

import io
from pathlib import Path
from typing import Any

import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import pixel_array

# `pydicom.data.get_testdata_file` may download files.
TEST_FILES = Path(pydicom.__file__).parent / "data/test_files"


def create_dataset(frames: NDArray[Any], interpretation: str, bits_stored: int, **attributes: Any) -> Dataset:
    dataset = Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(frames, interpretation, bits_stored)
    dataset.update(attributes)
    return dataset


def set_compressed_frames(dataset: Dataset, frames: list[bytes], transfer_syntax: str) -> Dataset:
    dataset["PixelData"] = pydicom.DataElement("PixelData", "OB", encapsulate(frames), is_undefined_length=True)
    dataset.file_meta.TransferSyntaxUID = transfer_syntax
    return dataset


def write_dataset(dataset: Dataset) -> bytes:
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def write_and_read(dataset: Dataset) -> Dataset:
    return pydicom.dcmread(io.BytesIO(write_dataset(dataset)))


def decode_with_openjpeg(dataset: Dataset, **options: Any) -> NDArray[Any]:
    """`decoding_plugin` has no effect on native pixel data."""
    return pixel_array(dataset, decoding_plugin="pylibjpeg", **options)
