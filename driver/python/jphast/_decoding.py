"""The public functions that read JPEG 2000 files."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast

from numpy.typing import NDArray

from . import _arrays, _batches, _native, _outputs, _sources
from ._device import DeviceArray
from ._native import DecodeRequest, Error, InvalidArgumentError
from ._types import Backend, Info, Region, Source

# The result has the type of `out`, or the default without `out`. `typing.TypeVar` has `default` only from Python 3.13.
if TYPE_CHECKING:
    import typing_extensions

    Output = typing_extensions.TypeVar("Output", default=NDArray[Any])
    BatchOutput = typing_extensions.TypeVar("BatchOutput", default=list[NDArray[Any]])
else:
    Output = TypeVar("Output")
    BatchOutput = TypeVar("BatchOutput")


class PartialWarning(UserWarning):
    """An image that was decoded from a truncated file lacks some detail or some tiles."""


class DecoderSettings(NamedTuple):
    """The arguments of `decode` that the native module reads."""

    reduce: int = 0
    region: Region | None = None
    partial: bool = False
    max_memory: int | None = None
    threads: int | None = None
    backend: Backend = "auto"
    conversion: Literal["none", "rgb", "all"] = "rgb"
    """Beyond RGB, "all" gives straight alpha, and one size and depth for all components."""

    @property
    def is_full_decode(self) -> bool:
        return not self.reduce and self.region is None


def info(source: Source) -> Info:
    """Read the headers of a file without decoding any samples.

    Args:
        source: The contents of a JPEG 2000 file, its path, or a seekable binary file object.

    Returns:
        The image format, the coding parameters and the metadata.

    Raises:
        InvalidDataError: The headers are corrupt or truncated.
        UnsupportedFeatureError: The headers use a feature that jphast does not support.
        OSError: The path cannot be read.
    """
    fields = _native.read_info(_sources.wrap_source(source))
    fields["dtype"] = _arrays.DTYPE_BY_SAMPLE_TYPE[fields["dtype"]]
    return cast(Info, fields)


def resolution_ends(source: Source) -> list[int]:
    """Find how much of a file each resolution needs.

    Args:
        source: The contents of a JPEG 2000 file, its path, or a seekable binary file object.

    Returns:
        For each value of `reduce` from 0, the length of the prefix of the file that has all data for that size. With
        `partial=True`, the prefix decodes to the same image as the complete file.

    Raises:
        InvalidDataError: The file is corrupt or truncated.
        UnsupportedFeatureError: The file uses a feature that jphast does not support.
        OSError: The path cannot be read.
    """
    return _native.find_resolution_ends(_sources.wrap_source(source))


def transcode(source: Source, *, codestream: bool | None = None, threads: int | None = None) -> bytes:
    """Convert JPEG 2000 Part 1 to HTJ2K that decodes to the same samples.

    Args:
        source: The contents of a JPEG 2000 file, its path, or a seekable binary file object.
        codestream: Whether to write a raw codestream instead of a JPH file. By default, only if `source` is one.
        threads: The number of CPU threads. By default, one for each core.

    Returns:
        The contents of the HTJ2K file. It has the boxes of `source`, and one quality layer.

    Raises:
        InvalidDataError: The file is corrupt or truncated.
        UnsupportedFeatureError: The file uses a feature that jphast cannot transcode.
        OSError: The path cannot be read.
    """
    if _sources.is_file_object(source):
        source = _sources.RangeReader(source).read_all()
    elif isinstance(source, str | os.PathLike):
        source = Path(source).read_bytes()
    return _native.transcode(source, codestream, threads)


def decode(
    source: Source,
    *,
    channel_axis: int = -1,
    out: Output | None = None,
    reduce: int = 0,
    region: Region | None = None,
    partial: bool = False,
    max_memory: int | None = None,
    threads: int | None = None,
    backend: Backend = "auto",
) -> Output:
    """Decode one image.

    sYCC, e-sYCC, CIELab and subsampled chroma are converted to RGB. `decode_planes` returns the stored values.

    Args:
        source: The contents of a JPEG 2000 file, its path, or a seekable binary file object. Only the required parts
            of a path or a file object are read.
        channel_axis: The channel axis of the result.
        out: A NumPy array or an array on a CUDA device to decode into. It may have any dtype that holds the samples
            (for floats, only the same dtype), and interleaved or planar rows with positive strides. It must not
            overlap `source`.
        reduce: The number of resolution levels to discard. Each halves the width and the height.
        region: X, Y, width and height of the area to decode, in the reduced image.
        partial: Whether to decode the available data of a truncated file. If the image is then incomplete, a
            `PartialWarning` is issued.
        max_memory: The maximum bytes for the image, or for any one kind of working memory. The default is 4 GiB.
        threads: The number of CPU threads. By default, one for each core.
        backend: Where to decode. "auto" selects the GPU for an output on a device, and for a batch if the GPU is
            expected to be faster.

    Returns:
        `out`, or a new array of the smallest dtype that holds the samples. Values are never scaled. An image with one
        component is 2-D.

    Raises:
        InvalidArgumentError: `out`, `reduce` or `region` does not suit the image.
        InvalidDataError: The file is corrupt, or truncated (the subclass `TruncatedDataError`).
        UnsupportedFeatureError: The file uses a feature that jphast does not support.
        LimitExceededError: Decoding requires more than `max_memory`.
        GpuError: `backend` or the location of `out` requires a GPU, which cannot be used.
        OSError: The path cannot be read.
    """
    settings = DecoderSettings(reduce, region, partial, max_memory, threads, backend)
    request = open_request(source, settings)
    if out is None:
        out, view = _outputs.allocate_image(request, channel_axis, device=None)
    else:
        view = _outputs.view_image(out, request, channel_axis)
    _warn_if_partial(_native.decode_into(request, view))
    return cast(Output, out)


def open_request(source: Source, settings: DecoderSettings) -> DecodeRequest:
    """Read the headers of `source`."""
    return DecodeRequest(_sources.wrap_source(source, settings.is_full_decode), settings)


def decode_request(request: DecodeRequest, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Decode a file whose headers an adapter has already read, with the channels last and without a warning."""
    if out is None:
        image, view = _outputs.allocate_image(request, channel_axis=-1, device=None)
    else:
        image, view = out, _outputs.view_image(out, request, channel_axis=-1)
    _native.decode_into(request, view)
    return cast(NDArray[Any], image)


