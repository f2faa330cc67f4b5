"""The array type of images that are decoded to a CUDA device."""

from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._interfaces import DLPACK_CUDA, DLPACK_TYPE_CODES, ArrayMemory, compute_contiguous_strides


class DeviceArray:
    """A contiguous array on a CUDA device, for consumers such as `cupy.asarray` and `torch.from_dlpack`.

    jphast leaves no work queued on the array, so any stream may use it.

    Args:
        array: The host array to upload.
        device: The index of the CUDA device.

    Raises:
        GpuError: `device` cannot be used.
    """

    def __init__(self, array: NDArray[Any], device: int = 0) -> None:
        self.shape: tuple[int, ...] = array.shape
        self.dtype: np.dtype[Any] = array.dtype.newbyteorder("=")
        self.device = device
        host_bytes = np.ascontiguousarray(array, self.dtype).reshape(-1).view(np.uint8)
        self._allocation = _native.DeviceAllocation(device, host_bytes)

    @classmethod
    def _allocate(cls, shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> Self:
        """Return an uninitialised array to decode into."""
        array = cls.__new__(cls)
        array.shape = shape
        array.dtype = dtype
        array.device = device
        array._allocation = _native.DeviceAllocation.new_uninit(device, prod(shape) * dtype.itemsize)
        return array

    def _describe_memory(self) -> ArrayMemory:
        """Describe the array without a stream to wait for."""
        strides = compute_contiguous_strides(self.shape, self.dtype)
        return ArrayMemory(self, self._allocation.address, self.dtype, self.shape, strides, device=self.device)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self._allocation.address, False)  # The flag means read-only.
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "version": 3}

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self.device

    def __dlpack__(
        self, *, stream: object = None, max_version: object = None, dl_device: object = None, copy: bool | None = None
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(
                f"the array can be exported only without a copy on `dl_device` {self.__dlpack_device__()}, "
                f"got `copy` {copy} and `dl_device` {dl_device}"
            )
        if self.dtype.kind not in DLPACK_TYPE_CODES:
            raise ValueError(f"unsupported dtype {self.dtype} for DLPack, expected integers or real floats")
        type_code = DLPACK_TYPE_CODES[self.dtype.kind]
        return _native.export_dlpack(self._allocation, self.device, type_code, 8 * self.dtype.itemsize, self.shape)
