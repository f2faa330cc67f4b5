//! Divides a strip into chunks that fit the scratch arrays of the horizontal transform.
//!
//! A chunk is several complete lines, or a part of one long line. Each of its rows is stored in both arrays, with a
//! margin of `STEPS / 2` elements on each side for the neighbouring or symmetrically extended samples:
//!
//! ```text
//!         |<------------------ pitch ------------------>|
//! even:   | margin | x0 x2 x4 ...  | margin | alignment | margin | (next row) ...
//! odd:    | margin | x1 x3 x5 ...  | margin | alignment | margin | (next row) ...
//!                  |<-pair_count ->|
//! ```

use super::LEADING_PADDING;
use super::strip::StripCursor;
use crate::geometry::Span;
use crate::simd::MAX_VECTOR_BYTES;
use bytemuck::{Pod, cast_slice_mut};
use core::ops::Range;

/// The maximum size in bytes of a chunk in one array. Both arrays fit in the L1 cache together.
const CHUNK_BYTES: usize = 8 << 10;
/// The lifting loop rounds a chunk up to four vectors, and reads one more element.
const SCRATCH_ARRAY_BYTES: usize = LEADING_PADDING + CHUNK_BYTES + 5 * MAX_VECTOR_BYTES;

/// The arrays for the samples at even and at odd coordinates. Each starts with [`LEADING_PADDING`] bytes.
#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct LiftingScratch {
    even: [u8; SCRATCH_ARRAY_BYTES],
    odd: [u8; SCRATCH_ARRAY_BYTES],
}

/// The part of a strip that is in the scratch arrays at one time.
pub(super) struct LineChunk {
    /// The indexes of its lines in the strip.
    pub rows: Range<usize>,
    /// The index of its first pair of an even and an odd sample. Pair 0 contains the first sample of the line.
    pub first_pair_index: isize,
    pub pair_count: usize,
    /// The distance between its rows in each array, in elements. It is a multiple of the vector length.
    pub pitch: usize,
    /// The indexes of the line's first and last sample, if the chunk contains them. They count the samples of both
    /// arrays in their original order, from the start of the margin.
    boundary_indexes: [Option<usize>; 2],
}

impl LineChunk {
    /// Divides `row_count` lines that contain `columns` into chunks, for vectors of `lane_count` elements.
    #[inline(always)]
    pub fn split_strip<Line, const STEPS: usize>(
        columns: Span,
        row_count: usize,
        lane_count: usize,
    ) -> impl Iterator<Item = Self> {
        let start_parity = columns.start as usize % 2;
        let width = columns.len() as usize;
        let line_pair_count = (width + start_parity).div_ceil(2);
        let capacity = CHUNK_BYTES / size_of::<Line>();
        let mut row = 0;
        let mut first_pair = 0;
        core::iter::from_fn(move || {
            // Taking only half the capacity leaves the last chunk of a line longer than its symmetric extension.
            let remaining_pairs = line_pair_count - first_pair;
            let pair_count = if remaining_pairs + STEPS <= capacity { remaining_pairs } else { capacity / 2 };
            let pitch = (pair_count + STEPS).next_multiple_of(lane_count);
            let ends_line = pair_count == remaining_pairs;
            let chunk_row_count = if pair_count < line_pair_count {
                1
            } else if pitch * (row_count - row) <= capacity {
                row_count - row
            } else {
                capacity / pitch
            };
            let first_sample_index = (first_pair == 0).then_some(STEPS + start_parity);
            let last_sample_index = ends_line.then(|| STEPS + start_parity + width - 1 - 2 * first_pair);
            let chunk = (row < row_count).then_some(Self {
                rows: row..row + chunk_row_count,
                first_pair_index: first_pair as isize,
                pair_count,
                pitch,
                boundary_indexes: [first_sample_index, last_sample_index],
            })?;
            row += if ends_line { chunk_row_count } else { 0 };
            first_pair = if ends_line { 0 } else { first_pair + pair_count };
            Some(chunk)
        })
    }

    /// Returns cursors over the chunk's rows in the even and in the odd array. The rows start at element `even_index`
    /// and `odd_index`.
    #[inline(always)]
    pub fn even_odd_rows<'a, Line: Pod>(
        &self,
        scratch: &'a mut LiftingScratch,
        even_index: isize,
        odd_index: isize,
    ) -> [StripCursor<'a, Line>; 2] {
        [self.array_rows(&mut scratch.even, even_index), self.array_rows(&mut scratch.odd, odd_index)]
    }

    #[inline(always)]
    fn array_rows<'a, Line: Pod>(&self, array: &'a mut [u8], first_index: isize) -> StripCursor<'a, Line> {
        let offset = LEADING_PADDING.wrapping_add_signed(first_index * size_of::<Line>() as isize);
        StripCursor::new(cast_slice_mut(&mut array[offset..]), self.pitch)
    }

    /// Fills the margins at the ends of the lines by periodic symmetric extension (T.800 F.3.7). `line_width` must be
    /// at least 2.
    #[inline(always)]
    pub fn extend_boundaries<Line: Pod, const STEPS: usize>(&self, scratch: &mut LiftingScratch, line_width: u32) {
        // A reflection supplies `line_width - 1` samples, so a line that is shorter than the filter needs several.
        for _ in (0..STEPS).step_by(line_width as usize - 1) {
            if let Some(first_sample_index) = self.boundary_indexes[0] {
                self.reflect_samples::<Line, STEPS, false>(scratch, first_sample_index);
            }
            if let Some(last_sample_index) = self.boundary_indexes[1] {
                self.reflect_samples::<Line, STEPS, true>(scratch, last_sample_index);
            }
        }
    }

    /// Reflects `STEPS` samples of each row about the sample `centre_index`, to its right if `RIGHT` and otherwise to
    /// its left.
    #[inline(always)]
    fn reflect_samples<Line: Pod, const STEPS: usize, const RIGHT: bool>(
        &self,
        scratch: &mut LiftingScratch,
        centre_index: usize,
    ) {
        // The array that contains the centre is symmetric about an element, and the other about a gap between two.
        let margin = STEPS / 2;
        let centre_start = (centre_index / 2 - margin) as isize;
        let other_start = (centre_index.div_ceil(2) - margin) as isize;
        let centre_is_even = centre_index.is_multiple_of(2);
        let [even_start, odd_start] =
            if centre_is_even { [centre_start, other_start] } else { [other_start, centre_start] };
        let [even, odd] = self.even_odd_rows::<Line>(scratch, even_start, odd_start);
        let [mut centre_rows, mut other_rows] = if centre_is_even { [even, odd] } else { [odd, even] };
        for _ in self.rows.clone() {
            for window in [centre_rows.next_row(STEPS + 1), other_rows.next_row(STEPS)] {
                for left in 0..margin {
                    let right = window.len() - 1 - left;
                    if RIGHT { window[right] = window[left] } else { window[left] = window[right] }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_cover_each_pair_once_and_fit_the_scratch() {
        for width in [2, 100, 4087, 4088, 4089, 10_000] {
            let mut covered_pairs = [0; 5];
            for chunk in LineChunk::split_strip::<f32, 4>(Span { start: 1, end: 1 + width }, 5, 16) {
                assert!(chunk.rows.len() * chunk.pitch * size_of::<f32>() <= CHUNK_BYTES, "width {width}");
                for row in chunk.rows {
                    assert_eq!(chunk.first_pair_index as usize, covered_pairs[row], "width {width}");
                    covered_pairs[row] += chunk.pair_count;
                }
            }
            assert_eq!(covered_pairs, [(width as usize + 1).div_ceil(2); 5], "width {width}");
        }
    }
}
