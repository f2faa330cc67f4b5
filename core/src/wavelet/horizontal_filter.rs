//! The horizontal transform of a strip of lines (T.800 F.3.4 and F.4.4), fused with quantisation (T.800 Annex E).
//!
//! The even and the odd samples of a [`LineChunk`] are separated into two arrays in the L1 cache. Each lifting step is
//! then one short loop over all lines of the chunk, which reads the neighbours with unaligned loads. No iteration of
//! that loop waits for a shuffle or for the previous step. The last step is fused with the stores of the results.
//!
//! Every method is `#[inline(always)]`, so that it is compiled with the target features of its caller.

use super::chunk::{LiftingScratch, LineChunk};
use super::lifting::{STEPS_53, apply_lifting_step, scale_single_odd_sample};
use super::strip::{RowWindows, Strip, StripCursor, SubbandPair};
use crate::geometry::Span;
use crate::simd::{SimdBackend, Vector, unrolled};
use bytemuck::Pod;
use core::marker::PhantomData;
use fearless_simd::prelude::*;

/// The element type of a line or of a subband buffer.
pub(super) trait Element: Pod {
    const IS_FLOAT: bool = false;
    /// The type of the quantised coefficients of such lines if [`SubbandPair::is_i16`] is true.
    type Quantised16: Element;
    /// The type of the quantised coefficients of such lines if [`SubbandPair::is_i16`] is false.
    type Quantised32: Element;
}

/// The 5/3 wavelet does not quantise, so its subbands have the type of its lines.
macro_rules! impl_integer_element {
    ($($integer:ty),+) => {$(
        impl Element for $integer {
            type Quantised16 = Self;
            type Quantised32 = Self;
        }
    )+};
}
impl_integer_element!(i16, i32, i64);

impl Element for f32 {
    const IS_FLOAT: bool = true;
    type Quantised16 = i16;
    type Quantised32 = i32;
}

/// Calls `$filter.$method::<Low, High>` with the element types of the two strips of `$subbands`. Only the loops that
/// access the subbands are instantiated for each pair of types.
macro_rules! with_subband_types {
    ($subbands:ident, $filter:ident.$method:ident $arguments:tt) => {
        if const { STEPS == STEPS_53 } {
            $filter.$method::<Line, Line> $arguments
        } else {
            match ($subbands.is_low_unquantised, $subbands.is_i16) {
                (true, true) => $filter.$method::<Line, Line::Quantised16> $arguments,
                (true, false) => $filter.$method::<Line, Line::Quantised32> $arguments,
                (false, true) => $filter.$method::<Line::Quantised16, Line::Quantised16> $arguments,
                (false, false) => $filter.$method::<Line::Quantised32, Line::Quantised32> $arguments,
            }
        }
    };
}

/// The horizontal transform with `STEPS` lifting steps, for lines of type `Line` in vector lanes of `BITS` bits.
pub(super) struct HorizontalFilter<S, const BITS: usize, const STEPS: usize, Line> {
    backend: S,
    line_type: PhantomData<Line>,
}

impl<S: SimdBackend, const BITS: usize, const STEPS: usize, Line: Element> HorizontalFilter<S, BITS, STEPS, Line> {
    const LANE_COUNT: usize = Vector::<S, BITS>::LEN;
    /// The number of elements on each side of a chunk's row in each scratch array.
    const MARGIN: isize = STEPS as isize / 2;

    #[inline(always)]
    pub fn new(backend: S) -> Self {
        Self { backend, line_type: PhantomData }
    }

    /// Transforms `lines`, which have at least two `columns`, into `subbands`.
    #[inline(always)]
    pub fn analyse_lines(
        &self,
        columns: Span,
        lines: &mut Strip,
        subbands: &mut SubbandPair,
        scratch: &mut LiftingScratch,
    ) {
        // If a line starts at an odd column, its first pair has no even sample.
        let start_parity = (columns.start % 2) as isize;
        for chunk in LineChunk::split_strip::<Line, STEPS>(columns, subbands.row_count, Self::LANE_COUNT) {
            self.deinterleave_lines(&chunk, start_parity, lines, scratch);
            self.lift_chunk::<false>(&chunk, scratch, columns.len());
            with_subband_types!(subbands, self.lift_and_store_subbands(&chunk, start_parity, scratch, subbands));
        }
    }

