"""The command `jphast-dicom`."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
from dicom_datasets import TEST_FILES, create_dataset, decode_with_openjpeg, write_dataset

from jphast.dicom import _command

pytestmark = pytest.mark.usefixtures("in_temporary_directory")

FRAMES = np.random.default_rng(9).integers(0, 4096, (2, 9, 14), np.uint16)
FILE = write_dataset(create_dataset(FRAMES, "MONOCHROME2", 12, PatientName="ABCD", DataSetTrailingPadding=bytes(20)))


@pytest.fixture(autouse=True)
def create_input(in_temporary_directory):
    Path("in/series").mkdir(parents=True)
    Path("in/series/image").write_bytes(FILE)


def run_command(arguments):
    return _command.main(arguments.split())


def list_outputs():
    return sorted(str(path.relative_to("out")) for path in Path("out").rglob("*") if not path.is_dir())


@pytest.mark.parametrize("min_files_per_process", [1, 100])
def test_converts_images_and_copies_other_files(capsys, monkeypatch, min_files_per_process):
    monkeypatch.setattr(_command, "MIN_FILES_PER_PROCESS", min_files_per_process)
    Path("in/series/image").chmod(0o600)
    Path("in/notes.txt").write_text("notes")
    shutil.copy(TEST_FILES / "rtplan.dcm", "in")
    assert run_command("in out --threads 2") == 0
    assert capsys.readouterr().out == "1 converted and verified, 2 copied, 0 failed\n"
    assert list_outputs() == ["notes.txt", "rtplan.dcm", "series/image"]
    assert Path("out/rtplan.dcm").read_bytes() == Path("in/rtplan.dcm").read_bytes()
    assert (Path("in/series/image").read_bytes(), Path("out/series/image").stat().st_mode & 0o777) == (FILE, 0o600)
    assert np.array_equal(decode_with_openjpeg(pydicom.dcmread("out/series/image")), FRAMES)
    assert run_command("out/series/image again") == 0
    assert Path("again/image").read_bytes() == Path("out/series/image").read_bytes()


@pytest.mark.parametrize("private_directory", ["", "series"])
def test_output_directories_are_as_private_as_the_inputs(private_directory):
    Path("in", private_directory).chmod(0o700)
    assert run_command("in out") == 0
    assert Path("out", private_directory).stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_replaces_an_output_only_with_force(monkeypatch, has_hard_links):
    def reject_link(*arguments):
        raise OSError(errno.EPERM, "no hard links")

    if not has_hard_links:
        monkeypatch.setattr(os, "link", reject_link)
    assert run_command("in out --transfer-syntax 201") == 0
    assert run_command("in out --quality 80") == 1
    assert pydicom.dcmread("out/series/image").file_meta.TransferSyntaxUID == pydicom.uid.HTJ2KLossless
    assert run_command("in out --quality 80 --force") == 0
    assert pydicom.dcmread("out/series/image").LossyImageCompression == "01"
    assert list_outputs() == ["series/image"]


def test_failed_files_have_no_output_and_do_not_stop_the_others(capsys):
    item_delimiter = b"\xfe\xff\x0d\xe0\0\0\0\0"
    padding_tag = b"\xfc\xff\xfc\xff"
    Path("in/truncated\x1b[2J").write_bytes(FILE[:-5])
    Path("in/truncated_fragment").write_bytes((TEST_FILES / "MR_small_RLE.dcm").read_bytes()[:-1000])
    Path("in/delimited").write_bytes(FILE.replace(padding_tag, item_delimiter + padding_tag))
    shutil.copy(TEST_FILES / "dicomdirtests/DICOMDIR", "in")
    Path("in/link").symlink_to("series")
    os.mkfifo("in/pipe")
    assert run_command("in out") == 1
    assert list_outputs() == ["series/image"]
    output = capsys.readouterr()
    assert output.out == "1 converted and verified, 0 copied, 6 failed\n"
    assert "in/truncated\\x1b[2J: failed: element (FFFC,FFFC) has 15 bytes, expected 20" in output.err


def test_output_that_reads_back_differently_is_discarded(monkeypatch, capsys):
    def save_corrupted(dataset, path):
        pydicom.dcmwrite(path, dataset)
        path.write_bytes(path.read_bytes().replace(b"ABCD", b"ABCE"))

    monkeypatch.setattr(pydicom.Dataset, "save_as", save_corrupted)
    assert run_command("in out") == 1
    assert "verification failed: element (0010,0010)" in capsys.readouterr().err
    assert list_outputs() == []


def test_force_never_replaces_an_input():
    Path("out").mkdir()
    Path("out/series").symlink_to("../in/series")
    assert run_command("in out --force") == 1
    assert run_command("in/series/image in/series --force") == 1
    assert Path("in/series/image").read_bytes() == FILE


@pytest.mark.parametrize(
    "arguments",
    ["in in", "in in/out", "in/series in", "missing out", "in out --quality 0", "in out --bpp 1 --transfer-syntax 202"],
)
def test_usage_errors_exit_with_status_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        run_command(arguments)
