//! Synchronous copies between host and device, for when the CPU backend processes samples in device memory.

use super::context::ContextGuard;
use super::stream::Stream;
use crate::GpuError;
use crate::image::{DeviceRange, DeviceTransfer};
use std::ops::Range;

/// Caches a stream for the last device. On the default stream, a copy would wait for unrelated work.
#[derive(Default)]
struct SynchronousTransfer {
    cached: Option<DeviceStream>,
}

struct DeviceStream {
    device: u32,
    stream: Stream,
}

impl DeviceTransfer for SynchronousTransfer {
    /// Copies `ranges` of `source` to the same offsets in `target`.
    fn upload(&mut self, source: &[u8], ranges: &[Range<usize>], target: DeviceRange) -> Result<(), GpuError> {
        let max_end = target.len.min(source.len());
        assert!(ranges.iter().all(|range| range.end <= max_end), "a range ends after byte {max_end}");
        self.run_copies(target, |stream| {
            // SAFETY: each range is within both buffers, and `run_copies` waits.
            ranges.iter().try_for_each(|range| unsafe {
                stream.upload(&source[range.clone()], target.address + range.start as u64)
            })
        })
    }

    /// Copies all of `source` to `target`.
    fn download(&mut self, source: DeviceRange, target: &mut [u8]) -> Result<(), GpuError> {
        // SAFETY: both buffers have `source.len` bytes, and `run_copies` waits.
        self.run_copies(source, |stream| unsafe { stream.download(source.address, &mut target[..source.len]) })
    }
}

pub(super) fn create_transfer() -> Box<dyn DeviceTransfer> {
    Box::new(SynchronousTransfer::default())
}

impl SynchronousTransfer {
    /// Calls `queue_copies` with a stream that waits for `range.stream`, then waits for the copies.
    fn run_copies(
        &mut self,
        range: DeviceRange,
        queue_copies: impl FnOnce(&Stream) -> Result<(), GpuError>,
    ) -> Result<(), GpuError> {
        let DeviceStream { stream, .. } = match &mut self.cached {
            Some(cached) if cached.device == range.device => cached,
            cached => cached.insert(DeviceStream { device: range.device, stream: Stream::new(range.device)? }),
        };
        let _guard = ContextGuard::enter(stream.context())?;
        if let Some(producer) = range.stream {
            // SAFETY: the stream lives as long as the samples, by the contract of `on_stream`.
            unsafe { stream.wait_for(producer) }?;
        }
        let queue_result = queue_copies(stream);
        queue_result.and(stream.synchronise())
    }
}
