"""The examples of docs/integrations.md."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

import jphast

pytestmark = pytest.mark.usefixtures("in_temporary_directory")

PAGE = (Path(__file__).parents[3] / "docs/integrations.md").read_text()
CT_PATH = Path(pydicom.__file__).parent / "data/test_files/CT_small.dcm"
RGB = np.random.default_rng(9).integers(0, 256, (70, 90, 3), np.uint8)


def run_examples(heading, **variables):
    """Run the code blocks of the section with `heading`, and return their variables."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    for language, code in re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL):
        if language == "python":
            exec(code, variables)
        else:
            search_path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
            subprocess.run(code, shell=True, check=True, env=os.environ | {"PATH": search_path})
    return variables


def test_dicom_examples():
    Path("study").mkdir()
    shutil.copy(CT_PATH, "study/ct.dcm")
    assert np.array_equal(run_examples("DICOM")["pixels"], pydicom.dcmread(CT_PATH).pixel_array)
    assert pydicom.dcmread("converted/ct.dcm").PixelData == pydicom.dcmread("ct-htj2k.dcm").PixelData


def test_pillow_example():
    Image.fromarray(RGB).save("photo.png")
    assert run_examples("Pillow")["image"].size == (16, 12)


def test_zarr_examples():
    assert run_examples("Zarr and Dask")["stack"][:2, 5, 5].tolist() == [7, 0]
    assert run_examples("numcodecs")["slide"][7:9, 70, 2].tolist() == [7, 0]


def test_tiff_pyramid_example():
    tifffile.imwrite("slide.tif", RGB)
    assert np.array_equal(run_examples("TIFF pyramids")["half_size"], RGB[::2, ::2])
    for level in range(3):
        assert np.array_equal(tifffile.imread("pyramid.tif", level=level), RGB[:: 2**level, :: 2**level])


def test_remote_file_example(range_server):
    range_server.contents = jphast.encode(RGB, preset="iiif")
    variables = run_examples("Remote files", url=range_server.url)
    assert variables["thumbnail"].shape == (9, 12, 3)
    assert np.array_equal(variables["crops"], [RGB[:32, :32], RGB[8:40, 40:72]])