    /// Transforms `subbands` into `lines`, which have at least two `columns`.
    #[inline(always)]
    pub fn synthesise_lines(
        &self,
        columns: Span,
        subbands: &mut SubbandPair,
        lines: &mut Strip,
        scratch: &mut LiftingScratch,
    ) {
        let start_parity = (columns.start % 2) as isize;
        for chunk in LineChunk::split_strip::<Line, STEPS>(columns, subbands.row_count, Self::LANE_COUNT) {
            with_subband_types!(subbands, self.load_subbands(&chunk, start_parity, subbands, scratch));
            self.lift_chunk::<true>(&chunk, scratch, columns.len());
            self.lift_and_interleave_lines(&chunk, start_parity, scratch, lines);
        }
    }

    /// Copies the chunk's samples, with their margins, from `lines` to the even and the odd array.
    #[inline(always)]
    fn deinterleave_lines(
        &self,
        chunk: &LineChunk,
        start_parity: isize,
        lines: &mut Strip,
        scratch: &mut LiftingScratch,
    ) {
        let first_column = 2 * (chunk.first_pair_index - Self::MARGIN) - start_parity;
        let mut line_rows = lines.rows::<Line>(chunk.rows.start, first_column);
        let [mut even_rows, mut odd_rows] = chunk.even_odd_rows::<Line>(scratch, 0, 0);
        let vector_count = chunk.pitch / Self::LANE_COUNT;
        for _ in chunk.rows.clone() {
            let mut line = line_rows.next_row_windows(vector_count, 2 * Self::LANE_COUNT, 2 * Self::LANE_COUNT);
            let mut even = Self::next_row_vectors(&mut even_rows, vector_count, 0);
            let mut odd = Self::next_row_vectors(&mut odd_rows, vector_count, 0);
            for i in 0..vector_count {
                let first = Vector::<S, BITS>::load(self.backend, line.get_mut(i));
                let second = Vector::load(self.backend, &line.get_mut(i)[Self::LANE_COUNT..]);
                let [even_samples, odd_samples] = first.deinterleave(second);
                even_samples.store(even.get_mut(i));
                odd_samples.store(odd.get_mut(i));
            }
        }
    }

    /// Applies the last analysis step, which updates the even samples, and stores the scaled results in `subbands`.
    #[inline(always)]
    fn lift_and_store_subbands<Low: Element, High: Element>(
        &self,
        chunk: &LineChunk,
        start_parity: isize,
        scratch: &mut LiftingScratch,
        subbands: &mut SubbandPair,
    ) {
        let [low_scale, high_scale] = subbands.scales;
        let mut low_rows = subbands.low.rows::<Low>(chunk.rows.start, chunk.first_pair_index - start_parity);
        let mut high_rows = subbands.high.rows::<High>(chunk.rows.start, chunk.first_pair_index);
        let [mut even_rows, mut odd_rows] = Self::select_operands::<false>(STEPS - 1, chunk, scratch, Self::MARGIN);
        let vector_count = chunk.pair_count.div_ceil(Self::LANE_COUNT);
        for _ in chunk.rows.clone() {
            let mut even = Self::next_row_vectors(&mut even_rows, vector_count, 0);
            let mut odd = Self::next_row_vectors(&mut odd_rows, vector_count, 1);
            let mut low = Self::next_row_vectors(&mut low_rows, vector_count, 0);
            let mut high = Self::next_row_vectors(&mut high_rows, vector_count, 0);
            for i in 0..vector_count {
                let [_, low_pass, high_pass] = self.apply_step::<false>(STEPS - 1, even.get_mut(i), odd.get_mut(i));
                self.store_scaled(low_pass, low_scale, low.get_mut(i));
                self.store_scaled(high_pass, high_scale, high.get_mut(i));
            }
        }
    }

