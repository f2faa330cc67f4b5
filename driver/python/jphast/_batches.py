"""Validation and buffering of the iterables that `encode_all` and `decode_all` take.

The codec reads the items of a batch after the iterable has advanced. A generator or a video reader may have overwritten
its buffer by then, so the items of such a lazy iterable are copied.
"""

import io
import os
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _sources
from ._arrays import ArrayView
from ._interfaces import ArrayMemory, describe_device_array
from ._native import InvalidArgumentError
from ._types import Source

# The limits on one batch of copies of a lazy iterable's images. One batch is filled while another is encoded.
# glibc reuses the memory of an allocation below 32 MiB, and maps a larger one anew for each call.
MAX_BUFFERED_IMAGE_BYTES = 31 << 20
MAX_BUFFERED_IMAGES = 1024
# The size of the largest sample.
COPY_ALIGNMENT = 4
# The limit on the copies of a lazy iterable's files that wait for the decoder.
MAX_BUFFERED_FILE_BYTES = 1 << 30
# The GPU pipeline drains at the end of each batch.
MAX_FILES_PER_BATCH = 8192
# A path up to this size is read completely even if only a region or a reduced resolution is decoded.
MAX_EAGER_READ_BYTES = 4 << 20


class ImageBatch(NamedTuple):
    views: list[ArrayView]
    may_overlap: bool = False
    """Whether the next batch may be requested before this one is encoded. It is false for the last batch."""


def is_lazy(items: object) -> bool:
    """Return whether `items` may produce an item in the memory of an earlier one."""
    is_array = hasattr(items, "__dlpack__") or hasattr(items, "__cuda_array_interface__")
    return not (is_array or type(items) in (list, tuple))


def check_is_image_iterable(arrays: object, channel_axis: int | None) -> None:
    """Reject a single image as the argument `arrays`, since iterating over it yields its rows."""
    is_iterable = any(hasattr(arrays, name) for name in ("__iter__", "__getitem__", "__dlpack__"))
    if isinstance(arrays, str | bytes | bytearray) or not is_iterable:
        raise InvalidArgumentError(
            f"`arrays` must be an iterable of images, got {type(arrays).__name__}; use `encode` for one image"
        )
    shape = tuple(getattr(arrays, "shape", ()))
    if len(shape) == 3 and channel_axis is not None:
        is_single_image = shape[channel_axis % 3] <= _arrays.MAX_IMPLICIT_CHANNELS
    else:
        is_single_image = len(shape) == 2 or _arrays.has_implicit_channels(shape)
    if is_single_image:
        raise InvalidArgumentError(
            f"`arrays` must be an iterable of images, got one image of shape {shape}; "
            "use `encode`, or pass `list(arrays)` if it is a stack"
        )


def split_images(arrays: Iterable[Any], channel_axis: int | None) -> Iterator[ImageBatch]:
    """Yield views of `arrays` in batches."""
    if device_stack := describe_device_array(arrays):
        batch = _view_device_stack(device_stack, channel_axis)
    elif is_lazy(arrays):
        yield from _buffer_images(arrays, channel_axis)
        return
    else:
        batch = [_arrays.view_input(array, channel_axis) for array in arrays]
    if batch:
        yield ImageBatch(batch)


def _view_device_stack(stack: ArrayMemory, channel_axis: int | None) -> list[ArrayView]:
    """Return a view of each image of `stack`. Iterating over the array instead would export each image separately."""
    image_count = stack.shape[0]
    if image_count == 0:
        return []
    first_image = _arrays.require_view(stack.select_item(0), channel_axis, "an array on a device")
    return [first_image._replace(address=stack.address + index * stack.strides[0]) for index in range(image_count)]


def _buffer_images(arrays: Iterable[Any], channel_axis: int | None) -> Iterator[ImageBatch]:
    """Yield batches of copies of a lazy iterable's images. A large image or one on a device ends its batch."""
    # Allocating each copy would spend a third of the time in page faults. One buffer is filled while the other is read.
    buffers = cycle(np.empty(MAX_BUFFERED_IMAGE_BYTES, np.uint8) for _ in range(2))
    buffer = next(buffers)
    batch: list[ArrayView] = []
    buffered_bytes = 0
    for array in arrays:
        view = _arrays.view_input(array, channel_axis)
        image_bytes = -(-view.count_bytes() // COPY_ALIGNMENT) * COPY_ALIGNMENT
        if image_bytes > MAX_BUFFERED_IMAGE_BYTES or view.device is not None:
            # This image needs no copy, because it is encoded before the iterable advances.
            yield ImageBatch([*batch, view])
            batch = []
            buffered_bytes = 0
            continue
        if buffered_bytes + image_bytes > MAX_BUFFERED_IMAGE_BYTES or len(batch) == MAX_BUFFERED_IMAGES:
            yield ImageBatch(batch, may_overlap=True)
            buffer = next(buffers)
            batch = []
            buffered_bytes = 0
        batch.append(_arrays.copy_view(view, buffer[buffered_bytes:]))
        buffered_bytes += image_bytes
    if batch:
        yield ImageBatch(batch)


def split_sources(sources: Iterable[Source], is_full_decode: bool) -> Iterator[list[Source]]:
    """Yield `sources` in batches. Each batch must be decoded before the next is requested.

    `is_full_decode` is false if only a region or a reduced resolution is decoded.
    """
    _check_is_source_iterable(sources)
    remaining = iter(sources)
    while True:
        candidates = islice(remaining, MAX_FILES_PER_BATCH)
        batch = _buffer_sources(candidates, is_full_decode) if is_lazy(sources) else list(candidates)
        if not batch:
            return
        yield batch


def _check_is_source_iterable(sources: object) -> None:
    is_byte_array = isinstance(sources, np.ndarray) and sources.dtype == np.uint8 and sources.ndim == 1
    is_path_or_buffer = isinstance(sources, str | os.PathLike | bytes | bytearray | memoryview)
    is_file_object = hasattr(sources, "read")
    if is_byte_array or is_path_or_buffer or is_file_object:
        raise InvalidArgumentError(
            f"`sources` must be an iterable of files, got {type(sources).__name__}; use `decode` for one file"
        )


def _buffer_sources(sources: Iterator[Source], is_full_decode: bool) -> list[Source]:
    """Return copies of the next items of a lazy iterable. An item that is not copied ends the batch."""
    batch: list[Source] = []
    buffered_bytes = 0
    for source in sources:
        copy = _copy_source(source, is_full_decode)
        if copy is None:
            return [*batch, source]
        batch.append(copy)
        buffered_bytes += len(copy)
        if buffered_bytes >= MAX_BUFFERED_FILE_BYTES:
            break
    return batch


def _copy_source(source: Source, is_full_decode: bool) -> bytes | None:
    """Return the contents of `source`. A path is read too, because a lazy iterable may rewrite one temporary file.

    Return `None` for a path that is not a regular file, or if only a small part of a file may be required.
    """
    if _sources.is_file_object(source):
        return _sources.RangeReader(source).read_all() if is_full_decode or type(source) is io.BytesIO else None
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        should_read = path.is_file() and (is_full_decode or path.stat().st_size <= MAX_EAGER_READ_BYTES)
        return path.read_bytes() if should_read else None
    return source if isinstance(source, bytes) else memoryview(source).tobytes()  # type: ignore[arg-type]
