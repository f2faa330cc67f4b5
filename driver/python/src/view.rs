//! The location and the layout of an array's samples, as the package's Python code describes them.

use crate::errors::parse_argument;
use jphast::{Plane, SampleType};
use pyo3::prelude::*;

/// `_arrays.Plane`.
#[derive(FromPyObject)]
struct ArrayPlane {
    offset: usize,
    row_stride: usize,
}

/// `_arrays.ArrayView`. `address` is aligned for the sample type, and the Python object keeps the memory alive.
#[derive(FromPyObject)]
pub struct ArrayView {
    pub address: u64,
    /// The number of samples from the first to the last of the image, including any padding.
    pub sample_span: usize,
    #[pyo3(from_py_with = extract_sample_type)]
    pub sample_type: SampleType,
    pub width: u32,
    pub height: u32,
    pub component_count: usize,
    planes: Vec<ArrayPlane>,
    /// The horizontal and vertical factor of each component, or `None` if all are 1.
    pub subsampling: Option<Vec<[u8; 2]>>,
    /// The index of the CUDA device, or `None` for host memory.
    pub device: Option<u32>,
    /// The stream whose queued work has to finish before the samples are accessed.
    pub stream: Option<usize>,
}

fn extract_sample_type(name: &Bound<PyAny>) -> PyResult<SampleType> {
    parse_argument("sample_type", name.extract()?)
}

impl ArrayView {
    pub fn planes(&self) -> Vec<Plane> {
        self.planes.iter().map(|plane| Plane { offset: plane.offset, stride: plane.row_stride }).collect()
    }

    /// The size of [`Self::sample_span`] in bytes.
    pub fn byte_span(&self) -> u64 {
        (self.sample_span * self.sample_type.bytes()) as u64
    }

    /// The samples of an array in host memory, whose sample type is `T`.
    pub fn host_samples<T>(&self) -> *mut [T] {
        let start = std::ptr::with_exposed_provenance_mut(self.address as usize);
        std::ptr::slice_from_raw_parts_mut(start, self.sample_span)
    }
}
