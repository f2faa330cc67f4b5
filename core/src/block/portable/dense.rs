//! Fills a batch with `i16` quads, in loops without branches, which the compiler vectorises.

use super::packed_quad::PackedQuad;
use super::quad_batch::{BATCH_QUADS, BatchCounts, LeftQuad, QuadBatch, pack_columns};
use super::quad_pairs::{PairSamples, is_zero_quad};
use crate::block::quad::{QuadNeighbours, magnitude_exponent};
use crate::simd::unrolled;

/// Whether the target has vector instructions. Without them, [`QuadBatch::encode_pairs`] is always faster.
const IS_VECTORISED: bool = cfg!(any(arm_helium, target_arch = "x86_64", target_arch = "aarch64"));

/// The [`LeftQuad`] of each quad of a batch and of the next one, as `context << 16 | bottom_right`.
pub(super) type LeftQuads = [u32; BATCH_QUADS + 1];

/// Estimates from four quads whether so many of the next batch are significant that skipping the others saves no time.
#[inline(always)]
pub(super) fn is_dense([top, bottom]: [&[PairSamples<i16>]; 2]) -> bool {
    let spacing = top.len().min(bottom.len()).min(BATCH_QUADS / 2) / 4;
    let count_significant = |i: usize| u32::from(!is_zero_quad([top[i].as_chunks().0[0], bottom[i].as_chunks().0[0]]));
    IS_VECTORISED
        && spacing > 0
        && unrolled!(n in [0, 1, 2, 3] => count_significant(n * spacing)).iter().sum::<u32>() > 1
}

impl QuadBatch {
    /// As [`Self::encode_pairs`], without skipping any quads. `e` starts at the first quad's entry.
    #[inline(always)]
    pub(super) fn encode_dense_pairs<const IS_FIRST_ROW: bool>(
        &mut self,
        rows: [&[PairSamples<i16>]; 2],
        e: &mut [u8],
        left: &mut LeftQuad,
        lefts: &mut LeftQuads,
    ) -> BatchCounts {
        let count = (2 * rows[0].len()).min(BATCH_QUADS);
        let [top, bottom] = rows.map(|row| &row.as_flattened().as_chunks().0[..count]);
        lefts[0] = left.context << 16 | left.bottom_right;
        self.convert_samples::<IS_FIRST_ROW>(top, bottom, lefts);
        self.encode_converted::<IS_FIRST_ROW>(&mut e[..count + 1], lefts);
        *left = LeftQuad { context: lefts[count] >> 16, bottom_right: lefts[count] & 0xFFFF };
        BatchCounts { consumed: count, stored: count, leading_zeros: 0 }
    }

    /// Stores each [`PackedQuad`] where its code will be. Two loops avoid a dependency between iterations, and fit in
    /// the eight vector registers of Helium.
    #[inline(never)]
    fn convert_samples<const IS_FIRST_ROW: bool>(
        &mut self,
        top: &[[i16; 2]],
        bottom: &[[i16; 2]],
        lefts: &mut LeftQuads,
    ) {
        let count = top.len().min(bottom.len()).min(BATCH_QUADS);
        for (q, left) in lefts[1..=count].iter_mut().enumerate() {
            let quad = PackedQuad::new_vectorisable([top[q], bottom[q]]);
            self.magsgn_parts[q] = quad.values[0];
            self.magsgn_parts[BATCH_QUADS + q] = quad.values[1];
            self.magsgn_lens[q] = quad.rho_bytes;
            *left = quad.context_for_next(IS_FIRST_ROW) << 16 | quad.bottom_row()[1];
        }
    }

    /// Replaces the quads that [`Self::convert_samples`] stored by their codes. `e` has one more entry than quads.
    #[inline(never)]
    fn encode_converted<const IS_FIRST_ROW: bool>(&mut self, e: &mut [u8], lefts: &LeftQuads) {
        assert!((2..=lefts.len()).contains(&e.len()));
        for q in 0..e.len() - 1 {
            let values = [self.magsgn_parts[q], self.magsgn_parts[BATCH_QUADS + q]];
            let quad = PackedQuad { values, rho_bytes: self.magsgn_lens[q] };
            let exponents_above = if IS_FIRST_ROW { [0; 2] } else { [e[q].into(), e[q + 1].into()] };
            e[q] = magnitude_exponent(lefts[q] & 0xFFFF | quad.bottom_row()[0]) as u8;
            let neighbours =
                QuadNeighbours { is_first_row: IS_FIRST_ROW, left_context: lefts[q] >> 16, exponents_above };
            let code = quad.encode(neighbours);
            let [left, right] = pack_columns(quad.unpack(), code);
            let is_short = left.len + right.len < 32;
            self.entries[q] = code.entry;
            self.magsgn_parts[q] = if is_short { left.concat(right).bits } else { left.bits };
            self.magsgn_parts[BATCH_QUADS + q] = right.bits;
            self.magsgn_lens[q] = if is_short { left.len + right.len } else { left.len | right.len << 8 };
        }
    }
}
