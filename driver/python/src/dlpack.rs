//! Imports and exports DLPack capsules. Streams are negotiated before the import, by `device::Stream`.

use crate::device::DeviceAllocation;
use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice};
use dlpark::legacy::Dlpack;
use dlpark::metadata::Dynamic;
use dlpark::python::{ImportedDlpack, from_dlpack};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

/// A tensor of another library. Its memory is valid for as long as this object exists.
#[pyclass(frozen)]
pub struct DlpackTensor {
    #[pyo3(get)]
    address: u64,
    /// A `DLDataTypeCode`.
    #[pyo3(get)]
    type_code: u8,
    #[pyo3(get)]
    element_bits: u16,
    #[pyo3(get)]
    shape: Vec<i64>,
    /// In elements.
    #[pyo3(get)]
    strides: Vec<i64>,
    _owner: ImportedDlpack,
}

#[pymethods]
impl DlpackTensor {
    /// Takes ownership of the tensor in `capsule`.
    #[new]
    fn new(capsule: &Bound<PyAny>) -> PyResult<Self> {
        let owner = from_dlpack(capsule.as_borrowed(), None, None)?;
        let tensor = owner.validate().map_err(to_buffer_error)?;
        let dtype = tensor.dtype();
        Ok(Self {
            address: tensor.data_ptr().expose_provenance() as u64 + tensor.byte_offset(),
            type_code: dtype.code.0,
            element_bits: dtype.lanes.saturating_mul(dtype.bits.into()),
            shape: tensor.shape().to_vec(),
            strides: tensor.strides_or_compact().map_err(to_buffer_error)?.into_owned(),
            _owner: owner,
        })
    }
}

/// Returns `allocation` as a contiguous tensor in an unversioned capsule, which every consumer accepts.
#[pyfunction]
pub fn export_dlpack(
    allocation: &DeviceAllocation,
    device: i32,
    type_code: u8,
    element_bits: u8,
    shape: Vec<i64>,
) -> PyResult<Dlpack> {
    let metadata = Dynamic::compact(shape).prepare_as().map_err(to_buffer_error)?;
    let mut tensor = metadata.initialize(allocation.0.clone());
    tensor.set_data(std::ptr::without_provenance_mut(allocation.address() as usize));
    tensor.set_device(DLDevice::cuda(device));
    tensor.set_dtype(DLDataType { code: DLDataTypeCode(type_code), bits: element_bits, lanes: 1 });
    // SAFETY: `DeviceArray` passes the device, the type and the shape of `allocation`, which the tensor keeps alive.
    Ok(unsafe { tensor.finish() })
}

fn to_buffer_error(error: impl std::error::Error) -> PyErr {
    PyBufferError::new_err(format!("invalid DLPack tensor: {error}"))
}