def decode_all(
    sources: Iterable[Source],
    *,
    channel_axis: int = -1,
    out: BatchOutput | None = None,
    regions: Iterable[Region] | None = None,
    reduce: int = 0,
    region: Region | None = None,
    partial: bool = False,
    max_memory: int | None = None,
    threads: int | None = None,
    backend: Backend = "auto",
) -> BatchOutput:
    """Decode several images in parallel.

    The keyword arguments are those of `decode`, and apply to every image.

    Args:
        sources: The contents, the path or the file object of each file. A file may occur several times.
        channel_axis: The channel axis of each image, not counting the first axis of `out`.
        out: An array with one image for each file. File `i` is decoded into `out[i]`.
        regions: One region for each file, instead of one `region` for all.

    Returns:
        `out`, or a list with a new array for each file.

    Raises:
        InvalidArgumentError: `sources` is a single file, or the length of `out` or `regions` is not the number of
            files.
        Error: The subclasses that `decode` raises. The message gives the index of the file.
        OSError: A path cannot be read.
    """
    settings = DecoderSettings(reduce, region, partial, max_memory, threads, backend)
    batches = _open_batches(sources, regions, settings)
    if out is None:
        images, is_partial = _decode_to_list(batches, channel_axis, device=None)
        _warn_if_partial(is_partial)
        return cast(BatchOutput, images)
    _warn_if_partial(_decode_to_stack(batches, out, channel_axis))
    return out


def decode_planes(
    source: Source,
    *,
    reduce: int = 0,
    region: Region | None = None,
    partial: bool = False,
    max_memory: int | None = None,
    threads: int | None = None,
    backend: Backend = "auto",
) -> list[NDArray[Any]]:
    """Decode the stored values of each component, without colour conversion or upsampling.

    The arguments are those of `decode`.

    Returns:
        A 2-D array for each component. Subsampled components are smaller than the image.

    Raises:
        Error: The subclasses that `decode` raises.
        OSError: The path cannot be read.
    """
    settings = DecoderSettings(reduce, region, partial, max_memory, threads, backend, conversion="none")
    request = open_request(source, settings)
    planes, view = _outputs.allocate_planes(request)
    _warn_if_partial(_native.decode_into(request, view))
    return planes


