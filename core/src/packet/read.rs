//! Parses packet headers of any layer (T.800 B.10) into the tables of [`ParsedPackets`](super::ParsedPackets).

use super::bits::HeaderBitReader;
use super::block_state::{BlockState, HeaderResult, SegmentInfo, read_pass_count};
use super::tag_tree_reader::{Inclusion, TagTreeNodes, TagTreePath};
use super::{BlockContribution, HeaderTableSizes, MAX_BIT_PLANES};
use crate::block::{BlockCoderType, BlockStyle};
use crate::tile::{Band, Packet, Resolution};
use crate::{Arena, PacketHeaderError, WorkspaceTooSmall};

/// The root index of a precinct that has had no packet, or only empty packets.
const NO_ROOTS: u32 = 0;
/// The root index of a precinct of which a packet was skipped, so that the state of its tag trees is unknown.
pub(super) const SKIPPED_PRECINCT: u32 = u32::MAX;

/// The fields of a code-block in a packet header that precede its segment lengths.
#[derive(Clone, Copy)]
struct IncludedBlock {
    /// The index of its tag tree node.
    leaf_index: usize,
    /// See [`PacketHeaderParser::read_block`].
    block_index: Option<u32>,
    zero_bit_planes: u16,
    new_pass_count: u32,
}

/// Parses the headers of a tile's packets, which must be given in their order in the codestream.
pub(crate) struct PacketHeaderParser<'w> {
    tag_trees: TagTreeNodes<'w>,
    /// For each precinct, the index of its first subband's root node. It is empty if the tile has one layer.
    root_indexes: &'w mut [u32],
    block_links: &'w mut [u32],
    contributions: &'w mut [BlockContribution],
    /// The number of contributions from the packets before the current one.
    committed_count: usize,
    /// The number of contributions including those of the current packet.
    contribution_count: usize,
    /// The length of the current packet's body so far.
    body_len: u64,
}

impl<'w> PacketHeaderParser<'w> {
    pub fn new(
        sizes: &HeaderTableSizes,
        block_links: &'w mut [u32],
        contributions: &'w mut [BlockContribution],
        arena: &mut Arena<'w>,
    ) -> Result<Self, WorkspaceTooSmall> {
        block_links.fill(0);
        let root_indexes = arena.allocate(sizes.root_count)?;
        let tag_trees = TagTreeNodes::new(arena.allocate(sizes.node_count)?);
        Ok(Self {
            tag_trees,
            root_indexes,
            block_links,
            contributions,
            committed_count: 0,
            contribution_count: 0,
            body_len: 0,
        })
    }

    #[inline]
    fn root_index_mut(&mut self, packet: &Packet) -> Option<&mut u32> {
        if self.root_indexes.is_empty() {
            return None;
        }
        let Resolution { first_precinct_index, precincts, .. } = packet.resolution;
        let precinct_index = (*first_precinct_index as usize).wrapping_add(precincts.raster_index(packet.precinct));
        self.root_indexes.get_mut(precinct_index)
    }

    #[inline]
    fn set_root_index(&mut self, packet: &Packet, root_index: u32) {
        if let Some(entry) = self.root_index_mut(packet) {
            *entry = root_index;
        }
    }

    /// Records that `packet` was skipped. Later packets of its precinct can then only be skipped too.
    pub fn skip_packet(&mut self, packet: &Packet) {
        self.set_root_index(packet, SKIPPED_PRECINCT);
    }

