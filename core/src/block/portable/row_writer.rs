//! Divides a quad row into batches, and passes each through both stages of the cleanup pass encoder.

use super::Portable;
use super::dense::is_dense;
use super::quad_batch::{BatchCounts, LeftQuad, QuadBatch};
use super::quad_pairs::{PairSamples, QuadPairs};
use super::streams::{MelRuns, StreamStates};
use crate::block::Coefficient;
use crate::block::quad::QuadEntry;
use bytemuck::{cast_slice, cast_slice_mut};

/// Encodes one quad row.
pub(super) struct RowWriter<'a> {
    pub streams: &'a mut StreamStates,
    pub slot: &'a mut [u8],
    pub buffers: &'a mut Portable,
    pub left: LeftQuad,
    pub is_first_row: bool,
}

impl RowWriter<'_> {
    /// Encodes the samples from column `x` on, which must be a multiple of 4. Only the row's last part may end in an
    /// incomplete pair.
    #[inline(always)]
    pub fn write_samples<T: Coefficient>(&mut self, x: usize, [top, bottom]: [&[T]; 2]) {
        let (top_pairs, top_rest) = top.as_chunks();
        let (bottom_pairs, bottom_rest) = bottom.as_chunks();
        self.write_any_pairs(x / 2, [top_pairs, bottom_pairs], false);
        if !top_rest.is_empty() {
            let pad = |rest: &[T]| core::array::from_fn(|i| rest.get(i).copied().unwrap_or_default());
            self.write_any_pairs(
                x / 2 + 2 * top_pairs.len(),
                [&[pad(top_rest)], &[pad(bottom_rest)]],
                top_rest.len() <= 2,
            );
        }
    }

    /// Forwards to non-generic functions, so that the loops are compiled only in this crate.
    #[inline(always)]
    fn write_any_pairs<T: Coefficient>(
        &mut self,
        first_quad: usize,
        [top, bottom]: [&[PairSamples<T>]; 2],
        is_single_quad: bool,
    ) {
        if size_of::<T>() == size_of::<i16>() {
            self.write_i16_pairs(first_quad, [cast_slice(top), cast_slice(bottom)], is_single_quad);
        } else {
            self.write_i32_pairs(first_quad, [cast_slice(top), cast_slice(bottom)], is_single_quad);
        }
    }

    #[inline(never)]
    fn write_i16_pairs(&mut self, first_quad: usize, rows: [&[PairSamples<i16>]; 2], is_single_quad: bool) {
        self.write_pairs(first_quad, rows, is_single_quad);
    }

    #[inline(never)]
    fn write_i32_pairs(&mut self, first_quad: usize, rows: [&[PairSamples<i32>]; 2], is_single_quad: bool) {
        self.write_pairs(first_quad, rows, is_single_quad);
    }

    /// Encodes fewer than 128 pairs, one batch at a time. `is_single_quad` marks one pair without a second quad.
    #[inline(always)]
    fn write_pairs<T: Coefficient>(
        &mut self,
        first_quad: usize,
        [top, bottom]: [&[PairSamples<T>]; 2],
        is_single_quad: bool,
    ) {
        let mut done_count = 0;
        while done_count < top.len() {
            let rows = [&top[done_count..], &bottom[done_count..]];
            let first_quad = first_quad + 2 * done_count;
            let counts = if self.is_first_row {
                self.fill_batch::<T, true>(first_quad, rows)
            } else {
                self.fill_batch::<T, false>(first_quad, rows)
            };
            done_count += counts.consumed / 2;
            let (batch, runs) = self.buffers.split_scratch();
            self.streams.mel_zero_count += counts.leading_zeros as u32;
            if is_single_quad {
                // The padding was either skipped or stored as a zero quad.
                self.streams.mel_zero_count -= u32::from(counts.stored == 0);
                batch.entries[1] = QuadEntry::default();
            }
            if counts.stored > 0 {
                self.streams.write_batch::<T>(batch, counts.stored / 2, self.is_first_row, runs, self.slot);
            }
        }
    }

    #[inline(always)]
    fn fill_batch<T: Coefficient, const IS_FIRST_ROW: bool>(
        &mut self,
        first_quad: usize,
        rows: [&[PairSamples<T>]; 2],
    ) -> BatchCounts {
        let Portable { depot, e, cx } = &mut *self.buffers;
        let batch: &mut QuadBatch = cast_prefix(cast_slice_mut(depot));
        let e = &mut e[first_quad..];
        let i16_rows = [cast_slice(rows[0]), cast_slice(rows[1])];
        if size_of::<T>() == size_of::<i16>() && is_dense(i16_rows) {
            batch.encode_dense_pairs::<IS_FIRST_ROW>(i16_rows, e, &mut self.left, cast_prefix(&mut cx[CX_PADDING..]))
        } else {
            batch.encode_pairs::<T, IS_FIRST_ROW>(QuadPairs::new(rows, e), &mut self.left)
        }
    }
}

/// The number of bytes of `cx` before a multiple of 4.
const CX_PADDING: usize = core::mem::offset_of!(Portable, cx).wrapping_neg() % 4;

impl Portable {
    /// Returns the depot and `cx`, which the cleanup pass does not otherwise use, as scratch buffers.
    #[inline(always)]
    fn split_scratch(&mut self) -> (&mut QuadBatch, &mut MelRuns) {
        (cast_prefix(cast_slice_mut(&mut self.depot)), cast_prefix(&mut self.cx[CX_PADDING..]))
    }
}

/// Reinterprets the start of `bytes`, which must be aligned for `T`.
#[inline(always)]
fn cast_prefix<T: bytemuck::Pod>(bytes: &mut [u8]) -> &mut T {
    bytemuck::from_bytes_mut(&mut bytes[..size_of::<T>()])
}
