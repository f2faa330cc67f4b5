"""A codec for Zarr 3. Installing the package registers it, so other processes read its arrays without an import.

>>> import zarr, jphast.zarr
>>> stack = zarr.create_array({}, shape=(100, 128, 128), chunks=(4, 128, 128), dtype="uint16",
...                           serializer=jphast.zarr.JphastCodec(), compressors=None)
>>> stack[0] = 7
>>> int(stack[0, 1, 2])
7
"""

import asyncio
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer

from . import InvalidArgumentError, encode
from ._arrays import SAMPLE_TYPE_BY_DTYPE
from ._chunks import ChunkLayout, find_sample_dtype


@dataclass(frozen=True)
class JphastCodec(ArrayBytesCodec):
    """Stores each chunk as one HTJ2K codestream, losslessly unless `quality` or `step` is given.

    Args:
        quality: As in `jphast.encode`.
        step: As in `jphast.encode`.
        depth: As in `jphast.encode`.
        channels_last: If false, the last two axes are rows and columns, and each slice along the other axes is a
            separate component. If true, the last three axes are rows, columns and channels, and any other axes are
            merged into the rows. By default, it is true for chunks of three or more axes whose last axis has at most
            four entries, and whose second last has more.
    """

    quality: int | None = None
    step: float | None = None
    depth: int | None = None
    channels_last: bool | None = None

    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**{"channels_last": False} | data.get("configuration", {}))

    def to_dict(self) -> dict[str, Any]:
        return {"name": "jphast", "configuration": asdict(self)}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> Self:
        """Reject an unsupported dtype or invalid settings when the array is created, instead of at its first write."""
        dtype = find_sample_dtype(array_spec.dtype.to_native_dtype())
        if dtype not in SAMPLE_TYPE_BY_DTYPE:
            raise InvalidArgumentError(f"unsupported dtype {dtype}, expected integers or floats of up to 32 bits")
        encode(np.zeros((1, 1), dtype), quality=self.quality, step=self.step, depth=self.depth, threads=1)
        return self

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        layout = ChunkLayout.from_shape(chunk_spec.shape, self.channels_last)
        chunk = chunk_data.as_numpy_array()
        codestream = await asyncio.to_thread(layout.encode_chunk, chunk, self.quality, self.step, self.depth)
        return chunk_spec.prototype.buffer.from_bytes(codestream)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        layout = ChunkLayout.from_shape(chunk_spec.shape, self.channels_last)
        codestream = chunk_data.as_numpy_array().view(np.uint8)
        dtype = chunk_spec.dtype.to_native_dtype()
        chunk = await asyncio.to_thread(layout.decode_chunk, codestream, find_sample_dtype(dtype))
        return chunk_spec.prototype.nd_buffer.from_numpy_array(chunk.astype(dtype, copy=False))
