"""The iterables that `encode_all` and `decode_all` take."""

import io
import signal
import threading
import time
from collections.abc import Sequence

import numpy as np
import pytest
from PIL import Image

import jphast
from jphast import _batches, _native

rng = np.random.default_rng(9)
FRAMES = rng.integers(0, 256, (7, 16, 20), np.uint8)
RGB = rng.integers(0, 256, (40, 50, 3), np.uint8)


class BufferReusingReader(Sequence):
    """Returns each of `FRAMES` in the same buffer, as a video reader may."""

    def __init__(self):
        self.buffer = np.empty_like(FRAMES[0])

    def __len__(self):
        return len(FRAMES)

    def __getitem__(self, index):
        self.buffer[...] = FRAMES[index]
        return self.buffer


@pytest.mark.parametrize("wrap", [lambda reader: reader, iter, lambda reader: map(memoryview, reader)])
@pytest.mark.parametrize("max_buffered_bytes", [1, 3 * FRAMES[0].nbytes, 1 << 20])
def test_encode_all_accepts_a_reused_buffer(monkeypatch, wrap, max_buffered_bytes):
    monkeypatch.setattr(_batches, "MAX_BUFFERED_IMAGE_BYTES", max_buffered_bytes)
    assert jphast.encode_all(wrap(BufferReusingReader())) == [jphast.encode(frame) for frame in FRAMES]


