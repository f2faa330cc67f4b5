"""Locates an array's memory through NumPy's array interface, DLPack or the CUDA array interface.

For an array on a device, the result names a stream that waits for the work that the array's producer has queued.
"""

import threading
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native

# `kDLCUDA` of dlpack.h.
DLPACK_CUDA = 2
# `kDLInt`, `kDLUInt` and `kDLFloat`, by NumPy's `dtype.kind`.
DLPACK_TYPE_CODES = {"i": 0, "u": 1, "f": 2}
DTYPE_BY_DLPACK_TYPE = {
    (DLPACK_TYPE_CODES[dtype.kind], 8 * dtype.itemsize): dtype
    for dtype in map(np.dtype, ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
}
# Represents a DLPack type that NumPy lacks, such as bfloat16. The codec rejects it.
OPAQUE_DTYPE = np.dtype("V1")
# `CU_STREAM_LEGACY`.
LEGACY_DEFAULT_STREAM = 1


class ArrayMemory(NamedTuple):
    """The location and the layout of an array's elements."""

    owner: object
    """The object that keeps the memory at `address` alive."""
    address: int
    dtype: np.dtype[Any]
    shape: Sequence[int]
    strides: Sequence[int]
    """In bytes."""
    is_read_only: bool = False
    device: int | None = None
    """The index of the CUDA device, or `None` for host memory."""
    stream: int | None = None
    """The stream whose queued work has to finish before the elements are accessed."""

    def select_item(self, index: int) -> "ArrayMemory":
        """Return item `index` of the first axis."""
        address = self.address + index * self.strides[0]
        return self._replace(address=address, shape=self.shape[1:], strides=self.strides[1:])


class _ThreadLocalStreams(threading.local):
    """One stream for each thread and device, so that a thread never waits for the producer of another's array."""

    def __init__(self) -> None:
        self.by_device: dict[int, _native.Stream] = {}

    def get_stream(self, device: int) -> _native.Stream:
        if device not in self.by_device:
            self.by_device[device] = _native.Stream(device)
        return self.by_device[device]


_streams = _ThreadLocalStreams()


def describe_host_array(array: NDArray[Any]) -> ArrayMemory:
    address, is_read_only = array.__array_interface__["data"]
    return ArrayMemory(array, address, array.dtype, array.shape, array.strides, is_read_only)


def describe_device_array(array: Any) -> ArrayMemory | None:
    """Return the memory of `array`, or `None` if it is not on a CUDA device."""
    if isinstance(array, np.ndarray):
        return None
    # Other libraries may have queued writes to a `jphast.DeviceArray`. Its `__dlpack__` waits for no stream, whereas
    # its CUDA array interface makes the codec wait for the default stream.
    is_jphast_array = isinstance(getattr(array, "_allocation", None), _native.DeviceAllocation)
    if not is_jphast_array and hasattr(array, "__dlpack_device__"):
        device_type, device = array.__dlpack_device__()
        if device_type == DLPACK_CUDA:
            return _describe_dlpack(array, int(device))
    interface = getattr(array, "__cuda_array_interface__", None)
    return _describe_cuda_array_interface(array, interface) if interface else None


def compute_contiguous_strides(shape: Sequence[int], dtype: np.dtype[Any]) -> list[int]:
    """Return the strides of a C-contiguous array, in bytes."""
    return [dtype.itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _describe_dlpack(array: Any, device: int) -> ArrayMemory:
    stream = _streams.get_stream(device)
    tensor = _native.DlpackTensor(stream.request_capsule(array))
    dtype = DTYPE_BY_DLPACK_TYPE.get((tensor.type_code, tensor.element_bits), OPAQUE_DTYPE)
    strides = [stride * dtype.itemsize for stride in tensor.strides]
    return ArrayMemory(tensor, tensor.address, dtype, tensor.shape, strides, device=device, stream=stream.handle)


def _describe_cuda_array_interface(array: Any, interface: dict[str, Any]) -> ArrayMemory:
    address, is_read_only = interface["data"]
    dtype = np.dtype(interface["typestr"])
    strides = interface.get("strides") or compute_contiguous_strides(interface["shape"], dtype)
    if interface.get("mask") is not None:
        raise _native.InvalidArgumentError("masked arrays are unsupported; fill the array first")
    # An empty array has a null address.
    device = _native.find_device(address) if address else 0
    memory = ArrayMemory(array, address, dtype, interface["shape"], strides, is_read_only, device)
    # A "stream" of `None` means that no work is queued. Without the key, work may be queued on the default stream.
    producer_stream = interface.get("stream", LEGACY_DEFAULT_STREAM)
    if producer_stream is None:
        return memory
    stream = _streams.get_stream(device)
    stream.wait_for(producer_stream)
    return memory._replace(stream=stream.handle)
