//! The lifting steps of both wavelets (T.800 F.3.8 and F.4.8), shared by the CPU, the camera and the GPU.
//!
//! A `STEPS` of [`STEPS_53`] selects the 5/3 wavelet on integers, and [`STEPS_97`] the 9/7 wavelet on the bit patterns
//! of `f32`.

use crate::simd::{SimdBackend, Vector};
use core::ops::{Add, Sub};

/// The number of lifting steps of the reversible 5/3 wavelet.
pub const STEPS_53: usize = 2;
/// The number of lifting steps of the irreversible 9/7 wavelet.
pub const STEPS_97: usize = 4;

/// The 9/7 lifting parameters alpha, beta, gamma and delta (T.800 Table F.4).
const LIFTING_COEFFICIENTS: [f32; 4] = [-1.586_134_3, -0.052_980_117, 0.882_911_1, 0.443_506_87];
/// The 9/7 scaling factor K (T.800 Table F.4).
pub(crate) const SCALING_FACTOR: f32 = 1.230_174_1;

/// One sample or a vector of samples, as integers or as the bit patterns of `f32`.
pub trait LiftingOperand: Copy + Add<Output = Self> + Sub<Output = Self> {
    /// Returns `(self + other) >> 1`.
    fn floor_mean(self, other: Self) -> Self;
    /// Returns `(self + increment) >> 1`.
    fn add_and_halve(self, increment: u8) -> Self;
    /// Returns `self + other`, with both interpreted as floats.
    fn add_f32(self, other: Self) -> Self;
    /// Returns `self * factor`, with `self` interpreted as a float.
    fn mul_f32(self, factor: f32) -> Self;
    /// Returns `self + value * factor`, with the result of the two separate operations.
    #[inline(always)]
    fn add_product(self, value: Self, factor: f32) -> Self {
        self.add_f32(value.mul_f32(factor))
    }
}

impl<S: SimdBackend, const BITS: usize> LiftingOperand for Vector<S, BITS> {
    /// This form never overflows, so a lane needs no more bits than a coefficient.
    #[inline(always)]
    fn floor_mean(self, other: Self) -> Self {
        (self & other) + (self ^ other).sar(1)
    }

    #[inline(always)]
    fn add_and_halve(self, increment: u8) -> Self {
        (self + u32::from(increment)).sar(1)
    }

    #[inline(always)]
    fn add_f32(self, other: Self) -> Self {
        Self::from_native(self.to_native::<S::f32s>() + other.to_native::<S::f32s>())
    }

    #[inline(always)]
    fn mul_f32(self, factor: f32) -> Self {
        Self::from_native(self.to_native::<S::f32s>() * factor)
    }
}

/// For scalar analysis, where the sum of two coefficients fits in 32 bits.
impl LiftingOperand for i32 {
    #[inline(always)]
    fn floor_mean(self, other: Self) -> Self {
        self.wrapping_add(other) >> 1
    }

    #[inline(always)]
    fn add_and_halve(self, increment: u8) -> Self {
        self.wrapping_add(increment.into()) >> 1
    }

    #[inline(always)]
    fn add_f32(self, other: Self) -> Self {
        (f32::from_bits(self as u32) + f32::from_bits(other as u32)).to_bits() as Self
    }

    #[inline(always)]
    fn mul_f32(self, factor: f32) -> Self {
        (f32::from_bits(self as u32) * factor).to_bits() as Self
    }
}

/// Returns `centre` after one lifting step with its two neighbours.
///
/// `step_index` counts in the order of execution. Synthesis (`INVERSE`) undoes the analysis steps from the last.
#[inline(always)]
pub fn apply_lifting_step<T: LiftingOperand, const STEPS: usize, const INVERSE: bool>(
    step_index: usize,
    centre: T,
    [previous, next]: [T; 2],
) -> T {
    let analysis_step = if INVERSE { STEPS - 1 - step_index } else { step_index };
    if STEPS == STEPS_97 {
        let coefficient =
            if INVERSE { -LIFTING_COEFFICIENTS[analysis_step] } else { LIFTING_COEFFICIENTS[analysis_step] };
        return centre.add_product(previous.add_f32(next), coefficient);
    }
    // 5/3 analysis subtracts `(previous + next) >> 1` from the odd samples (predict), and then adds
    // `(previous + next + 2) >> 2` to the even samples (update).
    let is_predict = analysis_step == 0;
    let delta = if is_predict { previous.floor_mean(next) } else { previous.floor_mean(next).add_and_halve(1) };
    if is_predict == INVERSE { centre + delta } else { centre - delta }
}

/// Transforms a signal that consists of one sample at an odd coordinate: analysis doubles it, and synthesis halves it
/// (T.800 F.3.6 and F.4.6).
#[inline(always)]
pub fn scale_single_odd_sample<T: LiftingOperand, const STEPS: usize, const INVERSE: bool>(sample: T) -> T {
    match (STEPS, INVERSE) {
        (STEPS_97, _) => sample.mul_f32(if INVERSE { 0.5 } else { 2.0 }),
        (_, true) => sample.add_and_halve(0),
        (_, false) => sample + sample,
    }
}

/// The factors by which 9/7 analysis multiplies the low-pass and the high-pass coefficients of a signal of
/// `sample_count` samples. Synthesis divides by them.
pub(crate) fn analysis_gains(sample_count: u32) -> [f32; 2] {
    if sample_count == 1 { [1.0; 2] } else { [1.0 / SCALING_FACTOR, SCALING_FACTOR] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reversible_steps_match_the_standard_and_invert() {
        for neighbours @ [previous, next] in [[3, 8], [-3, -8], [-7, 2], [1, 1]] {
            let predicted = apply_lifting_step::<i32, STEPS_53, false>(0, 10, neighbours);
            let updated = apply_lifting_step::<i32, STEPS_53, false>(1, 10, neighbours);
            assert_eq!(predicted, 10 - (previous + next).div_euclid(2));
            assert_eq!(updated, 10 + (previous + next + 2).div_euclid(4));
            assert_eq!(apply_lifting_step::<i32, STEPS_53, true>(0, updated, neighbours), 10);
            assert_eq!(apply_lifting_step::<i32, STEPS_53, true>(1, predicted, neighbours), 10);
        }
    }
}
