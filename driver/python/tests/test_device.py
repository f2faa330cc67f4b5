"""Arrays in device memory, and batches into one array. The device is simulated by `tests/with-gpu-sim`."""

import ctypes
import json
import os
import resource
import struct
import subprocess
import sys
import weakref

import numpy as np
import pytest

import jphast
from jphast import _interfaces, _native

rng = np.random.default_rng(9)
RGB = rng.integers(0, 256, (40, 50, 3), np.uint8)
STACK = rng.integers(0, 256, (5, 9, 12, 3), np.uint8)
FILES = jphast.encode_all(STACK, backend="cpu")


def has_device():
    try:
        return bool(jphast.DeviceArray(RGB))
    except jphast.GpuError:
        return False


needs_device = pytest.mark.skipif(not has_device(), reason="needs a device, or tests/with-gpu-sim")
needs_simulator = pytest.mark.skipif(
    "gpu-sim" not in os.environ.get("LD_LIBRARY_PATH", ""), reason="needs tests/with-gpu-sim"
)


def download(array, channel_axis=None):
    return jphast.decode(jphast.encode(array, channel_axis=channel_axis, backend="cpu"))


def run_on_simulator(tmp_path, program, **setup):
    """Run `program` in a new process. Return the simulator's report, or `None` if the process never loaded it."""
    report = tmp_path / "report.json"
    environment = os.environ | {"GPU_SIM": json.dumps(setup), "GPU_SIM_REPORT": str(report)}
    prelude = "import ctypes, jphast, numpy as np; image = np.arange(99, dtype='u1').reshape(9, 11)\n"
    subprocess.run([sys.executable, "-c", prelude + program], env=environment, check=True)
    return json.loads(report.read_text()) if report.exists() else None


def test_numpy_capsules_are_read():
    array = np.zeros((4, 6), np.int16)[1:, ::2]
    tensor = _native.DlpackTensor(array.__dlpack__())
    assert tensor.address == array.ctypes.data
    assert _interfaces.DTYPE_BY_DLPACK_TYPE[tensor.type_code, tensor.element_bits] == np.int16
    assert tensor.shape == [3, 3]
    assert tensor.strides == [6, 2]


def test_dlpack_tensor_keeps_its_array_alive():
    array = np.zeros((4, 6), np.int16)
    reference = weakref.ref(array)
    tensor = _native.DlpackTensor(array.__dlpack__())
    del array
    assert reference() is not None
    del tensor
    assert reference() is None


def test_decode_all_fills_a_host_stack():
    out = np.zeros_like(STACK)
    assert jphast.decode_all(iter(FILES), out=out) is out
    assert np.array_equal(out, STACK)
    planar = np.zeros((5, 3, 4, 6), np.uint16)
    jphast.decode_all(FILES, out=planar, channel_axis=0, region=(1, 2, 6, 4))
    assert np.array_equal(planar, STACK[:, 2:6, 1:7].transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros_like(STACK[:4]), "`out` has 4 images, expected at least 5"),
        (np.zeros((6, 9, 12, 3), "u1"), "`out` has 6 images, expected 5"),
        (np.zeros((5, 12, 9, 3), "u1"), "file 0: each image of `out` is 9x12 with 3 components, expected 12x9"),
        (np.zeros_like(STACK)[::-1], "stride of -324 bytes"),
        (np.zeros((9, 12), "u1"), "must have 3 or 4 axes"),
        (np.broadcast_to(np.uint8(0), STACK.shape), "must be writable"),
        (np.zeros(STACK.shape, "i1"), "file 0: "),
        ([], "got list"),
    ],
)
def test_decode_all_rejects_an_unsuitable_stack(out, message):
    with pytest.raises(jphast.InvalidArgumentError, match=message):
        jphast.decode_all(FILES, out=out)


def test_decode_all_rejects_a_stack_that_overlaps_a_later_file():
    out = np.zeros((2, 40, 50, 3), np.uint8)
    file = jphast.encode(np.zeros_like(RGB))
    overlapping = out.reshape(-1)[: len(file)]
    overlapping[:] = np.frombuffer(file, np.uint8)
    with pytest.raises(jphast.InvalidArgumentError, match="file 1: `out` overlaps"):
        jphast.decode_all([file, overlapping], out=out)


