//! The C API. cbindgen generates `include/jphast.h` from these modules, including its comments.
//!
//! On a target without an operating system, the library has only the camera encoder and the version functions, and
//! depends only on `abort`.

#![cfg_attr(target_os = "none", no_std)]
#![expect(non_camel_case_types, reason = "the types have their C names")]

#[cfg(not(target_os = "none"))]
mod backend;
#[cfg(not(target_os = "none"))]
mod batch;
#[cfg(not(target_os = "none"))]
mod caller_image;
mod camera;
#[cfg(not(target_os = "none"))]
mod decode;
#[cfg(not(target_os = "none"))]
mod encode;
#[cfg(not(target_os = "none"))]
mod footprint;
#[cfg(not(target_os = "none"))]
mod image;
#[cfg(not(target_os = "none"))]
mod last_error;
#[cfg(not(target_os = "none"))]
mod metadata;
#[cfg(not(target_os = "none"))]
mod planes;
mod pointers;
#[cfg(not(target_os = "none"))]
mod source;
mod status;
mod version;

#[cfg(not(target_os = "none"))]
use last_error::catch_errors;
pub use status::jphast_status;

/// Returns the status of `body`. Without an operating system there is no error message and no unwinding.
#[cfg(target_os = "none")]
fn catch_errors(body: impl FnOnce() -> Result<(), jphast_status>) -> jphast_status {
    body().err().unwrap_or(jphast_status::JPHAST_OK)
}

#[cfg(target_os = "none")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
