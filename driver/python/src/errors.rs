//! The package's exception classes, and the conversion of the library's errors to them.

use jphast::{Backend, DecodeError, Error as LibraryError};
use pyo3::create_exception;
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use std::fmt::Display;
use std::str::FromStr;

create_exception!(jphast, Error, PyValueError, "The base class of jphast's exceptions.");
create_exception!(jphast, InvalidArgumentError, Error, "An option or an array is invalid, or does not suit the image.");
create_exception!(jphast, InvalidDataError, Error, "A file is corrupt or truncated, or is not JPEG 2000.");
create_exception!(
    jphast,
    TruncatedDataError,
    InvalidDataError,
    "A file ends early. `partial=True` decodes the available data."
);
create_exception!(jphast, UnsupportedFeatureError, Error, "A file uses a feature that jphast does not support.");
create_exception!(jphast, LimitExceededError, Error, "An image exceeds `max_memory`, `max_bytes` or `bpp`.");
create_exception!(jphast, GpuError, Error, "A required GPU is unavailable, has failed, or does not support the input.");

/// Converts `error` to `MemoryError`, `OSError`, a subclass of [`Error`], or the exception that a file object raised.
pub fn to_exception(error: impl Into<LibraryError>) -> PyErr {
    match error.into() {
        error @ LibraryError::OutOfMemory(_) => PyMemoryError::new_err(error.to_string()),
        LibraryError::Io(error) => match error.get_ref().and_then(|cause| cause.downcast_ref::<PyErr>()) {
            Some(exception) => Python::attach(|py| exception.clone_ref(py)),
            None => std::io::Error::new(error.kind(), error).into(),
        },
        error => to_jphast_exception(&error),
    }
}

/// Converts `error` to [`Error`] or one of its subclasses.
pub fn to_jphast_exception(error: &LibraryError) -> PyErr {
    let message = error.to_string();
    match error {
        LibraryError::Decode(DecodeError::Truncated { .. }) => TruncatedDataError::new_err(message),
        LibraryError::Decode(DecodeError::NotJpeg2000 | DecodeError::Invalid { .. } | DecodeError::Block { .. }) => {
            InvalidDataError::new_err(message)
        }
        LibraryError::Decode(DecodeError::Unsupported { .. }) => UnsupportedFeatureError::new_err(message),
        LibraryError::MemoryLimit { .. }
        | LibraryError::SampleLimit { .. }
        | LibraryError::TargetSize { .. }
        | LibraryError::LosslessTargetSize { .. }
        | LibraryError::AlphaTargetSize { .. }
        | LibraryError::Camera(jphast::CameraError::Limit { .. }) => LimitExceededError::new_err(message),
        LibraryError::Gpu(_) => GpuError::new_err(message),
        LibraryError::OutOfMemory(_) | LibraryError::Io(_) => Error::new_err(message),
        _ => InvalidArgumentError::new_err(message),
    }
}

/// Prefixes the message of a `jphast.Error` with the `item_kind` and `index` of a batch item, and keeps its class.
/// Returns any other exception unchanged.
pub fn add_item_index(exception: PyErr, item_kind: &str, index: usize) -> PyErr {
    Python::attach(|py| {
        if exception.is_instance_of::<Error>(py) {
            PyErr::from_type(exception.get_type(py), format!("{item_kind} {index}: {}", exception.value(py)))
        } else {
            exception
        }
    })
}

/// Parses the `value` of the argument `name`, for a type whose parse error lists only the expected values.
pub fn parse_argument<T: FromStr<Err: Display>>(name: &str, value: &str) -> PyResult<T> {
    value.parse().map_err(|cause| InvalidArgumentError::new_err(format!("invalid `{name}` {value:?}: {cause}")))
}

/// Parses the argument `backend`. Its parse error already names the argument and the value.
pub fn parse_backend(value: &str) -> PyResult<Backend> {
    Backend::from_str(value).map_err(|error| InvalidArgumentError::new_err(error.to_string()))
}
