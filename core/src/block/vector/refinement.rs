//! Decodes the SigProp and MagRef passes (T.814 7.4 and 7.5), one stripe at a time.
//!
//! Vector code converts the stripe's samples to 16 bits for each column. A `u64` is then one SigProp group, with its
//! bits in scan order, and scalar code deposits the bits of both streams into it. Vector code applies the result.

use super::stuffing::{LEADING_PADDING, max_stuffed_len, remove_stuffing};
use crate::block::bits::{BACKWARD, FORWARD};
use crate::block::{Block, BlockDecodeJob, Coding, Coefficient, MAX_QUADS};
use crate::simd::{MAX_VECTOR_BYTES, SimdBackend, Vector};

/// The bits of a column for rows 0 to 3. Bit 0 is the row above the stripe, and bit 5 the row below.
const ROWS_MASK: u32 = 0b1_1110;
/// [`ROWS_MASK`] for the four columns of a group.
const GROUP_MASK: u64 = ROWS_MASK as u64 * 0x0001_0001_0001_0001;
/// The index of column 0 in [`RefinementScratch::columns`], which leaves space for an empty column to the left.
const FIRST_COLUMN: usize = MAX_VECTOR_BYTES / 2;
const COLUMN_CAPACITY: usize = 1024 + MAX_VECTOR_BYTES / 2;
/// The length of the longest stream that a block can consume: a SigProp bit and a sign for each sample.
const MAX_STREAM_LEN: usize = max_stuffed_len(2 * 4 * MAX_QUADS);
const STREAM_CAPACITY: usize = (MAX_STREAM_LEN + 2 * MAX_VECTOR_BYTES).next_multiple_of(MAX_VECTOR_BYTES);

/// The memory of [`decode_refinement`]. It needs no initialisation.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(in crate::block) struct RefinementScratch {
    /// In the low byte, the significance before this stripe's SigProp bits. In the high byte, the samples that may
    /// become significant.
    columns: [u16; FIRST_COLUMN + COLUMN_CAPACITY],
    /// In the low byte, the samples that SigProp has made significant. In the high byte, their signs, and the MagRef
    /// bits of the other samples.
    results: [u16; COLUMN_CAPACITY],
    staging_buffer: [u8; LEADING_PADDING + STREAM_CAPACITY],
    sigprop_bytes: [u8; STREAM_CAPACITY],
    magref_bytes: [u8; STREAM_CAPACITY],
}

/// An unstuffed stream, which continues with zeros.
struct BitStream<'a> {
    /// Ends with 8 bytes of zeros.
    bytes: &'a [u8],
    position: usize,
}

impl<'a> BitStream<'a> {
    /// Unstuffs the stream that starts at the beginning or the end of `segment`, which is in two parts.
    #[inline(always)]
    fn new<S: SimdBackend, const IS_FORWARD: bool>(
        backend: S,
        segment: [&[u8]; 2],
        staging_buffer: &mut [u8],
        output: &'a mut [u8],
    ) -> Self {
        let mut len = 0;
        for part in if IS_FORWARD { segment } else { [segment[1], segment[0]] } {
            let part_len = part.len().min(MAX_STREAM_LEN - len);
            let destination = &mut staging_buffer[LEADING_PADDING + len..][..part_len];
            if IS_FORWARD {
                destination.copy_from_slice(&part[..part_len]);
            } else {
                destination.iter_mut().zip(part.iter().rev()).for_each(|(destination, byte)| *destination = *byte);
            }
            len += part_len;
        }
        let bit_count = remove_stuffing::<S, IS_FORWARD>(backend, staging_buffer, len, output);
        let bytes = &mut output[..bit_count / 8 + 9];
        bytes[bit_count / 8] &= !(0xFF << (bit_count % 8));
        bytes[bit_count / 8 + 1..].fill(0);
        Self { bytes, position: 0 }
    }

    /// Returns at least the next 57 bits.
    #[inline(always)]
    fn peek_bits(&self) -> u64 {
        let bytes = self.bytes.get(self.position / 8..self.position / 8 + 8);
        bytes.map_or(0, |bytes| u64::from_le_bytes(bytemuck::pod_read_unaligned(bytes)) >> (self.position % 8))
    }
}

