//! Reads a code-block's pass count and codeword segment lengths from a packet header (T.800 B.10.6 and B.10.7, T.814
//! Annex B).
//!
//! An HT code-block consists of HT sets of a cleanup, a SigProp and a MagRef pass. Its first sets may be placeholders,
//! which have no bytes. Only the last set with a cleanup segment is decoded.

use super::bits::HeaderBitReader;
use super::{INITIAL_LBLOCK, MAX_BIT_PLANES, PASS_COUNT_FIELDS, PASSES_PER_SET};
use crate::PacketHeaderError;
use crate::block::{BlockCoderType, BlockStyle};
use core::ops::Range;

pub(super) type HeaderResult<T = ()> = Result<T, PacketHeaderError>;

const MAX_PASS_COUNT: u16 = PASSES_PER_SET as u16 * MAX_BIT_PLANES;
const MAX_LENGTH_FIELD_BITS: u32 = u32::BITS;
/// An HT cleanup segment ends with the two bytes that hold Scup.
const MIN_CLEANUP_LEN: u32 = 2;

// The values of `BlockState::coder_state`, which is a `u8` so that the type is `Pod`.
const ONLY_PLACEHOLDERS: u8 = 0;
const LAST_SET_HAS_BYTES: u8 = 1;
const LAST_SET_IS_EMPTY: u8 = 2;
/// The code-block belongs to a mixed tile-component, and has been identified as a Part 1 code-block.
const PART_1: u8 = 3;

/// The part of a codeword segment that one packet contains.
pub(super) struct SegmentInfo {
    pub passes: Range<u32>,
    pub len: u32,
    pub is_part1: bool,
}

/// The state of a code-block between packets. It is all zeros until the code-block is first included.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct BlockState {
    /// The number of passes so far, including placeholder passes.
    pass_count: u16,
    lblock: u8,
    coder_state: u8,
}

impl BlockState {
    /// The state at the first inclusion.
    pub const INITIAL: Self = Self { pass_count: 0, lblock: INITIAL_LBLOCK, coder_state: ONLY_PLACEHOLDERS };

    pub const fn was_included(self) -> bool {
        self.pass_count > 0
    }

    /// Reads the lengths of `new_pass_count` passes. Calls `on_segment` for each segment, except for those of
    /// placeholder passes and empty HT sets.
    #[inline(always)]
    pub fn read_segment_lens(
        &mut self,
        bits: &mut HeaderBitReader,
        style: BlockStyle,
        new_pass_count: u32,
        mut on_segment: impl FnMut(SegmentInfo) -> HeaderResult,
    ) -> HeaderResult {
        let mut passes = self.add_passes(bits, new_pass_count)?;
        if self.coder_state == PART_1 || style.coder_type() == BlockCoderType::Part1 {
            return self.read_part1_lens(bits, style, passes, on_segment);
        }
        if self.coder_state == ONLY_PLACEHOLDERS {
            let is_mixed = style.coder_type() == BlockCoderType::Mixed;
            self.read_first_len(bits, &mut passes, is_mixed, &mut on_segment)?;
        }
        self.read_ht_lens(bits, passes, on_segment)
    }

    /// Reads the increment of Lblock, and returns the indexes of `new_pass_count` new passes.
    #[inline(always)]
    fn add_passes(&mut self, bits: &mut HeaderBitReader, new_pass_count: u32) -> HeaderResult<Range<u32>> {
        let start = u32::from(self.pass_count);
        self.lblock += bits.read_run(true, MAX_LENGTH_FIELD_BITS - u32::from(self.lblock)) as u8;
        let end = start + new_pass_count;
        if end > MAX_PASS_COUNT.into() {
            return Err(PacketHeaderError::TooManyPasses { actual: end as u16, max: MAX_PASS_COUNT });
        }
        let max_field_bits = self.length_field_bits(new_pass_count);
        if max_field_bits > MAX_LENGTH_FIELD_BITS {
            return Err(PacketHeaderError::LengthFieldTooWide { actual: max_field_bits as u8 });
        }
        self.pass_count = end as u16;
        Ok(start..end)
    }

    /// Returns the width of the length field for a segment of `pass_count` passes (T.800 B.10.7.1).
    #[inline(always)]
    fn length_field_bits(self, pass_count: u32) -> u32 {
        u32::from(self.lblock) + pass_count.ilog2()
    }

