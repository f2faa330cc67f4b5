"""Checks the Python package against PyTorch and CuPy on a real device, and times a batch of tiles into one tensor."""

import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import jphast
import numpy as np
import torch
from PIL import Image

PHOTO = np.array(Image.open(sys.argv[1]))
ENCODED_PHOTO = jphast.encode(PHOTO)
TILE_SIDE = 256
TILE_COUNT = 4096
MIN_TILE_RATE = 20.0


def measure_seconds(work: Callable[[], object], repeat_count: int = 5) -> float:
    def measure_once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(measure_once() for _ in range(repeat_count))


def queue_training_step() -> Any:
    """Queue about half a second of matrix products on the current stream, and return an event that follows them."""
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    for _ in range(300):
        matrix @ matrix
    event = torch.cuda.Event()
    event.record()
    return event


def check_round_trips() -> None:
    for device in range(torch.cuda.device_count()):
        assert jphast.encode(torch.from_numpy(PHOTO).to(f"cuda:{device}")) == ENCODED_PHOTO
        assert jphast.last_route() == f"CUDA device {device}"
        assert np.array_equal(
            torch.from_dlpack(jphast.decode_to_device(ENCODED_PHOTO, device)).cpu().numpy(),
            PHOTO,
        )
    assert jphast.encode(cupy.asarray(PHOTO)) == ENCODED_PHOTO
    assert np.array_equal(cupy.asarray(jphast.decode_to_device(ENCODED_PHOTO)).get(), PHOTO)
    assert np.array_equal(
        jphast.decode_all([ENCODED_PHOTO] * 2, out=cupy.empty((2, *PHOTO.shape), "u1")).get(),
        [PHOTO] * 2,
    )


def check_waits_for_producer_stream() -> None:
    source = torch.from_numpy(PHOTO).cuda()
    target = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        queue_training_step()
        target.copy_(source)
        assert jphast.encode(target) == ENCODED_PHOTO
        queue_training_step()
        target.zero_()
        jphast.decode(ENCODED_PHOTO, out=target)
    torch.cuda.synchronize()
    assert torch.equal(target, source)


def check_does_not_wait_for_default_stream() -> None:
    out = torch.empty(PHOTO.shape, dtype=torch.uint8, device="cuda")
    side_stream = torch.cuda.Stream()

    def decode_on_side_stream() -> object:
        with torch.cuda.stream(side_stream):
            return jphast.decode(ENCODED_PHOTO, out=out)

    for name, decode in (
        ("out=", decode_on_side_stream),
        ("new array", partial(jphast.decode_to_device, ENCODED_PHOTO)),
    ):
        idle_seconds = measure_seconds(decode)
        step_end = queue_training_step()
        start = time.perf_counter()
        image = decode()
        print(f"{name}: {1e3 * idle_seconds:.1f} ms idle, {1e3 * (time.perf_counter() - start):.1f} ms in training")
        assert not step_end.query(), "decoding has waited for the default stream"
        del image
        torch.cuda.synchronize()


def check_tile_rate() -> None:
    rng = np.random.default_rng(1)
    corners = zip(
        *(rng.integers(0, side - TILE_SIDE, TILE_COUNT) for side in PHOTO.shape[:2]),
        strict=True,
    )
    tiles = np.stack([PHOTO[y : y + TILE_SIDE, x : x + TILE_SIDE] for y, x in corners])
    files = jphast.encode_all(tiles, backend="cpu")
    batch = torch.zeros(tiles.shape, dtype=torch.uint8, device="cuda")
    on_host = np.zeros_like(tiles)
    cases: dict[str, Callable[[], object]] = {
        "decode to one tensor": lambda: jphast.decode_all(files, out=batch),
        "decode on the CPU": lambda: jphast.decode_all(files, out=on_host, backend="cpu"),
        "encode from one tensor": lambda: jphast.encode_all(batch),
        "encode on the CPU": lambda: jphast.encode_all(tiles, backend="cpu"),
    }
    rates = {name: tiles.size / measure_seconds(work) / 1e9 for name, work in cases.items()}
    for name, rate in rates.items():
        print(f"{TILE_COUNT} tiles of {TILE_SIDE}x{TILE_SIDE}, {name}: {rate:.1f} GS/s")
    assert np.array_equal(batch.cpu().numpy(), tiles)
    assert jphast.encode_all(batch) == files
    assert rates["decode to one tensor"] >= MIN_TILE_RATE, f"the target is {MIN_TILE_RATE} GS/s"


def run_check(check: Callable[[], None]) -> bool:
    try:
        check()
    except Exception:
        print(f"{check.__name__}: FAILED\n{traceback.format_exc(limit=2)}")
        return False
    print(f"{check.__name__}: passed")
    return True


if __name__ == "__main__":
    checks = [
        check_round_trips,
        check_waits_for_producer_stream,
        check_does_not_wait_for_default_stream,
        check_tile_rate,
    ]
    sys.exit(not all([run_check(check) for check in checks]))
