//! The `read_magsgn` kernel: MagSgn decoding (T.814 7.3), with a quad in each lane. The bit counts of a row depend on
//! the exponents of the row above, so each iteration takes up to 32 quads of one row, and locates their bits by a
//! prefix sum.

use super::bit_reader::WarpBitReader;
use crate::device::common::bits::{BYTE_LSB_MASK, StreamKind, funnel_shift_right, low_bytes_mask};
use crate::device::common::coefficients::BlockView;
use crate::device::common::memory::GlobalPointer;
use crate::device::common::shared_memory::{SharedArray, shared_array};
use crate::device::common::warp::{self, lane_index};
use crate::device::{for_each, unrolled};
use crate::{BatchParams, HtSetJob, WARP_SIZE};
use jphast_core::block::Coefficient;
use jphast_core::internal::block::{QuadNeighbours, magnitude_exponent, reconstruct_cleanup};

/// The fast path takes quads with at most this many bits for each sample, in blocks whose cleanup bit plane is below
/// `FAST_PATH_BIT_PLANE_LIMIT`. Most quads qualify, and their magnitudes cannot saturate.
const FAST_PATH_MAX_BITS: u32 = 15;
const FAST_PATH_BIT_PLANE_LIMIT: u8 = 8;

/// Returns the maximum exponent bound of a quad on the fast path.
#[inline(always)]
fn compute_fast_path_bound(block: &BlockView) -> u32 {
    let bit_plane = block.coding.cleanup_plane;
    let bound = block.coding.max_exponent_bound().min(FAST_PATH_MAX_BITS);
    match (bit_plane < FAST_PATH_BIT_PLANE_LIMIT, block.is_i16) {
        (true, true) => bound.min(FAST_PATH_MAX_BITS - u32::from(bit_plane)),
        (true, false) => bound,
        (false, _) => 0,
    }
}

/// Writes all coefficients of block `index` as the cleanup pass gives them, or zeros if the block is empty or invalid.
#[inline(always)]
pub fn decode_magsgn(memory: GlobalPointer, batch: &BatchParams, index: u32) {
    let job = memory.table_entry::<HtSetJob>(batch.sets, index).read::<HtSetJob>();
    let block = &job.block_view(memory);
    let ring = shared_array!(256);
    let previous_row = shared_array!(512);
    let Some(scup) = job.read_suffix_len(memory) else {
        return if block.is_i16 { clear_block::<i16>(block) } else { clear_block::<i32>(block) };
    };

    let (start, shift) = memory.byte_add(job.segment_offsets[0]).align_down_to_word();
    let pcup = job.segment_lens[0] - scup;
    let load_word = |offset: u32| {
        let word_pointer = start.byte_add(offset.into());
        funnel_shift_right(word_pointer.read(), word_pointer.byte_add(4).read(), shift) | !low_bytes_mask(pcup - offset)
    };
    let quads = memory.byte_add(job.quads_offset);
    let quad_stride = job.quad_stride();
    let mut decoder = MagSgnDecoder {
        block,
        // An implied 0xFF byte follows the Pcup bytes of the stream (T.814 7.1).
        stream: WarpBitReader::new(StreamKind::Forward, ring, pcup + 1, load_word),
        fast_path_bound: compute_fast_path_bound(block),
        max_bound_seen: 0,
    };
    match (block.is_i16, block.width > 2 * WARP_SIZE) {
        (true, false) => decoder.decode_rows::<i16, false>(quads, quad_stride, previous_row),
        (true, true) => decoder.decode_rows::<i16, true>(quads, quad_stride, previous_row),
        (false, false) => decoder.decode_rows::<i32, false>(quads, quad_stride, previous_row),
        (false, true) => decoder.decode_rows::<i32, true>(quads, quad_stride, previous_row),
    }
    if decoder.max_bound_seen > block.coding.max_exponent_bound() || decoder.stream.has_overrun() {
        job.flag_as_corrupt(memory, batch);
    }
}

