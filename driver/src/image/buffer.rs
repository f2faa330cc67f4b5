//! Sample buffers in host memory or in device memory.

use super::StridedRange;
use crate::memory::ensure_aligned_bytes;
use crate::{Error, GpuError};
use jphast_core::Sample;
use std::ops::{Deref, DerefMut, Range};

/// The storage of an [`Image`](crate::Image)'s samples: anything that dereferences to a slice, such as a `Vec<T>` or a
/// `&[T]`, or with the feature `cuda`, `cuda::DeviceSamples`.
pub trait Buffer {
    /// The type of a sample.
    type Sample: Sample;

    #[doc(hidden)]
    fn bytes(&self) -> Bytes<'_>;
}

impl<T: Sample, Samples: Deref<Target = [T]>> Buffer for Samples {
    type Sample = T;

    fn bytes(&self) -> Bytes<'_> {
        Bytes::Host(bytemuck::cast_slice(self))
    }
}

/// A [`Buffer`] that a decoder can write: anything that dereferences to a mutable slice, such as a `Vec<T>` or a
/// `&mut [T]`, or with the feature `cuda`, `cuda::DeviceSamplesMut`.
pub trait BufferMut: Buffer {
    #[doc(hidden)]
    fn bytes_mut(&mut self) -> BytesMut<'_>;
}

impl<T: Sample, Samples: DerefMut<Target = [T]>> BufferMut for Samples {
    fn bytes_mut(&mut self) -> BytesMut<'_> {
        BytesMut::Host(bytemuck::cast_slice_mut(self))
    }
}

/// Bytes in device memory.
#[derive(Clone, Copy, Debug)]
pub struct DeviceRange {
    pub(crate) device: u32,
    pub(crate) address: u64,
    pub(crate) len: usize,
    /// The `CUstream` whose queued work has to finish before the bytes are accessed.
    pub(crate) stream: Option<usize>,
    /// Supplied by the GPU backend, so that the CPU backend can copy the bytes without importing it.
    pub(crate) create_transfer: fn() -> Box<dyn DeviceTransfer>,
}

impl DeviceRange {
    fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "{range:?} is outside {} bytes", self.len);
        Self { address: self.address + range.start as u64, len: range.len(), ..self }
    }
}

/// Synchronous copies between host memory and device memory.
pub(crate) trait DeviceTransfer {
    /// Copies `ranges` of `source` to the same offsets in `target`.
    fn upload(&mut self, source: &[u8], ranges: &[Range<usize>], target: DeviceRange) -> Result<(), GpuError>;

    /// Copies all of `source` to the start of `target`.
    fn download(&mut self, source: DeviceRange, target: &mut [u8]) -> Result<(), GpuError>;
}

/// A [`DeviceTransfer`] that is created on first use, so that consecutive copies share its stream.
pub(crate) type TransferCache = Option<Box<dyn DeviceTransfer>>;

/// The bytes of a [`Buffer`]. No other crate can name this type, so none can forge a device address.
#[derive(Clone, Copy, Debug)]
pub enum Bytes<'a> {
    Host(&'a [u8]),
    Device(DeviceRange),
}

impl Bytes<'_> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Host(bytes) => bytes.len(),
            Self::Device(range) => range.len,
        }
    }

    /// Returns the index of the device that holds the bytes, or `None` for host memory.
    pub(crate) fn device(self) -> Option<u32> {
        if let Self::Device(range) = self { Some(range.device) } else { None }
    }

    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        match self {
            Self::Host(bytes) => Self::Host(&bytes[range]),
            Self::Device(device_range) => Self::Device(device_range.slice(range)),
        }
    }

    /// Calls `work` with the bytes. Device memory is first downloaded to a buffer that is aligned for every sample
    /// type.
    pub(crate) fn with_host_bytes<R>(self, work: impl FnOnce(&[u8]) -> R) -> Result<R, GpuError> {
        self.with_host_bytes_using(&mut None, work)
    }

    /// As [`Self::with_host_bytes`], with a `transfer` that many calls share.
    pub(crate) fn with_host_bytes_using<R>(
        self,
        transfer: &mut TransferCache,
        work: impl FnOnce(&[u8]) -> R,
    ) -> Result<R, GpuError> {
        let mut words;
        let bytes = match self {
            Self::Host(bytes) => bytes,
            Self::Device(range) => {
                words = vec![0u32; range.len.div_ceil(size_of::<u32>())];
                let bytes = &mut bytemuck::cast_slice_mut(&mut words)[..range.len];
                transfer.get_or_insert_with(range.create_transfer).download(range, bytes)?;
                bytes
            }
        };
        Ok(work(bytes))
    }
}

/// The bytes of a [`BufferMut`]. Like [`Bytes`], no other crate can name it.
#[derive(Debug)]
pub enum BytesMut<'a> {
    Host(&'a mut [u8]),
    Device(DeviceRange),
}

impl<'a> BytesMut<'a> {
    #[cfg(feature = "cuda")]
    pub(crate) fn into_host_slice(self) -> Option<&'a mut [u8]> {
        if let Self::Host(bytes) = self { Some(bytes) } else { None }
    }

    pub(crate) fn as_bytes(&self) -> Bytes<'_> {
        match *self {
            Self::Host(ref bytes) => Bytes::Host(bytes),
            Self::Device(range) => Bytes::Device(range),
        }
    }

    pub(crate) fn reborrow(&mut self) -> BytesMut<'_> {
        match *self {
            Self::Host(ref mut bytes) => BytesMut::Host(bytes),
            Self::Device(range) => BytesMut::Device(range),
        }
    }

    /// Removes the first `len` bytes, and returns them. Panics if there are fewer.
    pub(crate) fn split_off_front(&mut self, len: usize) -> Self {
        match self {
            Self::Host(bytes) => Self::Host(bytes.split_off_mut(..len).expect("`len` is within the buffer")),
            Self::Device(range) => {
                let front = range.slice(0..len);
                *range = range.slice(len..range.len);
                Self::Device(front)
            }
        }
    }

    /// Calls `fill` with the bytes. For device memory it gets a host buffer, whose `written_ranges` are then uploaded.
    pub(crate) fn write_via_host<R>(
        self,
        written_ranges: impl Iterator<Item = StridedRange>,
        fill: impl FnOnce(&mut [u8]) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let target = match self {
            Self::Host(bytes) => return fill(bytes),
            Self::Device(range) => range,
        };
        let mut ranges: Vec<_> = written_ranges.flat_map(StridedRange::rows).filter(|row| !row.is_empty()).collect();
        merge_adjacent_ranges(&mut ranges);
        let len = ranges.iter().map(|range| range.end).fold(0, usize::max);
        let mut words = Vec::new();
        let bytes = ensure_aligned_bytes(&mut words, len as u64)?;
        let result = fill(bytes)?;
        (target.create_transfer)().upload(bytes, &ranges, target)?;
        Ok(result)
    }
}

/// Merges each range that starts at the end of the previous one into that.
fn merge_adjacent_ranges(ranges: &mut Vec<Range<usize>>) {
    ranges.dedup_by(|next, previous| {
        let is_adjacent = next.start == previous.end;
        if is_adjacent {
            previous.end = next.end;
        }
        is_adjacent
    });
}
