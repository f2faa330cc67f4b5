//! The decoder's kernels. In launch order: [`quads`], [`magsgn`], [`refinement`] and [`synthesis`].
//!
//! For any input bytes, the block kernels read only the padded segments, write only the block's buffers, and initialise
//! every coefficient of the block.

mod bit_reader;
pub mod magsgn;
pub mod quads;
pub mod refinement;
mod sample_writer;
pub mod synthesis;

use crate::device::common::coefficients::BlockView;
use crate::device::common::flag_error;
use crate::device::common::memory::GlobalPointer;
use crate::{BatchParams, HtSetJob};
use jphast_core::internal::block::parse_suffix_len;

impl HtSetJob {
    #[inline(always)]
    fn block_view(&self, memory: GlobalPointer) -> BlockView {
        BlockView::new(
            memory.byte_add(self.target.offset),
            self.target.stride,
            self.is_i16 != 0,
            self.size,
            self.coding.unpack(),
        )
    }

    /// Returns Scup (T.814 7.1), or `None` if the block is empty or a segment length is invalid.
    #[inline(always)]
    fn read_suffix_len(&self, memory: GlobalPointer) -> Option<u32> {
        let lcup = self.segment_lens[0] as usize;
        let lref = self.segment_lens[1] as usize + self.segment_lens[2] as usize;
        let last_bytes = memory.byte_add(self.segment_offsets[0] + lcup.checked_sub(2)? as u64);
        parse_suffix_len([lcup, lref], [last_bytes.read(), last_bytes.byte_add(1).read()]).map(|scup| scup as u32)
    }

    #[inline(always)]
    fn flag_as_corrupt(&self, memory: GlobalPointer, batch: &BatchParams) {
        flag_error(memory, batch, self.item_index);
    }
}
