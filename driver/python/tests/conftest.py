"""Fixtures for all test modules."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from range_server import RangeServer

pytest.register_assert_rewrite("jphast_command")


@pytest.fixture
def range_server(monkeypatch: pytest.MonkeyPatch) -> Iterator[RangeServer]:
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with RangeServer() as server:
        yield server


@pytest.fixture
def in_temporary_directory(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    # Otherwise GDAL stores metadata in sidecar files, which would hide its loss from the image file.
    monkeypatch.setenv("GDAL_PAM_ENABLED", "NO")