/// Applies the refinement passes of `job` to `block`, which must contain the result of the cleanup pass. `T` must have
/// `BITS` bits.
#[inline(always)]
pub(in crate::block) fn decode_refinement<S: SimdBackend, T: Coefficient, const BITS: usize>(
    backend: S,
    scratch: &mut RefinementScratch,
    job: &BlockDecodeJob,
    block: &mut Block<&mut [T]>,
) {
    let RefinementScratch { columns, results, staging_buffer, sigprop_bytes, magref_bytes } = scratch;
    let segment = job.segments.refinement;
    let mut sigprop = BitStream::new::<S, FORWARD>(backend, segment, staging_buffer, sigprop_bytes);
    let mut magref = BitStream::new::<S, BACKWARD>(backend, segment, staging_buffer, magref_bytes);
    let width = job.shape.width();
    let padded_width = width.next_multiple_of(Vector::<S, 16>::LEN);
    columns[..FIRST_COLUMN + padded_width].fill(0);
    results[..padded_width].fill(0);
    for y in (0..job.shape.height().min(job.required_row_count)).step_by(4) {
        mark_significant(backend, block, y, job.coding.causal, &mut columns[FIRST_COLUMN..], results);
        let columns = &columns[FIRST_COLUMN - 1..];
        if decode_stripe(backend, columns, &mut results[..width.next_multiple_of(4)], &mut sigprop, &mut magref) {
            refine_samples::<S, T, BITS>(backend, block, y, job.coding, &results[..padded_width]);
        }
    }
}

/// Loads the samples at the start of `row`. Lanes beyond its end are 0.
#[inline(always)]
fn load_samples<S: SimdBackend, T: Coefficient, const BITS: usize>(backend: S, row: &[T]) -> Vector<S, BITS> {
    if row.len() >= Vector::<S, BITS>::LEN {
        return Vector::load_values(backend, row);
    }
    core::hint::cold_path();
    let mut padded = [T::default(); MAX_VECTOR_BYTES / 2];
    padded[..row.len()].copy_from_slice(row);
    Vector::load_values(backend, &padded)
}

/// Stores as many of `samples` as fit in `row`. `T` must have `BITS` bits.
#[inline(always)]
fn store_samples<S: SimdBackend, T: Coefficient, const BITS: usize>(samples: Vector<S, BITS>, row: &mut [T]) {
    if row.len() >= Vector::<S, BITS>::LEN {
        return samples.store(row);
    }
    core::hint::cold_path();
    let mut padded = [T::default(); MAX_VECTOR_BYTES / 2];
    samples.store(&mut padded);
    row.copy_from_slice(&padded[..row.len()]);
}

/// Advances `columns` to the stripe that starts at row `y`. `results` are those of the stripe above.
#[inline(always)]
fn mark_significant<S: SimdBackend, T: Coefficient>(
    backend: S,
    block: &Block<&mut [T]>,
    y: usize,
    is_causal: bool,
    columns: &mut [u16],
    results: &[u16],
) {
    let width = block.shape.width();
    let lane_count = Vector::<S, 16>::LEN;
    let row_count = (block.shape.height() - y).min(5 - usize::from(is_causal));
    let rows_in_block = ((2 << row_count) - 1) & ROWS_MASK;
    for x in (0..width).step_by(lane_count) {
        // Shifts in the rows from the bottom, inverted.
        let mut insignificant = !Vector::<S, 16>::zero(backend);
        for row in (y..y + row_count).rev() {
            let samples =
                load_samples::<S, T, 16>(backend, &block.samples[row * block.stride + x..row * block.stride + width]);
            insignificant = insignificant + insignificant - samples.eq(0);
        }
        let above = ((Vector::<S, 16>::load(backend, &columns[x..]) | Vector::load(backend, &results[x..])) >> 4) & 1;
        let candidates = (insignificant << 1) & rows_in_block;
        (above | (!insignificant << 1) | (candidates << 8)).store(&mut columns[x..]);
    }
    columns[width..][..4].fill(0);
}

/// Returns the samples of `group` and those above and below them.
#[inline(always)]
const fn dilate_vertically(group: u64) -> u64 {
    group | group << 1 | group >> 1
}

