//! The interface through which rate control reaches the caller's memory and threads.

use super::{BufferedBlock, Histogram, Requantisation, StepIndex};
use crate::EncodeError;
use crate::block::{Coding, Segments};
use crate::packet::BlockHeaderInfo;
use core::ops::Range;

/// A buffered code-block with its coefficients.
#[derive(Clone, Copy, Debug)]
pub struct BlockCoefficients<'a> {
    /// The shape and the storage format.
    pub block: BufferedBlock,
    /// The words that [`BufferedBlock::new`] filled, followed by at least the padding.
    pub words: &'a [i32],
    /// The index of the block in [`RateControlBackend::block_table`].
    pub table_index: usize,
}

/// Stores the buffered and the coded blocks of one image. It makes no decision that affects the output.
///
/// Buffered blocks are indexed in ascending order of their group, and then of their table index.
pub trait RateControlBackend {
    /// The error type of the backend and of the controller.
    type Error: From<EncodeError>;

    /// Returns the indices of the buffered blocks of a group.
    fn group_blocks(&self, group_index: usize) -> Range<usize>;

    /// Returns the histogram of all buffered blocks of a group.
    fn group_histogram(&self, group_index: usize) -> Histogram;

    /// Returns buffered block `index`.
    fn buffered_block(&self, index: usize) -> BlockCoefficients<'_>;

    /// Returns the current coded version of every block of the image, by tile and then by index in the tile.
    fn block_table(&mut self) -> &mut [BlockHeaderInfo];

    /// Encodes the buffered `blocks` with a [`RequantisingEncoder`](super::RequantisingEncoder), in any order or in
    /// parallel, and replaces their entries in the block table.
    ///
    /// # Errors
    /// If the coded bytes cannot be stored.
    fn encode_blocks(&mut self, blocks: Range<usize>, requantisation: Requantisation) -> Result<(), Self::Error>;

    /// Stores `segments` and returns a table entry for them, without changing the block table.
    ///
    /// # Errors
    /// If the bytes cannot be stored.
    fn store_segments(&mut self, segments: Segments, coding: Coding) -> Result<BlockHeaderInfo, Self::Error>;

    /// Returns the exact length of the file with the current block table, and with group `i` at `step_indices[i]`.
    ///
    /// # Errors
    /// If the headers cannot be stored, or a tile is too long for a tile-part.
    fn measure_file(&mut self, step_indices: &[StepIndex]) -> Result<u64, Self::Error>;
}