    /// Parses the header of `packet`, and returns the length of its body.
    pub fn read_header(&mut self, bits: &mut HeaderBitReader, packet: &Packet) -> HeaderResult<u64> {
        let mut first_root = self.root_index_mut(packet).filter(|_| packet.layer > 0).map_or(NO_ROOTS, |root| *root);
        if first_root == SKIPPED_PRECINCT {
            return Err(PacketHeaderError::PrecinctSkipped);
        }
        self.contribution_count = self.committed_count;
        self.body_len = 0;
        if self.root_indexes.is_empty() {
            // With one layer, each precinct reuses the nodes of the previous one.
            self.tag_trees.clear();
        }
        // The first bit is 0 for an empty packet (T.800 B.10.3).
        if bits.read_flag() {
            if first_root == NO_ROOTS {
                first_root = self.tag_trees.allocate_children(0).ok_or(PacketHeaderError::TooManyTagTreeNodes)?;
            }
            for (root_index, band) in (first_root..).zip(packet.resolution.bands()) {
                match packet.resolution.has_single_blocks() {
                    true => self.read_single_block(bits, packet, band, root_index)?,
                    false => self.read_band(bits, packet, band, root_index)?,
                }
            }
        }
        self.set_root_index(packet, first_root);
        Ok(self.body_len)
    }

    /// As [`Self::read_band`], for a subband of at most one code-block.
    #[inline(always)]
    fn read_single_block(
        &mut self,
        bits: &mut HeaderBitReader,
        packet: &Packet,
        band: &Band,
        root_index: u32,
    ) -> HeaderResult {
        if band.rect.is_empty() {
            return Ok(());
        }
        let path = &mut TagTreePath::new(root_index, [1, 1]);
        let block_index = (!band.blocks.is_empty()).then_some(band.first_block_index as u32);
        match self.tag_trees.read_inclusion(bits, path, [0, 0], packet.layer) {
            Inclusion::Included => self.read_block(bits, path, packet.resolution.block_style, block_index),
            // A leaf allocates no nodes.
            _ => Ok(()),
        }
    }

    /// Reads the code-blocks of `band` in raster order, and skips each subtree that is not included.
    #[inline(never)]
    fn read_band(&mut self, bits: &mut HeaderBitReader, packet: &Packet, band: &Band, root_index: u32) -> HeaderResult {
        let blocks = packet.resolution.blocks_in_precinct(band, packet.precinct);
        if blocks.is_empty() {
            return Ok(());
        }
        let column_count = blocks.x.len();
        let row_count = blocks.y.len();
        let path = &mut TagTreePath::new(root_index, [column_count, row_count]);
        let recorded_columns = band.blocks.x;
        let mut y = 0;
        while y < row_count {
            // These wrap outside the recorded code-blocks, so that one comparison tests both bounds.
            let recorded_row = (blocks.y.start + y).wrapping_sub(band.blocks.y.start);
            let first_column = blocks.x.start.wrapping_sub(recorded_columns.start);
            let recorded_count = if recorded_row < band.blocks.y.len() { recorded_columns.len() } else { 0 };
            let row_index = (band.first_block_index as u32).wrapping_add(recorded_row.wrapping_mul(recorded_count));
            let mut x = 0;
            let mut min_height = u32::MAX;
            while x < column_count {
                let height = match self.tag_trees.read_inclusion(bits, path, [x, y], packet.layer) {
                    Inclusion::Included => {
                        let column = first_column.wrapping_add(x);
                        let block_index = (column < recorded_count).then(|| row_index + column);
                        self.read_block(bits, path, packet.resolution.block_style, block_index)?;
                        0
                    }
                    Inclusion::Excluded { height } => height,
                    Inclusion::OutOfNodes => return Err(PacketHeaderError::TooManyTagTreeNodes),
                };
                x = advance_past_subtree(x, height);
                min_height = min_height.min(height);
            }
            y = advance_past_subtree(y, min_height);
        }
        Ok(())
    }

