//! The portable cleanup pass encoder. It encodes one quad row in each call, so that a caller can bound its latency.
//!
//! A row is encoded in batches: one loop computes the codes of the quads, and then one loop for each stream writes their
//! bits. Each loop is small enough for the registers of a Cortex-M.

use super::Portable;
use super::quad_batch::LeftQuad;
use super::row_writer::RowWriter;
use super::streams::StreamStates;
use crate::block::quad::{drop_bit_planes, magnitude_exponent};
use crate::block::segment::CleanupStreamLens;
use crate::block::{Block, Coding, Coefficient, Error, Shape};
use bytemuck::cast_slice;
use core::mem::take;

/// The samples of a row below the block. A longer row is encoded in several parts.
const ZERO_SAMPLES: &[i32; 128] = &[0; 128];

/// The state of a cleanup pass between two quad rows.
#[derive(Debug)]
pub(crate) struct CleanupState {
    streams: StreamStates,
    shape: Shape,
    is_first_row: bool,
    /// Whether the exponent line buffer is known to be all 0.
    is_zero_above: bool,
}

impl CleanupState {
    /// Terminates the streams and moves them to the start of `slot`.
    #[inline]
    fn finish(self, slot: &mut [u8]) -> CleanupStreamLens {
        if self.streams.is_empty() {
            return CleanupStreamLens::default();
        }
        let lens = self.streams.into_streams(slot).terminate();
        lens.concatenate_streams(slot);
        lens
    }
}

impl Portable {
    /// Validates the magnitudes and writes the cleanup segment to the start of `slot`. Returns the lengths of its parts,
    /// which are 0 if no sample is significant.
    pub(in crate::block) fn encode_cleanup<T: Coefficient>(
        &mut self,
        block: &Block<&[T]>,
        coding: Coding,
        slot: &mut [u8],
    ) -> Result<CleanupStreamLens, Error> {
        let magnitudes = block.rows().flatten().fold(0, |bits, sample| bits | sample.to_sign_magnitude().0);
        let is_significant = coding.is_significant(magnitudes)?;
        Ok(if is_significant {
            self.write_rows(block, coding.cleanup_plane, slot).finish(slot)
        } else {
            Default::default()
        })
    }

    /// Starts the cleanup pass at bit-plane `plane`, and encodes all quad rows.
    fn write_rows<T: Coefficient>(&mut self, block: &Block<&[T]>, plane: u8, slot: &mut [u8]) -> CleanupState {
        let mut state = self.start_cleanup(block.shape, slot);
        for y in (0..block.shape.height()).step_by(2) {
            let rows = [block.row(y), block.row(y + 1)];
            if plane == 0 {
                self.write_quad_row(&mut state, rows, slot);
            } else {
                self.write_truncated_quad_row(&mut state, rows, plane, slot);
            }
        }
        state
    }

    /// Starts the cleanup pass of a block. Until [`Self::finish_cleanup`], `self` must code no other block, and every
    /// call must receive the same `slot`, with capacity for the MagSgn stream plus `SUFFIX_CAPACITY` bytes.
    pub(crate) fn start_cleanup(&mut self, shape: Shape, slot: &mut [u8]) -> CleanupState {
        self.e[..(shape.quad_column_count() + 2).min(513)].fill(0);
        CleanupState { streams: StreamStates::new(slot), shape, is_first_row: true, is_zero_above: true }
    }

    /// Encodes the next quad row. Each of `rows` has the block's width, or is empty if it is below the block.
    pub(crate) fn write_quad_row<T: Coefficient>(
        &mut self,
        state: &mut CleanupState,
        rows: [&[T]; 2],
        slot: &mut [u8],
    ) {
        debug_assert!(rows.iter().all(|row| row.is_empty() || row.len() == state.shape.width()));
        let zeros: &[T] = cast_slice(ZERO_SAMPLES);
        self.write_row_parts(state, slot, zeros.len(), |writer, x, len| {
            writer.write_samples(x, rows.map(|row| row.get(x..x + len).unwrap_or(&zeros[..len])));
        });
    }