    /// Copies the chunk's scaled coefficients, with their margins, from `subbands` to the even and the odd array.
    #[inline(always)]
    fn load_subbands<Low: Element, High: Element>(
        &self,
        chunk: &LineChunk,
        start_parity: isize,
        subbands: &mut SubbandPair,
        scratch: &mut LiftingScratch,
    ) {
        let [low_scale, high_scale] = subbands.scales;
        let [mut even_rows, mut odd_rows] = chunk.even_odd_rows::<Line>(scratch, 0, 0);
        let first_column = chunk.first_pair_index - Self::MARGIN;
        let mut low_rows = subbands.low.rows::<Low>(chunk.rows.start, first_column - start_parity);
        let mut high_rows = subbands.high.rows::<High>(chunk.rows.start, first_column);
        let vector_count = chunk.pitch / Self::LANE_COUNT;
        for _ in chunk.rows.clone() {
            let mut even = Self::next_row_vectors(&mut even_rows, vector_count, 0);
            let mut odd = Self::next_row_vectors(&mut odd_rows, vector_count, 0);
            let mut low = Self::next_row_vectors(&mut low_rows, vector_count, 0);
            let mut high = Self::next_row_vectors(&mut high_rows, vector_count, 0);
            for i in 0..vector_count {
                self.load_scaled(low.get_mut(i), low_scale).store(even.get_mut(i));
                self.load_scaled(high.get_mut(i), high_scale).store(odd.get_mut(i));
            }
        }
    }

    /// Applies the last synthesis step, which updates the odd samples, and interleaves the results into `lines`.
    #[inline(always)]
    fn lift_and_interleave_lines(
        &self,
        chunk: &LineChunk,
        start_parity: isize,
        scratch: &mut LiftingScratch,
        lines: &mut Strip,
    ) {
        let mut line_rows = lines.rows::<Line>(chunk.rows.start, 2 * chunk.first_pair_index - start_parity);
        let vector_count = chunk.pair_count.div_ceil(Self::LANE_COUNT);
        let [mut odd_rows, mut even_rows] = Self::select_operands::<true>(STEPS - 1, chunk, scratch, Self::MARGIN);
        for _ in chunk.rows.clone() {
            let mut odd = Self::next_row_vectors(&mut odd_rows, vector_count, 0);
            let mut even = Self::next_row_vectors(&mut even_rows, vector_count, 1);
            let mut line = line_rows.next_row_windows(vector_count, 2 * Self::LANE_COUNT, 2 * Self::LANE_COUNT);
            for i in 0..vector_count {
                let [even_samples, odd_samples, _] =
                    self.apply_step::<true>(STEPS - 1, odd.get_mut(i), even.get_mut(i));
                let [first, second] = even_samples.interleave(odd_samples);
                first.store(line.get_mut(i));
                second.store(&mut line.get_mut(i)[Self::LANE_COUNT..]);
            }
        }
    }

    /// Extends the chunk's lines, and applies all lifting steps except the last.
    #[inline(always)]
    fn lift_chunk<const INVERSE: bool>(&self, chunk: &LineChunk, scratch: &mut LiftingScratch, line_width: u32) {
        chunk.extend_boundaries::<Line, STEPS>(scratch, line_width);
        // All rows are processed as one. The margins absorb the incorrect results where two rows meet.
        let group_len = 4 * Self::LANE_COUNT;
        let group_count = (chunk.rows.len() * chunk.pitch).div_ceil(group_len);
        for step in 0..STEPS - 1 {
            let [mut centre_rows, mut neighbour_rows] = Self::select_operands::<INVERSE>(step, chunk, scratch, 0);
            let mut centre_groups = centre_rows.next_row_windows(group_count, group_len, group_len);
            let mut neighbour_groups = neighbour_rows.next_row_windows(group_count, group_len, group_len + 1);
            for group in 0..group_count {
                unrolled!(i in [0, 1, 2, 3] => {
                    let centres = &mut centre_groups.get_mut(group)[i * Self::LANE_COUNT..];
                    let neighbours = &neighbour_groups.get_mut(group)[i * Self::LANE_COUNT..];
                    let [_, updated, _] = self.apply_step::<INVERSE>(step, centres, neighbours);
                    updated.store(centres);
                });
            }
        }
    }

