//! The constants that select and report a backend.

use crate::image::{find_value, reject_constant};
use crate::last_error::CallError;
use jphast::{Backend, Route};

/// The default backend: the GPU for batches that are predicted to be faster there, and otherwise the CPU.
pub const JPHAST_BACKEND_AUTO: u8 = 128;
/// Only the CPU.
pub const JPHAST_BACKEND_CPU: u8 = 129;
/// Only the GPU, which requires a library that was built with the feature `cuda`.
pub const JPHAST_BACKEND_CUDA: u8 = 130;

const BACKENDS: [(u8, Backend); 4] = [
    (0, Backend::Auto),
    (JPHAST_BACKEND_AUTO, Backend::Auto),
    (JPHAST_BACKEND_CPU, Backend::Cpu),
    (JPHAST_BACKEND_CUDA, Backend::Cuda),
];

pub fn parse_backend(constant: u8) -> Result<Backend, CallError> {
    find_value(&BACKENDS, constant)
        .ok_or_else(|| reject_constant("backend", constant, "JPHAST_BACKEND_AUTO to JPHAST_BACKEND_CUDA"))
}

pub fn to_backend_constant(route: Option<&Route>) -> u8 {
    if matches!(route, Some(Route::Gpu(_))) { JPHAST_BACKEND_CUDA } else { JPHAST_BACKEND_CPU }
}
