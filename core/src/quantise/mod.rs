//! Quantisation step sizes and bit-plane counts (T.800 Annex E).
//!
//! This module only selects the steps. The wavelet applies them in its last pass over a line.

mod step;
mod subband;
mod weights;

pub use step::Step;
pub(crate) use step::count_reversible_bit_planes;
pub use subband::{Orientation, Subband};
pub(crate) use weights::StepWeights;

/// Selects lossless coding, or how lossy coding chooses its steps. Alpha is always coded losslessly.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Quantisation {
    /// The 5/3 wavelet and the RCT, without quantisation.
    #[default]
    Lossless,
    /// The 9/7 wavelet and the ICT, with this base step as a fraction of the sample range: 0.004 is about one level
    /// of an 8-bit sample. The step of each subband is weighted to minimise the squared error.
    Step(f32),
    /// The 9/7 wavelet and the ICT, with a JPEG-like quality from 1 to 100. The steps are visually weighted, and are
    /// relative to the [depth that the samples use](crate::DepthMeter).
    Quality(u8),
    /// The minimum squared error in an output of at most this many bytes, or lossless coding if that fits. This
    /// requires the complete image, and therefore the `jphast` crate.
    Bytes(u64),
    /// Like [`Self::Bytes`], with the target size in bits for each pixel.
    BitsPerPixel(f32),
}

/// The exponent bias of `f32`.
const F32_EXPONENT_BIAS: i32 = 127;
/// The number of stored mantissa bits of `f32`.
const F32_MANTISSA_BITS: u32 = 23;

/// Returns `2^exponent`. `exponent` must be -126 to 127.
#[inline]
pub(crate) const fn pow2(exponent: i32) -> f32 {
    f32::from_bits(((F32_EXPONENT_BIAS + exponent) as u32) << F32_MANTISSA_BITS)
}
