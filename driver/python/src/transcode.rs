//! Converts JPEG 2000 Part 1 to HTJ2K, without the GIL.

use crate::buffer::ContiguousBuffer;
use crate::codec_cache::resolve_thread_count;
use crate::errors::to_exception;
use jphast::{Container, Decoder};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::num::NonZero;

#[pyfunction]
pub fn transcode<'py>(
    py: Python<'py>,
    data: ContiguousBuffer,
    codestream: Option<bool>,
    threads: Option<NonZero<usize>>,
) -> PyResult<Bound<'py, PyBytes>> {
    let thread_count = resolve_thread_count(threads);
    let container = codestream.map(|is_raw| if is_raw { Container::Codestream } else { Container::Jph });
    let transcoded = py.detach(|| Decoder::new().threads(thread_count).transcode(data.as_bytes(), container));
    Ok(PyBytes::new(py, &transcoded.map_err(to_exception)?))
}
