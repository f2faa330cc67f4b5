//! Zeroes the coefficients of the code-blocks that have no data. Their entries in `block_links` are 0.

use crate::pipeline::block_row::{BandBlocks, BlockRow};
use crate::pipeline::node::Node;

/// The number of bytes that could be zeroed in the time that it takes to start one more fill.
const FILL_OVERHEAD_LEN: usize = 96;

/// Returns whether none of `blocks` has data.
#[inline(always)]
pub(super) fn are_blocks_empty(blocks: &BandBlocks, block_links: &[u32]) -> bool {
    blocks.rows().all(|block_row| block_links[block_row.block_indices].iter().all(|&link| link == 0))
}

/// Zeroes at least the empty code-blocks of `block_row`, whose entries are `links`, in the `subbands` of `node`. The
/// other code-blocks of the row must not have been decoded yet.
#[inline(never)]
pub(super) fn zero_empty_blocks(node: &Node, block_row: &BlockRow, links: &[u32], subbands: &mut [u8]) {
    let row_len = node.band_row_len as usize;
    let row_count = block_row.subband_rows.len() as usize;
    let block_row_len = node.coefficient_len() << node.resolution.block_size_log2[0];
    let empty_count = links.iter().filter(|&&link| link == 0).count();
    if (links.len() - empty_count) * block_row_len <= empty_count * FILL_OVERHEAD_LEN {
        return subbands[block_row.buffer_offset..][..row_count * row_len].fill(0);
    }
    let mut start = 0;
    for run in links.chunk_by(|&first, &second| (first == 0) == (second == 0)) {
        if run[0] == 0 {
            let first_row = block_row.byte_range(start..start + run.len());
            (0..row_count).for_each(|y| subbands[y * row_len..][first_row.clone()].fill(0));
        }
        start += run.len();
    }
}
