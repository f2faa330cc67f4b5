"""The output arrays of the decoding functions: allocation of new ones, and validation of the caller's `out`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _arrays
from ._arrays import ArrayView, Plane
from ._device import DeviceArray
from ._interfaces import ArrayMemory, describe_device_array, describe_host_array
from ._native import DecodeRequest, InvalidArgumentError


class StackView(NamedTuple):
    """The images along the first axis of an array. They have the same layout and do not overlap."""

    first_image: ArrayView | None
    """`None` if the stack is empty."""
    image_count: int
    image_stride: int
    """The distance between consecutive images, in bytes."""


def allocate_image(request: DecodeRequest, channel_axis: int, device: int | None) -> tuple[Any, ArrayView]:
    """Return a new array for the image of `request` and its view. The array is on the host if `device` is `None`."""
    shape = _compute_shape(request, channel_axis, requires_channel_axis=False)
    dtype = _arrays.DTYPE_BY_SAMPLE_TYPE[request.sample_type]
    if device is None:
        image: Any = np.empty(shape, dtype)
        memory = describe_host_array(image)
    else:
        image = DeviceArray._allocate(shape, dtype, device)
        # No stream has queued work on a new allocation, so the description names no stream to wait for.
        memory = image._describe_memory()
    view = _arrays.find_view(memory, _arrays.find_axis_order(shape, channel_axis))
    if view is None:
        raise InvalidArgumentError(f"`channel_axis` {channel_axis} is unsupported for an image of shape {shape}")
    return image, view


def allocate_planes(request: DecodeRequest) -> tuple[list[NDArray[Any]], ArrayView]:
    """Return a new array for each component of `request`, and a view of the one allocation that they share."""
    shapes = request.component_shapes
    sample_count = sum(height * width for height, width in shapes)
    samples = np.empty(sample_count, _arrays.DTYPE_BY_SAMPLE_TYPE[request.sample_type])
    arrays = []
    planes = []
    offset = 0
    for height, width in shapes:
        arrays.append(samples[offset : offset + height * width].reshape(height, width))
        planes.append(Plane(offset, row_stride=width))
        offset += height * width
    view = _arrays.view_input(samples[np.newaxis], channel_axis=None)
    return arrays, view._replace(planes=planes)


def view_image(out: Any, request: DecodeRequest, channel_axis: int) -> ArrayView:
    """Return the view of `out`, which must have the shape of the image of `request`."""
    memory = _describe_writable_array(out)
    shape = tuple(memory.shape)
    expected_shape = _compute_shape(request, channel_axis, requires_channel_axis=len(shape) == 3)
    if shape != expected_shape:
        raise InvalidArgumentError(f"`out` has shape {shape}, expected {expected_shape}")
    return _arrays.require_view(memory, channel_axis, "`out`")


def view_stack(out: Any, channel_axis: int) -> StackView:
    """Return the view of `out` as a stack of images."""
    memory = _describe_writable_array(out)
    if len(memory.shape) not in (3, 4):
        raise InvalidArgumentError(f"`out` must have 3 or 4 axes, the first for the files, got shape {memory.shape}")
    image_count = memory.shape[0]
    if image_count == 0:
        return StackView(first_image=None, image_count=0, image_stride=0)
    first_image = _arrays.require_view(memory.select_item(0), channel_axis, "each image of `out`")
    if image_count == 1:
        return StackView(first_image, image_count, image_stride=0)
    image_stride = memory.strides[0]
    sample_bytes = memory.dtype.itemsize
    min_stride = first_image.sample_span * sample_bytes
    if image_stride < min_stride or image_stride % sample_bytes != 0:
        raise InvalidArgumentError(
            f"the first axis of `out` has a stride of {image_stride} bytes, "
            f"expected a multiple of {sample_bytes} that is at least {min_stride}"
        )
    return StackView(first_image, image_count, image_stride)


def _compute_shape(request: DecodeRequest, channel_axis: int, requires_channel_axis: bool) -> tuple[int, ...]:
    """Return the shape of the decoded image. With one component it is 2-D, unless `requires_channel_axis`."""
    shapes = request.component_shapes
    if len(set(shapes)) > 1:
        raise InvalidArgumentError(f"the components have different shapes, {sorted(set(shapes))}; use `decode_planes`")
    shape = list(shapes[0])
    if requires_channel_axis or len(shapes) > 1:
        shape.insert(channel_axis % 3, len(shapes))
    return tuple(shape)


def _describe_writable_array(out: Any) -> ArrayMemory:
    memory = describe_host_array(out) if isinstance(out, np.ndarray) else describe_device_array(out)
    if memory is None:
        type_name = type(out).__name__
        raise InvalidArgumentError(f"`out` must be a NumPy array or an array on a CUDA device, got {type_name}")
    is_read_only = memory.is_read_only
    # An unversioned DLPack capsule has no read-only flag, so only this interface identifies JAX's immutable arrays.
    if interface := getattr(out, "__cuda_array_interface__", None):
        is_read_only = is_read_only or interface["data"][1]
    if is_read_only:
        raise InvalidArgumentError("`out` must be writable, got a read-only array")
    return memory
