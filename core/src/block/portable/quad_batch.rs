//! The first stage of the cleanup pass encoder: computes the codes of a batch of quads, and skips runs of zero quads.

use super::packed_quad::{PackedQuad, look_up_neighbours};
use super::quad_pairs::{QuadPairs, is_zero_quad};
use crate::block::Coefficient;
use crate::block::quad::{BitString, Quad, QuadCode, QuadEntry, QuadNeighbours, magnitude_exponent};
use crate::simd::unrolled;

/// The maximum number of quads in a batch of `i16` samples.
pub(super) const BATCH_QUADS: usize = 64;

/// Returns the maximum number of quads in a batch. A quad's MagSgn bits fill at most `size_of::<T>()` words.
pub(super) const fn batch_capacity<T>() -> usize {
    2 * BATCH_QUADS / size_of::<T>()
}

/// The codes of the quads that were not skipped. It fits in the depot.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct QuadBatch {
    pub entries: [QuadEntry; BATCH_QUADS],
    /// Byte `n` is the length of part `n` of the quad's MagSgn bits. Most quads have only one part.
    pub magsgn_lens: [u32; BATCH_QUADS],
    /// Part `n` of the MagSgn bits of quad `i` is at `n * batch_capacity() + i`.
    pub magsgn_parts: [u32; 2 * BATCH_QUADS],
}

/// The state that passes from one quad to the next.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LeftQuad {
    /// The quad's contribution to the next quad's context.
    pub context: u32,
    /// `2 * mu - 1` of the quad's bottom right sample, or 0 if it is insignificant.
    pub bottom_right: u32,
}

/// The result of filling a [`QuadBatch`].
#[derive(Clone, Copy, Default)]
pub(super) struct BatchCounts {
    /// The number of quads that were encoded or skipped.
    pub consumed: usize,
    /// The number of quads in the batch.
    pub stored: usize,
    /// The number of quads that were skipped before the first quad in the batch.
    pub leading_zeros: usize,
}

impl QuadBatch {
    /// Encodes `pairs` until the batch is full. `left_quad` precedes them, and becomes the last consumed quad.
    #[inline(never)]
    pub fn encode_pairs<T: Coefficient, const IS_FIRST_ROW: bool>(
        &mut self,
        mut pairs: QuadPairs<T>,
        left_quad: &mut LeftQuad,
    ) -> BatchCounts {
        let mut left = LeftQuad { context: left_quad.context % 8, ..*left_quad };
        let mut counts = BatchCounts::default();
        while self.encode_until_zero_pair::<T, IS_FIRST_ROW>(&mut pairs, &mut left, &mut counts) {
            // Zero quads in context 0 have only a MEL symbol, and their entries of the exponent line buffer stay 0.
            let pair_count = 1 + pairs.count_zero_pairs::<IS_FIRST_ROW>(counts.consumed + 2);
            counts.consumed += 2 * pair_count;
            match counts.stored.checked_sub(1) {
                Some(last) => self.entries[last % BATCH_QUADS].set_skipped_pair_count(pair_count as u32),
                None => counts.leading_zeros = 2 * pair_count,
            }
        }
        *left_quad = left;
        counts
    }