@pytest.mark.parametrize("reduce", [0, 1])
def test_a_batch_may_have_more_paths_than_descriptors(tmp_path, reduce):
    (tmp_path / "a.jph").write_bytes(FILES[0])
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, limits[1]))
    try:
        images = jphast.decode_all([tmp_path / "a.jph"] * 300, reduce=reduce, backend="cpu")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert np.array_equal(images, [jphast.decode(FILES[0], reduce=reduce)] * 300)


@needs_device
def test_device_arrays_are_encoded():
    file = jphast.encode(RGB)
    on_device = jphast.decode_to_device(file)
    assert jphast.encode(on_device, backend="cuda") == file
    assert jphast.encode(on_device, backend="cpu") == file
    assert jphast.encode_all(jphast.DeviceArray(STACK)) == FILES

    class Crop:
        __cuda_array_interface__ = on_device.__cuda_array_interface__ | {"shape": (9, 7, 3), "strides": RGB.strides}

    assert jphast.encode(Crop()) == jphast.encode(RGB[:9, :7])


@needs_device
def test_exported_capsule_has_the_layout_of_dlpack_h():
    on_device = jphast.DeviceArray(RGB)
    capsule = on_device.__dlpack__()
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor_address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    expected = {
        "data": on_device.__cuda_array_interface__["data"][0],
        "device_type": _interfaces.DLPACK_CUDA,
        "device_id": 0,
        "ndim": 3,
        "code": _interfaces.DLPACK_TYPE_CODES["u"],
        "bits": 8,
        "lanes": 1,
    }
    layout = struct.Struct("=QiiiBBH")
    values = layout.unpack(ctypes.string_at(tensor_address, layout.size))
    assert dict(zip(expected, values, strict=True)) == expected


@needs_device
def test_exported_capsule_keeps_the_allocation_alive():
    capsule = jphast.DeviceArray(RGB).__dlpack__()

    class Producer:
        def __dlpack_device__(self):
            return _interfaces.DLPACK_CUDA, 0

        def __dlpack__(self, stream):
            return capsule

    assert np.array_equal(download(Producer()), RGB)


@needs_device
def test_an_immutable_device_array_is_rejected_as_out():
    array = jphast.DeviceArray(STACK[0])

    class Immutable:
        __dlpack__ = array.__dlpack__
        __dlpack_device__ = array.__dlpack_device__
        __cuda_array_interface__ = array.__cuda_array_interface__ | {"data": (array._allocation.address, True)}

    with pytest.raises(jphast.InvalidArgumentError, match="must be writable"):
        jphast.decode(FILES[1], out=Immutable())


@needs_device
def test_files_are_decoded_to_device_arrays():
    files = [jphast.encode(RGB[:20, :30]), jphast.encode(RGB[:9, :7, 0].astype(np.uint16) * 200, quality=80)]
    expected = jphast.decode_all(files, backend="cpu")
    on_device = jphast.decode_all_to_device(files, backend="cuda")
    on_host = jphast.decode_all(files, backend="cuda")
    for device_image, host_image, expected_image in zip(on_device, on_host, expected, strict=True):
        assert np.array_equal(download(device_image), expected_image)
        assert np.array_equal(host_image, expected_image)

    planar = jphast.decode_to_device(files[0], channel_axis=0, reduce=1, backend="cuda")
    assert planar.shape == (3, 10, 15)
    assert jphast.last_route() == "CUDA device 0"
    assert np.array_equal(download(planar, 0), jphast.decode(files[0], reduce=1))

    region = jphast.decode(files[0], region=(1, 2, 9, 8), out=jphast.DeviceArray(np.zeros((8, 9, 3), np.uint8)))
    assert jphast.last_route() == "CUDA device 0"
    assert np.array_equal(download(region), RGB[2:10, 1:10])
    with pytest.raises(jphast.InvalidDataError, match="file 1: invalid code-block"):
        jphast.decode_all_to_device([files[0], files[0][:-3] + b"\xfe\xff\xd9"])


