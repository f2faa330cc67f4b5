//! The operand types of the camera's lifting steps.
//!
//! With the 5/3 wavelet they are integers. With the 9/7 wavelet they are fixed-point numbers, and every type computes
//! a product with the same factor and the same rounding, so that all processors give the same coefficients.

use crate::simd::pair::{I16Pair, add_rounded_product, hide_constant};
use crate::wavelet::LiftingOperand;
use core::ops::{Add, Sub};

/// Returns the number of bits that the range of a sample occupies in a 9/7 coefficient of type `T`. In `i16`, the other
/// four bits cover the largest sum in a lifting step, which is 15.8 times the amplitude.
pub(super) const fn count_range_bits<T>() -> u8 {
    if size_of::<T>() == 2 { 12 } else { 20 }
}

/// Rounds `factor` to a multiple of 2^-16, and returns the multiple.
#[inline(always)]
pub(super) const fn to_q16(factor: f32) -> i32 {
    (factor * 65536.0 + 0.5f32.copysign(factor)) as i32
}

/// Returns the integer that is nearest to `factor`, and the remainder as a multiple of 2^-16. Processors multiply by
/// such a fraction and round in one instruction.
#[inline(always)]
const fn split_factor(factor: f32) -> (i16, i16) {
    let fraction = to_q16(factor) as i16;
    (((to_q16(factor) - fraction as i32) >> 16) as i16, fraction)
}

/// A 16-bit operand, whose loops a compiler can vectorise.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(super) struct Fixed16(i16);

/// A coefficient of any type in a 32-bit register.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(super) struct Fixed32(pub i32);

/// Evaluates `$body` with the best operand `$operand` for independent columns of `$coefficient`, of which a line has
/// `$len`.
macro_rules! with_column_operand {
    ($operand:ident = $type:ty, $len:ident = $value:expr, $body:expr) => {{
        type $operand = $type;
        const $len: usize = $value;
        $body
    }};
    ($coefficient:ty, |$operand:ident, $len:ident| $body:expr) => {
        if size_of::<$coefficient>() == 4 {
            with_column_operand!($operand = super::fixed_point::Fixed32, $len = LINE_LEN, $body)
        } else if cfg!(all(arm_dsp, not(arm_helium))) {
            with_column_operand!($operand = crate::simd::pair::I16Pair, $len = LINE_LEN / 2, $body)
        } else {
            with_column_operand!($operand = super::fixed_point::Fixed16, $len = LINE_LEN, $body)
        }
    };
}
pub(super) use with_column_operand;

/// Evaluates `$body` for the `$len` operands of a line. Pairs are unrolled, which makes their offsets constant. The other
/// types get a loop, which the compiler may vectorise.
macro_rules! for_each_column {
    ($len:expr, |$x:ident| $body:expr) => {
        if $len == 16 {
            crate::simd::unrolled!($x in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] => $body);
        } else {
            (0..$len).for_each(|$x| $body);
        }
    };
}
pub(super) use for_each_column;

/// Implements wrapping addition and subtraction, because the padding of a row holds arbitrary values.
macro_rules! impl_wrapping_arithmetic {
    ($($operand:ty),+) => {$(
        impl Add for $operand {
            type Output = Self;

            #[inline(always)]
            fn add(self, other: Self) -> Self {
                Self(self.0.wrapping_add(other.0))
            }
        }

        impl Sub for $operand {
            type Output = Self;

            #[inline(always)]
            fn sub(self, other: Self) -> Self {
                Self(self.0.wrapping_sub(other.0))
            }
        }
    )+};
}
impl_wrapping_arithmetic!(Fixed16, Fixed32);

impl LiftingOperand for Fixed16 {
    #[inline(always)]
    fn floor_mean(self, other: Self) -> Self {
        Self(i32::from(self.0).floor_mean(other.0.into()) as i16)
    }

    #[inline(always)]
    fn add_and_halve(self, increment: u8) -> Self {
        self.floor_mean(Self(increment.into()))
    }

    #[inline(always)]
    fn add_f32(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn mul_f32(self, factor: f32) -> Self {
        let (integer, fraction) = split_factor(factor);
        // Vector instructions give the high half of a product only truncated, so it is computed doubled.
        let (carry, doubled_fraction) = split_factor(f32::from(fraction) / 32768.0);
        let high_half = ((i32::from(self.0) * i32::from(doubled_fraction)) >> 16) as i16;
        let doubled = Self(self.0.wrapping_mul(carry)) + Self(high_half);
        Self(self.0.wrapping_mul(integer)) + doubled.add_and_halve(1)
    }
}

impl LiftingOperand for Fixed32 {
    #[inline(always)]
    fn floor_mean(self, other: Self) -> Self {
        Self(self.0.floor_mean(other.0))
    }

    #[inline(always)]
    fn add_and_halve(self, increment: u8) -> Self {
        Self(self.0.add_and_halve(increment))
    }

    #[inline(always)]
    fn add_f32(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn mul_f32(self, factor: f32) -> Self {
        Self(0).add_product(self, factor)
    }

    #[inline(always)]
    fn add_product(self, value: Self, factor: f32) -> Self {
        let (integer, fraction) = split_factor(factor);
        let sum = self + Self(value.0.wrapping_mul(integer.into()));
        Self(add_rounded_product(sum.0, value.0, hide_constant(i32::from(fraction) << 16)))
    }
}

impl LiftingOperand for I16Pair {
    #[inline(always)]
    fn floor_mean(self, other: Self) -> Self {
        self.halving_add(other)
    }

    #[inline(always)]
    fn add_and_halve(self, increment: u8) -> Self {
        self.halving_add(Self::from_lanes([increment.into(); 2]))
    }

    #[inline(always)]
    fn add_f32(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn mul_f32(self, factor: f32) -> Self {
        let (integer, fraction) = split_factor(factor);
        let product = self.multiply_fraction(fraction);
        match integer {
            -2 => product - self - self,
            0 => product,
            1 => product + self,
            _ => unreachable!("no lifting step has this factor"),
        }
    }
}
