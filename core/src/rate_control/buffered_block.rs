//! Buffers the coefficients of a code-block, quantised with the finest step, until its final step is selected.

use super::{Histogram, QuadSampling};
use crate::Simd;
use crate::block::{AnyBlock, Block, Coefficient, Shape};
use crate::simd::{MAX_VECTOR_BYTES, SimdBackend, Vector, dispatch, unrolled};
use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;

/// The length of the buffer that [`BufferedBlock::requantise`] writes to.
pub(super) const REQUANTISED_LEN: usize = BufferedBlock::MAX_WORD_COUNT;

/// Describes a buffered code-block.
///
/// The caller stores its coefficients in 32-bit *words*: in raster order, padded with zeros to complete quads, and as
/// `i16` if they all fit.
#[derive(Clone, Copy, Debug)]
pub struct BufferedBlock {
    shape: Shape,
    max_magnitude: u32,
}

impl BufferedBlock {
    /// The number of words, of any value, that must follow those of a block, because vector loads read beyond its end.
    pub const PADDING_WORD_COUNT: usize = MAX_VECTOR_BYTES / 4;
    /// The maximum of [`Self::word_count`], which is the maximum area of a code-block (T.800 A.6.1).
    pub const MAX_WORD_COUNT: usize = 4096;

    /// Copies the coefficients of `block` to the start of `words`, which has at least [`Self::MAX_WORD_COUNT`] words.
    pub fn new<T: Coefficient>(simd: Simd, block: &Block<&[T]>, words: &mut [i32]) -> Self {
        dispatch!(simd, simd => {
            let mut buffered = Self { shape: block.shape(), max_magnitude: 0 };
            buffered.max_magnitude = buffered.copy_coefficients::<_, 16, T, i16>(simd, block, cast_slice_mut(words));
            if !buffered.is_i16() {
                buffered.max_magnitude = buffered.copy_coefficients::<_, 32, T, i32>(simd, block, words);
            }
            buffered
        })
    }

    /// Returns the maximum magnitude. If it does not fit in `To`, the result is at least `To::MAX`, and the contents of
    /// `destination` are invalid.
    #[inline(always)]
    fn copy_coefficients<S: SimdBackend, const BITS: usize, From: Coefficient, To: Coefficient>(
        &self,
        simd: S,
        block: &Block<&[From]>,
        destination: &mut [To],
    ) -> u32 {
        let lane_count = Vector::<S, BITS>::LEN;
        let stride = self.stride();
        let mut max_values = Vector::<S, BITS>::zero(simd);
        let mut min_values = Vector::zero(simd);
        let mut max_tail_magnitude = 0;
        for (source_row, row) in block.rows().zip(destination.chunks_exact_mut(stride)) {
            row[stride - 1] = To::default();
            for (source, target) in source_row.chunks_exact(lane_count).zip(row.chunks_exact_mut(lane_count)) {
                let values = Vector::<S, BITS>::load_values(simd, source);
                max_values = max_values.max(values);
                min_values = min_values.min(values);
                values.store(target);
            }
            for (source, target) in source_row.iter().zip(row).skip(source_row.len() / lane_count * lane_count) {
                *target = To::truncate_from((*source).into());
                max_tail_magnitude = max_tail_magnitude.max(source.to_sign_magnitude().0);
            }
        }
        destination[stride * self.shape.height()..self.padded_area()].fill(To::default());
        max_values.reduce_max().max(min_values.abs().reduce_max()).max(max_tail_magnitude)
    }

    const fn stride(&self) -> usize {
        self.shape.width().next_multiple_of(2)
    }

    const fn padded_height(&self) -> usize {
        self.shape.height().next_multiple_of(2)
    }

    const fn padded_area(&self) -> usize {
        self.stride() * self.padded_height()
    }

    const fn is_i16(&self) -> bool {
        self.max_magnitude < i16::MAX as u32
    }

    /// Returns the width and the height, without padding.
    pub(super) const fn shape(&self) -> Shape {
        self.shape
    }

    /// Returns the number of words that must be retained, which is 0 if all coefficients are 0.
    pub const fn word_count(&self) -> usize {
        if self.max_magnitude == 0 { 0 } else { self.padded_area() >> self.is_i16() as u32 }
    }

    /// Returns whether any coefficient is still non-zero after requantisation with `ratio`.
    pub fn is_significant_at(&self, ratio: f32) -> bool {
        self.max_magnitude > 0 && to_midpoint(self.max_magnitude) * ratio >= 1.0
    }

    /// Adds the block, and those of its quads that `sampling` selects, to `histogram`.
    pub fn add_to_histogram(&self, words: &[i32], sampling: QuadSampling, histogram: &mut Histogram) {
        if self.max_magnitude == 0 {
            return;
        }
        histogram.add_block(to_midpoint(self.max_magnitude), self.padded_area() as u32);
        if self.is_i16() {
            self.add_quads_to_histogram::<i16>(cast_slice(words), sampling, histogram);
        } else {
            self.add_quads_to_histogram(words, sampling, histogram);
        }
    }

