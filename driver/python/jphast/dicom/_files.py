"""Conversion of one file, whose output appears only when it is complete and verified."""

import filecmp
import os
import secrets
import shutil
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pydicom
from pydicom import Dataset, uid
from pydicom.misc import is_dicom

from .._native import Error, InvalidDataError, UnsupportedFeatureError
from ._compression import compress, is_converted
from ._directories import restrict_group

PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
MAX_OPENJPEG_DEPTH = 31


class FileOptions(NamedTuple):
    transfer_syntax: str | None
    lossy_options: dict[str, Any]
    threads: int
    overwrites: bool


def convert_file(input_path: Path, output_path: Path, options: FileOptions) -> str | None:
    """Convert the file and return `None`, or copy a file that has nothing to convert and return the reason."""
    if not stat.S_ISREG(input_path.stat().st_mode):
        raise UnsupportedFeatureError("not a regular file, or a link to one")
    if not options.overwrites and os.path.lexists(output_path):
        raise FileExistsError(f"{output_path} exists; --force replaces it")
    dataset = _read_dataset(input_path) if is_dicom(input_path) else None
    if dataset is None or (copy_reason := _find_copy_reason(dataset, options)):
        _copy_file(input_path, output_path, options.overwrites)
        return "no DICOM file header" if dataset is None else copy_reason
    compress(dataset, options.transfer_syntax, threads=options.threads, **options.lossy_options)
    if dataset.BitsStored > MAX_OPENJPEG_DEPTH:
        warnings.warn(f"viewers that use OpenJPEG cannot decode BitsStored {dataset.BitsStored}", stacklevel=1)
    # These identify the last writer of the file (PS3.10 7.1).
    dataset.file_meta.ImplementationClassUID = uid.PYDICOM_IMPLEMENTATION_UID
    dataset.file_meta.pop("ImplementationVersionName", None)
    with _create_atomically(output_path, input_path, options.overwrites) as temporary_path:
        dataset.save_as(temporary_path)
        written = _read_dataset(temporary_path)
        _verify_elements(written, dataset)
    return None


def _read_dataset(path: Path) -> Dataset:
    """Read all of a file. At some kinds of corruption, pydicom stops without an error."""
    with path.open("rb") as file:
        dataset = pydicom.dcmread(file)
        if unread_bytes := os.fstat(file.fileno()).st_size - file.tell():
            raise InvalidDataError(f"the data set ends {unread_bytes} bytes before the end of the file")
    if not dataset:
        raise InvalidDataError("the data set is empty, or ends within an element of undefined length")
    return dataset


def _find_copy_reason(dataset: Dataset, options: FileOptions) -> str | None:
    if "DirectoryRecordSequence" in dataset:
        raise UnsupportedFeatureError("a DICOMDIR records the transfer syntax of each file; create a new one")
    if not any(keyword in dataset for keyword in PIXEL_KEYWORDS):
        return "no pixel data"
    if not options.lossy_options and is_converted(dataset.file_meta.get("TransferSyntaxUID"), options.transfer_syntax):
        return "already HTJ2K"
    return None


def _copy_file(input_path: Path, output_path: Path, overwrites: bool) -> None:
    with _create_atomically(output_path, input_path, overwrites) as temporary_path:
        shutil.copyfile(input_path, temporary_path)
        if not filecmp.cmp(input_path, temporary_path, shallow=False):
            raise Error("verification failed: the copy differs from the input")


def _verify_elements(written: Dataset, expected: Dataset) -> None:
    """Check that `written` has the elements of `expected`. pydicom omits the retired group lengths."""
    for tag in sorted(written.keys() | expected.keys()):
        if tag.element != 0 and not (tag in written and tag in expected and _has_equal_value(written, expected, tag)):
            raise Error(f"verification failed: element {tag} of the written file differs")


def _has_equal_value(written: Dataset, expected: Dataset, tag: int) -> bool:
    if written.get_item(tag).is_raw and written.get_item(tag).value == expected.get_item(tag).value:
        return True
    if written[tag].VR == expected[tag].VR == "SQ":
        for written_item, expected_item in zip(written[tag].value, expected[tag].value, strict=True):
            _verify_elements(written_item, expected_item)
        return True
    return bool(written[tag].value == expected[tag].value)


@contextmanager
def _create_atomically(output_path: Path, input_path: Path, overwrites: bool) -> Iterator[Path]:
    """Yield a temporary file, which becomes `output_path` unless the block raises an exception."""
    temporary_path = output_path.with_name(f".jphast-{secrets.token_hex(8)}.tmp")
    # Patient data must not become readable by more users.
    mode = input_path.stat().st_mode & 0o666 | stat.S_IRUSR | stat.S_IWUSR
    temporary_path.touch(mode, exist_ok=False)
    try:
        restrict_group(temporary_path, input_path)
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        if overwrites:
            temporary_path.replace(output_path)
        else:
            _rename_without_replacing(temporary_path, output_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _rename_without_replacing(temporary_path: Path, output_path: Path) -> None:
    try:
        output_path.hardlink_to(temporary_path)
    except FileExistsError:
        raise
    except OSError:
        # FAT and some network file systems have no hard links. Creating the name first excludes other writers.
        output_path.touch(exist_ok=False)
        temporary_path.replace(output_path)
