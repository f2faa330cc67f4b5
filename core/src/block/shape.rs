//! The dimensions of a code-block, and its division into quads.

use super::{Error, MAX_QUADS};
use core::ops::Range;

/// The dimensions of a code-block. They fit within a nominal code-block, whose sides are powers of two up to 1024 and
/// whose area is at most 4096 (T.800 B.7).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Shape {
    width: u16,
    height: u16,
}

impl Shape {
    /// Validates the dimensions of a code-block.
    ///
    /// # Errors
    /// [`Error::Shape`] if a side is 0, or no nominal code-block contains `width` x `height` samples.
    pub const fn new(width: usize, height: usize) -> Result<Self, Error> {
        let sides_fit = matches!((width, height), (1..=1024, 1..=1024));
        if sides_fit && width.next_power_of_two() * height.next_power_of_two() <= 4 * MAX_QUADS {
            Ok(Self { width: width as u16, height: height as u16 })
        } else {
            Err(Error::Shape { width, height })
        }
    }

    /// Returns the shape of `2^size_log2` samples. The exponents are limited to those of a nominal code-block.
    #[inline(always)]
    pub(crate) fn nominal(size_log2: [u8; 2]) -> Self {
        let width_log2 = size_log2[0].min(10);
        Self { width: 1 << width_log2, height: 1 << size_log2[1].min(10).min(12 - width_log2) }
    }

    /// Returns the shape of `width` x `height` samples, limited to `self` and to at least one sample.
    #[inline(always)]
    pub(crate) fn crop(self, width: u32, height: u32) -> Self {
        Self { width: (width as u16).min(self.width).max(1), height: (height as u16).min(self.height).max(1) }
    }

    /// Returns the number of samples in a row.
    pub const fn width(self) -> usize {
        self.width as usize
    }

    /// Returns the number of sample rows.
    pub const fn height(self) -> usize {
        self.height as usize
    }

    /// Returns the number of array elements from the block's first sample to its last, with rows `stride` apart.
    ///
    /// # Errors
    /// [`Error::Stride`] if `stride` is less than the width, and [`Error::TooFewSamples`] if the result exceeds `len`.
    #[inline]
    pub const fn compute_extent(self, stride: usize, len: usize) -> Result<usize, Error> {
        match stride.saturating_mul(self.height() - 1).saturating_add(self.width()) {
            _ if stride < self.width() => Err(Error::Stride { stride }),
            extent if extent > len => Err(Error::TooFewSamples { len }),
            extent => Ok(extent),
        }
    }

    /// Returns the number of quads in a row.
    pub const fn quad_column_count(self) -> usize {
        self.width().div_ceil(2)
    }

    /// Returns the number of quad rows.
    pub const fn quad_row_count(self) -> usize {
        self.height().div_ceil(2)
    }

    /// Iterates over the quad columns of each quad pair in a row. If the quad count is odd, the last range has one
    /// quad.
    pub(super) fn quad_pairs(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.quad_column_count()).step_by(2).map(move |first| first..self.quad_column_count().min(first + 2))
    }

    /// Returns the samples of a quad that lie outside the block, with bit `n` for sample `n` as in `rho`.
    pub const fn out_of_block_mask(self, quad_column: usize, quad_row: usize) -> u8 {
        let right_samples = if 2 * quad_column + 1 >= self.width() { 0b1100 } else { 0 };
        let bottom_samples = if 2 * quad_row + 1 >= self.height() { 0b1010 } else { 0 };
        right_samples | bottom_samples
    }
}
