"""Conversion of arrays to the views that the native module reads and writes.

An input is copied only if the codec cannot read its dtype or its layout in place.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from ._interfaces import ArrayMemory, describe_device_array, describe_host_array
from ._native import InvalidArgumentError

# The keys are the names of the Rust library's sample types.
DTYPE_BY_SAMPLE_TYPE: dict[str, np.dtype[Any]] = {
    "u8": np.dtype(np.uint8),
    "u16": np.dtype(np.uint16),
    "u32": np.dtype(np.uint32),
    "i8": np.dtype(np.int8),
    "i16": np.dtype(np.int16),
    "i32": np.dtype(np.int32),
    "f16": np.dtype(np.float16),
    "f32": np.dtype(np.float32),
}
SAMPLE_TYPE_BY_DTYPE = {dtype: name for name, dtype in DTYPE_BY_SAMPLE_TYPE.items()}
# An axis with more entries is a channel axis only if `channel_axis` names it.
MAX_IMPLICIT_CHANNELS = 4
# The values of XRsiz and YRsiz (T.800 A.5.1). Several fit a small plane, so the usual ones come first.
SUBSAMPLING_FACTORS = (1, 2, 4, *range(3, 256))
# The arrays of these modes would be mistaken for grey or RGB samples with straight alpha.
UNSUPPORTED_PILLOW_MODES = ("P", "PA", "CMYK", "YCbCr", "LAB", "HSV", "RGBa", "La")


class Plane(NamedTuple):
    """The position of one component, or of all interleaved components. Both fields count samples."""

    offset: int
    row_stride: int


class ArrayView(NamedTuple):
    """The location and the layout of an image's samples."""

    owner: object
    """The object that keeps the memory at `address` alive."""
    address: int
    sample_span: int
    """The number of samples from the first to the last of the image, including any padding."""
    sample_type: str
    width: int
    height: int
    component_count: int
    planes: list[Plane]
    """One plane if the components are interleaved, otherwise one for each component."""
    device: int | None = None
    stream: int | None = None
    subsampling: list[tuple[int, int]] | None = None
    """The horizontal and vertical factor of each component, or `None` if all are 1."""

    def count_bytes(self) -> int:
        """Return the size of a contiguous copy of the image."""
        return self.width * self.height * self.component_count * DTYPE_BY_SAMPLE_TYPE[self.sample_type].itemsize


def has_implicit_channels(shape: Sequence[int]) -> bool:
    """Return whether an array of `shape` is one image with its channels last, even without `channel_axis`."""
    return len(shape) == 3 and shape[2] <= MAX_IMPLICIT_CHANNELS < shape[0]


def find_axis_order(shape: Sequence[int], channel_axis: int | None) -> list[int]:
    """Return the indexes of the row axis, the column axis and, if `shape` is 3-D, the channel axis."""
    if len(shape) not in (2, 3) or 0 in shape:
        raise InvalidArgumentError(f"an image must have 2 or 3 non-empty axes, got shape {tuple(shape)}")
    if len(shape) == 2:
        return [0, 1]
    if channel_axis is None:
        if not has_implicit_channels(shape):
            raise InvalidArgumentError(
                f"an array of shape {tuple(shape)} could be a stack or one image; "
                "pass `channel_axis` for an image, or use `encode_all` for a stack"
            )
        channel_axis = -1
    if channel_axis not in range(-3, 3):
        raise InvalidArgumentError(f"`channel_axis` must be -3 to 2, got {channel_axis}")
    channel_axis %= 3
    return [axis for axis in range(3) if axis != channel_axis] + [channel_axis]