    /// Returns cursors over the array that `step` updates, from element `first_index`, and over the other array, from
    /// the left neighbour of that element.
    #[inline(always)]
    fn select_operands<'a, const INVERSE: bool>(
        step: usize,
        chunk: &LineChunk,
        scratch: &'a mut LiftingScratch,
        first_index: isize,
    ) -> [StripCursor<'a, Line>; 2] {
        let updates_even = step.is_multiple_of(2) == INVERSE;
        let [even, odd] = chunk.even_odd_rows(scratch, first_index, first_index - isize::from(updates_even));
        if updates_even { [even, odd] } else { [odd, even] }
    }

    /// Applies `step` to one vector of `centres`, and returns `[left neighbours, updated centres, right neighbours]`.
    /// The left neighbours start at `neighbours[0]`, and the right neighbours at `neighbours[1]`.
    #[inline(always)]
    fn apply_step<const INVERSE: bool>(
        &self,
        step: usize,
        centres: &[Line],
        neighbours: &[Line],
    ) -> [Vector<S, BITS>; 3] {
        let left = Vector::load(self.backend, neighbours);
        let right = Vector::load(self.backend, &neighbours[1..]);
        let updated = apply_lifting_step::<_, STEPS, INVERSE>(step, Vector::load(self.backend, centres), [left, right]);
        [left, updated, right]
    }

    /// Transforms `lines` of one column, which are not filtered (T.800 F.4.6), into `subbands`.
    #[inline(always)]
    pub fn analyse_single_column(&self, columns: Span, lines: &mut Strip, subbands: &mut SubbandPair) {
        with_subband_types!(subbands, self.analyse_single_column_as(columns, lines, subbands));
    }

    #[inline(always)]
    fn analyse_single_column_as<Low: Element, High: Element>(
        &self,
        columns: Span,
        lines: &mut Strip,
        subbands: &mut SubbandPair,
    ) {
        // Both subbands are written. The one that has no column receives the sample in its padding.
        let start_parity = (columns.start % 2) as isize;
        let [low_scale, high_scale] = subbands.scales;
        let mut line_rows = lines.rows::<Line>(0, 0);
        let mut low_rows = subbands.low.rows::<Low>(0, -start_parity);
        let mut high_rows = subbands.high.rows::<High>(0, 0);
        for _ in 0..subbands.row_count {
            let sample = Vector::load(self.backend, line_rows.next_row(Self::LANE_COUNT));
            self.store_scaled(sample, low_scale, low_rows.next_row(Self::LANE_COUNT));
            let doubled = scale_single_odd_sample::<_, STEPS, false>(sample);
            self.store_scaled(doubled, high_scale, high_rows.next_row(Self::LANE_COUNT));
        }
    }

    /// Transforms `subbands` into `lines` of one column, which are not filtered (T.800 F.3.6).
    #[inline(always)]
    pub fn synthesise_single_column(&self, columns: Span, subbands: &mut SubbandPair, lines: &mut Strip) {
        with_subband_types!(subbands, self.synthesise_single_column_as(columns, subbands, lines));
    }

    #[inline(always)]
    fn synthesise_single_column_as<Low: Element, High: Element>(
        &self,
        columns: Span,
        subbands: &mut SubbandPair,
        lines: &mut Strip,
    ) {
        let [low_scale, high_scale] = subbands.scales;
        let mut line_rows = lines.rows::<Line>(0, 0);
        let mut low_rows = subbands.low.rows::<Low>(0, 0);
        let mut high_rows = subbands.high.rows::<High>(0, 0);
        for _ in 0..subbands.row_count {
            let sample = if columns.start.is_multiple_of(2) {
                self.load_scaled(low_rows.next_row(Self::LANE_COUNT), low_scale)
            } else {
                let doubled = self.load_scaled(high_rows.next_row(Self::LANE_COUNT), high_scale);
                scale_single_odd_sample::<_, STEPS, true>(doubled)
            };
            sample.store(line_rows.next_row(Self::LANE_COUNT));
        }
    }

    /// Quantises `lines` into the rows of LL, which are in `subbands.high`.
    #[inline(always)]
    pub fn quantise_ll(&self, columns: Span, lines: &mut Strip, subbands: &mut SubbandPair) {
        if const { STEPS == STEPS_53 } || subbands.is_i16 {
            self.quantise_ll_as::<Line::Quantised16>(columns, lines, subbands);
        } else {
            self.quantise_ll_as::<Line::Quantised32>(columns, lines, subbands);
        }
    }

    #[inline(always)]
    fn quantise_ll_as<Quantised: Element>(&self, columns: Span, lines: &mut Strip, subbands: &mut SubbandPair) {
        let [_, scale] = subbands.scales;
        let vector_count = (columns.len() as usize).div_ceil(Self::LANE_COUNT);
        let mut line_rows = lines.rows::<Line>(0, 0);
        let mut ll_rows = subbands.high.rows::<Quantised>(0, 0);
        for _ in 0..subbands.row_count {
            let mut input = Self::next_row_vectors(&mut line_rows, vector_count, 0);
            let mut output = Self::next_row_vectors(&mut ll_rows, vector_count, 0);
            for i in 0..vector_count {
                self.store_scaled(Vector::load(self.backend, input.get_mut(i)), scale, output.get_mut(i));
            }
        }
    }

    /// Dequantises the rows of LL, which are in `subbands.high`, into `lines`.
    #[inline(always)]
    pub fn dequantise_ll(&self, columns: Span, subbands: &mut SubbandPair, lines: &mut Strip) {
        if const { STEPS == STEPS_53 } || subbands.is_i16 {
            self.dequantise_ll_as::<Line::Quantised16>(columns, subbands, lines);
        } else {
            self.dequantise_ll_as::<Line::Quantised32>(columns, subbands, lines);
        }
    }

    #[inline(always)]
    fn dequantise_ll_as<Quantised: Element>(&self, columns: Span, subbands: &mut SubbandPair, lines: &mut Strip) {
        let [_, scale] = subbands.scales;
        let vector_count = (columns.len() as usize).div_ceil(Self::LANE_COUNT);
        let mut line_rows = lines.rows::<Line>(0, 0);
        let mut ll_rows = subbands.high.rows::<Quantised>(0, 0);
        for _ in 0..subbands.row_count {
            let mut input = Self::next_row_vectors(&mut ll_rows, vector_count, 0);
            let mut output = Self::next_row_vectors(&mut line_rows, vector_count, 0);
            for i in 0..vector_count {
                self.load_scaled(input.get_mut(i), scale).store(output.get_mut(i));
            }
        }
    }

    /// Stores `values` in `output`. 9/7 values are multiplied by `scale` first. If `T` is an integer, their conversion
    /// rounds towards zero, which is the dead-zone quantiser (T.800 E.2).
    #[inline(always)]
    fn store_scaled<T: Element>(&self, values: Vector<S, BITS>, scale: f32, output: &mut [T]) {
        if STEPS == STEPS_53 {
            return values.store(output);
        }
        let scaled = values.to_native::<S::f32s>() * scale;
        let converted = match T::IS_FLOAT {
            true => Vector::<S, 32>::from_native(scaled),
            false => Vector::from_native(scaled.to_int::<S::i32s>()),
        };
        converted.store_values(output);
    }

    /// Loads one vector from `input`. 9/7 values are converted to floats and multiplied by `scale`.
    #[inline(always)]
    fn load_scaled<T: Element>(&self, input: &[T], scale: f32) -> Vector<S, BITS> {
        let values = Vector::<S, BITS>::load_values(self.backend, input);
        match (STEPS, T::IS_FLOAT) {
            (STEPS_53, _) => values,
            (_, true) => Vector::from_native(values.to_native::<S::f32s>() * scale),
            (_, false) => Vector::from_native(values.to_native::<S::i32s>().to_float::<S::f32s>() * scale),
        }
    }

    /// Returns the next of `rows` as `vector_count` windows, each of one vector and `overlap` more elements.
    #[inline(always)]
    fn next_row_vectors<'a, T>(rows: &'a mut StripCursor<T>, vector_count: usize, overlap: usize) -> RowWindows<'a, T> {
        rows.next_row_windows(vector_count, Self::LANE_COUNT, Self::LANE_COUNT + overlap)
    }
}