    /// Reads one length for each Part 1 codeword segment that overlaps `passes` (T.800 B.10.7.2).
    #[inline(always)]
    fn read_part1_lens(
        self,
        bits: &mut HeaderBitReader,
        style: BlockStyle,
        mut passes: Range<u32>,
        mut on_segment: impl FnMut(SegmentInfo) -> HeaderResult,
    ) -> HeaderResult {
        while !passes.is_empty() {
            let segment_end = style.segment_end(passes.start).min(passes.end);
            let len = bits.read_bits(self.length_field_bits(segment_end - passes.start));
            on_segment(SegmentInfo { passes: passes.start..segment_end, len, is_part1: true })?;
            passes.start = segment_end;
        }
        Ok(())
    }

    /// Reads the first length of a code-block that has had only placeholder passes.
    ///
    /// Passes the first cleanup segment to `on_segment`, unless all of `passes` are placeholders too. If `is_mixed`,
    /// the length may instead identify a Part 1 code-block, whose segment then covers all of `passes`. Removes the
    /// passes that it has processed from `passes`.
    #[inline(always)]
    fn read_first_len(
        &mut self,
        bits: &mut HeaderBitReader,
        passes: &mut Range<u32>,
        is_mixed: bool,
        on_segment: &mut impl FnMut(SegmentInfo) -> HeaderResult,
    ) -> HeaderResult {
        // Only the last cleanup pass can be the first with bytes. Its length field also covers the passes before it.
        let cleanup_pass = (passes.end - 1) / PASSES_PER_SET * PASSES_PER_SET;
        let has_cleanup_pass = cleanup_pass >= passes.start;
        let field_bits = if has_cleanup_pass { self.length_field_bits(cleanup_pass - passes.start + 1) } else { 0 };
        let cleanup_len = bits.read_bits(field_bits);
        // In a mixed tile-component, an HT code-block is marked by an increased Lblock and a leading 0 in the field.
        let is_ht_cleanup = cleanup_len >= MIN_CLEANUP_LEN
            && (!is_mixed || (self.lblock > INITIAL_LBLOCK && cleanup_len >> (field_bits - 1) == 0));
        if is_ht_cleanup {
            self.coder_state = LAST_SET_HAS_BYTES;
            passes.start = cleanup_pass + 1;
            return on_segment(SegmentInfo { passes: cleanup_pass..passes.start, len: cleanup_len, is_part1: false });
        }
        // The field covers all new passes, so it may have more bits.
        let extra_bits = self.length_field_bits(passes.end - passes.start) - field_bits;
        let passes = core::mem::take(passes);
        match cleanup_len.unbounded_shl(extra_bits) | bits.read_bits(extra_bits) {
            0 => Ok(()),
            len if is_mixed => {
                self.coder_state = PART_1;
                on_segment(SegmentInfo { passes, len, is_part1: true })
            }
            len => Err(PacketHeaderError::PlaceholderWithData { len }),
        }
    }

    /// Reads the lengths of HT `passes` after the first cleanup segment. A cleanup pass has a separate length field,
    /// and SigProp shares one with MagRef if both are in the packet.
    #[inline(always)]
    fn read_ht_lens(
        &mut self,
        bits: &mut HeaderBitReader,
        mut passes: Range<u32>,
        mut on_segment: impl FnMut(SegmentInfo) -> HeaderResult,
    ) -> HeaderResult {
        while !passes.is_empty() {
            let is_cleanup = passes.start.is_multiple_of(PASSES_PER_SET);
            let is_sigprop = passes.start % PASSES_PER_SET == 1;
            let pass_count = if is_sigprop && passes.end - passes.start >= 2 { 2 } else { 1 };
            let len = bits.read_bits(self.length_field_bits(pass_count));
            if is_cleanup {
                self.coder_state = if len > 0 { LAST_SET_HAS_BYTES } else { LAST_SET_IS_EMPTY };
            }
            if self.coder_state == LAST_SET_HAS_BYTES {
                on_segment(SegmentInfo { passes: passes.start..passes.start + pass_count, len, is_part1: false })?;
            } else if len > 0 {
                return Err(PacketHeaderError::RefinementWithoutCleanup { len });
            }
            passes.start += pass_count;
        }
        Ok(())
    }
}

/// Reads the codeword for the number of coding passes (T.800 B.10.6).
#[inline(always)]
pub(super) fn read_pass_count(bits: &mut HeaderBitReader) -> u32 {
    let [first_field, later_fields @ ..] = &PASS_COUNT_FIELDS;
    if bits.read_bits(first_field.bit_count) != first_field.escape_value() {
        return first_field.min_pass_count;
    }
    let mut pass_count = 0;
    for field in later_fields {
        let value = bits.read_bits(field.bit_count);
        pass_count = field.min_pass_count + value;
        if value != field.escape_value() {
            break;
        }
    }
    pass_count
}
