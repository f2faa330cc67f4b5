//! The accounting of `max_memory` for one input that is planned for the GPU.

use crate::GpuError;
use crate::options::DecodeLimits;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The decoder's memory limit, applied to the GPU plans of one input. The CPU backend may still meet a limit that these
/// plans exceed.
pub(crate) struct MemoryBudget {
    limits: DecodeLimits,
    /// The host memory that all tiles have reserved.
    reserved_bytes: AtomicU64,
}

impl MemoryBudget {
    pub fn new(limits: DecodeLimits) -> Self {
        Self { limits, reserved_bytes: 0.into() }
    }

    /// Checks that `needed` bytes, which one tile needs temporarily, are within the limit.
    pub fn check(&self, needed: u64) -> Result<(), GpuError> {
        self.limits.check_memory(needed).or(Err(GpuError::MemoryLimit { needed, limit: self.limits.max_memory }))
    }

    /// Adds `bytes` to the total of all tiles, and checks that the total is within the limit.
    pub fn reserve(&self, bytes: u64) -> Result<(), GpuError> {
        self.check(self.reserved_bytes.fetch_add(bytes, Relaxed).saturating_add(bytes))
    }
}
