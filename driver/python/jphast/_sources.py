"""Positioned reads from a seekable binary file object, which the native module calls from any thread."""

import io
import mmap
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakValueDictionary

from ._native import FileObjectSource, InvalidArgumentError
from ._types import Source

# The names of fsspec's default caches, and of its absence. The defaults extend each read by 5 MiB or more.
BYPASSED_FSSPEC_CACHES = ("bytes", "readahead", "none")
MAX_CONCURRENT_REQUESTS = 16
# A file object up to this size takes one read if all of it is decoded.
MAX_SINGLE_READ_BYTES = 4 << 20

# The lock for the position of each file object that is being read, by its `id`. Several calls may share an object.
_position_locks: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()
_position_locks_guard = threading.Lock()


class RangeReader:
    """Reads ranges of a file object, whatever its current position."""

    def __init__(self, file: Any) -> None:
        if isinstance(file, io.TextIOBase):
            raise InvalidArgumentError("`source` is a text file, expected a file object in binary mode")
        if hasattr(file, "seekable") and not file.seekable():
            raise InvalidArgumentError("`source` is not seekable; pass the result of its `read()` instead")
        self._file = file
        self._fetch_range = _find_fsspec_fetcher(file)
        with _position_locks_guard:
            self._lock = _position_locks.setdefault(id(file), threading.Lock())
        with self._lock:
            file.seek(0, os.SEEK_END)
            self.size: int = file.tell()

    def read_all(self) -> bytes:
        return self.read_ranges([(0, self.size)])[0] if self.size else b""

    def read_ranges(self, ranges: list[tuple[int, int]]) -> list[bytes]:
        """Return the bytes of each offset and length."""
        # An asynchronous file system, such as HTTP or S3, runs the requests of all threads on one event loop.
        if self._fetch_range and getattr(self._file.fs, "async_impl", False):
            if len(ranges) == 1:
                return [self._read_range(*ranges[0])]
            with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as executor:
                return list(executor.map(self._read_range, *zip(*ranges, strict=True)))
        with self._lock:
            return [self._read_range(offset, length) for offset, length in ranges]

    def _read_range(self, offset: int, length: int) -> bytes:
        data = self._fetch_range(offset, offset + length) if self._fetch_range else self._read_file(offset, length)
        if len(data) != length:
            raise OSError(f"`source` returned {len(data)} bytes at offset {offset}, expected {length}")
        return bytes(data)

    def _read_file(self, offset: int, length: int) -> bytes:
        self._file.seek(offset)
        parts = []
        # An unbuffered file may return fewer bytes than requested.
        while length > 0 and (part := self._file.read(length)):
            parts.append(part)
            length -= len(part)
        return b"".join(parts)


def _find_fsspec_fetcher(file: Any) -> Callable[[int, int], bytes] | None:
    """Return the function with which an fsspec file fills its cache, unless the user has selected a special cache."""
    cache = getattr(file, "cache", None)
    is_bypassed = hasattr(file, "fs") and getattr(cache, "name", None) in BYPASSED_FSSPEC_CACHES
    return getattr(cache, "fetcher", None) if is_bypassed else None


def is_file_object(source: object) -> bool:
    """A memory map has the methods of a file, but the codec reads it in place."""
    return hasattr(source, "seek") and hasattr(source, "read") and not isinstance(source, mmap.mmap)


def wrap_source(source: Any, is_full_decode: bool = False) -> Any:
    """Return `source` in a form that the native module reads. The result for a file object caches what it has read."""
    if type(source) is io.BytesIO:
        # CPython shares this buffer until the file is written.
        return source.getvalue()
    if not is_file_object(source):
        return source
    reader = RangeReader(source)
    return reader.read_all() if is_full_decode and reader.size <= MAX_SINGLE_READ_BYTES else FileObjectSource(reader)


def wrap_sources(sources: list[Source]) -> list[Any]:
    """Apply `wrap_source` to each distinct object, so that the regions of one file share a cache."""
    wrapped_by_id = {key: wrap_source(source) for key, source in {id(source): source for source in sources}.items()}
    return [wrapped_by_id[id(source)] for source in sources]
