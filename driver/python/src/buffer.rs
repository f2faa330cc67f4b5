//! Zero-copy access to the bytes of an object that implements Python's buffer protocol.

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

/// A C-contiguous buffer of bytes.
pub struct ContiguousBuffer(PyBuffer<u8>);

impl FromPyObject<'_, '_> for ContiguousBuffer {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::get(&object)?;
        if !buffer.is_c_contiguous() {
            let message = format!("the buffer must be C-contiguous, got strides {:?}", buffer.strides());
            return Err(PyBufferError::new_err(message));
        }
        Ok(Self(buffer))
    }
}

impl ContiguousBuffer {
    pub fn as_bytes(&self) -> &[u8] {
        let len = self.0.len_bytes();
        // The pointer of an empty buffer may be null.
        if len == 0 {
            return &[];
        }
        // SAFETY: the exporting object can neither free nor resize a buffer until that is released.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), len) }
    }
}
