//! Collects a block's contributions, and removes the bit stuffing from its codeword segments.
//!
//! An unstuffed segment is a plain bit string, most significant bit first, that continues with 1 bits indefinitely.

use super::{MAX_BLOCK_BYTES, MAX_PASSES, Part1Contribution};
use crate::block::{BlockStyle, Error};
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// The bytes of 0xFF at the end of an unstuffed segment, which allow a 64-bit load at any of its data bits.
pub const SEGMENT_PADDING: usize = 8;
/// Each unstuffed segment is preceded by its length.
const HEADER_LEN: usize = size_of::<u16>();
/// The maximum result of [`Contributions::unstuff_segments`].
pub const MAX_UNSTUFFED_LEN: usize = MAX_BLOCK_BYTES + MAX_PASSES * (HEADER_LEN + SEGMENT_PADDING + 1);

/// Returns 32 bits of an unstuffed `segment`, from `bit_position`.
#[inline(always)]
pub fn peek_bits(segment: &[u8], bit_position: u32) -> u32 {
    let bytes = segment.get(bit_position as usize / 8..).and_then(<[u8]>::first_chunk);
    bytes.map_or(u32::MAX, |&bytes| (u64::from_be_bytes(bytes) << (bit_position % 8) >> 32) as u32)
}

/// Returns the range in `segments` of the unstuffed segment that follows the offset `previous_end`.
pub fn locate_segment(segments: &[u8], previous_end: usize) -> Range<usize> {
    let start = previous_end + HEADER_LEN;
    start..start + usize::from(bytemuck::pod_read_unaligned::<u16>(&segments[previous_end..start]))
}

/// A copy of a block's contributions.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Contributions {
    /// The contributions, concatenated so that the last one ends at the end of the array.
    bytes: [u8; MAX_BLOCK_BYTES],
    /// For each pass, the offset in `bytes` of the end of the contribution that contains it.
    pass_end_offsets: [u16; MAX_PASSES],
    /// The offset in `bytes` of the first contribution.
    start_offset: u16,
    pass_count: u16,
}

impl Contributions {
    /// Copies `reversed_contributions`, and returns their number of passes.
    pub fn gather<'c>(
        &mut self,
        reversed_contributions: impl Iterator<Item = Part1Contribution<'c>>,
    ) -> Result<u32, Error> {
        let mut start = MAX_BLOCK_BYTES;
        let mut pass_count = 0;
        let mut reversed_contributions = reversed_contributions.peekable();
        while let Some(Part1Contribution { bytes, cumulative_pass_count }) = reversed_contributions.next() {
            let first_pass =
                usize::from(reversed_contributions.peek().map_or(0, |earlier| earlier.cumulative_pass_count));
            let end_pass = usize::from(cumulative_pass_count);
            self.pass_end_offsets.iter_mut().take(end_pass).skip(first_pass).for_each(|end| *end = start as u16);
            start = start.checked_sub(bytes.len()).ok_or(Error::SegmentLength)?;
            self.bytes[start..][..bytes.len()].copy_from_slice(bytes);
            pass_count = end_pass.max(pass_count);
        }
        self.start_offset = start as u16;
        self.pass_count = pass_count.min(MAX_PASSES) as u16;
        Ok(self.pass_count.into())
    }

    /// Writes the unstuffed codeword segments to `output`, for [`locate_segment`], and returns their total length.
    pub fn unstuff_segments(&self, style: BlockStyle, output: &mut [u8]) -> usize {
        let mut start = usize::from(self.start_offset);
        let mut output_len = 0;
        let mut pass = 0;
        while pass < self.pass_count.into() {
            pass = style.segment_end(pass).min(self.pass_count.into());
            let end = usize::from(self.pass_end_offsets[pass as usize - 1]).max(start);
            let (header, segment) = output[output_len..].split_at_mut(HEADER_LEN);
            let len = unstuff_segment(&self.bytes[start..end], segment);
            header.copy_from_slice(&(len as u16).to_ne_bytes());
            output_len += HEADER_LEN + len;
            start = end;
        }
        output_len
    }
}

/// Unstuffs `input` up to its first marker, and returns the length of the result, including [`SEGMENT_PADDING`].
pub fn unstuff_segment(mut input: &[u8], output: &mut [u8]) -> usize {
    let mut len = 0;
    // The bits of the incomplete output byte.
    let mut pending = 0u64;
    let mut pending_count = 0;
    let mut follows_ff = false;
    loop {
        // The zero-byte test on `!word` detects 0xFF.
        while let Some((&word, rest)) = input.split_first_chunk()
            && let word = u64::from_be_bytes(word)
            && (!word).wrapping_sub(0x0101_0101_0101_0101) & word & 0x8080_8080_8080_8080 == 0
            && !follows_ff
        {
            output[len..][..8]
                .copy_from_slice(&(pending << 1 << (63 - pending_count) | word >> pending_count).to_be_bytes());
            pending = word & ((1 << pending_count) - 1);
            len += 8;
            input = rest;
        }
        let Some((&byte, rest)) = input.split_first().filter(|&(&byte, _)| !follows_ff || byte <= 0x8F) else { break };
        // A byte after 0xFF has 7 data bits, and its top bit is a carry into the previous byte.
        let bit_count = 8 - u32::from(follows_ff);
        pending = (pending << bit_count) + u64::from(byte);
        pending_count += bit_count;
        if pending >> pending_count != 0 {
            propagate_carry(&mut output[..len]);
        }
        if pending_count >= 8 {
            pending_count -= 8;
            output[len] = (pending >> pending_count) as u8;
            len += 1;
        }
        pending &= (1 << pending_count) - 1;
        follows_ff = byte == 0xFF;
        input = rest;
    }
    output[len] = (pending << (8 - pending_count)) as u8 | 0xFF >> pending_count;
    output[len + 1..][..SEGMENT_PADDING].fill(0xFF);
    len + 1 + SEGMENT_PADDING
}

/// Adds 1 to the big-endian number `bytes`.
fn propagate_carry(bytes: &mut [u8]) {
    for byte in bytes.iter_mut().rev() {
        *byte = byte.wrapping_add(1);
        if *byte != 0 {
            return;
        }
    }
}
