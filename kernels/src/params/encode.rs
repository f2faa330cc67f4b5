//! The jobs of the encoder's kernels, and the records that those kernels pass to each other.

use super::common::{PackedCoding, StridedOffset, WarpRegionLayout};
use crate::kernel::Kernel;
use bytemuck::{Pod, Zeroable};
use jphast_core::block::Coding;
use jphast_core::internal::geometry::{Rect, Span};
use jphast_core::internal::packet::PrecinctBand;

/// The analysis of one resolution of one component, or of the three components of a colour transform.
///
/// The output is the quantised HL, LH and HH subbands and an unquantised LL, which is the next level's input. In the
/// lowest resolution it is only LL, quantised. The subbands' rows are interleaved in `target`: row 0 of each subband of
/// each component, then row 1, and so on.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct AnalysisJob {
    /// The partition of `rect` among warps. It must be the first field.
    pub warp_regions: WarpRegionLayout,
    /// The samples' coordinates, minus a multiple of 8 horizontally and a multiple of 2 vertically. `target` starts at
    /// coordinate 0, and its coordinates are halved if it has four subbands.
    pub rect: Rect,
    /// The samples of each component.
    pub sources: [StridedOffset; 3],
    /// The second greens of a Bayer image. Unused if `green_mode` is [`Self::GREEN_MODE_NONE`].
    pub second_greens: StridedOffset,
    /// The output rows: aligned to 16 bytes, and padded to a multiple of 4 columns and, with four subbands, of 2 rows.
    pub target: StridedOffset,
    /// Bytes from one sample to the next.
    pub sample_stride: u32,
    /// The value that, added to a sample in range, gives an unsigned number of `depth` bits.
    pub sign_offset: u32,
    /// The bit depth of the image's samples, or the coefficient width, 16 or 32, if the source is an LL subband.
    pub depth: u32,
    /// The work item to flag for a sample out of range.
    pub item_index: u32,
    /// For each component, the 9/7 factors of LL, HL, LH and HH: the gain, and the quantisation step if any.
    pub scales: [[f32; 4]; 3],
    /// The size of a source sample: 1, 2 or 4 bytes.
    pub bytes_per_sample: u8,
    /// 1 or 3.
    pub component_count: u8,
    /// 1 for 5/3, 0 for 9/7.
    pub is_reversible: u8,
    /// 1 if the source contains `f32`.
    pub is_float: u8,
    /// 1 in the lowest resolution.
    pub is_lowest_resolution: u8,
    /// 1 if integers in the target are `i16` and not `i32`.
    pub is_i16: u8,
    /// 1 if the sources' rows are interleaved pixels without gaps.
    pub is_packed: u8,
    /// In a Bayer image, the only or the middle source contains the first greens. This selects what replaces them:
    /// [`Self::GREEN_MODE_MEAN`] or [`Self::GREEN_MODE_DIFFERENCE`]. For other sources it is [`Self::GREEN_MODE_NONE`].
    pub green_mode: u8,
}

impl AnalysisJob {
    /// The `green_mode` that selects the mean of the two greens.
    pub const GREEN_MODE_MEAN: u8 = 0;
    /// The `green_mode` that selects the difference of the two greens.
    pub const GREEN_MODE_DIFFERENCE: u8 = 1;
    /// The `green_mode` of a source that needs no green transform.
    pub const GREEN_MODE_NONE: u8 = 2;

    /// Returns the kernel that runs this job.
    pub const fn kernel(&self) -> Kernel {
        match (self.component_count, self.is_reversible) {
            (1, 1) => Kernel::Transform53,
            (1, _) => Kernel::Transform97,
            (_, 1) => Kernel::Transform53Colour,
            (_, _) => Kernel::Transform97Colour,
        }
    }
}

/// The regions of a block's slot, in memory order. A slot is the buffer for the bit streams of one block.
#[derive(Clone, Copy, Debug)]
pub enum SlotRegion {
    /// The MagSgn stream, written forward.
    MagSgn,
    /// The MEL stream, written forward.
    Mel,
    /// The VLC stream, written backward from the end of the region.
    Vlc,
    /// The SigProp stream, written forward.
    SigProp,
    /// The MagRef stream, written backward from the end of the region.
    MagRef,
    /// The input of the MEL coder, one bit for each symbol.
    MelSymbols,
}

/// The byte range of each [`SlotRegion`] in a slot.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct SlotLayout {
    /// The offset of each region, followed by the length of the slot.
    offsets: [u16; 7],
}