struct MagSgnDecoder<'a, LoadWord> {
    block: &'a BlockView,
    stream: WarpBitReader<LoadWord, 256>,
    /// A quad with an exponent bound up to this is valid, and can take the fast path.
    fast_path_bound: u32,
    /// The lane's maximum exponent bound over the iterations that took the general path.
    max_bound_seen: u32,
}

impl<LoadWord: Fn(u32) -> u32> MagSgnDecoder<'_, LoadWord> {
    /// Decodes all rows. Each lane retains the exponents of its quad's bottom row, one byte each, for the quad below.
    /// If `IS_MULTI_ITERATION` is set, a row has over 32 quads, and `previous_row` stores the exponents after the first
    /// 32.
    #[inline(always)]
    fn decode_rows<T: Coefficient, const IS_MULTI_ITERATION: bool>(
        &mut self,
        mut quads: GlobalPointer,
        quad_stride: u32,
        previous_row: SharedArray<512>,
    ) {
        let block = self.block;
        let quad_column_count = self.block.width.div_ceil(2);
        let mut first_exponents = 0;
        let iteration_count = if IS_MULTI_ITERATION { quad_column_count.div_ceil(WARP_SIZE) } else { 1 };
        for y in (0..block.height.div_ceil(2)).map(|row| 2 * row) {
            let mut above_left = 0;
            let mut above = first_exponents;
            for iteration in 0..iteration_count {
                let quad_column = iteration * WARP_SIZE + lane_index();
                let above_right = if y > 0 && iteration + 1 < iteration_count {
                    previous_row.load(quad_column + WARP_SIZE)
                } else {
                    0
                };
                let quad = if quad_column < quad_column_count {
                    quads.byte_add(2 * u64::from(quad_column)).read::<u16>().into()
                } else {
                    0
                };
                let mut samples = [0; 4];
                let mut bottom_exponents = 0;
                if warp::any(quad != 0) {
                    let left = warp::previous_with_carry(above, above_left) >> 8;
                    let right = warp::next_with_carry(above, above_right) & 0xFF;
                    (samples, bottom_exponents) =
                        self.decode_quad::<T>(quad, [left.max(above & 0xFF), right.max(above >> 8)]);
                }
                store_quad::<T>(block, [2 * quad_column, y], samples);
                if iteration == 0 {
                    first_exponents = bottom_exponents
                } else {
                    previous_row.store(quad_column, bottom_exponents)
                }
                above_left = above;
                above = above_right;
            }
            quads = quads.byte_add(quad_stride.into());
        }
    }

    /// Returns the samples of the lane's `quad`, and the exponents of its bottom row.
    #[inline(always)]
    fn decode_quad<T: Coefficient>(&mut self, quad: u32, exponents_above: [u32; 2]) -> ([i32; 4], u32) {
        // Spread the 2-bit states to one byte for each sample, so that one multiplication gives all four bit counts.
        // `rho` is the significance, and `e_k` and `e_1` are the EMB patterns (T.814 7.3).
        let states = quad & 0xFF | (quad & 0xFF) << 12;
        let states = states | states << 6;
        let e_k = states >> 1 & BYTE_LSB_MASK;
        let rho = (states | states >> 1) & BYTE_LSB_MASK;
        let neighbours = QuadNeighbours { is_first_row: false, left_context: 0, exponents_above };
        let mut bound = neighbours.kappa(rho) + (quad >> 8);
        let bit_plane = self.block.coding.cleanup_plane;
        let needs_general_path = warp::any(bound > self.fast_path_bound);
        if needs_general_path {
            self.max_bound_seen = self.max_bound_seen.max(bound);
            bound = bound.min(self.block.coding.max_exponent_bound());
        }
        let lens = bound * rho - e_k;
        let e_1 = states & e_k;
        let (bit_offset, total_bits) = warp::exclusive_prefix_sum(lens.wrapping_mul(BYTE_LSB_MASK) >> 24);
        self.stream.ensure_bits(total_bits);
        let (values, samples) = if needs_general_path {
            let values = self.peek_values(bit_offset, lens, e_1);
            (values, unrolled!(n in [0, 1, 2, 3] => reconstruct_cleanup::<T>(values[n], bit_plane).into()))
        } else {
            let values = self.peek_values_fast(bit_offset, lens, e_1);
            let samples = unrolled!(n in [0, 1, 2, 3] => {
                reconstruct_cleanup::<i32>(values[n], bit_plane % FAST_PATH_BIT_PLANE_LIMIT)
            });
            (values, samples)
        };
        self.stream.skip_bits(total_bits);
        let samples = unrolled!(n in [0, 1, 2, 3] => samples[n] * (rho >> (8 * n) & 1) as i32);
        let left_exponent = magnitude_exponent(values[1] | rho >> 8 & 1);
        let right_exponent = magnitude_exponent(values[3] | rho >> 24);
        (samples, left_exponent | right_exponent << 8)
    }

    /// Returns the MagSgn values of the quad at `bit_offset`. `lens` and `e_1` have one byte for each sample.
    #[inline(always)]
    fn peek_values(&self, bit_offset: u32, lens: u32, e_1: u32) -> [u32; 4] {
        let starts = lens.wrapping_mul(BYTE_LSB_MASK) << 8;
        unrolled!(n in [0, 1, 2, 3] => {
            let bits = self.stream.peek_u32(bit_offset + (starts >> (8 * n) & 0xFF));
            // A sample that takes all 32 bits has no known top bit.
            extract_magsgn_value(bits, 1u32.unbounded_shl(lens >> (8 * n) & 0xFF), e_1 >> (8 * n) & 1)
        })
    }

    /// Returns the same values as [`Self::peek_values`] with one 64-bit read. No sample may exceed
    /// [`FAST_PATH_MAX_BITS`].
    #[inline(always)]
    fn peek_values_fast(&self, bit_offset: u32, lens: u32, e_1: u32) -> [u32; 4] {
        let [left, high] = self.stream.peek_u64(bit_offset);
        let lens = unrolled!(n in [0, 1, 2, 3] => lens >> (8 * n) & FAST_PATH_MAX_BITS);
        let right = funnel_shift_right(left, high, lens[0] + lens[1]);
        let bits = [left, left >> lens[0], right, right >> lens[2]];
        unrolled!(n in [0, 1, 2, 3] => extract_magsgn_value(bits[n], 1 << lens[n], e_1 >> (8 * n) & 1) & 0xFFFF)
    }
}

