//! Writes the packets of a codestream that has one layer of HT code-blocks (T.800 B.10, T.814 Annex B).

use super::bits::HeaderBitWriter;
use super::tag_tree_writer::{TagTrees, write_tag_tree_bits};
use super::{INITIAL_LBLOCK, PASS_COUNT_FIELDS, PASSES_PER_SET, PrecinctBand, TagTreeNode};
use crate::block::{Coding, Segments};
use crate::{Output, OutputFull};

/// The fields of one code-block in a packet header, and a reference to its bytes.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct BlockHeaderInfo {
    /// Identifies the code-block's bytes. Only the storage that holds them interprets it.
    pub handle: u64,
    /// Lcup: the length of the cleanup segment in bytes.
    pub cleanup_len: u16,
    /// Lref: the length of the refinement segment in bytes.
    pub refinement_len: u16,
    /// The number of coding passes: 0 for an empty code-block, and otherwise 1 to 3.
    pub pass_count: u16,
    /// See [`Coding::zero_bit_planes`].
    pub zero_bit_planes: u16,
}

impl BlockHeaderInfo {
    /// Describes the `segments` that the block encoder produced with `coding`.
    #[inline]
    pub fn new(segments: Segments, coding: Coding, handle: u64) -> Self {
        Self {
            handle,
            cleanup_len: segments.cleanup.len() as u16,
            refinement_len: segments.refinement_len() as u16,
            pass_count: if segments.cleanup.is_empty() { 0 } else { coding.passes.into() },
            zero_bit_planes: coding.zero_bit_planes().into(),
        }
    }

    /// Returns the length of both segments in bytes.
    #[inline(always)]
    pub fn data_len(&self) -> usize {
        usize::from(self.cleanup_len) + usize::from(self.refinement_len)
    }

    /// Returns the code-block's leaf node. `leaf_index` is from [`PrecinctBand::leaf_index`].
    #[inline(always)]
    pub fn to_tag_tree_node(&self, leaf_index: u32) -> TagTreeNode {
        TagTreeNode {
            first_included_index: if self.pass_count > 0 {
                leaf_index
            } else {
                TagTreeNode::EMPTY.first_included_index
            },
            zero_bit_planes: self.zero_bit_planes.into(),
        }
    }
}

/// Writes a packet with all passes of the code-blocks in `bands`. Their handles are offsets into `data`, and `nodes` is
/// scratch memory.
///
/// # Errors
/// If `out` is full.
///
/// # Panics
/// If `bands` refers to an index beyond `blocks` or `nodes`.
pub fn write_packet(
    bands: &[PrecinctBand],
    blocks: &[BlockHeaderInfo],
    data: &[u8],
    nodes: &mut [TagTreeNode],
    out: &mut dyn Output,
) -> Result<(), OutputFull> {
    write_packet_header(bands, blocks, nodes, out)?;
    visit_included_blocks(bands, blocks, |block| out.write(&data[block.handle as usize..][..block.data_len()]))
}

/// Calls `visit` for each code-block of `bands` that has coding passes, in the order of the packet's body.
#[inline]
pub(crate) fn visit_included_blocks(
    bands: &[PrecinctBand],
    blocks: &[BlockHeaderInfo],
    mut visit: impl FnMut(&BlockHeaderInfo) -> Result<(), OutputFull>,
) -> Result<(), OutputFull> {
    for band in bands {
        for row in band.rows(blocks) {
            for block in row {
                if block.pass_count > 0 {
                    visit(block)?;
                }
            }
        }
    }
    Ok(())
}

/// Writes only the header of the packet that [`write_packet`] writes.
pub(crate) fn write_packet_header(
    bands: &[PrecinctBand],
    blocks: &[BlockHeaderInfo],
    nodes: &mut [TagTreeNode],
    out: &mut dyn Output,
) -> Result<(), OutputFull> {
    let has_blocks = bands.iter().any(|band| band.rows(blocks).any(has_included_block));
    write_header(has_blocks, out, |bits| {
        for &band in bands {
            match band.size {
                [1, 1] => write_single_block(&blocks[band.block_index([0, 0])], bits),
                _ => write_band(band, blocks, nodes, bits),
            }
        }
    })
}

