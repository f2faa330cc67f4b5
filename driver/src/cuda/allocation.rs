//! An owned device allocation whose address can be passed to other libraries.

use super::context::{ContextGuard, open_device};
use super::forward::check_result;
use super::transfer::create_transfer;
use crate::GpuError;
use crate::image::DeviceRange;
use cust::context::Context;
use cust::sys::{cuMemAlloc_v2, cuMemFree_v2};

/// Bytes in a device's primary context. Unlike cust's buffers, it can be dropped on any thread.
#[derive(Debug)]
pub struct DeviceAllocation {
    address: u64,
    context: Context,
}

impl DeviceAllocation {
    /// Copies `bytes` to the device with index `device`. Any stream may use them immediately.
    ///
    /// # Errors
    /// If `bytes` is empty, or the device cannot be used or lacks the memory.
    pub fn from_bytes(device: u32, bytes: &[u8]) -> Result<Self, GpuError> {
        let allocation = Self::new_uninit(device, bytes.len())?;
        let target =
            DeviceRange { device, address: allocation.address, len: bytes.len(), stream: None, create_transfer };
        create_transfer().upload(bytes, std::slice::from_ref(&(0..bytes.len())), target)?;
        Ok(allocation)
    }

    /// Allocates `len` bytes to decode into.
    ///
    /// # Errors
    /// If `len` is 0, or the device cannot be used or lacks the memory.
    pub fn new_uninit(device: u32, len: usize) -> Result<Self, GpuError> {
        let (_, context) = open_device(device)?;
        let _guard = ContextGuard::enter(&context)?;
        let mut address = 0;
        // SAFETY: the call only writes `address`.
        check_result(unsafe { cuMemAlloc_v2(&mut address, len) }).map(|()| Self { address, context })
    }

    /// Returns the device address of the first byte.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for DeviceAllocation {
    fn drop(&mut self) {
        let _guard = ContextGuard::enter_for_drop(&self.context);
        // SAFETY: `self` owns the allocation.
        unsafe { cuMemFree_v2(self.address) };
    }
}