/// Returns the part of `bits` below the single-bit mask `top_bit`, with that bit set if `e_1` is 1.
#[inline(always)]
fn extract_magsgn_value(bits: u32, top_bit: u32, e_1: u32) -> u32 {
    (bits & top_bit.wrapping_sub(1)) + top_bit * e_1
}

/// Stores the samples of the quad at `(x, y)` that are inside the block.
#[inline(always)]
fn store_quad<T: Coefficient>(block: &BlockView, [x, y]: [u32; 2], samples: [i32; 4]) {
    let top_left = block.pointer_at::<T>(x, y);
    let pair_len = 2 * size_of::<T>();
    let rows = [top_left, top_left.byte_add(block.stride)];
    let is_aligned = block.coefficients.is_aligned(pair_len) && block.stride.is_multiple_of(pair_len as u64);
    if is_aligned & (x + 2 <= block.width) & (y + 2 <= block.height) {
        for_each!(row in [0, 1] => {
            let [a, b] = unrolled!(column in [0, 1] => samples[row + 2 * column] as u32);
            if size_of::<T>() == 2 {
                rows[row].write(a & 0xFFFF | b << 16);
            } else {
                rows[row].write(u64::from(a) | u64::from(b) << 32);
            }
        });
    } else if x < block.width {
        for_each!(n in [0, 1, 2, 3] => if x + (n as u32 / 2) < block.width && y + (n as u32 % 2) < block.height {
            rows[n % 2].byte_add((n / 2 * size_of::<T>()) as u64).write(T::truncate_from(samples[n]));
        });
    }
}

#[inline(always)]
fn clear_block<T: Coefficient>(block: &BlockView) {
    for quad_column in warp::strided_indices(block.width.div_ceil(2)) {
        (0..block.height.div_ceil(2)).for_each(|row| store_quad::<T>(block, [2 * quad_column, 2 * row], [0; 4]));
    }
}
