//! The level shift and the colour transforms (T.800 Annex G) of the camera's input.

use super::Setup;
use super::fixed_point::{count_range_bits, for_each_column, to_q16, with_column_operand};
use super::lifting::{LINE_LEN, Line};
use crate::block::Coefficient;
use crate::samples::{CHROMA_RANGES, LUMA_WEIGHTS, forward_green_transform, forward_rct};
use crate::simd::pair::{hide_constant, round_product};
use crate::simd::unrolled;
use crate::wavelet::LiftingOperand;

/// Converts samples to the fixed-point input of the 9/7 wavelet.
#[derive(Clone, Copy)]
pub(super) struct FixedPointScale {
    fraction_bits: u8,
}

impl FixedPointScale {
    /// The number of fractional bits in the weights of luma. With 16-bit samples, a sum then fits in `i32`.
    const WEIGHT_BITS: u8 = 15;

    #[inline(always)]
    pub const fn new<T>(depth: u8) -> Self {
        Self { fraction_bits: count_range_bits::<T>() - depth }
    }

    /// Returns the level-shifted `sample`.
    #[inline(always)]
    pub const fn convert<T>(self, sample: i32) -> i32 {
        (sample << self.fraction_bits) - (1 << (count_range_bits::<T>() - 1))
    }

    /// Returns the level-shifted luma and the chroma of a pixel (T.800 G.3).
    #[inline(always)]
    fn apply_ict<T>(self, [red, green, blue]: [i32; 3]) -> [i32; 3] {
        let red_weight = to_q16(LUMA_WEIGHTS[0] / 2.0);
        let blue_weight = to_q16(LUMA_WEIGHTS[2] / 2.0);
        // The weights add up to exactly 1, so that grey has no chroma.
        let green_weight = (1 << Self::WEIGHT_BITS) - red_weight - blue_weight;
        let luma = red * red_weight + green * green_weight + blue * blue_weight;
        let compute_chroma = |sample: i32, range: f32| {
            let factor = to_q16(1.0 / range) << (16 - Self::WEIGHT_BITS + self.fraction_bits);
            round_product((sample << Self::WEIGHT_BITS) - luma, hide_constant(factor))
        };
        [
            (luma >> (Self::WEIGHT_BITS - self.fraction_bits)) + self.convert::<T>(0),
            compute_chroma(blue, CHROMA_RANGES[0]),
            compute_chroma(red, CHROMA_RANGES[1]),
        ]
    }
}

/// Stores the ICT of `pixels`, which have 8 bits.
#[inline(never)]
pub(super) fn convert_rgb8<T: Coefficient>(
    pixels: &[[u8; 3]; LINE_LEN],
    y: &mut Line<T>,
    cb: &mut Line<T>,
    cr: &mut Line<T>,
) {
    unrolled!(x in [
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    ] => {
        let [red, green, blue] = pixels[x];
        let values = FixedPointScale::new::<T>(8).apply_ict::<T>([red.into(), green.into(), blue.into()]);
        y[x] = T::truncate_from(values[0]);
        cb[x] = T::truncate_from(values[1]);
        cr[x] = T::truncate_from(values[2]);
    });
}

/// Replaces red, green and blue in `lines` with luma and chroma.
#[inline(never)]
pub(super) fn transform_rgb<T: Coefficient>(setup: &Setup, is_reversible: bool, lines: [&mut Line<T>; 3]) {
    let [red, green, blue] = lines;
    let mut transform_pixels = |transform: &dyn Fn([i32; 3]) -> [i32; 3]| {
        for x in 0..LINE_LEN {
            [red[x], green[x], blue[x]] = transform([red[x], green[x], blue[x]].map(T::into)).map(T::truncate_from);
        }
    };
    if is_reversible {
        transform_pixels(&forward_rct);
    } else {
        transform_pixels(&|pixel| FixedPointScale::new::<T>(setup.depth).apply_ict::<T>(pixel));
    }
}

/// Replaces the red, upper green, blue and lower green of Bayer cells with luma, chroma and the difference of the
/// greens, for the 5/3 wavelet.
#[inline(always)]
pub(super) fn transform_cells_reversibly<T: Coefficient>(lines: [&mut Line<T>; 4]) {
    with_column_operand!(T, |V, LEN| {
        let [red, upper, blue, lower] = lines.map(bytemuck::cast_mut);
        transform_cell_operands::<V, LEN>(red, upper, blue, lower)
    });
}

/// This is [`forward_green_transform`] and [`forward_rct`] in the operations that a pair of columns has.
#[inline(never)]
fn transform_cell_operands<V: LiftingOperand, const LEN: usize>(
    red: &mut [V; LEN],
    upper: &mut [V; LEN],
    blue: &mut [V; LEN],
    lower: &mut [V; LEN],
) {
    for_each_column!(LEN, |x| {
        let green = upper[x].floor_mean(lower[x]);
        let cb = blue[x] - green;
        let cr = red[x] - green;
        lower[x] = lower[x] - upper[x];
        red[x] = green + cb.floor_mean(cr).add_and_halve(0);
        upper[x] = cb;
        blue[x] = cr;
    });
}

/// Like [`transform_cells_reversibly`], for the 9/7 wavelet.
pub(super) fn transform_cells_irreversibly<T: Coefficient>(setup: &Setup, lines: [&mut Line<T>; 4]) {
    let [red, upper, blue, lower] = lines;
    // The difference has one bit more than a sample.
    let difference_shift = FixedPointScale::new::<T>(setup.depth + 1).fraction_bits;
    for (upper, lower) in upper.iter_mut().zip(lower) {
        let [mean, difference] = forward_green_transform([(*upper).into(), (*lower).into()]);
        *upper = T::truncate_from(mean);
        *lower = T::truncate_from(difference << difference_shift);
    }
    transform_rgb(setup, false, [red, upper, blue]);
}
