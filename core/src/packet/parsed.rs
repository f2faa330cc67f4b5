//! The result of parsing a tile's packets: the position in the file of each required code-block's bytes.
//!
//! A code-block's contributions form a linked list from the last to the first. A link is 1 plus an index into
//! [`ParsedPackets::contributions`], and the link 0 ends the list. No coded data is copied.

use super::PASSES_PER_SET;
use crate::block::{self, Coding, Segments};
use crate::tile::{Band, Resolution};
use crate::{DecodeError, Input};
use core::ops::Range;

/// The bytes that one packet contributes to one codeword segment of a code-block.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct BlockContribution {
    /// The file offset. Until the contribution is committed, the offset within the packet's body.
    pub(super) offset: u64,
    pub(super) len: u32,
    /// The link to the block's previous contribution. Until the contribution is committed, the block's index.
    pub(super) link: u32,
    /// The index of the first pass among all passes of the block, including placeholder passes.
    pub(super) first_pass: u16,
    /// The index after the last pass.
    pub(super) end_pass: u16,
    pub(super) zero_bit_planes: u16,
    /// 0 or 1. It is a `u16` so that the type has no padding.
    pub(super) is_part1: u16,
}

impl BlockContribution {
    /// Returns 0 if the first pass is a cleanup pass, 1 for SigProp and 2 for MagRef.
    #[inline]
    const fn index_in_set(&self) -> usize {
        (self.first_pass % PASSES_PER_SET as u16) as usize
    }

    #[inline]
    pub(super) const fn starts_ht_set(&self) -> bool {
        self.is_part1 == 0 && self.index_in_set() == 0
    }

    #[inline]
    pub(super) const fn byte_range(&self) -> Range<u64> {
        self.offset..self.offset + self.len as u64
    }
}

/// The contributions to each code-block in a tile's table.
#[derive(Clone, Copy, Debug)]
pub struct ParsedPackets<'a> {
    /// For each code-block, the link to its last contribution.
    pub block_links: &'a [u32],
    /// The contributions to all code-blocks, in packet order.
    pub contributions: &'a [BlockContribution],
}

/// The last HT set of a code-block that has a cleanup segment.
pub(crate) struct HtSet<Bytes> {
    pub segments: Bytes,
    /// The file offset of the cleanup segment.
    pub cleanup_offset: u64,
    /// S_blk of T.814: the number of magnitude bit-planes above that of the cleanup pass.
    skipped_bit_planes: u32,
    pass_count: u8,
}

impl<Bytes> HtSet<Bytes> {
    /// Returns the set that starts with `cleanup` and ends before the pass `end_pass`. Refinement passes count only if
    /// `has_refinement_bytes` is set.
    #[inline(always)]
    fn new(segments: Bytes, cleanup: &BlockContribution, end_pass: u16, has_refinement_bytes: bool) -> Self {
        let earlier_set_count = cleanup.first_pass / PASSES_PER_SET as u16;
        Self {
            segments,
            cleanup_offset: cleanup.offset,
            skipped_bit_planes: u32::from(cleanup.zero_bit_planes + earlier_set_count),
            pass_count: if has_refinement_bytes { (end_pass - cleanup.first_pass) as u8 } else { 1 },
        }
    }

    /// Returns the decoding parameters in a subband of `resolution` with `bit_planes` magnitude bit-planes, for samples
    /// with `fraction_bits` (0 or 1) below the integer bits.
    #[inline(always)]
    pub fn compute_coding(
        &self,
        resolution: &Resolution,
        bit_planes: u32,
        fraction_bits: u8,
    ) -> Result<Coding, DecodeError> {
        let Some(cleanup_plane) = bit_planes.checked_sub(self.skipped_bit_planes + 1) else {
            return Err(DecodeError::Block { cause: block::Error::ZeroPlanes, offset: self.cleanup_offset });
        };
        let cleanup_plane = cleanup_plane as u8;
        Ok(Coding {
            planes: bit_planes as u8 + fraction_bits,
            cleanup_plane: cleanup_plane + fraction_bits,
            // There is no bit-plane below plane 0 for the refinement passes.
            passes: if cleanup_plane == 0 { 1 } else { self.pass_count },
            causal: resolution.block_style.is_causal(),
        })
    }
}

