"""The types of the public functions' arguments and results."""

import os
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypedDict

import numpy as np
from numpy.typing import NDArray


class FileObject(Protocol):
    """A seekable binary file object."""

    def read(self, size: int, /) -> bytes: ...
    def seek(self, offset: int, whence: int = ..., /) -> object: ...
    def tell(self) -> int: ...


Source = bytes | bytearray | memoryview | NDArray[np.uint8] | str | os.PathLike[str] | FileObject
"""The contents of a JPEG 2000 file, its path, or a file object."""
Backend = Literal["auto", "cpu", "cuda"]
Colour = Literal["grey", "srgb", "sycc", "esycc", "cmyk", "lab", "unknown", "RGGB", "GRBG", "GBRG", "BGGR"]
Preset = Literal["camera", "dicom", "iiif", "imf"]
ProgressionOrder = Literal["LRCP", "RLCP", "RPCL", "PCRL", "CPRL"]
Size = tuple[int, int]
"""Width and height. NumPy shapes have the opposite order."""
Region = tuple[int, int, int, int]
"""X, Y, width and height."""


class LabEncoding(TypedDict):
    """The mapping of samples to L*, a* and b*: `value = (sample - offset) * range / (2**depth - 1)`."""

    ranges: tuple[int, int, int]
    offsets: tuple[int, int, int]
    illuminant: int
    """The illuminant code that the file stores, such as 0x00443530 for D50."""


class Options(TypedDict, total=False):
    """A dictionary to pass to `encode` or `encode_all` as `**options`. `encode` documents the keys."""

    quality: int | None
    step: float | None
    max_bytes: int | None
    bpp: float | None
    preset: Preset | None
    levels: int | None
    block: Size | None
    tile: Size | None
    precincts: Sequence[Size] | None
    order: ProgressionOrder | None
    plt: bool | None
    tlm: bool | None
    colour_transform: bool | None
    codestream: bool | None
    depth: int | None
    colour: Colour | None
    alpha: bool | None
    premultiplied_alpha: bool
    icc_profile: bytes | None
    exif: bytes | None
    xmp: bytes | None
    geotiff: bytes | None
    lab_encoding: LabEncoding | None
    pixels_per_metre: tuple[float, float] | None
    threads: int | None
    backend: Backend


class DecodeOptions(TypedDict, total=False):
    """A dictionary to pass to any decoding function as `**options`. `decode` documents the keys."""

    reduce: int
    region: Region | None
    partial: bool
    max_memory: int | None
    threads: int | None
    backend: Backend


class Info(TypedDict):
    """The contents of a file's headers. Keys that are also arguments of `encode` have the same meaning."""

    width: int
    height: int
    components: int
    dtype: np.dtype[Any]
    """The smallest dtype that holds the samples."""
    depth: int
    """The maximum bit depth of the components."""
    colour: Colour
    """The colour space of the stored samples, which `decode` may convert to RGB."""
    alpha: bool
    premultiplied_alpha: bool
    codestream: bool
    block_coder: Literal["ht", "part1", "mixed"]
    reversible: bool
    colour_transform: bool
    roi: bool
    """Whether the main header has a region of interest (RGN), which few HTJ2K decoders support."""
    levels: int
    tile: Size
    icc_profile: bytes | None
    exif: bytes | None
    xmp: bytes | None
    geotiff: bytes | None
    lab_encoding: LabEncoding | None
    pixels_per_metre: tuple[float, float] | None
