//! CUDA device memory and streams.

use crate::buffer::ContiguousBuffer;
use crate::errors::to_exception;
use jphast::cuda::{self, DeviceSamples};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use std::sync::Arc;

/// The memory of a `jphast.DeviceArray`. Exported DLPack tensors share its ownership, and may outlive the object.
#[pyclass(frozen)]
pub struct DeviceAllocation(pub Arc<cuda::DeviceAllocation>);

#[pymethods]
impl DeviceAllocation {
    /// Uploads `host_bytes` to a new allocation on `device`.
    #[new]
    fn new(py: Python, device: u32, host_bytes: ContiguousBuffer) -> PyResult<Self> {
        let allocation = py.detach(|| cuda::DeviceAllocation::from_bytes(device, host_bytes.as_bytes()));
        Ok(Self(Arc::new(allocation.map_err(to_exception)?)))
    }

    /// Allocates `byte_count` uninitialised bytes on `device`.
    #[staticmethod]
    fn new_uninit(py: Python, device: u32, byte_count: usize) -> PyResult<Self> {
        let allocation = py.detach(|| cuda::DeviceAllocation::new_uninit(device, byte_count));
        Ok(Self(Arc::new(allocation.map_err(to_exception)?)))
    }

    #[getter]
    pub fn address(&self) -> u64 {
        self.0.address()
    }
}

/// A stream that waits for the producers of arrays, and that the codec's streams wait for in turn.
#[pyclass(frozen)]
pub struct Stream(cuda::Stream);

#[pymethods]
impl Stream {
    #[new]
    fn new(py: Python, device: u32) -> PyResult<Self> {
        py.detach(|| cuda::Stream::new(device)).map(Self).map_err(to_exception)
    }

    #[getter]
    fn handle(&self) -> usize {
        self.0.handle()
    }

    /// Makes this stream wait for `producer_stream`, the "stream" of a CUDA array interface.
    fn wait_for(&self, producer_stream: usize) -> PyResult<()> {
        // SAFETY: that interface guarantees that the stream is valid while its array exists.
        unsafe { self.0.wait_for(producer_stream) }.map_err(to_exception)
    }

    /// Returns the DLPack capsule of `array`, whose producer makes this stream wait for its queued work.
    ///
    /// The stream's device is current during the call, because PyTorch exports only from the current device.
    fn request_capsule<'py>(&self, array: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let arguments = [("stream", self.handle())].into_py_dict(array.py())?;
        self.0.with_device(|| array.call_method("__dlpack__", (), Some(&arguments))).map_err(to_exception)?
    }
}

/// Returns the index of the device whose memory contains `address`.
#[pyfunction]
pub fn find_device(address: u64) -> PyResult<u32> {
    // SAFETY: the length is 0, so no memory is accessed.
    let empty_samples = unsafe { DeviceSamples::<u8>::from_raw(address, 0) }.map_err(to_exception)?;
    Ok(empty_samples.device())
}
