//! The interfaces through which a pipeline reads and writes rows of samples.
//!
//! Planes and their rows are indexed from 0, and a `byte_range` is relative to the start of its row.

use core::ops::Range;

/// Supplies rows of samples to a pipeline.
pub trait RowSource {
    /// Returns `byte_range` of row `y` of `plane`.
    fn row(&self, plane: usize, y: u32, byte_range: Range<usize>) -> &[u8];
}

/// Receives rows of samples from a pipeline. A pipeline requests only samples within its own rectangle.
pub trait RowSink {
    /// Returns `byte_range` of row `y` of `plane`, for the pipeline to fill.
    fn row_mut(&mut self, plane: usize, y: u32, byte_range: Range<usize>) -> &mut [u8];

    /// Writes some channels of the interleaved pixels `columns` of row `y`. `samples` has them without gaps.
    ///
    /// A pipeline that lacks some components calls only this, so that others may write the same pixels concurrently.
    fn write_channels(&mut self, y: u32, columns: Range<usize>, channels: &ChannelBytes, samples: &[u8]) {
        for (x, pixel_samples) in columns.zip(samples.chunks_exact(channels.range.len())) {
            self.row_mut(0, y, channels.locate(x)).copy_from_slice(pixel_samples);
        }
    }
}

/// Consecutive channels of an interleaved pixel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChannelBytes {
    /// Their bytes within the pixel.
    pub range: Range<usize>,
    /// The length of the pixel in bytes.
    pub pixel_len: usize,
}

impl ChannelBytes {
    /// Returns the bytes of the channels of pixel `x` within its row.
    #[inline]
    pub const fn locate(&self, x: usize) -> Range<usize> {
        x * self.pixel_len + self.range.start..x * self.pixel_len + self.range.end
    }
}

/// The LL source for a synthesis that reads no LL planes. All of its rows are empty.
#[derive(Debug)]
pub struct NullRowSource;

impl RowSource for NullRowSource {
    fn row(&self, _plane: usize, _y: u32, _byte_range: Range<usize>) -> &[u8] {
        &[]
    }
}

/// The LL sink for an analysis stage that writes no LL planes. All of its rows are empty.
#[derive(Debug)]
pub struct NullRowSink;

impl RowSink for NullRowSink {
    fn row_mut(&mut self, _plane: usize, _y: u32, _byte_range: Range<usize>) -> &mut [u8] {
        &mut []
    }
}

/// A strip of each component in a pipeline's staging buffer. The rows of one component are contiguous.
pub(crate) struct StagedRows<'a> {
    pub bytes: &'a mut [u8],
    /// The components that are staged.
    pub components: Range<usize>,
    /// The distance in bytes from one component's first row to the next component's.
    pub component_pitch: usize,
    /// The rows of the caller's plane that the strip corresponds to.
    pub row_range: Range<u32>,
    /// The length in bytes of one row of one component.
    pub row_bytes: usize,
}

impl RowSource for StagedRows<'_> {
    /// Only the pipeline's columns are staged, so this returns the complete staged row.
    fn row(&self, plane: usize, y: u32, _byte_range: Range<usize>) -> &[u8] {
        let row_index = (y - self.row_range.start) as usize;
        let plane_offset = (plane - self.components.start) * self.component_pitch;
        &self.bytes[plane_offset + row_index * self.row_bytes..][..self.row_bytes]
    }
}
