//! Upper limits on the memory for parsing a tile's packet headers.
//!
//! The tile's length limits the tables too, so a small file cannot demand much memory by declaring many layers.

use super::read::SKIPPED_PRECINCT;
use super::tag_tree_reader::{QuadtreeNode, compute_max_node_count};
use super::{MAX_BIT_PLANES, PASSES_PER_SET};
use crate::Arena;
use crate::block::BlockCoderType;
use crate::tile::Resolution;
use crate::workspace::saturating_sum;
use core::borrow::Borrow;

/// A contribution takes at least 2 bits of a header.
const MAX_CONTRIBUTIONS_PER_BYTE: u64 = 4;
/// Each group of 4 tag tree nodes takes at least 1 bit of a header.
const MAX_NODES_PER_BYTE: u64 = 32;

/// The number of entries in each table of a [`PacketHeaderParser`](super::PacketHeaderParser).
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HeaderTableSizes {
    pub block_count: u64,
    pub contribution_count: u64,
    /// One for each precinct, or 0 with a single layer, where a precinct's tag trees are not needed after its packet.
    pub(super) root_count: u64,
    pub(super) node_count: u64,
}

impl HeaderTableSizes {
    /// Returns the sizes for a tile with `resolutions` that has at most `max_tile_len` bytes, including its headers.
    pub fn new(resolutions: impl Iterator<Item: Borrow<Resolution>>, layer_count: u16, max_tile_len: u64) -> Self {
        let mut sizes = Self::default();
        let mut max_bit_planes = 0;
        // A packet contributes at most a cleanup and a refinement segment to a block, unless Part 1 terminates passes.
        let mut max_segments_per_packet = 2;
        for resolution in resolutions {
            let resolution = resolution.borrow();
            sizes.add_resolution(resolution, layer_count);
            max_bit_planes = resolution.bands().iter().map(|band| band.bit_planes).fold(max_bit_planes, u32::max);
            let style = resolution.block_style;
            if style.coder_type() == BlockCoderType::Part1 && style.segment_end(0) < u32::MAX {
                max_segments_per_packet = MAX_BIT_PLANES;
            }
        }
        let max_pass_count = u64::from(PASSES_PER_SET) * (u64::from(max_bit_planes) + 1);
        let contributions_per_block = max_pass_count.min(u64::from(max_segments_per_packet) * u64::from(layer_count));
        let max_contribution_count = max_tile_len.saturating_mul(MAX_CONTRIBUTIONS_PER_BYTE).min(u32::MAX.into());
        let max_node_count = max_tile_len.saturating_mul(MAX_NODES_PER_BYTE).min(u64::from(SKIPPED_PRECINCT) - 1);
        Self {
            contribution_count: sizes.block_count.saturating_mul(contributions_per_block).min(max_contribution_count),
            // The first node is the parent of all roots.
            node_count: 1 + sizes.node_count.min(max_node_count),
            ..sizes
        }
    }

    #[inline]
    fn add_resolution(&mut self, resolution: &Resolution, layer_count: u16) {
        let precinct_count = resolution.precincts.area();
        let nodes_per_precinct = compute_max_node_count(resolution);
        self.block_count = self.block_count.saturating_add(resolution.block_count());
        if layer_count == 1 {
            self.node_count = self.node_count.max(nodes_per_precinct);
        } else {
            self.root_count = self.root_count.saturating_add(precinct_count);
            self.node_count = self.node_count.saturating_add(precinct_count.saturating_mul(nodes_per_precinct));
        }
    }

    /// Returns the number of bytes that the parser allocates from its arena.
    pub fn arena_len(&self) -> u64 {
        saturating_sum([
            Arena::allocation_len::<u32>(self.root_count),
            Arena::allocation_len::<QuadtreeNode>(self.node_count),
        ])
    }
}
