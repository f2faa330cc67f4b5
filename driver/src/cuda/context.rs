//! A device's primary context, which is the one that the CUDA runtime and other libraries share.

use super::forward::check_result;
use crate::GpuError;
use cust::context::Context;
use cust::device::Device;
use cust::error::CudaError;
use cust::sys::{CUcontext, cuCtxGetCurrent, cuCtxSetCurrent};

/// Restores the thread's previous context when dropped, because the caller may use a different one.
pub struct ContextGuard {
    previous: CUcontext,
}

impl ContextGuard {
    fn save_current() -> Result<Self, GpuError> {
        let mut previous = std::ptr::null_mut();
        // SAFETY: the call only writes `previous`.
        check_result(unsafe { cuCtxGetCurrent(&mut previous) }).map(|()| Self { previous })
    }

    /// Makes `context` current. An encoder may move between threads, so each use starts with this.
    pub fn enter(context: &Context) -> Result<Self, GpuError> {
        let guard = Self::save_current()?;
        set_current_context(context).map(|()| guard)
    }

    /// Makes `context` current and ignores errors, so that resources are released even if the context has failed.
    pub fn enter_for_drop(context: &Context) -> Option<Self> {
        let guard = Self::save_current().ok();
        let _ = set_current_context(context);
        guard
    }
}

fn set_current_context(context: &Context) -> Result<(), GpuError> {
    // SAFETY: the context is retained.
    check_result(unsafe { cuCtxSetCurrent(context.as_raw()) })
}

impl Drop for ContextGuard {
    fn drop(&mut self) {
        // SAFETY: the handle is null, or a context that the caller keeps alive.
        unsafe { cuCtxSetCurrent(self.previous) };
    }
}

/// Starts CUDA, if it has not started, and retains the primary context of the device with `index`.
pub fn open_device(index: u32) -> Result<(Device, Context), GpuError> {
    cust::init(cust::CudaFlags::empty())?;
    let device = Device::get_device(index).map_err(|error| match error {
        CudaError::InvalidDevice => GpuError::NoSuchDevice(index),
        error => error.into(),
    })?;
    // `Context::new` makes the context current.
    let _guard = ContextGuard::save_current()?;
    Ok((device, Context::new(device)?))
}
