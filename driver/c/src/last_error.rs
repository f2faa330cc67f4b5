//! Converts errors and panics to a status, and stores the message of each thread's last error.

use crate::jphast_status::{self, *};
use crate::pointers::PointerError;
use crate::status::describe_status;
use jphast::{DecodeError, Error};
use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    static LAST_MESSAGE: RefCell<CString> = RefCell::default();
}

/// The status that a failed call returns, and the message for `jphast_last_error`.
pub struct CallError {
    pub status: jphast_status,
    pub message: String,
}

impl CallError {
    pub fn new(status: jphast_status, message: String) -> Self {
        Self { status, message }
    }
}

impl From<jphast_status> for CallError {
    fn from(status: jphast_status) -> Self {
        Self::new(status, describe_status(status as c_int).to_string_lossy().into())
    }
}

impl From<PointerError> for CallError {
    fn from(PointerError { parameter }: PointerError) -> Self {
        Self::new(JPHAST_ERROR_ARGUMENT, format!("`{parameter}` is null or misaligned, or its size is invalid"))
    }
}

impl From<jphast::CameraError> for CallError {
    fn from(error: jphast::CameraError) -> Self {
        Error::from(error).into()
    }
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Encode(error) => error.into(),
            Error::Camera(error) => error.into(),
            Error::Config(_) | Error::SimdName(_) | Error::StreamLimit(_) => JPHAST_ERROR_SETTINGS,
            Error::TargetSize { .. } | Error::LosslessTargetSize { .. } | Error::AlphaTargetSize { .. } => {
                JPHAST_ERROR_BUDGET
            }
            Error::Decode(DecodeError::Truncated { .. }) => JPHAST_ERROR_TRUNCATED,
            Error::Decode(DecodeError::Unsupported { .. }) => JPHAST_ERROR_UNSUPPORTED,
            Error::Decode(DecodeError::NotJpeg2000 | DecodeError::Invalid { .. } | DecodeError::Block { .. }) => {
                JPHAST_ERROR_INVALID
            }
            Error::MemoryLimit { .. } | Error::SampleLimit { .. } => JPHAST_ERROR_LIMIT,
            Error::OutOfMemory(_) => JPHAST_ERROR_MEMORY,
            Error::Io(ref error) if error.kind() == ErrorKind::OutOfMemory => JPHAST_ERROR_MEMORY,
            Error::Io(_) => JPHAST_ERROR_READ,
            Error::Gpu(_) => JPHAST_ERROR_BACKEND,
            _ => JPHAST_ERROR_ARGUMENT,
        };
        Self::new(status, error.to_string())
    }
}

/// Returns the status of `body` and stores its error message. A panic does not unwind into C.
pub fn catch_errors(body: impl FnOnce() -> Result<(), CallError>) -> jphast_status {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| Err(JPHAST_ERROR_INTERNAL.into()));
    let Err(CallError { status, message }) = result else { return JPHAST_OK };
    // This fails while the thread's locals are being destroyed. The message is then dropped.
    _ = LAST_MESSAGE.try_with(|last_message| last_message.replace(CString::new(message).unwrap_or_default()));
    status
}

/// Returns the one-line message of this thread's last error, which is valid until the thread's next error.
/// This function does not exist on targets without an operating system.
#[unsafe(no_mangle)]
pub extern "C" fn jphast_last_error() -> *const c_char {
    LAST_MESSAGE.try_with(|last_message| last_message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
