//! Individual code-blocks, for callers that have their own wavelet transform.

use super::{Buffer, Bytes};
use crate::Error;
use jphast_core::Sample;
use jphast_core::block::{self, Coding, Coefficient, Segments, Shape};

/// A batch of blocks is split into *block lists* of this many, each of which is dispatched as one frame.
pub(crate) const BLOCKS_PER_LIST: usize = 256;

/// On either backend, an encoded block list starts with an entry of this length for each block: Lcup and Lref, as two
/// little-endian `u16`. The blocks' segments follow the entries.
pub(crate) const LENGTH_ENTRY_BYTES: usize = 4;

/// Makes the block index in an `error` of block list `list_index` relative to the batch.
pub(crate) fn offset_block_index(error: Error, list_index: usize) -> Error {
    match error {
        Error::Block { index, cause } => Error::Block { index: list_index * BLOCKS_PER_LIST + index, cause },
        other => other,
    }
}

/// An input of [`Encoder::encode_blocks`](crate::Encoder::encode_blocks): a block's coefficients and coding parameters.
#[derive(Clone, Copy, Debug)]
pub struct CodeBlock<'a> {
    /// From the first coefficient to the last.
    pub(crate) bytes: Bytes<'a>,
    pub(crate) coefficient_len: usize,
    pub(crate) shape: Shape,
    /// In coefficients.
    pub(crate) stride: usize,
    pub(crate) coding: Coding,
}

impl<'a> CodeBlock<'a> {
    /// Describes a block whose coefficient `(x, y)` has index `offset + y * stride + x` in `buffer`, which holds `i16`
    /// or `i32`. The blocks of a batch may share buffers.
    ///
    /// # Errors
    /// If `coding` is invalid for `T`, if `stride` is less than the width, or if the block exceeds `buffer`.
    pub fn new<T: Coefficient + Sample>(
        buffer: &'a impl Buffer<Sample = T>,
        (offset, stride): (usize, usize),
        shape: Shape,
        coding: Coding,
    ) -> Result<Self, block::Error> {
        coding.check::<T>()?;
        let coefficient_len = size_of::<T>();
        let buffer_bytes = buffer.bytes();
        let available_count = (buffer_bytes.len() / coefficient_len).saturating_sub(offset);
        let extent = shape.compute_extent(stride, available_count)?;
        let bytes = buffer_bytes.slice(offset * coefficient_len..(offset + extent) * coefficient_len);
        // The stride of a single row is unused, and could overflow when it is converted to bytes.
        Ok(Self { bytes, coefficient_len, shape, stride: stride.min(extent), coding })
    }
}

/// An input of [`Decoder::decode_blocks`](crate::Decoder::decode_blocks).
#[derive(Clone, Copy, Debug)]
pub struct CodedBlock<'a> {
    /// The block's cleanup and refinement segments.
    pub segments: Segments<'a>,
    /// Its width and height.
    pub shape: Shape,
    /// The bit-planes and the passes that the segments code.
    pub coding: Coding,
}