/// The result of [`ParsedPackets::locate_segments`].
#[derive(Clone, Debug)]
pub struct SegmentRanges {
    /// The file offsets of the cleanup segment, and of the two parts of the refinement segment, which may be empty.
    pub ranges: [Range<u64>; 3],
    /// The parameters for decoding the segments.
    pub coding: Coding,
}

/// The coded data of a code-block that has coding passes.
pub(crate) enum BlockData<'a> {
    Ht(HtSet<Segments<'a>>),
    #[cfg(feature = "part1")]
    Part1(super::Part1Block<'a>),
}

impl<'a> ParsedPackets<'a> {
    /// Returns the contributions that decoding a code-block requires, from the last to the first. For an HT code-block,
    /// they end with the cleanup segment of its last set.
    pub(super) fn last_contributions(self, block_index: usize) -> impl Iterator<Item = &'a BlockContribution> {
        let follow_link = move |link: u32| self.contributions.get((link as usize).wrapping_sub(1));
        core::iter::successors(follow_link(self.block_links[block_index]), move |contribution| {
            follow_link(contribution.link).filter(|_| !contribution.starts_ht_set())
        })
    }

    /// Returns the ranges of the file that decoding a code-block reads.
    pub(crate) fn byte_ranges(self, block_index: usize) -> impl Iterator<Item = Range<u64>> {
        self.last_contributions(block_index).map(BlockContribution::byte_range)
    }

    /// Returns the position and the parameters of a code-block's HT set, or `None` if the code-block is empty. It must
    /// be in `band` of `resolution`, which must have only HT code-blocks. Irreversible samples get one fractional bit.
    ///
    /// # Errors
    /// If the code-block skips more bit-planes than `band` has.
    pub fn locate_segments(
        self,
        block_index: usize,
        resolution: &Resolution,
        band: &Band,
    ) -> Result<Option<SegmentRanges>, DecodeError> {
        let mut ranges = <[Range<u64>; 3]>::default();
        let mut end_pass = 0;
        for contribution in self.last_contributions(block_index) {
            ranges[contribution.index_in_set()] = contribution.byte_range();
            end_pass = end_pass.max(contribution.end_pass);
            if contribution.starts_ht_set() {
                let has_refinement_bytes = ranges[1..].iter().any(|range| !range.is_empty());
                let set = HtSet::new((), contribution, end_pass, has_refinement_bytes);
                let fraction_bits = u8::from(!resolution.is_reversible());
                let coding = set.compute_coding(resolution, band.bit_planes, fraction_bits)?;
                return Ok(Some(SegmentRanges { ranges, coding }));
            }
        }
        Ok(None)
    }

    /// Returns the HT set of the code-block whose entry in `block_links` is `link`, if its only pass is a cleanup pass
    /// within `file`. This is the usual case of [`Self::load_block`].
    #[inline(always)]
    pub(crate) fn load_cleanup_pass(self, link: u32, file: &'a [u8]) -> Option<HtSet<Segments<'a>>> {
        let last = self
            .contributions
            .get((link as usize).wrapping_sub(1))
            .filter(|last| last.first_pass | last.is_part1 == 0)?;
        let cleanup = file.get(last.offset as usize..)?.get(..last.len as usize)?;
        Some(HtSet::new(Segments { cleanup, ..Segments::default() }, last, last.end_pass, false))
    }

    /// Returns the coded data of a code-block in `input`, or `None` if the code-block is empty.
    #[inline]
    pub(crate) fn load_block(self, block_index: usize, input: Input<'a>) -> Result<Option<BlockData<'a>>, DecodeError> {
        let mut bytes = [&[][..]; 3];
        let mut end_pass = 0;
        for contribution in self.last_contributions(block_index) {
            #[cfg(feature = "part1")]
            if contribution.is_part1 == 1 {
                let block = super::Part1Block { packets: self, block_index, input };
                return Ok(Some(BlockData::Part1(block)));
            }
            bytes[contribution.index_in_set()] = input.get_bytes(contribution.offset, contribution.len as usize)?;
            end_pass = end_pass.max(contribution.end_pass);
            if contribution.starts_ht_set() {
                let segments = Segments { cleanup: bytes[0], refinement: [bytes[1], bytes[2]] };
                let set = HtSet::new(segments, contribution, end_pass, segments.refinement_len() > 0);
                return Ok(Some(BlockData::Ht(set)));
            }
        }
        Ok(None)
    }
}
