//! Reads a Python file object as a [`Remote`] source, which merges nearby reads and caches them.

use jphast::{Remote, Source};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use std::io;

/// A `_sources.RangeReader`. Each read acquires the GIL, so a thread that waits for a read must have released it.
pub struct RangeReader {
    reader: Py<PyAny>,
    size: u64,
}

impl Source for RangeReader {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.read_ranges(&mut [(offset, bytes)])
    }

    fn read_ranges(&self, reads: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        let ranges: Vec<_> = reads.iter().map(|(offset, bytes)| (*offset, bytes.len())).collect();
        let results: PyResult<Vec<PyBackedBytes>> =
            Python::attach(|py| self.reader.call_method1(py, "read_ranges", (ranges,))?.extract(py));
        // `errors::to_exception` recovers the exception. The reader has checked the lengths.
        for ((_, bytes), result) in std::iter::zip(reads, results.map_err(io::Error::other)?) {
            bytes.copy_from_slice(&result);
        }
        Ok(())
    }
}

/// A file object and the cache of its contents.
#[pyclass(frozen)]
pub struct FileObjectSource(pub Remote<RangeReader>);

#[pymethods]
impl FileObjectSource {
    #[new]
    fn new(reader: Bound<PyAny>) -> PyResult<Self> {
        let size = reader.getattr("size")?.extract()?;
        Ok(Self(Remote::new(RangeReader { reader: reader.unbind(), size })))
    }
}
