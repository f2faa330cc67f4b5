//! Page-locked host memory, which the device reads and writes by DMA.

use super::context::ContextGuard;
use crate::GpuError;
use cust::context::Context;
use cust::memory::LockedBuffer;
use cust::sys::CUpointer_attribute::{
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
};
use cust::sys::{CUmemorytype, cuPointerGetAttributes};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Below this length, staging bytes with their neighbours is faster than a separate transfer.
const MIN_DIRECT_LEN: usize = 1 << 19;
/// The maximum pinned memory that the results of all encoders may reference. Pinned memory cannot be swapped out.
const MAX_SHARED_BYTES: usize = 1 << 30;
static SHARED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Returns whether the caller's `bytes` are pinned, and at least [`MIN_DIRECT_LEN`] long.
pub fn allows_direct_transfer(bytes: &[u8]) -> bool {
    if bytes.len() < MIN_DIRECT_LEN {
        return false;
    }
    let address = bytes.as_ptr() as u64;
    let mut memory_type = 0u32;
    let mut start = 0u64;
    let mut len = 0usize;
    let mut attributes =
        [CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE];
    let mut values = [(&raw mut memory_type).cast(), (&raw mut start).cast(), (&raw mut len).cast()];
    // SAFETY: those are the attributes' types. For any other memory, or if the call fails, `memory_type` stays 0.
    unsafe { cuPointerGetAttributes(3, attributes.as_mut_ptr(), values.as_mut_ptr(), address) };
    let is_within = start <= address && address + bytes.len() as u64 <= start + len as u64;
    memory_type == CUmemorytype::CU_MEMORYTYPE_HOST as u32 && is_within
}

/// Returns the capacity for a buffer that has to grow to `len`. The margin avoids reallocating for a slightly
/// larger batch, since freeing a buffer synchronises the device.
pub fn compute_growth_capacity(len: usize) -> usize {
    len + len / 8
}

/// Pinned bytes, which may outlive their encoder and be dropped on any thread.
pub struct PinnedBuffer {
    bytes: Option<LockedBuffer<u8>>,
    context: Arc<Context>,
}

// SAFETY: the bytes are plain memory that `self` owns, and `drop` enters the context to free them.
unsafe impl Send for PinnedBuffer {}
// SAFETY: a shared reference only reads the bytes.
unsafe impl Sync for PinnedBuffer {}

impl PinnedBuffer {
    pub fn empty(context: &Arc<Context>) -> Self {
        Self { bytes: None, context: context.clone() }
    }

    /// Grows to at least `len` bytes of arbitrary values. The context must be current.
    pub fn reserve(&mut self, len: usize) -> Result<(), GpuError> {
        if self.len() < len {
            // Free the old buffer first, to limit peak memory.
            self.bytes = None;
            // SAFETY: the driver maps resident pages, whose bytes are all initialised.
            self.bytes = Some(unsafe { LockedBuffer::uninitialized(compute_growth_capacity(len)) }?);
        }
        Ok(())
    }
}

impl Deref for PinnedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes.as_deref().unwrap_or_default()
    }
}

impl DerefMut for PinnedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.bytes.as_deref_mut().unwrap_or_default()
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        if let Some(bytes) = self.bytes.take() {
            let _guard = ContextGuard::enter_for_drop(&self.context);
            drop(bytes);
        }
    }
}

/// A reference to a pinned buffer that counts towards [`MAX_SHARED_BYTES`].
struct SharedBuffer(Arc<PinnedBuffer>);

impl SharedBuffer {
    fn new(buffer: &Arc<PinnedBuffer>) -> Option<Self> {
        let total = SHARED_BYTES.fetch_add(buffer.len(), Relaxed) + buffer.len();
        // Construct it before the check, so that its `drop` undoes the addition if the limit is exceeded.
        let shared = Self(buffer.clone());
        (total <= MAX_SHARED_BYTES).then_some(shared)
    }
}

impl Drop for SharedBuffer {
    fn drop(&mut self) {
        SHARED_BYTES.fetch_sub(self.0.len(), Relaxed);
    }
}

impl AsRef<[u8]> for SharedBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The target of the downloads of one `BatchResources`. Results may reference it instead of copying, but only one of
/// its two buffers at a time, so a caller that retains every result retains at most one buffer for each
/// `BatchResources`.
pub(crate) struct DownloadBuffer {
    current: Arc<PinnedBuffer>,
    other: Arc<PinnedBuffer>,
}

impl DownloadBuffer {
    pub(super) fn new(context: &Arc<Context>) -> Self {
        Self { current: PinnedBuffer::empty(context).into(), other: PinnedBuffer::empty(context).into() }
    }

    /// Switches to a buffer of at least `len` bytes to which no result refers.
    pub(super) fn reserve(&mut self, len: usize) -> Result<(), GpuError> {
        if Arc::strong_count(&self.current) > 1 {
            std::mem::swap(&mut self.current, &mut self.other);
        }
        Arc::get_mut(&mut self.current).expect("only one buffer is shared").reserve(len)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.current
    }

    /// Returns the bytes, which must not have been shared since [`Self::reserve`].
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        Arc::get_mut(&mut self.current).expect("the buffer is not shared")
    }

    /// Returns a reference-counted handle to the bytes, or `None` if the other buffer is still referenced or the
    /// process would exceed [`MAX_SHARED_BYTES`].
    pub fn share(&self) -> Option<bytes::Bytes> {
        SharedBuffer::new(&self.current).filter(|_| Arc::strong_count(&self.other) == 1).map(bytes::Bytes::from_owner)
    }
}
