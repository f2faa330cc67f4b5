"""The command `jphast-dicom`, which converts a directory of DICOM files to HTJ2K."""

import argparse
import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydicom import uid

from .._encoding import encode
from .._native import InvalidArgumentError
from ._compression import select_transfer_syntax
from ._directories import create_directory, sync_directory
from ._files import FileOptions, convert_file

SYNTAX_BY_NAME = {"201": uid.HTJ2KLossless, "202": uid.HTJ2KLosslessRPCL, "203": uid.HTJ2K}
# Larger files are converted one at a time on all threads, which bounds the memory.
MAX_CONCURRENT_FILE_BYTES = 64 << 20
# Starting a process takes about as long as converting this many CT slices.
MIN_FILES_PER_PROCESS = 32


class Job(NamedTuple):
    input_path: Path
    output_path: Path
    depth: int
    """The number of the input's parent directories that have a counterpart above the output."""


class Result(NamedTuple):
    input_path: Path
    status: Literal["converted", "copied", "failed"]
    messages: list[str]


def main(arguments: Sequence[str] | None = None) -> int:
    """Return the exit status: 0 if every input has a verified output, and otherwise 1. A usage error exits with 2."""
    parser = _create_parser()
    parsed = parser.parse_args(arguments)
    try:
        options = _build_options(parsed)
        _check_paths(parsed.input, parsed.output_directory)
    except InvalidArgumentError as error:
        parser.error(_escape_text(str(error)))

    counts: Counter[str] = Counter()
    for input_path, status, messages in _convert_tree(parsed.input, parsed.output_directory, options):
        counts[status] += 1
        if messages:
            print(_escape_text(f"{input_path}: {status}: {'; '.join(messages)}"), file=sys.stderr)
    print(f"{counts['converted']} converted and verified, {counts['copied']} copied, {counts['failed']} failed")
    return 1 if counts["failed"] else 0


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jphast-dicom",
        description="Convert DICOM files to HTJ2K, losslessly by default. Each output is verified, and the inputs are "
        "never changed. A file that has nothing to convert is copied.",
    )
    parser.add_argument("input", type=Path, help="a file, or a directory to convert recursively")
    parser.add_argument("output_directory", type=Path, help="gets the same relative paths")
    parser.add_argument(
        "--transfer-syntax",
        choices=SYNTAX_BY_NAME,
        help="lossless (201), lossless RPCL (202) or any HTJ2K (203); by default, JPEG 2000 is transcoded to 201 or "
        "203, lossy coding uses 203, and all else uses 202",
    )
    lossy = parser.add_mutually_exclusive_group()
    lossy.add_argument("--quality", type=int, help="lossy: the visual quality, 1 to 100")
    lossy.add_argument("--step", type=float, help="lossy: the quantisation step as a fraction of the sample range")
    lossy.add_argument("--bpp", type=float, help="lossy: the maximum bits per pixel of each frame")
    parser.add_argument("--threads", type=int, default=os.cpu_count() or 1, help="by default, one for each core")
    parser.add_argument("--force", action="store_true", help="replace existing outputs")
    return parser


def _build_options(parsed: argparse.Namespace) -> FileOptions:
    lossy_options = {name: value for name in ("quality", "step", "bpp") if (value := getattr(parsed, name)) is not None}
    transfer_syntax = select_transfer_syntax(SYNTAX_BY_NAME.get(parsed.transfer_syntax), bool(lossy_options))
    # This reports an invalid value once, instead of for each file. Whether `bpp` is enough depends on the image.
    encode(np.zeros((1, 1), np.uint8), quality=parsed.quality, step=parsed.step, threads=parsed.threads)
    return FileOptions(transfer_syntax, lossy_options, parsed.threads, parsed.force)


def _check_paths(input_path: Path, output_directory: Path) -> None:
    if not input_path.exists():
        raise InvalidArgumentError(f"the input {input_path} does not exist")
    if output_directory.exists() and not output_directory.is_dir():
        raise InvalidArgumentError(f"the output {output_directory} is not a directory")
    input_root = input_path.resolve()
    output_root = output_directory.resolve()
    if input_path.is_dir() and (output_root.is_relative_to(input_root) or input_root.is_relative_to(output_root)):
        raise InvalidArgumentError(f"neither of {input_path} and {output_directory} may contain the other")


def _convert_tree(input_path: Path, output_directory: Path, options: FileOptions) -> Iterator[Result]:
    """Yield a result for each file, and for each directory that cannot be listed."""
    listing_errors: list[OSError] = []
    if input_path.is_dir():
        paths = [path.relative_to(input_path) for path in _list_files(input_path, listing_errors)]
        jobs = [Job(input_path / path, output_directory / path, len(path.parts)) for path in paths]
    else:
        jobs = [Job(input_path, output_directory / input_path.name, depth=0)]
    for error in listing_errors:
        yield Result(Path(error.filename), "failed", [str(error)])

    # Links can make an output path lead to an input, which not even --force may replace.
    resolved_inputs = {os.path.realpath(job.input_path) for job in jobs}
    small_jobs = []
    for job in jobs:
        if os.path.realpath(job.output_path) in resolved_inputs:
            yield Result(job.input_path, "failed", [f"the output {job.output_path} is an input"])
        elif job.input_path.is_file() and job.input_path.stat().st_size > MAX_CONCURRENT_FILE_BYTES:
            yield _run_job(job, options)
        else:
            small_jobs.append(job)
    yield from _run_small_jobs(small_jobs, options)

    # The user may delete the inputs next, so the names of the outputs must survive a power failure too.
    for directory in {parent for job in jobs for parent in job.output_path.parents[: max(job.depth, 1) + 1]}:
        try:
            sync_directory(directory)
        except OSError as error:
            yield Result(directory, "failed", [f"cannot synchronise the directory: {error}"])


def _list_files(root: Path, errors: list[OSError]) -> list[Path]:
    """Return all entries below `root` except directories. A link to a directory is listed, so that it is reported."""
    paths = []
    for directory, directory_names, file_names in os.walk(root, onerror=errors.append):
        paths += [Path(directory, name) for name in file_names]
        paths += [Path(directory, name) for name in directory_names if Path(directory, name).is_symlink()]
    return sorted(paths)


def _run_small_jobs(jobs: list[Job], options: FileOptions) -> Iterator[Result]:
    """Use processes, because pydicom holds the GIL for most of the time that a small file takes."""
    process_count = min(options.threads, len(jobs) // MIN_FILES_PER_PROCESS)
    if process_count <= 1:
        yield from (_run_job(job, options) for job in jobs)
        return
    worker_options = options._replace(threads=options.threads // process_count)
    executor = ProcessPoolExecutor(process_count, get_context("spawn"))
    try:
        yield from executor.map(partial(_run_job, options=worker_options), jobs)
    finally:
        executor.shutdown(cancel_futures=True)


def _run_job(job: Job, options: FileOptions) -> Result:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            create_directory(job.output_path.parent, job.input_path.parents[: job.depth])
            copy_reason = convert_file(job.input_path, job.output_path, options)
        # pydicom raises many exception types for a corrupt file, and none should stop the other files.
        except Exception as error:
            return Result(job.input_path, "failed", [" ".join(str(error).split()) or type(error).__name__])
    messages = list(dict.fromkeys(f"warning: {warning.message}" for warning in caught))
    if copy_reason:
        return Result(job.input_path, "copied", [copy_reason, *messages])
    return Result(job.input_path, "converted", messages)


def _escape_text(text: str) -> str:
    """Escape control characters, since file names and attribute values reach the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
