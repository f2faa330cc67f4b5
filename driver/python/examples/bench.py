"""Times 8-bit PPM files on one thread through the Rust library, the C API, the Python package and imagecodecs.

Usage: bench.py JPHAST_COMMAND C_BENCH_PROGRAM FILE...
"""

import json
import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np

import jphast

ROUND_COUNT = 7
# Each measurement repeats its call until it has processed about this many samples.
SAMPLES_PER_MEASUREMENT = 50_000_000
MIN_REPEAT_COUNT = 5


class Timing(NamedTuple):
    encode_ms: float
    decode_ms: float


def time_program(*command: object) -> Timing:
    report = json.loads(subprocess.check_output([str(argument) for argument in command]))
    return Timing(report["encode_ms"], report["decode_ms"])


def time_functions(encode: Callable[[], Any], decode: Callable[[Any], object], repeat_count: int) -> Timing:
    encoded = encode()
    encode_seconds = min(timeit.repeat(encode, number=1, repeat=repeat_count))
    decode_seconds = min(timeit.repeat(lambda: decode(encoded), number=1, repeat=repeat_count))
    return Timing(1e3 * encode_seconds, 1e3 * decode_seconds)


def print_comparison(jphast_command: str, c_bench: str, path: Path) -> None:
    """Print a table row for each interface, with its minimum times and their ratios to those of Rust."""
    image = jphast.decode(subprocess.check_output([jphast_command, "encode", path, "-"]))
    repeat_count = max(MIN_REPEAT_COUNT, SAMPLES_PER_MEASUREMENT // image.size)
    benchmarks: dict[str, Callable[[], Timing]] = {
        "Rust": lambda: time_program(jphast_command, "bench", path, "--threads", 1, "--repeat", repeat_count, "--json"),
        "C": lambda: time_program(c_bench, path, repeat_count),
        "Python": lambda: time_functions(
            lambda: jphast.encode(image, threads=1), lambda encoded: jphast.decode(encoded, threads=1), repeat_count
        ),
        "imagecodecs": lambda: time_functions(
            lambda: imagecodecs.htj2k_encode(image, reversible=True), imagecodecs.htj2k_decode, repeat_count
        ),
    }
    # The benchmarks are interleaved, so that a period of load on the machine does not affect only one.
    rounds = [[run() for run in benchmarks.values()] for _ in range(ROUND_COUNT)]
    min_timings = [Timing(*milliseconds) for milliseconds in np.min(rounds, axis=0)]
    rust = min_timings[0]
    size = f"{image.shape[1]}x{image.shape[0]}"
    for name, timing in zip(benchmarks, min_timings, strict=True):
        encode_cells = f"{timing.encode_ms:.3g} | {timing.encode_ms / rust.encode_ms:.2f}"
        decode_cells = f"{timing.decode_ms:.3g} | {timing.decode_ms / rust.decode_ms:.2f}"
        print(f"| {size} | {name} | {encode_cells} | {decode_cells} |")


if __name__ == "__main__":
    jphast_command, c_bench, *paths = sys.argv[1:]
    print("| Image | Interface | Encode, ms | Ratio to Rust | Decode, ms | Ratio to Rust |")
    print("|---|---|--:|--:|--:|--:|")
    for path in paths:
        print_comparison(jphast_command, c_bench, Path(path))