    /// Reads the fields of the code-block at the end of `path`, whose inclusion tag tree says that it is included.
    ///
    /// `block_index` is its index in `block_links`, or `None` if it is outside the window and so is not recorded.
    #[inline(always)]
    fn read_block(
        &mut self,
        bits: &mut HeaderBitReader,
        path: &TagTreePath,
        style: BlockStyle,
        block_index: Option<u32>,
    ) -> HeaderResult {
        let leaf_index = path.leaf_node_index();
        let leaf = self.tag_trees.nodes[leaf_index];
        let state: BlockState = bytemuck::cast(leaf.children_or_state);
        let make_block = |zero_bit_planes, new_pass_count| IncludedBlock {
            leaf_index,
            block_index,
            zero_bit_planes,
            new_pass_count,
        };
        if state.was_included() {
            // After the first inclusion, a single bit says whether this packet includes the block (T.800 B.10.4).
            if !bits.read_flag() {
                return Ok(());
            }
            let block = make_block(leaf.zero_bit_planes(), read_pass_count(bits));
            return self.read_any_contributions(bits, state, style, block);
        }
        let zero_bit_planes = self.tag_trees.read_zero_bit_planes(bits, path, MAX_BIT_PLANES)?;
        match (read_pass_count(bits), style.coder_type()) {
            // The usual case. These constants reduce the inlined code to a single length field.
            (1, BlockCoderType::Ht) => self.read_contributions(
                bits,
                BlockState::INITIAL,
                BlockStyle::ht(false),
                make_block(zero_bit_planes, 1),
            ),
            (pass_count, _) => {
                self.read_any_contributions(bits, BlockState::INITIAL, style, make_block(zero_bit_planes, pass_count))
            }
        }
    }

    /// The copy of [`Self::read_contributions`] that is not specialised for its arguments.
    #[inline(never)]
    fn read_any_contributions(
        &mut self,
        bits: &mut HeaderBitReader,
        state: BlockState,
        style: BlockStyle,
        block: IncludedBlock,
    ) -> HeaderResult {
        self.read_contributions(bits, state, style, block)
    }

    /// Reads and records the segment lengths of `block`, whose previous state is `state`.
    #[inline(always)]
    fn read_contributions(
        &mut self,
        bits: &mut HeaderBitReader,
        mut state: BlockState,
        style: BlockStyle,
        block: IncludedBlock,
    ) -> HeaderResult {
        let first_index = self.contribution_count;
        state.read_segment_lens(
            bits,
            style,
            block.new_pass_count,
            #[inline(always)]
            |segment| self.add_contribution(block, first_index, segment),
        )?;
        self.tag_trees.nodes[block.leaf_index].children_or_state = bytemuck::cast(state);
        Ok(())
    }

    /// Records `segment` of `block`, whose contributions in this packet start at `first_index`.
    #[inline(always)]
    fn add_contribution(&mut self, block: IncludedBlock, first_index: usize, segment: SegmentInfo) -> HeaderResult {
        let offset = self.body_len;
        self.body_len += u64::from(segment.len);
        let Some(link) = block.block_index else { return Ok(()) };
        let contribution = BlockContribution {
            offset,
            len: segment.len,
            link,
            first_pass: segment.passes.start as u16,
            end_pass: segment.passes.end as u16,
            zero_bit_planes: block.zero_bit_planes,
            is_part1: segment.is_part1.into(),
        };
        // A new HT set replaces the block's earlier sets in this packet.
        let index = if contribution.starts_ht_set() { first_index } else { self.contribution_count };
        *self.contributions.get_mut(index).ok_or(PacketHeaderError::TooManyContributions)? = contribution;
        self.contribution_count = index + 1;
        if segment.len > u16::MAX.into() {
            return Err(PacketHeaderError::SegmentTooLong { len: segment.len });
        }
        Ok(())
    }

    /// Links the contributions of the last header to their code-blocks. The packet's body starts at the file offset
    /// `body_offset`, and contributions beyond its first `available_len` bytes are discarded.
    #[inline]
    pub fn commit_contributions(&mut self, body_offset: u64, available_len: u64) {
        let pending = &mut self.contributions[self.committed_count..self.contribution_count];
        for (link, contribution) in (self.committed_count as u32 + 1..).zip(pending) {
            if contribution.byte_range().end > available_len {
                break;
            }
            let block_index = contribution.link as usize;
            contribution.link = core::mem::replace(&mut self.block_links[block_index], link);
            contribution.offset += body_offset;
        }
        self.committed_count = self.contribution_count;
    }
}

/// Returns the first coordinate after the subtree of `height` that contains `coordinate`.
#[inline]
const fn advance_past_subtree(coordinate: u32, height: u32) -> u32 {
    ((coordinate >> height) + 1) << height
}
