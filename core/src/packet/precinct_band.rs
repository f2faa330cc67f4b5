//! The code-blocks that one subband contributes to a precinct (T.800 B.6 and B.7).

use super::NODES_PER_BLOCK;
use crate::geometry::Rect;
use crate::tile::Packet;

/// The code-blocks of one subband in a precinct, as a rectangle within the tile's table of code-blocks.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct PrecinctBand {
    /// The table index of the top left code-block.
    pub first_block_index: u64,
    /// The difference between the table indexes of vertically adjacent code-blocks.
    pub stride: u64,
    /// The number of code-blocks, as `[columns, rows]`.
    pub size: [u32; 2],
    /// The index of the first of its tag tree nodes, of which it has [`NODES_PER_BLOCK`] for each code-block.
    pub first_node_index: u64,
}

impl PrecinctBand {
    /// Returns the table index of the code-block at `[x, y]` in the precinct.
    #[inline(always)]
    pub const fn block_index(self, [x, y]: [u32; 2]) -> usize {
        self.first_block_index as usize + y as usize * self.stride as usize + x as usize
    }

    /// Returns the number of code-blocks.
    #[inline(always)]
    pub const fn block_count(self) -> u32 {
        self.size[0] * self.size[1]
    }

    /// Returns the rows of the code-blocks in `table`.
    #[inline(always)]
    pub(super) fn rows<T>(self, table: &[T]) -> impl Iterator<Item = &[T]> {
        (0..self.size[1]).map(move |y| &table[self.block_index([0, y])..][..self.size[0] as usize])
    }
}

impl Packet<'_> {
    /// Returns the subbands that have code-blocks in the packet's precinct. The tile's table must not be cropped.
    #[inline]
    pub fn bands(&self) -> heapless::Vec<PrecinctBand, 3> {
        let mut bands = heapless::Vec::new();
        let precinct_blocks = self.resolution.compute_precinct_blocks(self.precinct);
        for band in self.resolution.bands() {
            let Rect { x, y } = precinct_blocks.intersect(band.blocks);
            if !x.is_empty() && !y.is_empty() {
                let first_block_index = band.block_index([x.start, y.start]) as u64;
                // Earlier precincts have all rows above this precinct, and the columns to its left in its rows.
                let left_column_count = u64::from(x.start - band.blocks.x.start);
                let earlier_block_count =
                    first_block_index - left_column_count + left_column_count * u64::from(y.len());
                _ = bands.push(PrecinctBand {
                    first_block_index,
                    stride: band.blocks.x.len().into(),
                    size: [x.len(), y.len()],
                    first_node_index: NODES_PER_BLOCK as u64 * earlier_block_count,
                });
            }
        }
        bands
    }
}
