//! Batches of blocks to decode. The vector decoder processes the VLC streams of a batch in parallel, one in each lane.

use super::{Coding, MAX_QUADS, Segments, Shape};

/// The maximum number of blocks in a batch.
pub(super) const MAX_BATCH_LEN: usize = 32;

/// A block to decode.
#[derive(Clone, Copy, Debug)]
pub struct BlockDecodeJob<'a> {
    /// The coded bytes.
    pub segments: Segments<'a>,
    /// The bit-planes and coding passes.
    pub coding: Coding,
    /// The dimensions.
    pub shape: Shape,
    /// The number of rows, from the top, that the caller needs. The decoder may skip the other rows, and then does not
    /// detect errors in them.
    pub required_row_count: usize,
}

impl BlockDecodeJob<'_> {
    /// Returns the number of quad rows to decode. The refinement passes need all of them.
    pub(super) fn quad_row_count(&self) -> usize {
        if self.coding.passes > 1 {
            self.shape.quad_row_count()
        } else {
            self.required_row_count.min(self.shape.height()).div_ceil(2)
        }
    }

    /// Returns the number of quads to decode.
    pub(super) fn quad_count(&self) -> usize {
        self.quad_row_count() * self.shape.quad_column_count()
    }
}

/// Blocks to decode together. Decoding is fastest if the batch is full and all blocks have the same shape.
#[derive(Debug, Default)]
pub struct BlockBatch<'a> {
    pub(super) jobs: heapless::Vec<BlockDecodeJob<'a>, MAX_BATCH_LEN>,
    /// The maximum number of quad pairs in a row, over all jobs.
    pair_column_count: usize,
    /// The maximum number of quad rows, over all jobs.
    quad_row_count: usize,
}

impl<'a> BlockBatch<'a> {
    /// The maximum number of blocks in a batch.
    pub const CAPACITY: usize = MAX_BATCH_LEN;

    /// Adds `job` and returns `true`. Returns `false` if the batch is full, or if the maximum width and the maximum
    /// height of its blocks would together exceed 4096 samples. An empty batch accepts any job.
    #[must_use]
    pub fn push(&mut self, job: BlockDecodeJob<'a>) -> bool {
        let pair_column_count = self.pair_column_count.max(job.shape.width().div_ceil(4));
        let quad_row_count = self.quad_row_count.max(job.shape.quad_row_count());
        let is_added = 2 * pair_column_count * quad_row_count <= MAX_QUADS && self.jobs.push(job).is_ok();
        if is_added {
            self.pair_column_count = pair_column_count;
            self.quad_row_count = quad_row_count;
        }
        is_added
    }

    /// Returns the jobs in the order in which they were added.
    pub fn jobs(&self) -> &[BlockDecodeJob<'a>] {
        &self.jobs
    }

    /// Removes all jobs.
    pub fn clear(&mut self) {
        self.jobs.clear();
        self.pair_column_count = 0;
        self.quad_row_count = 0;
    }
}
