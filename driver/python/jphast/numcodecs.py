"""A codec for numcodecs, and thereby for Zarr format 2. Installing the package registers it with the id "jphast".

>>> import numcodecs, numpy as np
>>> codec = numcodecs.get_codec({"id": "jphast"})
>>> codec.decode(codec.encode(np.arange(6, dtype=">u2").reshape(2, 3))).tolist()
[[0, 1, 2], [3, 4, 5]]
"""

import json
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ensure_contiguous_ndarray, ensure_ndarray, ndarray_copy
from numpy.typing import NDArray

from ._arrays import SAMPLE_TYPE_BY_DTYPE
from ._chunks import ChunkLayout, find_sample_dtype
from ._native import InvalidArgumentError, InvalidDataError

# Markers and the start of a marker segment (T.800 A.1).
SOC_LENGTH = 2
SEGMENT_HEADER = struct.Struct(">HH")
COM_MARKER = 0xFF64
SOT_MARKER = 0xFF90
# Rcom for text, and the start of the text. A JSON object follows.
COMMENT_PREFIX = b"\x00\x01numcodecs "


class JphastCodec(Codec):  # type: ignore[misc]
    """Stores an array as one HTJ2K codestream, losslessly unless `quality` or `step` is given.

    numcodecs does not give a decoder the dtype or the shape, so a comment in the codestream records them.

    Args:
        quality: As in `jphast.encode`.
        step: As in `jphast.encode`.
        depth: As in `jphast.encode`.
        channels_last: As in `jphast.zarr.JphastCodec`, for the axes in memory order.
    """

    codec_id = "jphast"

    def __init__(
        self,
        quality: int | None = None,
        step: float | None = None,
        depth: int | None = None,
        channels_last: bool | None = None,
    ) -> None:
        self.quality = quality
        self.step = step
        self.depth = depth
        self.channels_last = channels_last

    def encode(self, buf: Any) -> bytes:
        array = ensure_ndarray(buf)
        if find_sample_dtype(array.dtype) not in SAMPLE_TYPE_BY_DTYPE:
            raise InvalidArgumentError(f"unsupported dtype {array.dtype}, expected integers or floats of up to 32 bits")
        # A codec must restore the bytes in memory order.
        is_transposed = array.flags.f_contiguous and not array.flags.c_contiguous
        chunk = array.T if is_transposed else array
        layout = ChunkLayout.from_shape(chunk.shape, self.channels_last)
        codestream = layout.encode_chunk(chunk, self.quality, self.step, self.depth)
        return _insert_comment(codestream, {"dtype": array.dtype.str, "transposed": is_transposed, **layout._asdict()})

    def decode(self, buf: Any, out: Any = None) -> NDArray[Any]:
        codestream = ensure_contiguous_ndarray(buf).view(np.uint8)
        dtype, layout, is_transposed = _parse_comment(codestream.data)
        chunk = layout.decode_chunk(codestream, find_sample_dtype(dtype)).astype(dtype, copy=False)
        result: NDArray[Any] = ndarray_copy(chunk.T if is_transposed else chunk, out)
        return result


def _iterate_segments(codestream: bytes | memoryview) -> Iterator[tuple[int, int, int]]:
    """Yield the marker, the start offset and the end offset of each marker segment, up to the first SOT."""
    offset = SOC_LENGTH
    marker = 0
    while marker != SOT_MARKER and offset + SEGMENT_HEADER.size <= len(codestream):
        marker, length = SEGMENT_HEADER.unpack_from(codestream, offset)
        yield marker, offset, offset + 2 + length
        offset += 2 + length


def _insert_comment(codestream: bytes, fields: dict[str, Any]) -> bytes:
    *_, (_, header_end, _) = _iterate_segments(codestream)
    body = COMMENT_PREFIX + json.dumps(fields, separators=(",", ":")).encode()
    segment = SEGMENT_HEADER.pack(COM_MARKER, 2 + len(body)) + body
    return b"".join([codestream[:header_end], segment, memoryview(codestream)[header_end:]])


def _parse_comment(codestream: memoryview) -> tuple[np.dtype[Any], ChunkLayout, bool]:
    """Return the dtype, the layout, and whether the array was transposed."""
    for marker, start, end in _iterate_segments(codestream):
        body = bytes(codestream[start + SEGMENT_HEADER.size : end])
        if marker == COM_MARKER and body.startswith(COMMENT_PREFIX):
            try:
                fields = json.loads(body.removeprefix(COMMENT_PREFIX))
                layout = ChunkLayout(tuple(map(int, fields["shape"])), fields["channels_last"])
                return np.dtype(fields["dtype"]), layout, fields["transposed"]
            except (KeyError, TypeError, ValueError) as error:
                raise InvalidDataError(f"invalid numcodecs comment {body!r} in the codestream") from error
    raise InvalidDataError("`buf` is not a codestream with a numcodecs comment; `jphast.decode` reads other files")
