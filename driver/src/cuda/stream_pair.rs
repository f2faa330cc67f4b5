//! A copy stream and a compute stream, and the dependencies between them.

use super::stream::{Event, Stream};
use crate::GpuError;
use cust::context::Context;
use std::sync::Arc;

/// Lower values run first. Both priorities are higher than the default of 0, so that the caller's long kernels do not
/// delay each of a batch's short ones.
const COMPUTE_PRIORITY: i32 = -1;
const COPY_PRIORITY: i32 = -2;

/// A launch waits for all uploads before it, and a download for all launches before it. Nothing else is ordered, so the
/// copy of one slice overlaps the kernel of another.
pub struct StreamPair {
    copy: Stream,
    compute: Stream,
    /// Reused for each dependency between two streams.
    event: Event,
    /// Whether `copy` has uploads that `compute` does not yet wait for.
    has_new_uploads: bool,
    /// Whether `compute` has launches that `copy` does not yet wait for.
    has_new_launches: bool,
}

impl StreamPair {
    pub fn new(context: &Arc<Context>) -> Result<Self, GpuError> {
        Ok(Self {
            copy: Stream::with_priority(context, COPY_PRIORITY)?,
            compute: Stream::with_priority(context, COMPUTE_PRIORITY)?,
            event: Event::new()?,
            has_new_uploads: false,
            has_new_launches: false,
        })
    }

    /// Returns the stream for uploads. The next launch waits for them.
    pub fn upload_stream(&mut self) -> &Stream {
        self.has_new_uploads = true;
        &self.copy
    }

    /// Returns the stream for launches, after making it wait for all queued uploads.
    pub fn launch_stream(&mut self) -> Result<&Stream, GpuError> {
        if std::mem::take(&mut self.has_new_uploads) {
            // SAFETY: `self` owns both streams.
            unsafe { self.compute.wait_for_stream(self.copy.handle(), &self.event) }?;
        }
        self.has_new_launches = true;
        Ok(&self.compute)
    }

    /// Returns the stream for downloads, after making it wait for all queued launches.
    pub fn download_stream(&mut self) -> Result<&Stream, GpuError> {
        if std::mem::take(&mut self.has_new_launches) {
            // SAFETY: `self` owns both streams.
            unsafe { self.copy.wait_for_stream(self.compute.handle(), &self.event) }?;
        }
        Ok(&self.copy)
    }

    /// Makes later launches wait for the work that is now queued in `stream`.
    ///
    /// # Safety
    /// `stream` must be a live `CUstream` of the same context.
    pub unsafe fn wait_for_stream(&self, stream: usize) -> Result<(), GpuError> {
        // SAFETY: the caller guarantees that `stream` is valid.
        unsafe { self.compute.wait_for_stream(stream, &self.event) }
    }

    /// Blocks until both streams are idle.
    pub fn synchronise(&self) -> Result<(), GpuError> {
        let compute_result = self.compute.synchronise();
        compute_result.and(self.copy.synchronise())
    }
}

impl Drop for StreamPair {
    fn drop(&mut self) {
        // If this fails, the context is lost, so no work in it can still access the buffers.
        let _ = self.synchronise();
    }
}