def decode_to_device(
    source: Source,
    device: int = 0,
    *,
    channel_axis: int = -1,
    reduce: int = 0,
    region: Region | None = None,
    partial: bool = False,
    max_memory: int | None = None,
    threads: int | None = None,
    backend: Backend = "auto",
) -> DeviceArray:
    """Decode one image to a new array on a CUDA device.

    A file that the GPU does not support is decoded on the CPU and uploaded. The other arguments are those of `decode`.

    Args:
        device: The index of the CUDA device.

    Returns:
        An array that supports DLPack and the CUDA array interface.

    Raises:
        GpuError: `device` cannot be used.
        Error: The other subclasses that `decode` raises.
        OSError: The path cannot be read.
    """
    settings = DecoderSettings(reduce, region, partial, max_memory, threads, backend)
    request = open_request(source, settings)
    image, view = _outputs.allocate_image(request, channel_axis, device)
    _warn_if_partial(_native.decode_into(request, view))
    return cast(DeviceArray, image)


def decode_all_to_device(
    sources: Iterable[Source],
    device: int = 0,
    *,
    channel_axis: int = -1,
    regions: Iterable[Region] | None = None,
    reduce: int = 0,
    region: Region | None = None,
    partial: bool = False,
    max_memory: int | None = None,
    threads: int | None = None,
    backend: Backend = "auto",
) -> list[DeviceArray]:
    """Decode several images in parallel, each to a new array on a CUDA device.

    `decode_all` with `out` avoids the allocation for each image. The other arguments are those of `decode_all`.

    Args:
        device: The index of the CUDA device.

    Returns:
        An array for each file, as `decode_to_device` returns it.

    Raises:
        GpuError: `device` cannot be used.
        Error: The other subclasses that `decode_all` raises.
        OSError: A path cannot be read.
    """
    settings = DecoderSettings(reduce, region, partial, max_memory, threads, backend)
    images, is_partial = _decode_to_list(_open_batches(sources, regions, settings), channel_axis, device)
    _warn_if_partial(is_partial)
    return images


def _warn_if_partial(is_partial: bool) -> None:
    """Issue a `PartialWarning` that is attributed to the caller of the public function."""
    if is_partial:
        warnings.warn("the image is partial, because the file is truncated", PartialWarning, stacklevel=3)


def _open_batches(
    sources: Iterable[Source], regions: Iterable[Region] | None, settings: DecoderSettings
) -> Iterator[list[DecodeRequest]]:
    """Read the headers of `sources` in batches. Each batch must be decoded before the next is requested."""
    if regions is not None and settings.region is not None:
        raise InvalidArgumentError("at most one of `region` and `regions` may be given")
    region_list = None if regions is None else list(regions)
    is_full_decode = settings.is_full_decode and regions is None
    file_count = 0
    for batch in _batches.split_sources(sources, is_full_decode):
        first_index = file_count
        file_count += len(batch)
        if region_list is not None and len(region_list) < file_count:
            raise InvalidArgumentError(f"`regions` has {len(region_list)} items, expected at least {file_count}")
        batch_regions = None if region_list is None else region_list[first_index:file_count]
        yield _native.open_all(_sources.wrap_sources(batch), batch_regions, settings, first_index)
    if region_list is not None and len(region_list) != file_count:
        raise InvalidArgumentError(f"`regions` has {len(region_list)} items, expected {file_count}: one for each file")


def _decode_to_list(
    batches: Iterable[list[DecodeRequest]], channel_axis: int, device: int | None
) -> tuple[list[Any], bool]:
    """Return a new array for each request, and whether any image is partial."""
    images: list[Any] = []
    is_partial = False
    for requests in batches:
        first_index = len(images)
        views = []
        for index, request in enumerate(requests, first_index):
            try:
                image, view = _outputs.allocate_image(request, channel_axis, device)
            except Error as error:
                raise type(error)(f"file {index}: {error}") from None
            images.append(image)
            views.append(view)
        is_partial |= _native.decode_list(requests, views, first_index)
    return images, is_partial


def _decode_to_stack(batches: Iterable[list[DecodeRequest]], out: Any, channel_axis: int) -> bool:
    """Decode request `i` into `out[i]`. Return whether any image is partial."""
    stack = _outputs.view_stack(out, channel_axis)
    file_count = 0
    is_partial = False
    for requests in batches:
        first_index = file_count
        file_count += len(requests)
        if stack.first_image is None or file_count > stack.image_count:
            raise InvalidArgumentError(f"`out` has {stack.image_count} images, expected at least {file_count}")
        is_partial |= _native.decode_stack(requests, stack.first_image, stack.image_stride, first_index)
    if file_count != stack.image_count:
        raise InvalidArgumentError(f"`out` has {stack.image_count} images, expected {file_count}: one for each file")
    return is_partial