/// As [`write_packet_header`], for a precinct with one of `blocks` in each of its subbands.
pub(crate) fn write_single_block_header(blocks: &[BlockHeaderInfo], out: &mut dyn Output) -> Result<(), OutputFull> {
    write_header(has_included_block(blocks), out, |bits| {
        blocks.iter().for_each(|block| write_single_block(block, bits));
    })
}

#[inline]
fn has_included_block(blocks: &[BlockHeaderInfo]) -> bool {
    blocks.iter().any(|block| block.pass_count > 0)
}

/// Writes a header, with the bits of `write_bands` if it `has_blocks`.
#[inline(always)]
fn write_header(
    has_blocks: bool,
    out: &mut dyn Output,
    write_bands: impl FnOnce(&mut HeaderBitWriter),
) -> Result<(), OutputFull> {
    let mut bits = HeaderBitWriter::new(out);
    // The first bit is 0 for an empty packet (T.800 B.10.3).
    bits.write_bits(has_blocks.into(), 1);
    if has_blocks {
        write_bands(&mut bits);
    }
    bits.finish()
}

/// Writes the fields of a subband's only code-block, whose leaf is the root of the tag trees.
fn write_single_block(block: &BlockHeaderInfo, bits: &mut HeaderBitWriter) {
    let write_bits = &mut |value, bit_count| bits.write_bits(value, bit_count);
    if write_tag_tree_bits(core::iter::once((0, block.to_tag_tree_node(0))), [0, 0], 0, write_bits) {
        write_segment_lens(block, write_bits);
    }
}

#[inline(never)]
fn write_band(band: PrecinctBand, blocks: &[BlockHeaderInfo], nodes: &mut [TagTreeNode], bits: &mut HeaderBitWriter) {
    let trees = TagTrees::new(band, blocks, nodes);
    let write_bits = &mut |value, bit_count| bits.write_bits(value, bit_count);
    for (y, row) in (0..).zip(band.rows(blocks)) {
        for (x, block) in (0..).zip(row) {
            if trees.write_leaf([x, y], band.leaf_index([x, y]), write_bits) {
                write_segment_lens(block, write_bits);
            }
        }
    }
}

/// Writes the header fields of `block`, which is at `position` in `band`.
///
/// Calls `write_bits` with each value and its width, which is at most 32 bits. Each of the band's `nodes` must hold the
/// minimum of the leaves below it.
#[inline(always)]
pub fn write_block_header(
    band: PrecinctBand,
    position: [u32; 2],
    block: &BlockHeaderInfo,
    nodes: &[TagTreeNode],
    write_bits: &mut impl FnMut(u32, u32),
) {
    let path = band.path_to_leaf(position).map(|(height, node_index)| (height, nodes[node_index]));
    if write_tag_tree_bits(path, position, band.leaf_index(position), write_bits) {
        write_segment_lens(block, write_bits);
    }
}

/// Writes the pass count and the segment lengths of an included `block`.
#[inline(always)]
fn write_segment_lens(block: &BlockHeaderInfo, write_bits: &mut impl FnMut(u32, u32)) {
    /// The codewords for 1 to 3 passes use only the first 3 fields.
    const USED_FIELD_COUNT: usize = 3;
    let pass_count = u32::from(block.pass_count);
    for field in PASS_COUNT_FIELDS[..USED_FIELD_COUNT].iter().take_while(|field| field.min_pass_count <= pass_count) {
        write_bits((pass_count - field.min_pass_count).min(field.escape_value()), field.bit_count);
    }

    // The length field of a refinement segment with two passes is one bit wider than Lblock (T.800 B.10.7.1).
    let extra_refinement_bits = u32::from(pass_count == PASSES_PER_SET);
    let count_bits = |len: u16| u16::BITS - len.leading_zeros();
    let lblock = count_bits(block.cleanup_len)
        .max(count_bits(block.refinement_len).saturating_sub(extra_refinement_bits))
        .max(INITIAL_LBLOCK.into());
    // The increment of Lblock is coded as that many ones and a zero.
    let increment = lblock - u32::from(INITIAL_LBLOCK);
    write_bits((2 << increment) - 2, increment + 1);
    write_bits(block.cleanup_len.into(), lblock);
    if pass_count > 1 {
        write_bits(block.refinement_len.into(), lblock + extra_refinement_bits);
    }
}