    /// Appends quads to the batch. Returns true at a pair of zero quads in context 0, and false at the end of `pairs`
    /// or of the batch.
    #[inline(always)]
    fn encode_until_zero_pair<T: Coefficient, const IS_FIRST_ROW: bool>(
        &mut self,
        pairs: &mut QuadPairs<T>,
        left: &mut LeftQuad,
        BatchCounts { consumed: q, stored: index, .. }: &mut BatchCounts,
    ) -> bool {
        let end = pairs.quad_count().min(*q + batch_capacity::<T>() - *index);
        while *q != end {
            // SAFETY: `end` keeps `index` below the capacity.
            unsafe { core::hint::assert_unchecked(*index < batch_capacity::<T>()) };
            // SAFETY: `q` is less than the quad count.
            let (samples, exponents_above) = unsafe { pairs.get_quad::<IS_FIRST_ROW>(*q) };
            let neighbours = QuadNeighbours { is_first_row: IS_FIRST_ROW, left_context: left.context, exponents_above };
            let mut advance = |pairs: &mut QuadPairs<T>, bottom_row: [u32; 2], context: u32| {
                // SAFETY: `q` is less than the quad count.
                unsafe { pairs.set_exponent(*q, magnitude_exponent(left.bottom_right | bottom_row[0])) };
                *left = LeftQuad { context, bottom_right: bottom_row[1] };
            };
            if is_zero_quad(samples) {
                let context = if size_of::<T>() == size_of::<i16>() {
                    look_up_neighbours(neighbours, 0).0
                } else {
                    neighbours.context()
                };
                // SAFETY: the quad count is even, so it exceeds `q + 1` too.
                if context == 0 && *q % 2 == 0 && unsafe { pairs.is_isolated_zero::<IS_FIRST_ROW>(*q + 1) } {
                    return true;
                }
                advance(pairs, [0; 2], 0);
                self.entries[*index] = QuadEntry::look_up(IS_FIRST_ROW, context, [0; 2]);
                self.magsgn_lens[*index] = 0;
            } else if size_of::<T>() == size_of::<i16>() {
                let quad = PackedQuad::new(bytemuck::cast(samples));
                advance(pairs, quad.bottom_row(), quad.context_for_next(IS_FIRST_ROW));
                self.store_quad::<T>(*index, quad.unpack(), quad.encode(neighbours));
            } else {
                let samples = unrolled!(n in [0, 1, 2, 3] => samples[n % 2][n / 2].into());
                // The product is the fastest test for a zero sample. If it wraps to 0, `Quad::new` is still correct.
                let (quad, code) = if samples.into_iter().fold(1, i32::wrapping_mul) == 0 {
                    let quad = Quad::new(samples);
                    advance(pairs, quad.bottom_row(), quad.context_for_next(IS_FIRST_ROW));
                    (quad, quad.encode(neighbours))
                } else {
                    let quad = Quad::from_nonzero(samples);
                    advance(pairs, quad.bottom_row(), quad.context_for_next(IS_FIRST_ROW));
                    (quad, quad.encode(neighbours))
                };
                self.store_quad::<T>(*index, quad, code);
            }
            *q += 1;
            *index += 1;
        }
        false
    }

    /// Stores the entry and the MagSgn bits of a quad with samples of type `T` at `index`.
    #[inline(always)]
    fn store_quad<T>(&mut self, index: usize, quad: Quad, code: QuadCode) {
        self.entries[index] = code.entry;
        let mut store_part = |n: usize, part: BitString| {
            self.magsgn_parts[n * batch_capacity::<T>() + index] = part.bits;
            part.len << (8 * n)
        };
        self.magsgn_lens[index] = if code.magsgn_len() < 32 {
            store_part(0, quad.pack_magsgn::<4>(&code, 0))
        } else if code.has_lens_below_16() {
            store_part(0, quad.pack_magsgn::<2>(&code, 0)) | store_part(1, quad.pack_magsgn::<2>(&code, 2))
        } else if size_of::<T>() == size_of::<i16>() {
            let [left, right] = pack_columns(quad, code);
            store_part(0, left) | store_part(1, right)
        } else {
            unrolled!(n in [0, 1, 2, 3] => store_part(n, quad.sample_magsgn(&code, n)));
            code.magsgn_lens
        };
    }
}

/// Returns the MagSgn bits of the left and the right column of a quad of `i16` samples.
#[inline(always)]
pub(super) fn pack_columns(quad: Quad, code: QuadCode) -> [BitString; 2] {
    // The mask changes no length, and lets the compiler remove the range checks of the shifts.
    let code = QuadCode { magsgn_lens: code.magsgn_lens & 0x1F1F_1F1F, ..code };
    unrolled!(n in [0, 2] => quad.sample_magsgn(&code, n).concat(quad.sample_magsgn(&code, n + 1)))
}