    /// As [`Self::write_quad_row`], without the lowest `plane_count` bit-planes of each sample.
    fn write_truncated_quad_row<T: Coefficient>(
        &mut self,
        state: &mut CleanupState,
        rows: [&[T]; 2],
        plane_count: u8,
        slot: &mut [u8],
    ) {
        const PART_LEN: usize = 128;
        let mut parts = [[T::default(); PART_LEN]; 2];
        self.write_row_parts(state, slot, PART_LEN, |writer, x, len| {
            for (part, row) in parts.iter_mut().zip(rows) {
                for (copy, &sample) in part.iter_mut().zip(row.get(x..).unwrap_or_default()) {
                    *copy = T::truncate_from(drop_bit_planes(sample.into(), plane_count.into()));
                }
            }
            writer.write_samples(x, [&parts[0][..len], &parts[1][..len]]);
        });
    }

    /// Encodes a quad row whose samples are all 0.
    #[inline]
    pub(crate) fn write_zero_quad_row(&mut self, state: &mut CleanupState, slot: &mut [u8]) {
        if state.is_zero_above {
            state.streams.mel_zero_count += state.shape.quad_column_count() as u32;
            state.is_first_row = false;
        } else {
            self.write_quad_row::<i16>(state, [&[]; 2], slot);
            state.is_zero_above = true;
        }
    }

    /// Calls `write_part` with the first column and the length of each part of a quad row. `part_len` must be a
    /// multiple of 4.
    #[inline(always)]
    fn write_row_parts(
        &mut self,
        state: &mut CleanupState,
        slot: &mut [u8],
        part_len: usize,
        mut write_part: impl FnMut(&mut RowWriter, usize, usize),
    ) {
        let shape = state.shape;
        let is_first_row = take(&mut state.is_first_row);
        let streams = &mut state.streams;
        let mut writer = RowWriter { streams, slot, buffers: self, left: LeftQuad::default(), is_first_row };
        for x in (0..shape.width()).step_by(part_len) {
            write_part(&mut writer, x, part_len.min(shape.width() - x));
        }
        let last_exponent = magnitude_exponent(writer.left.bottom_right) as u8;
        self.e[shape.quad_column_count().next_multiple_of(2)] = last_exponent;
        state.is_zero_above = false;
    }

    /// Terminates the streams and moves them to the start of `slot`. Returns Lcup, which is 0 for an all-zero block.
    pub(crate) fn finish_cleanup(&mut self, state: CleanupState, slot: &mut [u8]) -> usize {
        state.finish(slot).lcup()
    }
}

#[cfg(test)]
mod tests {
    use crate::block::{Block, Coding, Portable, SLOT_LEN, SUFFIX_CAPACITY, Shape};

    /// `zero_rows` has bit `n` set if quad row `n` is zero. Those rows are written without their samples.
    fn check_zero_rows(width: usize, zero_rows: u32) {
        let shape = Shape::new(width, 7).unwrap();
        let is_zero_row = |y: usize| zero_rows >> (y / 2) & 1 == 1;
        let samples: [i16; 4096] = core::array::from_fn(|i| {
            if is_zero_row(i / width % 8) { 0 } else { (i * i % 11 / 8 * i % 97) as i16 - (i % 29 == 0) as i16 }
        });
        let block = Block::new(&samples[..], shape, width).unwrap();
        let mut expected_slot = [0; SLOT_LEN];
        let expected = Portable::new().encode(&block, Coding::lossless(7), &mut expected_slot).unwrap().cleanup;

        // The coder and the slot contain stale data, and the slot has no spare capacity.
        let mut portable = Portable::new();
        bytemuck::bytes_of_mut(&mut portable).fill(0xA5);
        let slot = &mut [0xA5; SLOT_LEN][..expected.len() + SUFFIX_CAPACITY];
        let mut state = portable.start_cleanup(shape, slot);
        for y in (0..shape.height()).step_by(2) {
            if is_zero_row(y) {
                portable.write_zero_quad_row(&mut state, slot);
            } else {
                portable.write_quad_row(&mut state, [block.row(y), block.row(y + 1)], slot);
            }
        }
        let lcup = portable.finish_cleanup(state, slot);
        assert_eq!(&slot[..lcup], expected, "width {width}, zero rows {zero_rows:04b}");
    }

    #[test]
    fn zero_rows_give_the_same_bytes_as_their_samples() {
        for width in [1, 2, 3, 4, 5, 130, 256, 257, 511] {
            (0..16).for_each(|zero_rows| check_zero_rows(width, zero_rows));
        }
    }
}
