//! Reports the contents of a file's headers as a Python dictionary.

use crate::errors::to_exception;
use crate::lab::LabDict;
use crate::source::{FileAccess, SourceArgument};
use jphast::{Container, Format, SampleType};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

/// Returns a `_types.Info`, except that "dtype" is the name of the sample type.
#[pyfunction]
pub fn read_info(py: Python<'_>, source: SourceArgument) -> PyResult<Bound<'_, PyDict>> {
    let input = source.open(FileAccess::KeepOpen)?;
    let read_headers = || Ok::<_, jphast::Error>((jphast::info(&input)?, jphast::metadata(&input)?));
    let (info, metadata) = py.detach(read_headers).map_err(to_exception)?;
    let Format { width, height, components, colour, alpha, .. } = &info.format;
    let to_optional_bytes = |bytes: &[u8]| (!bytes.is_empty()).then(|| PyBytes::new(py, bytes));

    let fields = PyDict::new(py);
    fields.set_item("width", width)?;
    fields.set_item("height", height)?;
    fields.set_item("components", components.len())?;
    fields.set_item("dtype", SampleType::from_components(components).to_string())?;
    fields.set_item("depth", components.iter().map(|component| component.depth).max())?;
    fields.set_item("colour", colour.name())?;
    fields.set_item("alpha", alpha)?;
    fields.set_item("premultiplied_alpha", info.is_premultiplied)?;
    fields.set_item("codestream", info.container == Container::Codestream)?;
    fields.set_item("block_coder", info.coders.name())?;
    fields.set_item("reversible", info.reversible)?;
    fields.set_item("colour_transform", info.colour_transform)?;
    fields.set_item("roi", info.has_roi)?;
    fields.set_item("levels", info.levels)?;
    // A Rust array would become a Python list instead of a tuple.
    fields.set_item("tile", <(u32, u32)>::from(info.tile))?;
    fields.set_item("pixels_per_metre", metadata.resolution.map(<(f64, f64)>::from))?;
    fields.set_item("lab_encoding", metadata.lab_encoding.map(LabDict::from))?;
    fields.set_item("icc_profile", to_optional_bytes(&metadata.icc_profile))?;
    fields.set_item("exif", to_optional_bytes(&metadata.exif))?;
    fields.set_item("xmp", to_optional_bytes(&metadata.xmp))?;
    fields.set_item("geotiff", to_optional_bytes(&metadata.geotiff))?;
    Ok(fields)
}

#[pyfunction]
pub fn find_resolution_ends(py: Python, source: SourceArgument) -> PyResult<Vec<u64>> {
    let input = source.open(FileAccess::KeepOpen)?;
    py.detach(|| jphast::resolution_ends(&input)).map_err(to_exception)
}
