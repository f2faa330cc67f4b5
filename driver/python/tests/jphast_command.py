"""Runs the `jphast` command whose path is in the environment variable JPHAST."""

import os
import subprocess
from pathlib import Path

import pytest

needs_command = pytest.mark.skipif("JPHAST" not in os.environ, reason="needs JPHAST")


def run_jphast(*arguments: str | Path, expected_status: int = 0) -> str:
    """Run the command, check its exit status, and return its standard error. Strings are split at spaces."""
    command: list[str | Path] = [os.environ["JPHAST"]]
    for argument in arguments:
        command += argument.split() if isinstance(argument, str) else [argument]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == expected_status, result.stderr
    return result.stderr


def run_without_warnings(*arguments: str | Path) -> None:
    """Run the command, and check that it succeeds and writes nothing to standard error."""
    assert run_jphast(*arguments) == ""