impl SlotLayout {
    /// Returns a layout that fits any block of up to `width` x `height` samples. The core's fixed slot would be 300
    /// times the size that a 4x4 block needs.
    pub fn new([width, height]: [u32; 2], coding: Coding) -> Self {
        let sample_count = width * height;
        let quad_pair_count = width.div_ceil(4) * height.div_ceil(2);
        let refined_count = if coding.passes > 1 { sample_count } else { 0 };
        // One symbol for each quad, and one more for each pair in the first row.
        let mel_symbol_count = 2 * quad_pair_count + width.div_ceil(4);
        let magsgn_bits = sample_count * (u32::from(coding.planes) + 1);
        // MEL takes at most 6 bits for a symbol, and 256 bytes for a block.
        let mel_bits = (6 * mel_symbol_count).min(8 * 256);
        // Scup takes 12 bits, and a pair of quads at most 30.
        let vlc_bits = 12 + 30 * quad_pair_count;
        let region_bits = [magsgn_bits, mel_bits, vlc_bits, 2 * refined_count, refined_count, mel_symbol_count];
        let mut offsets = [0; 7];
        for (index, bit_count) in region_bits.into_iter().enumerate() {
            // Stuffing adds at most one bit in 15, and termination two bytes.
            let region_len = (bit_count.div_ceil(15) * 2 + 2).next_multiple_of(4);
            offsets[index + 1] = offsets[index] + region_len as u16;
        }
        Self { offsets }
    }

    /// Returns the byte range of `region` in the slot.
    #[inline(always)]
    pub const fn region(&self, region: SlotRegion) -> Span {
        Span { start: self.offsets[region as usize] as u32, end: self.offsets[region as usize + 1] as u32 }
    }

    /// Returns the length of the slot in bytes.
    #[inline(always)]
    pub const fn slot_len(&self) -> u32 {
        self.offsets[6] as u32
    }
}

/// A grid of blocks with the same coding parameters: a subband, or a single block.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct BandJob {
    /// The index of its first block in the batch.
    pub first_block: u32,
    /// The work item to flag for a magnitude that is too large.
    pub item_index: u32,
    /// The coordinates of its coefficients.
    pub rect: Rect,
    /// Its coefficients.
    pub source: StridedOffset,
    /// The offset of its blocks' slots, which are consecutive and in raster order.
    pub slots_offset: u64,
    /// The layout of each slot.
    pub slot_layout: SlotLayout,
    /// The base-2 logarithms of the nominal block width and height.
    pub block_size_log2: [u8; 2],
    /// The coding parameters of its blocks.
    pub coding: PackedCoding,
    /// 1 if coefficients are `i16` and not `i32`.
    pub is_i16: u32,
}

/// The state of an encoded block, which `code_blocks` writes and `finish_blocks` completes.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct BlockState {
    /// The offset of its slot.
    pub slot_offset: u64,
    /// The index of its [`BandJob`].
    pub band_index: u32,
    /// The used length of each [`SlotRegion`]: in bits before `finish_blocks`, and for the five streams in bytes after
    /// it. All are 0 for an empty block.
    pub region_bit_or_byte_counts: [u32; 6],
    /// The number of coding passes, which is 0 for an empty block.
    pub pass_count: u16,
    /// The number of zero bit planes, for the packet header.
    pub zero_bit_planes: u16,
}

/// A block's contribution to its packet.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct BlockHeader {
    /// Its bits in the packet header, least significant first and without stuffing.
    pub bits: [u64; 2],
    /// The number of valid bits in `bits`.
    pub bit_count: u16,
    /// The length of its data in the packet body, in bytes.
    pub body_len: u16,
    /// The offset of those bytes in the body.
    pub body_offset: u32,
    /// The index of its [`BlockState`].
    pub block_index: u32,
    /// The index of its [`PacketJob`].
    pub packet_index: u32,
}

/// A packet (T.800 B.9), or a block list: a header followed by the blocks' data.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct PacketJob {
    /// The blocks of each subband of the precinct. An unused entry has no blocks.
    pub bands: [PrecinctBand; 3],
    /// The offset of the buffer for its header, aligned to 4 bytes.
    pub header_offset: u64,
    /// The indexes of its [`BlockHeader`]s.
    pub block_headers: Span,
    /// If 1, the header is a length table: only Lcup and Lref of each block, as two `u16`.
    pub has_length_table: u32,
    /// The length of the header in bytes, which [`Kernel::JoinHeaders`] sets.
    pub header_len: u32,
}

#[cfg(test)]
mod tests {
    use super::SlotRegion::{MagRef, MagSgn, Mel, MelSymbols, SigProp, Vlc};
    use super::*;

    #[test]
    fn largest_slots_have_aligned_regions_that_fit_u16() {
        let coding = Coding { planes: 31, cleanup_plane: 1, passes: 3, causal: false };
        for size in [[64, 64], [1024, 4], [4, 1024]] {
            let layout = SlotLayout::new(size, coding);
            for region in [MagSgn, Mel, Vlc, SigProp, MagRef, MelSymbols] {
                let span = layout.region(region);
                assert!(span.start < span.end, "{region:?} of a {size:?} block is {span:?}");
                assert_eq!(span.end % 4, 0, "{region:?} of a {size:?} block is not aligned to a word");
            }
            let stuffed_magsgn_len = (4096 * 32u32).div_ceil(15) * 2;
            assert!(layout.region(MagSgn).len() >= stuffed_magsgn_len, "MagSgn of a {size:?} block is too small");
        }
    }
}
