"""The mapping of a chunk with any number of axes to an image, for the Zarr and numcodecs codecs."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ._arrays import MAX_IMPLICIT_CHANNELS
from ._decoding import decode
from ._encoding import encode
from ._types import Source

# The maximum of Csiz (T.800 A.5.1).
MAX_COMPONENTS = 16384
# Zarr and Dask already process chunks in parallel.
THREADS_PER_CHUNK = 1


class ChunkLayout(NamedTuple):
    """Stored arrays depend on this mapping, including the default of `channels_last`, so it must not change."""

    shape: tuple[int, ...]
    channels_last: bool

    @classmethod
    def from_shape(cls, shape: Sequence[int], channels_last: bool | None) -> Self:
        """By default, the last of three or more axes has the channels if it is short and the one before it is not."""
        if channels_last is None:
            channels_last = len(shape) >= 3 and shape[-1] <= MAX_IMPLICIT_CHANNELS < shape[-2]
        return cls(tuple(shape), channels_last)

    def encode_chunk(self, chunk: NDArray[Any], quality: int | None, step: float | None, depth: int | None) -> bytes:
        return encode(
            chunk.reshape(self._compute_image_shape()),
            channel_axis=self._channel_axis,
            quality=quality,
            step=step,
            depth=depth,
            colour_transform=self.channels_last,
            alpha=None if self.channels_last else False,
            codestream=True,
            threads=THREADS_PER_CHUNK,
        )

    def decode_chunk(self, codestream: Source, sample_dtype: np.dtype[Any]) -> NDArray[Any]:
        image = np.empty(self._compute_image_shape(), sample_dtype)
        decode(codestream, channel_axis=self._channel_axis, out=image, threads=THREADS_PER_CHUNK)
        return image.reshape(self.shape)

    @property
    def _channel_axis(self) -> int:
        return -1 if self.channels_last else 0

    def _compute_image_shape(self) -> tuple[int, int, int]:
        *outer_lengths, second_last_length, last_length = (1, 1, *self.shape)
        slice_count = prod(outer_lengths)
        if not self.channels_last and slice_count > MAX_COMPONENTS:
            return 1, slice_count * second_last_length, last_length
        return slice_count, second_last_length, last_length


def find_sample_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the dtype in which the codec holds elements of `dtype`."""
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")
