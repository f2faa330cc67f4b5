//! Streams and events. cust's stream is always blocking, and its `wait_event` destroys the event, so these call the
//! driver directly.

use super::context::{ContextGuard, open_device};
use super::forward::check_result;
use crate::GpuError;
use cust::context::Context;
use cust::sys::*;
use std::sync::Arc;

/// A non-blocking stream in a device's primary context. The legacy default stream neither waits for it nor delays it.
///
/// DLPack's consumer gives the producer a stream, which the producer makes wait for its work on the array. This type
/// can be that stream, for [`DeviceSamples::on_stream`](super::DeviceSamples::on_stream).
#[derive(Debug)]
pub struct Stream {
    handle: usize,
    context: Arc<Context>,
}

impl Stream {
    /// Creates a stream on the device with index `device`.
    ///
    /// # Errors
    /// If CUDA or that device cannot be used.
    pub fn new(device: u32) -> Result<Self, GpuError> {
        let (_, context) = open_device(device)?;
        let context = Arc::new(context);
        let _guard = ContextGuard::enter(&context)?;
        Self::with_priority(&context, 0)
    }

    /// Returns its `CUstream`.
    pub fn handle(&self) -> usize {
        self.handle
    }

    /// Calls `work` while the stream's device is the thread's current one, as the CUDA runtime sees it too.
    ///
    /// # Errors
    /// If the context cannot be made current.
    pub fn with_device<R>(&self, work: impl FnOnce() -> R) -> Result<R, GpuError> {
        ContextGuard::enter(&self.context).map(|_guard| work())
    }

    /// Makes this stream's later work wait for the work that is now queued in `other`.
    ///
    /// # Errors
    /// If the driver rejects `other`.
    ///
    /// # Safety
    /// `other` must be a live `CUstream` of the same context, or the handle of a default stream.
    pub unsafe fn wait_for(&self, other: usize) -> Result<(), GpuError> {
        // SAFETY: the caller guarantees that `other` is valid.
        self.with_device(|| unsafe { self.wait_for_stream(other, &Event::new()?) })?
    }

    /// Creates a stream in `context`, which must be current. A lower `priority` runs first, and the driver clamps it.
    pub(super) fn with_priority(context: &Arc<Context>, priority: i32) -> Result<Self, GpuError> {
        let mut handle = std::ptr::null_mut();
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the call only writes `handle`.
        check_result(unsafe { cuStreamCreateWithPriority(&mut handle, flags, priority) })?;
        Ok(Self { handle: handle.expose_provenance(), context: context.clone() })
    }

    pub(super) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub(super) fn as_raw(&self) -> CUstream {
        std::ptr::with_exposed_provenance_mut(self.handle)
    }

    /// Blocks until all its work has finished.
    pub(super) fn synchronise(&self) -> Result<(), GpuError> {
        // SAFETY: the stream is alive.
        check_result(unsafe { cuStreamSynchronize(self.as_raw()) })
    }

    /// Makes this stream's later work wait for the work that is now queued in `other`. `event` can be reused
    /// immediately.
    ///
    /// # Safety
    /// `other` must be a live `CUstream` of the same context.
    pub(super) unsafe fn wait_for_stream(&self, other: usize, event: &Event) -> Result<(), GpuError> {
        // SAFETY: the caller guarantees that `other` is valid, and the other handles are alive.
        unsafe {
            check_result(cuEventRecord(event.0, std::ptr::with_exposed_provenance_mut(other)))?;
            check_result(cuStreamWaitEvent(self.as_raw(), event.0, 0))
        }
    }

    /// Queues a copy of `source` to `address`.
    ///
    /// # Safety
    /// Both must stay allocated, and `source` unchanged, until the copy has finished.
    pub(super) unsafe fn upload(&self, source: &[u8], address: u64) -> Result<(), GpuError> {
        // SAFETY: the caller keeps both buffers valid until the copy has finished.
        check_result(unsafe { cuMemcpyHtoDAsync_v2(address, source.as_ptr().cast(), source.len(), self.as_raw()) })
    }

    /// Queues a copy from `address` to `target`.
    ///
    /// # Safety
    /// Both must stay allocated, and `target` unused, until the copy has finished.
    pub(super) unsafe fn download(&self, address: u64, target: &mut [u8]) -> Result<(), GpuError> {
        // SAFETY: the caller keeps both buffers valid until the copy has finished.
        check_result(unsafe { cuMemcpyDtoHAsync_v2(target.as_mut_ptr().cast(), address, target.len(), self.as_raw()) })
    }

    /// Queues the zeroing of `len` bytes at `address`.
    ///
    /// # Safety
    /// The bytes must stay allocated until the operation has finished.
    pub(super) unsafe fn clear(&self, address: u64, len: usize) -> Result<(), GpuError> {
        // SAFETY: the caller keeps the memory allocated until it is cleared.
        check_result(unsafe { cuMemsetD8Async(address, 0, len, self.as_raw()) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _guard = ContextGuard::enter_for_drop(&self.context);
        // SAFETY: `self` owns the stream, and the driver lets queued work finish.
        unsafe { cuStreamDestroy_v2(self.as_raw()) };
    }
}

/// A point in a stream's work. Its context must be current for every use, and when it is dropped.
pub struct Event(CUevent);

impl Event {
    pub fn new() -> Result<Self, GpuError> {
        let mut handle = std::ptr::null_mut();
        // SAFETY: the call only writes `handle`.
        check_result(unsafe { cuEventCreate(&mut handle, CUevent_flags::CU_EVENT_DISABLE_TIMING as u32) })?;
        Ok(Self(handle))
    }

    /// Records the event after the work that is now queued in `stream`.
    pub fn record(&self, stream: &Stream) -> Result<(), GpuError> {
        // SAFETY: both handles are alive.
        check_result(unsafe { cuEventRecord(self.0, stream.as_raw()) })
    }

    /// Returns whether the recorded work has finished.
    pub fn is_complete(&self) -> Result<bool, GpuError> {
        // SAFETY: the event is alive.
        match unsafe { cuEventQuery(self.0) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check_result(result).map(|()| true),
        }
    }

    /// Blocks until the recorded work has finished.
    pub fn synchronise(&self) -> Result<(), GpuError> {
        // SAFETY: the event is alive.
        check_result(unsafe { cuEventSynchronize(self.0) })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: `self` owns the event, and the driver keeps it for the streams that still wait.
        unsafe { cuEventDestroy_v2(self.0) };
    }
}
