//! The sample types of wavelet lines, with their rounding and their colour transforms (T.800 G.2 and G.3).

use bytemuck::Pod;

/// The type of a wavelet line's samples: an integer for the 5/3 wavelet, or `f32` for the 9/7 wavelet.
pub trait LineSample: Pod + PartialOrd {
    /// Converts a level-shifted sample.
    fn from_int(value: i32) -> Self;
    /// Rounds to the nearest integer in `min..=max`. Only the low bits that fit the container `C` are valid.
    fn to_int<C>(self, min: i32, max: i32) -> i32;
    /// Applies the forward colour transform: the RCT to integers, and the ICT to floats.
    fn to_luma_chroma(rgb: [Self; 3]) -> [Self; 3];
    /// Applies the inverse colour transform.
    fn to_rgb(luma_chroma: [Self; 3]) -> [Self; 3];
}

/// Implements [`LineSample`] with the RCT (T.800 G.2). Only a corrupt codestream can make the inverse wrap.
macro_rules! impl_reversible_line_sample {
    ($($integer:ty),+) => {$(
        impl LineSample for $integer {
            #[inline(always)]
            fn from_int(value: i32) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_int<C>(self, min: i32, max: i32) -> i32 {
                self.max(min as Self).min(max as Self) as i32
            }

            #[inline(always)]
            fn to_luma_chroma([red, green, blue]: [Self; 3]) -> [Self; 3] {
                let cb = blue.wrapping_sub(green);
                let cr = red.wrapping_sub(green);
                // This equals `(red + 2 * green + blue) >> 2`, with a smaller intermediate sum.
                let luma = green.wrapping_add(cb.wrapping_add(cr) >> 2);
                [luma, cb, cr]
            }

            #[inline(always)]
            fn to_rgb([luma, cb, cr]: [Self; 3]) -> [Self; 3] {
                let green = luma.wrapping_sub(cb.wrapping_add(cr) >> 2);
                [cr.wrapping_add(green), green, cb.wrapping_add(green)]
            }
        }
    )+};
}
impl_reversible_line_sample!(i16, i32, i64);

// All coefficients of the ICT (T.800 G.3) follow from the weights of red, green and blue in luma.
const LUMA_WEIGHT_RED: f32 = 0.299;
const LUMA_WEIGHT_GREEN: f32 = 0.587;
const LUMA_WEIGHT_BLUE: f32 = 0.114;
const CB_RANGE: f32 = 2.0 * (1.0 - LUMA_WEIGHT_BLUE);
const CR_RANGE: f32 = 2.0 * (1.0 - LUMA_WEIGHT_RED);

/// The weights of red, green and blue in the luma of the ICT.
pub(crate) const LUMA_WEIGHTS: [f32; 3] = [LUMA_WEIGHT_RED, LUMA_WEIGHT_GREEN, LUMA_WEIGHT_BLUE];
/// The divisors of blue minus luma for Cb, and of red minus luma for Cr.
pub(crate) const CHROMA_RANGES: [f32; 2] = [CB_RANGE, CR_RANGE];

// 1.5 times the power of two from which consecutive floats are 1 apart. Adding it rounds a smaller value to an integer,
// and leaves that integer in the low bits of the sum. Unlike a saturating conversion, this vectorises.
const F32_ROUNDING_BIAS: f32 = (3 << 22) as f32;
const F64_ROUNDING_BIAS: f64 = (3u64 << 51) as f64;

impl LineSample for f32 {
    #[inline(always)]
    fn from_int(value: i32) -> Self {
        value as Self
    }

    #[inline(always)]
    fn to_int<C>(self, min: i32, max: i32) -> i32 {
        let at_least_min = if self > min as Self { self } else { min as Self };
        let clamped = if at_least_min < max as Self { at_least_min } else { max as Self };
        match size_of::<C>() {
            ..=2 => (clamped + F32_ROUNDING_BIAS).to_bits() as i32,
            // Beyond 24 bits, `max as f32` is rounded up, so the value is clamped again in `f64`.
            _ => (f64::from(clamped).min(max.into()) + F64_ROUNDING_BIAS).to_bits() as i32,
        }
    }

    #[inline(always)]
    fn to_luma_chroma([red, green, blue]: [Self; 3]) -> [Self; 3] {
        let luma = LUMA_WEIGHT_RED * red + LUMA_WEIGHT_GREEN * green + LUMA_WEIGHT_BLUE * blue;
        [luma, (blue - luma) * (1.0 / CB_RANGE), (red - luma) * (1.0 / CR_RANGE)]
    }

    #[inline(always)]
    fn to_rgb([luma, cb, cr]: [Self; 3]) -> [Self; 3] {
        let green = luma
            - (LUMA_WEIGHT_BLUE * CB_RANGE / LUMA_WEIGHT_GREEN) * cb
            - (LUMA_WEIGHT_RED * CR_RANGE / LUMA_WEIGHT_GREEN) * cr;
        [luma + CR_RANGE * cr, green, luma + CB_RANGE * cb]
    }
}

/// Applies the reversible colour transform (T.800 G.2) to one pixel.
#[inline(always)]
pub fn forward_rct(rgb: [i32; 3]) -> [i32; 3] {
    LineSample::to_luma_chroma(rgb)
}

/// Applies the irreversible colour transform (T.800 G.3) to one pixel.
#[inline(always)]
pub fn forward_ict(rgb: [f32; 3]) -> [f32; 3] {
    LineSample::to_luma_chroma(rgb)
}