def test_encode_all_counts_images_across_batches(monkeypatch):
    monkeypatch.setattr(_batches, "MAX_BUFFERED_IMAGES", 2)
    with pytest.raises(jphast.InvalidArgumentError, match="^image 4: "):
        jphast.encode_all(iter([RGB // 2] * 4 + [RGB]), depth=7)


def test_encode_all_overlaps_a_generator_with_bounded_copies(monkeypatch):
    monkeypatch.setattr(_batches, "MAX_BUFFERED_IMAGES", 2)
    encode_batch = _native.encode_batch
    has_reached_fourth_frame = threading.Event()
    addresses = set()

    def encode_after_fourth_frame(views, options, first_index):
        assert has_reached_fourth_frame.wait(timeout=30)
        addresses.update(view.address for view in views)
        return encode_batch(views, options, first_index)

    def generate_frames():
        for index, frame in enumerate([*FRAMES, *FRAMES]):
            if index == 3:
                has_reached_fourth_frame.set()

            yield frame

    monkeypatch.setattr(_native, "encode_batch", encode_after_fourth_frame)
    assert jphast.encode_all(generate_frames()) == [jphast.encode(frame) for frame in FRAMES] * 2
    assert len(addresses) == 4


@pytest.mark.parametrize("channel_axis", [0, 1, 2])
def test_encode_all_copies_every_layout_of_a_generator(channel_axis):
    image = np.moveaxis(RGB[:7, :9], 2, channel_axis)
    crop = np.pad(image, 2)[2:-2, 2:-2, 2:-2]
    images = [
        image,
        image.copy(),
        crop,
        crop.astype("f4"),
        image[::-1],
        image.astype(">u2"),
        image[:1, :1, :1],
        FRAMES[0],
    ]
    expected = [jphast.encode(image, channel_axis=channel_axis) for image in images]
    assert jphast.encode_all(iter(images), channel_axis=channel_axis) == expected


@pytest.mark.parametrize("wrap", [list, iter])
def test_decode_all_takes_a_region_for_each_file(monkeypatch, wrap):
    monkeypatch.setattr(_batches, "MAX_FILES_PER_BATCH", 3)
    subsampled = jphast.encode_planes([RGB[..., 0], RGB[::2, ::2, 1], RGB[::2, ::2, 2]])
    files = [jphast.encode(RGB), subsampled, jphast.encode(RGB[:8, :9]), jphast.encode(RGB, tile=(16, 16))]
    regions = [(40, 30, 5, 4), (7, 9, 5, 4), (0, 1, 5, 4), (14, 13, 5, 4)]
    expected = [jphast.decode(file)[y : y + 4, x : x + 5] for file, (x, y, _, _) in zip(files, regions, strict=True)]
    assert np.array_equal(jphast.decode_all(wrap(files), regions=wrap(regions)), expected)
    assert np.array_equal(jphast.decode_all(wrap(files), regions=regions, out=np.zeros_like(expected)), expected)
    for invalid_regions, message in [(regions[:3], "3 items"), (regions * 2, "8 items"), (regions[::-1], "^file 2: ")]:
        with pytest.raises(jphast.InvalidArgumentError, match=message):
            jphast.decode_all(wrap(files), regions=invalid_regions)
    with pytest.raises(jphast.InvalidArgumentError, match="at most one"):
        jphast.decode_all(files, region=regions[0], regions=regions)


def test_decode_all_accepts_a_reused_buffer_or_path(tmp_path, monkeypatch):
    files = jphast.encode_all(FRAMES)

    def reuse_buffer():
        buffer = bytearray(max(map(len, files)))
        for file in files:
            buffer[: len(file)] = file
            yield memoryview(buffer)[: len(file)]

    def reuse_path():
        for file in files:
            (tmp_path / "frame.jph").write_bytes(file)
            yield tmp_path / "frame.jph"

    assert np.array_equal(jphast.decode_all(reuse_buffer()), FRAMES)
    assert np.array_equal(jphast.decode_all(reuse_path()), FRAMES)
    expected = jphast.decode_all(files, reduce=1)
    assert np.array_equal(jphast.decode_all(reuse_path(), reduce=1), expected)
    monkeypatch.setattr(_batches, "MAX_EAGER_READ_BYTES", 0)
    assert np.array_equal(jphast.decode_all(reuse_path(), reduce=1), expected)


@pytest.mark.parametrize("wrap", [list, iter])
def test_decode_all_counts_files_across_batches(monkeypatch, wrap):
    monkeypatch.setattr(_batches, "MAX_FILES_PER_BATCH", 2)
    files = jphast.encode_all(FRAMES)
    assert np.array_equal(jphast.decode_all(wrap(files)), FRAMES)
    assert np.array_equal(jphast.decode_all(wrap(files), out=np.zeros_like(FRAMES)), FRAMES)
    with pytest.raises(jphast.InvalidDataError, match="^file 7: "):
        jphast.decode_all(wrap([*files, b""]))


def test_encode_all_rejects_a_single_image():
    for image in [RGB, RGB[..., 0], RGB[..., :1], Image.fromarray(RGB), "a.png"]:
        with pytest.raises(jphast.InvalidArgumentError, match="^`arrays` must be an iterable of images"):
            jphast.encode_all(image)
    for image, channel_axis in [(RGB, -1), (RGB.transpose(2, 0, 1), 0)]:
        with pytest.raises(jphast.InvalidArgumentError, match="^`arrays` must be an iterable of images"):
            jphast.encode_all(image, channel_axis=channel_axis)
    assert len(jphast.encode_all(list(RGB))) == len(RGB)
    assert len(jphast.encode_all(FRAMES, channel_axis=-1)) == len(FRAMES)


def test_decode_all_rejects_a_single_file(tmp_path):
    file = jphast.encode(RGB)
    buffers = [file, bytearray(file), memoryview(file), np.frombuffer(file, np.uint8), io.BytesIO(file)]
    for source in ["a.jph", tmp_path / "a.jph", *buffers]:
        with pytest.raises(jphast.InvalidArgumentError, match="^`sources` must be an iterable of files"):
            jphast.decode_all(source)


@pytest.mark.parametrize("direction", ["encode", "decode"])
def test_keyboard_interrupt_ends_a_batch(direction):
    image = rng.integers(0, 128, (512, 512), np.uint8)
    file = jphast.encode(image)
    start = time.process_time()
    if direction == "encode":
        jphast.encode(image, threads=1)
    else:
        jphast.decode(file, threads=1)
    seconds_per_image = time.process_time() - start
    # The minimum covers the validation of the batch and the interval at which the codec polls for signals.
    delay = max(seconds_per_image, 0.1)
    max_seconds = 5 * delay
    image_count = round(4 * max_seconds / seconds_per_image)

    # This timer counts CPU time, so a loaded machine does not shift the signal within the batch.
    previous_handler = signal.signal(signal.SIGPROF, signal.default_int_handler)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, delay)
    try:
        with pytest.raises(KeyboardInterrupt):
            if direction == "encode":
                jphast.encode_all([image] * image_count, threads=1, backend="cpu")
            else:
                jphast.decode_all([file] * image_count, threads=1, backend="cpu")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous_handler)
    assert time.process_time() - start < max_seconds