    fn add_quads_to_histogram<T: Coefficient>(&self, values: &[T], sampling: QuadSampling, histogram: &mut Histogram) {
        let stride = self.stride();
        let mut x = 2 * sampling.first;
        for y in (0..self.padded_height()).step_by(2) {
            while x < stride {
                let offset = y * stride + x;
                let quad = unrolled!(i in [0, 1, 2, 3] => {
                    to_midpoint(values[offset + i % 2 * stride + i / 2].to_sign_magnitude().0)
                });
                // At the edges of the block these are not the neighbours, but they have the same statistics.
                let above = &values[offset.saturating_sub(stride + 1)..][..4];
                let max_above = above.iter().map(|value| value.to_sign_magnitude().0).fold(0, u32::max);
                histogram.add_quad(quad, to_midpoint(max_above), sampling.interval as u64);
                x += 2 * sampling.interval;
            }
            x -= stride;
        }
    }

    /// Multiplies the coefficients in `words` by `ratio`, rounding towards zero (T.800 E.2), and returns them in
    /// `buffer`, in a type that can hold `bit_planes` bit-planes.
    pub(super) fn requantise<'b>(
        &self,
        simd: Simd,
        words: &[i32],
        ratio: f32,
        bit_planes: u8,
        buffer: &'b mut [i32; REQUANTISED_LEN],
    ) -> AnyBlock<'b> {
        let is_result_i16 = self.is_i16() && bit_planes < 16;
        let word_count = self.padded_area() >> u32::from(is_result_i16);
        let destination = &mut buffer[..word_count.next_multiple_of(Self::PADDING_WORD_COUNT)];
        dispatch!(simd, simd => {
            if is_result_i16 {
                requantise_i16_pairs(simd, words, ratio, destination)
            } else if self.is_i16() {
                requantise_to_i32::<_, i16>(simd, cast_slice(words), ratio, destination)
            } else {
                requantise_to_i32(simd, words, ratio, destination)
            }
        });
        let block = if is_result_i16 {
            Block::new(cast_slice(buffer), self.shape, self.stride()).map(AnyBlock::I16)
        } else {
            Block::new(&buffer[..], self.shape, self.stride()).map(AnyBlock::I32)
        };
        block.expect("`buffer` is long enough for every block shape")
    }

    /// Returns the squared error of `decoded` against the coefficients in `words`.
    ///
    /// `decoded` is the block after requantisation with `ratio`, with one fractional bit and without padding. The unit
    /// of the error is half the finest step, so results are comparable between subbands.
    pub(super) fn compute_squared_error(&self, words: &[i32], ratio: f32, decoded: &[i32]) -> u128 {
        let inverse_ratio = 1.0 / ratio;
        let mut sum = 0;
        for (y, row) in decoded.chunks(self.shape.width()).take(self.shape.height()).enumerate() {
            for (index, decoded_value) in (y * self.stride()..).zip(row) {
                let original = if self.is_i16() { cast_slice::<_, i16>(words)[index].into() } else { words[index] };
                let original_midpoint = 2 * i64::from(original.abs()) + 1;
                let reconstructed = (decoded_value.abs() as f32 * inverse_ratio) as i64;
                let error = u128::from(original_midpoint.abs_diff(reconstructed));
                sum += error * error;
            }
        }
        sum
    }
}

#[inline(always)]
fn requantise_to_i32<S: SimdBackend, T: Coefficient>(simd: S, values: &[T], ratio: f32, destination: &mut [i32]) {
    let lane_count = Vector::<S, 32>::LEN;
    for (source, target) in values.chunks_exact(lane_count).zip(destination.chunks_exact_mut(lane_count)) {
        requantise_vector(Vector::load_values(simd, source), ratio).store(target);
    }
}

/// Each word of `words` and of `destination` holds two `i16` coefficients.
#[inline(always)]
fn requantise_i16_pairs<S: SimdBackend>(simd: S, words: &[i32], ratio: f32, destination: &mut [i32]) {
    let lane_count = Vector::<S, 32>::LEN;
    for (source, target) in words.chunks_exact(lane_count).zip(destination.chunks_exact_mut(lane_count)) {
        let pairs = Vector::<S, 32>::load(simd, source);
        let low = requantise_vector((pairs << 16).sar(16), ratio);
        let high = requantise_vector(pairs.sar(16), ratio);
        ((low & 0xFFFF) | (high << 16)).store(target);
    }
}

#[inline(always)]
fn requantise_vector<S: SimdBackend>(values: Vector<S, 32>, ratio: f32) -> Vector<S, 32> {
    let signed_half = (values & (1 << 31)) | 0.5f32.to_bits();
    let midpoints = values.to_native::<S::i32s>().to_float::<S::f32s>() + signed_half.to_native::<S::f32s>();
    Vector::from_native((midpoints * ratio).to_int::<S::i32s>())
}

/// Returns the midpoint of the quantisation interval of `magnitude`, in steps.
#[inline(always)]
fn to_midpoint(magnitude: u32) -> f32 {
    // x86 converts signed integers with a single instruction.
    magnitude as i32 as f32 + 0.5
}
