"""Times lossless coding of 8-bit RGB PPM files on one core, through each Python interface and the Rust library.

Usage: bench_adapters.py JPHAST_COMMAND FILE...

The host's own overhead is the time of the same operation on uncompressed pixels, or in pydicom, with a plugin that
returns the stored result.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numcodecs
import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image
from pydicom.pixels import get_decoder, pixel_array

import jphast
import jphast.dicom
import jphast.pillow

ROUND_COUNT = 20
MIN_ROUND_COUNT = 4
# Each measurement has about this many samples, in one batch or in repeated calls.
SAMPLES_PER_MEASUREMENT = 3_000_000

Operation = Callable[[], object]


def create_dataset(image: NDArray[Any]) -> pydicom.Dataset:
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(image, "RGB", 8)
    return dataset


def create_encoders(image: NDArray[Any], batch_length: int) -> dict[str, tuple[Operation, Operation | None]]:
    """Return each interface's operation, and that of its host alone."""
    planes = list(image.transpose(2, 0, 1).copy())
    pillow_image = Image.fromarray(image)
    codec = numcodecs.get_codec({"id": "jphast"})
    return {
        "encode": (lambda: jphast.encode(image), None),
        "encode_planes": (lambda: jphast.encode_planes(planes), None),
        "encode_all, generator": (lambda: jphast.encode_all(image for _ in range(batch_length)), None),
        "numcodecs": (lambda: codec.encode(image), None),
        "Pillow": (lambda: pillow_image.save(io.BytesIO(), "HTJ2K"), lambda: pillow_image.save(io.BytesIO(), "PPM")),
        "compress, verified": (lambda: jphast.dicom.compress(create_dataset(image)), lambda: create_dataset(image)),
    }


def create_decoders(
    image: NDArray[Any], batch_length: int, file: IO[bytes]
) -> dict[str, tuple[Operation, Operation | None]]:
    """Return each interface's operation, and that of its host alone. This writes the encoded image to `file`."""
    encoded = jphast.encode(image)
    file.write(encoded)
    regions = [(0, 0, image.shape[1], image.shape[0])] * batch_length
    out = np.zeros((batch_length, *image.shape), image.dtype)
    codec = numcodecs.get_codec({"id": "jphast"})
    chunk = codec.encode(image)
    ppm = io.BytesIO()
    Image.fromarray(image).save(ppm, "PPM")
    dataset = create_dataset(image)
    jphast.dicom.compress(dataset)
    samples = image.tobytes()
    get_decoder(dataset.file_meta.TransferSyntaxUID)._available["stored"] = lambda source, runner: samples

    def use_plugin(name: str) -> Operation:
        return lambda: pixel_array(dataset, decoding_plugin=name)

    return {
        "decode": (lambda: jphast.decode(encoded), None),
        "file object": (lambda: jphast.decode(file), None),
        "decode_all, regions": (lambda: jphast.decode_all([encoded] * batch_length, regions=regions, out=out), None),
        "numcodecs": (lambda: codec.decode(chunk), None),
        "Pillow": (lambda: Image.open(io.BytesIO(encoded)).load(), lambda: Image.open(ppm).load()),
        "pydicom": (use_plugin("jphast"), use_plugin("stored")),
        "pylibjpeg-openjpeg": (use_plugin("pylibjpeg"), use_plugin("stored")),
    }


def time_operation(operation: Operation | None, repeat_count: int) -> float:
    """Return the minimum CPU time in milliseconds."""
    return (
        1e3 * min(timeit.repeat(operation, timer=time.process_time, number=1, repeat=repeat_count)) if operation else 0
    )


def print_comparison(jphast_command: str, path: Path) -> None:
    image = np.array(Image.open(path))
    repeat_count = max(1, SAMPLES_PER_MEASUREMENT // image.size)

    rust_command = [jphast_command, "bench", str(path), "--threads", "1", "--repeat", str(repeat_count + 2), "--json"]
    with tempfile.TemporaryFile() as file:
        operations = {
            "encode": create_encoders(image, repeat_count),
            "decode": create_decoders(image, repeat_count, file),
        }
        timings: dict[tuple[str, str], list[list[float]]] = {}
        # The benchmarks are interleaved, so that a period of load on the machine does not affect only one.
        for _ in range(ROUND_COUNT if repeat_count > 1 else MIN_ROUND_COUNT):
            report = json.loads(subprocess.check_output(rust_command))
            for direction, interfaces in operations.items():
                timings.setdefault((direction, "Rust"), []).append([report[f"{direction}_ms"], 0])
                for name, pair in interfaces.items():
                    image_count = repeat_count if "_all" in name else 1
                    times = [time_operation(operation, repeat_count // image_count) / image_count for operation in pair]
                    timings.setdefault((direction, name), []).append(times)
    size = f"{image.shape[1]}x{image.shape[0]}"
    for (direction, name), rounds in timings.items():
        total_ms, host_ms = np.min(rounds, axis=0)
        ratio = (total_ms - host_ms) / min(timings[direction, "Rust"])[0]
        print(f"| {size} | {direction} | {name} | {total_ms:.3g} | {host_ms:.3g} | {ratio:.2f} |")


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print("| Image | Direction | Interface | Total, ms | Host, ms | Ratio to Rust without the host |")
    print("|---|---|---|--:|--:|--:|")
    for argument in sys.argv[2:]:
        print_comparison(sys.argv[1], Path(argument))
