"""File objects as sources, local and remote."""

import gzip
import io
import mmap
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest

import jphast

IMAGE = np.random.default_rng(9).integers(0, 256, (40, 50), np.uint8)
FILE = jphast.encode(IMAGE)


class ShortReader:
    """Has only the required methods, and returns few bytes at a time, as an unbuffered file may."""

    def __init__(self, contents):
        self.file = io.BytesIO(contents)
        self.seek = self.file.seek
        self.tell = self.file.tell

    def read(self, size):
        # This lets another thread move the position.
        time.sleep(0)
        return self.file.read(min(size, 300))


@pytest.fixture(scope="module")
def large_file():
    """A file with much more data than the first read. Each of its 64 tiles is the same."""
    tile = np.random.default_rng(9).integers(0, 256, (128, 128), np.uint8)
    return tile, jphast.encode(np.tile(tile, (8, 8)), tile=(128, 128), tlm=True, levels=1)


def test_every_function_reads_file_objects(tmp_path):
    (tmp_path / "x.jph").write_bytes(FILE)
    with open(tmp_path / "x.jph", "rb") as disk_file, mmap.mmap(disk_file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        compressed = gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(FILE)))
        for file in [io.BytesIO(FILE), disk_file, mapped, compressed, ShortReader(FILE)]:
            file.seek(5)
            assert np.array_equal(jphast.decode(file), IMAGE)
            assert np.array_equal(jphast.decode_planes(file), [IMAGE])
            assert np.array_equal(jphast.decode_all([file, FILE, file]), [IMAGE] * 3)
            assert jphast.info(file) == jphast.info(FILE)
            assert jphast.resolution_ends(file) == jphast.resolution_ends(FILE)
            assert jphast.transcode(file) == jphast.transcode(FILE)


def test_prefix_of_resolution_ends_decodes_that_resolution():
    ends = jphast.resolution_ends(FILE)
    assert len(ends) == jphast.info(FILE)["levels"] + 1
    assert np.array_equal(jphast.decode(FILE[: ends[1]], reduce=1, partial=True), jphast.decode(FILE, reduce=1))
    with pytest.warns(jphast.PartialWarning):
        jphast.decode(FILE[: ends[1] - 1], reduce=1, partial=True)


@pytest.mark.parametrize("reduce", [0, 1])
def test_generator_may_close_each_file(tmp_path, reduce):
    (tmp_path / "x.jph").write_bytes(FILE)

    def open_files():
        for _ in range(3):
            with open(tmp_path / "x.jph", "rb") as file:
                yield file

    assert np.array_equal(jphast.decode_all(open_files(), reduce=reduce), [jphast.decode(FILE, reduce=reduce)] * 3)


def test_threads_may_share_a_file_object():
    file = ShortReader(FILE)
    with ThreadPoolExecutor(4) as executor:
        assert np.array_equal(list(executor.map(jphast.decode, [file] * 8)), [IMAGE] * 8)


@pytest.mark.parametrize("first_failing_offset", [0, 100_000])
@pytest.mark.parametrize("partial", [False, True])
def test_exception_of_a_file_object_reaches_the_caller(large_file, first_failing_offset, partial):
    class FailingReader(io.BytesIO):
        def read(self, size):
            if self.tell() + size > first_failing_offset:
                raise TimeoutError("no response")
            return super().read(size)

    file = FailingReader(large_file[1])
    options = {"region": (512, 512, 8, 8), "partial": partial}
    with pytest.raises(TimeoutError, match="^no response$"):
        jphast.decode(file, **options)
    with pytest.raises(TimeoutError, match="^no response$"):
        jphast.decode_all([file, file], **options)


def test_rejects_unusable_file_objects():
    with pytest.raises(jphast.InvalidArgumentError, match="binary mode"):
        jphast.decode(io.StringIO("text"))
    with pytest.raises(jphast.InvalidArgumentError, match="not seekable"):
        jphast.decode(io.RawIOBase())
    with pytest.raises(jphast.InvalidDataError):
        jphast.decode(ShortReader(b""))
    shrunk = ShortReader(FILE)
    shrunk.tell = lambda: len(FILE) + 10
    with pytest.raises(OSError, match=f"returned {len(FILE)} bytes at offset 0"):
        jphast.decode(shrunk)


@pytest.mark.parametrize("options", [{}, {"cache_type": "readahead"}, {"cache_type": "none"}])
def test_http_regions_take_few_requests_and_bytes(range_server, large_file, options):
    tile, range_server.contents = large_file
    with fsspec.filesystem("http").open(range_server.url, **options) as file:
        crops = jphast.decode_all([file] * 3, regions=[(512 + x, 640, 16, 16) for x in (0, 16, 32)])
    assert np.array_equal(np.hstack(crops), tile[:16, :48])
    assert len(range_server.response_lengths) <= 6
    assert sum(range_server.response_lengths) < len(range_server.contents) / 8