@needs_simulator
def test_allocation_count_is_independent_of_stack_length(tmp_path):
    def count_allocations(image_count):
        program = f"""
out = jphast.DeviceArray(np.zeros(({image_count}, 9, 11), "u1"), 1)
files = [jphast.encode(image + index, levels=1) for index in range({image_count})]
assert jphast.decode_all(files, out=out) is out
assert jphast.last_route() == "CUDA device 1"
assert jphast.encode_all(out, levels=1, backend="cpu") == files
"""
        report = run_on_simulator(tmp_path, program, devices=2)
        assert report["faults"] == []
        assert report["devices_used"] == [1]
        return report["calls"].count("cuMemAlloc_v2")

    assert count_allocations(2) == count_allocations(20)


@needs_simulator
@pytest.mark.parametrize("interface", ["dlpack", "cuda_array_interface"])
def test_kernels_wait_for_the_producer_and_not_for_the_default_stream(tmp_path, interface):
    """The producer is on device 1, and writes its array on a side stream while the default stream has other work."""
    program = f"""
cuda = ctypes.CDLL("libcuda.so.1")
def call_cuda(name, *arguments):
    c_arguments = [ctypes.c_uint64(value) if isinstance(value, int) else value for value in arguments]
    assert getattr(cuda, name)(*c_arguments) == 0, name
def create_handle(name, *arguments):
    handle = ctypes.c_uint64()
    call_cuda(name, ctypes.byref(handle), *arguments)
    return handle.value

array = jphast.DeviceArray(np.zeros_like(image), 1)
unrelated = jphast.DeviceArray(np.zeros_like(image), 1)
context = create_handle("cuDevicePrimaryCtxRetain", 1)
call_cuda("cuCtxSetCurrent", context)
side_stream = create_handle("cuStreamCreateWithPriority", 1, 0)
event = create_handle("cuEventCreate", 0)
call_cuda("cuMemsetD8Async", array._allocation.address, 7, 99, side_stream)
call_cuda("cuMemsetD8Async", unrelated._allocation.address, 1, 99, 0)
call_cuda("cuCtxSetCurrent", 0)

class dlpack:
    __dlpack_device__ = array.__dlpack_device__
    def __dlpack__(self, stream):
        assert create_handle("cuCtxGetCurrent") == context
        call_cuda("cuEventRecord", event, side_stream)
        call_cuda("cuStreamWaitEvent", stream, event, 0)
        return array.__dlpack__()
class cuda_array_interface:
    __cuda_array_interface__ = array.__cuda_array_interface__ | {{"stream": side_stream}}

assert jphast.encode({interface}()) == jphast.encode(np.full_like(image, 7))
jphast.decode(jphast.encode(image), out={interface}())
# The array stays referenced, because freeing it would wait for all streams.
decoded = jphast.decode_to_device(jphast.encode(image), 1)
"""
    report = run_on_simulator(tmp_path, program, devices=2)
    assert report["faults"] == []
    assert report["pending"] == ["write"]


@needs_simulator
def test_single_host_images_and_zarr_never_start_cuda(tmp_path):
    program = """
import zarr, jphast.zarr
jphast.decode(jphast.encode(np.zeros((512, 512), "u1"), threads=1), threads=1)
array = zarr.create_array({}, shape=(64, 64), dtype="u1", serializer=jphast.zarr.JphastCodec(), compressors=None)
array[:] = 3
assert array[:].sum() == 3 * 64 * 64
"""
    assert run_on_simulator(tmp_path, program) is None


@needs_simulator
def test_the_forwarders_are_neither_exported_nor_preempted(tmp_path):
    """Only the forwarders record which call failed, and hide from cust the code 803, which its enum lacks."""
    program = """
assert hasattr(ctypes.CDLL(None), "cuInit")
assert not hasattr(ctypes.CDLL(jphast._native.__file__), "cuInit")
try:
    jphast.encode(image, backend="cuda")
except jphast.GpuError as error:
    assert "cuInit failed with CUDA error 803" in str(error), error
else:
    raise AssertionError("expected the injected CUDA error, but encoding succeeded")
"""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_PRELOAD", "libcuda.so.1")
        report = run_on_simulator(tmp_path, program, failure={"call": 0, "code": 803, "is_lasting": False})
    assert report["calls"] == ["cuInit"]
