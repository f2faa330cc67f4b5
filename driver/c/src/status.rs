//! The status codes, and the mapping of the core's errors to them.

use core::ffi::{CStr, c_char, c_int};
use jphast_core::{EncodeError, camera};
use jphast_status::*;

/// The result of a call.
///
/// In every function, each pointer must be valid for its documented use, or null, which is an error unless stated
/// otherwise. An encoder, a decoder or a camera must be used by only one thread at a time.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum jphast_status {
    /// The call succeeded.
    JPHAST_OK,
    /// A pointer is null or misaligned, a constant is unknown, or a buffer does not match the image.
    JPHAST_ERROR_ARGUMENT,
    /// The settings are invalid, or do not suit the image.
    JPHAST_ERROR_SETTINGS,
    /// A sample is outside the range of `depth`.
    JPHAST_ERROR_SAMPLE,
    /// The image cannot be encoded within the target size.
    JPHAST_ERROR_BUDGET,
    /// The file is corrupt, or is not JPEG 2000.
    JPHAST_ERROR_INVALID,
    /// The file ends early. `jphast_request.partial` decodes the available data.
    JPHAST_ERROR_TRUNCATED,
    /// The file uses a feature that jphast does not support.
    JPHAST_ERROR_UNSUPPORTED,
    /// The image exceeds a limit, such as `jphast_request.max_memory`.
    JPHAST_ERROR_LIMIT,
    /// An allocation failed, or a workspace is too small.
    JPHAST_ERROR_MEMORY,
    /// jphast has a bug.
    JPHAST_ERROR_INTERNAL,
    /// A callback of a `jphast_reader` failed.
    JPHAST_ERROR_READ,
    /// The file does not fit `jphast_encode_item.output`.
    JPHAST_ERROR_OUTPUT,
    /// The backend is `JPHAST_BACKEND_CUDA`, and the GPU is unavailable, has failed or does not support the image.
    JPHAST_ERROR_BACKEND,
}

/// The description of each status, in the order of the variants.
const STATUS_TEXTS: [&CStr; JPHAST_ERROR_BACKEND as usize + 1] = [
    c"no error",
    c"a pointer is null or misaligned, a constant is unknown, or a buffer does not match the image",
    c"the settings are invalid for the image",
    c"a sample is outside the range of the bit depth",
    c"the target size is too small for the image",
    c"the file is invalid",
    c"the file is truncated",
    c"the file uses an unsupported feature",
    c"the file exceeds a limit",
    c"insufficient memory",
    c"internal error in jphast",
    c"a read callback failed",
    c"the output buffer is too small",
    c"the selected backend cannot be used",
];

pub fn describe_status(status: c_int) -> &'static CStr {
    STATUS_TEXTS.get(status as usize).unwrap_or(&c"unknown status")
}

/// Returns the description of `status` as a static string.
#[unsafe(no_mangle)]
pub extern "C" fn jphast_status_text(status: c_int) -> *const c_char {
    describe_status(status).as_ptr()
}

impl From<EncodeError> for jphast_status {
    fn from(error: EncodeError) -> Self {
        match error {
            EncodeError::SampleOutOfRange { .. } => JPHAST_ERROR_SAMPLE,
            EncodeError::Layout(_) | EncodeError::Ended => JPHAST_ERROR_ARGUMENT,
            EncodeError::Workspace(_) | EncodeError::Output(_) => JPHAST_ERROR_MEMORY,
            _ => JPHAST_ERROR_SETTINGS,
        }
    }
}

impl From<camera::Error> for jphast_status {
    fn from(error: camera::Error) -> Self {
        match error {
            camera::Error::Encode(error) => error.into(),
            camera::Error::Workspace(_) => JPHAST_ERROR_MEMORY,
            camera::Error::Limit { .. } => JPHAST_ERROR_BUDGET,
            _ => JPHAST_ERROR_SETTINGS,
        }
    }
}