def find_view(memory: ArrayMemory, axis_order: list[int]) -> ArrayView | None:
    """Return the view of `memory`, or `None` if the codec cannot access it in place.

    The codec requires aligned samples in native byte order, in interleaved or planar rows with positive strides.
    """
    sample_type = SAMPLE_TYPE_BY_DTYPE.get(memory.dtype)
    sample_bytes = memory.dtype.itemsize
    if sample_type is None or any(offset % sample_bytes for offset in (memory.address, *memory.strides)):
        return None
    shape = [memory.shape[axis] for axis in axis_order]
    strides = [memory.strides[axis] // sample_bytes for axis in axis_order]
    if len(axis_order) == 2:
        shape.append(1)
        strides.append(1)
    planes = _find_planes(shape, strides)
    if planes is None:
        return None
    height, width, component_count = shape
    last_plane = planes[-1]
    row_length = width * component_count // len(planes)
    sample_span = last_plane.offset + (height - 1) * last_plane.row_stride + row_length
    return ArrayView(
        owner=memory.owner,
        address=memory.address,
        sample_span=sample_span,
        sample_type=sample_type,
        width=width,
        height=height,
        component_count=component_count,
        planes=planes,
        device=memory.device,
        stream=memory.stream,
    )


def _find_planes(shape: list[int], strides: list[int]) -> list[Plane] | None:
    """Return the planes of an interleaved or planar layout, or `None` for any other layout.

    `shape` and `strides` are in the order rows, columns, channels, and count samples. The stride of an axis of length 1
    is arbitrary.
    """
    height, width, channel_count = shape
    row_stride, column_stride, channel_stride = strides

    row_length = width * channel_count
    has_packed_pixels = channel_count == 1 or channel_stride == 1
    has_packed_rows = width == 1 or column_stride == channel_count
    has_disjoint_rows = height == 1 or row_stride >= row_length
    if has_packed_pixels and has_packed_rows and has_disjoint_rows:
        return [Plane(offset=0, row_stride=max(row_stride, row_length))]

    is_band_sequential = channel_stride >= row_stride * height
    is_interleaved_by_line = width <= channel_stride <= row_stride // channel_count
    if column_stride == 1 and row_stride >= width and (is_band_sequential or is_interleaved_by_line):
        return [Plane(channel_stride * channel, row_stride) for channel in range(channel_count)]
    return None


def require_view(memory: ArrayMemory, channel_axis: int | None, array_name: str) -> ArrayView:
    """Return the view of `memory`, which cannot be copied. `array_name` names it in the error message."""
    view = find_view(memory, find_axis_order(memory.shape, channel_axis))
    if view is None:
        raise InvalidArgumentError(
            f"{array_name} must have aligned samples of up to 32 bits in native byte order, in interleaved or planar "
            f"rows with positive strides, got dtype {memory.dtype} and strides {tuple(memory.strides)}"
        )
    return view


def view_input(array: Any, channel_axis: int | None) -> ArrayView:
    """Return a view for the encoder: of `array` itself if possible, otherwise of a copy."""
    if device_memory := describe_device_array(array):
        return require_view(device_memory, channel_axis, "an array on a device")
    if np.ma.is_masked(array):
        raise InvalidArgumentError("masked arrays are unsupported; fill the array first")
    if getattr(array, "mode", None) in UNSUPPORTED_PILLOW_MODES:
        raise InvalidArgumentError(f"Pillow images of mode {array.mode} are unsupported; convert to grey or RGB first")
    array = np.asarray(array)
    axis_order = find_axis_order(array.shape, channel_axis)
    if view := find_view(describe_host_array(array), axis_order):
        return view
    interleaved = _convert_to_supported_dtype(array).transpose(axis_order).copy()
    return require_view(describe_host_array(interleaved), -1, "the copy of `array`")


def copy_view(view: ArrayView, buffer: NDArray[np.uint8]) -> ArrayView:
    """Copy the image of `view`, a result of `view_input` for a host array, to the start of `buffer` without padding."""
    dtype = DTYPE_BY_SAMPLE_TYPE[view.sample_type]
    plane_count = len(view.planes)
    row_length = view.width * view.component_count // plane_count
    shape = (plane_count, view.height, row_length)
    plane_stride = view.planes[1].offset if plane_count > 1 else 0
    strides = [dtype.itemsize * stride for stride in (plane_stride, view.planes[0].row_stride, 1)]
    copy: NDArray[Any] = np.ndarray(shape, dtype, buffer)
    # The strides are positive, so the first element of the owner is at `view.address`.
    copy[...] = as_strided(cast(NDArray[Any], view.owner), shape, strides)
    planes = [Plane(index * view.height * row_length, row_length) for index in range(plane_count)]
    return view._replace(owner=copy, address=copy.ctypes.data, sample_span=copy.size, planes=planes)


def view_planes(planes: Sequence[Any]) -> ArrayView:
    """Return the view of a copy of `planes` in one buffer. The largest width and height are those of the image."""
    if any(np.ma.is_masked(plane) for plane in planes):
        raise InvalidArgumentError("masked arrays are unsupported; fill the array first")
    arrays = [np.asarray(plane) for plane in planes]
    shapes = [array.shape for array in arrays]
    if not shapes or any(len(shape) != 2 or 0 in shape for shape in shapes):
        raise InvalidArgumentError(f"`planes` must be one or more non-empty 2-D arrays, got shapes {shapes}")
    if len({array.dtype for array in arrays}) > 1:
        raise InvalidArgumentError(f"`planes` must have one dtype, got {[str(array.dtype) for array in arrays]}")
    heights, widths = zip(*shapes, strict=True)
    offsets = accumulate((array.size for array in arrays), initial=0)
    samples = np.concatenate(arrays, axis=None)
    return view_input(samples[np.newaxis], channel_axis=None)._replace(
        width=max(widths),
        height=max(heights),
        component_count=len(arrays),
        planes=[Plane(offset, width) for offset, width in zip(offsets, widths, strict=False)],
        subsampling=list(zip(_find_subsampling(widths), _find_subsampling(heights), strict=True)),
    )


def _find_subsampling(lengths: Sequence[int]) -> Iterator[int]:
    """Yield the factor by which each of `lengths` is smaller than the largest."""
    full_length = max(lengths)
    for length in lengths:
        factor = next((factor for factor in SUBSAMPLING_FACTORS if -(-full_length // factor) == length), None)
        if factor is None:
            raise InvalidArgumentError(
                f"an axis of `planes` has length {length}, expected {full_length} divided by 1 to 255 and rounded up"
            )
        yield factor


def _convert_to_supported_dtype(array: NDArray[Any]) -> NDArray[Any]:
    """Return the values of `array` in a dtype of up to 32 bits in native byte order."""
    kind = array.dtype.kind
    if kind not in "buif":
        raise TypeError(f"unsupported dtype {array.dtype}, expected booleans, integers or real floats")
    if kind == "b":
        return array.astype(np.uint8)
    if array.dtype.itemsize <= 4:
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    exceeds_int32 = kind == "i" and array.max() > np.iinfo(np.int32).max
    with np.errstate(over="ignore", invalid="ignore"):
        converted = array.astype("u4" if exceeds_int32 else f"{kind}4")
    if not np.array_equal(converted, array, equal_nan=kind == "f"):
        raise InvalidArgumentError(
            f"samples have at most 32 bits, and {converted.dtype} cannot represent the values of this {array.dtype}"
        )
    return converted