/// Reads a stripe's bits into `results`, and returns whether it has any. `columns` starts one column left of the block.
#[inline(always)]
fn decode_stripe<S: SimdBackend>(
    backend: S,
    columns: &[u16],
    results: &mut [u16],
    sigprop: &mut BitStream,
    magref: &mut BitStream,
) -> bool {
    let start_position = sigprop.position + magref.position;
    // The neighbours in this group's first column of the samples that have become significant in the previous group.
    let mut left_neighbours = 0;
    let groups = columns[..results.len() + 2].windows(6).step_by(4);
    for (window, result) in groups.zip(results.as_chunks_mut::<4>().0) {
        let load_group = |x: usize| -> u64 { bytemuck::pod_read_unaligned(bytemuck::cast_slice(&window[x..x + 4])) };
        let group = load_group(1);
        let candidates = group >> 8 & GROUP_MASK;
        let members = (dilate_vertically(load_group(0) | group | load_group(2)) | left_neighbours) & candidates;
        let [new, signs] = if members == 0 { [0; 2] } else { decode_sigprop(backend, members, candidates, sigprop) };
        left_neighbours = dilate_vertically(new) >> 48;
        // Without a MagRef pass, these bits are ignored.
        let magref_bits = backend.deposit_bits(magref.peek_bits(), group & GROUP_MASK);
        magref.position += (group & GROUP_MASK).count_ones() as usize;
        *result = bytemuck::cast(new | (signs | magref_bits) << 8);
    }
    sigprop.position + magref.position != start_position
}

/// Returns the samples of a group that become significant, and their signs. `initial_members` are the `candidates`
/// that have a significant neighbour before that.
///
/// This deposits the next bits into the members, adds the members that this result implies, and repeats until nothing
/// changes. Only earlier bits decide whether a sample is a member, so each iteration extends the correct prefix.
#[inline(always)]
fn decode_sigprop<S: SimdBackend>(
    backend: S,
    initial_members: u64,
    candidates: u64,
    stream: &mut BitStream,
) -> [u64; 2] {
    let bits = stream.peek_bits();
    let mut members = initial_members;
    loop {
        let new = backend.deposit_bits(bits, members);
        let later_neighbours = new << 1 | dilate_vertically(new) << 16;
        let implied_members = initial_members | later_neighbours & candidates;
        if implied_members == members {
            // A group's sign bits follow all its magnitude bits.
            stream.position += (members.count_ones() + new.count_ones()) as usize;
            return [new, backend.deposit_bits(bits >> members.count_ones(), new)];
        }
        members = implied_members;
    }
}

/// Applies `results` to the stripe that starts at row `y`, like `reconstruct_sigprop` and `reconstruct_magref`.
#[inline(always)]
fn refine_samples<S: SimdBackend, T: Coefficient, const BITS: usize>(
    backend: S,
    block: &mut Block<&mut [T]>,
    y: usize,
    coding: Coding,
    results: &[u16],
) {
    let lane_count = Vector::<S, BITS>::LEN;
    let bit = 1 << (coding.cleanup_plane - 1);
    let sigprop_magnitude = Vector::<S, BITS>::splat(backend, bit | bit >> 1);
    let magref_bit = Vector::<S, BITS>::splat(backend, if coding.passes == 3 { bit } else { 0 });
    let magref_midpoint = magref_bit >> 1;
    for row in 0..(block.shape.height() - y).min(4) {
        let new_mask = Vector::<S, BITS>::splat(backend, 2 << row);
        let flag_mask = new_mask << 8;
        for (chunk, results) in block.row_mut(y + row).chunks_mut(lane_count).zip(results.chunks_exact(lane_count)) {
            let results = Vector::<S, BITS>::load_values(backend, results);
            let is_new = (results & new_mask).eq(new_mask);
            let flag = (results & flag_mask).eq(flag_mask);
            let samples = load_samples::<S, T, BITS>(backend, chunk);
            let refined = (samples.abs() & (flag | !magref_bit)) | (magref_midpoint & !samples.eq(0));
            // The limit keeps a saturated negative sample saturated.
            let magnitudes = (refined | (is_new & sigprop_magnitude)).min_unsigned(1 << (BITS - 1));
            let is_negative = samples.lt(0) | (is_new & flag);
            store_samples((magnitudes ^ is_negative) - is_negative, chunk);
        }
    }
}
