//! Borrowed views of a code-block's samples, with bounds that are checked on construction.

use super::{Error, Shape, SignMagnitude};
use core::ops::Deref;

/// A block to encode, with any of the supported sample types.
#[derive(Debug)]
pub enum AnyBlock<'a> {
    /// Up to 15 magnitude bit-planes.
    I16(Block<&'a [i16]>),
    /// Up to 31 magnitude bit-planes.
    I32(Block<&'a [i32]>),
    /// Up to 37 magnitude bit-planes. Supports only [`Coding::lossless`](super::Coding::lossless).
    I64(Block<&'a [i64]>),
}

/// A block's samples within a larger array: `&[T]` to encode and `&mut [T]` to decode.
#[derive(Debug)]
pub struct Block<Samples> {
    pub(super) samples: Samples,
    pub(super) shape: Shape,
    pub(super) stride: usize,
}

impl<T: SignMagnitude, Samples: Deref<Target = [T]>> Block<Samples> {
    /// Creates a view in which sample `(x, y)` is `samples[y * stride + x]`. Other elements of `samples` do not affect
    /// the result and are not modified.
    ///
    /// # Errors
    /// The errors of [`Shape::compute_extent`].
    #[inline]
    pub fn new(samples: Samples, shape: Shape, stride: usize) -> Result<Self, Error> {
        shape.compute_extent(stride, samples.len())?;
        Ok(Self { samples, shape, stride })
    }

    /// Returns the block's dimensions.
    pub const fn shape(&self) -> Shape {
        self.shape
    }

    /// Iterates over the rows from top to bottom.
    pub fn rows<'a>(&'a self) -> impl Iterator<Item = &'a [T]>
    where
        T: 'a,
    {
        (0..self.shape.height()).map(|y| self.row(y))
    }

    /// Returns row `y`, or an empty slice if `y` is below the block.
    pub(super) fn row<'a>(&'a self, y: usize) -> &'a [T]
    where
        T: 'a,
    {
        if y < self.shape.height() { &self.samples[y * self.stride..][..self.shape.width()] } else { &[] }
    }
}

impl<T: SignMagnitude> Block<&mut [T]> {
    /// Returns row `y`, or an empty slice if `y` is below the block.
    pub(super) fn row_mut(&mut self, y: usize) -> &mut [T] {
        if y < self.shape.height() { &mut self.samples[y * self.stride..][..self.shape.width()] } else { &mut [] }
    }

    pub(super) fn clear(&mut self) {
        (0..self.shape.height()).for_each(|y| self.row_mut(y).fill(T::default()));
    }
}
