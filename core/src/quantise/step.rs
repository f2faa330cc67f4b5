//! The quantisation step of one subband, in the form that QCD stores (T.800 A.6.4 and E.1).

use super::{F32_EXPONENT_BIAS, F32_MANTISSA_BITS, Orientation, Subband, pow2};

/// The width of a step's mantissa.
const MANTISSA_BITS: u32 = 11;
const MAX_MANTISSA: u16 = (1 << MANTISSA_BITS) - 1;

/// The quantisation of one subband. The step size is `2^-exponent * (1 + mantissa / 2048)` times the subband's nominal
/// range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// The number of guard bits, G.
    pub guard_bits: u8,
    /// The exponent, 0 to 31.
    pub exponent: u8,
    /// The mantissa, 0 to 2047.
    pub mantissa: u16,
}

impl Step {
    /// The maximum Mb of a 9/7 subband. With the decoder's fractional bit and the sign, it fills 32 bits.
    pub(crate) const MAX_IRREVERSIBLE_BIT_PLANES: u8 = 30;

    /// The number of magnitude bit-planes, Mb (T.800 E.1). Every magnitude is less than `2^Mb`.
    #[inline]
    pub const fn bit_planes(self) -> u8 {
        (self.guard_bits + self.exponent).saturating_sub(1)
    }

    /// Returns this 9/7 step if it keeps `subband` within `magnitude_bound`, the parameter B of CAP. Otherwise returns
    /// the finest step that does.
    pub(crate) const fn limit_magnitude(self, magnitude_bound: u8, subband: Subband) -> Self {
        let max_bit_planes = magnitude_bound + subband.extra_bit_planes();
        if self.bit_planes() <= max_bit_planes {
            self
        } else {
            Self { guard_bits: 1, exponent: max_bit_planes, mantissa: 0 }
        }
    }

    /// The step size in sample values, for a component of `depth` bits (T.800 E.1.1).
    #[inline]
    pub fn size(self, depth: u8, orientation: Orientation) -> f32 {
        let nominal_range_log2 = i32::from(depth + orientation.gain_log2());
        let significand = 1.0 + f32::from(self.mantissa) / (1 << MANTISSA_BITS) as f32;
        pow2(nominal_range_log2 - i32::from(self.exponent)) * significand
    }

    /// Returns the step that declares enough bit-planes for every 5/3 coefficient of `subband`.
    pub(crate) const fn reversible(depth: u8, subband: Subband) -> Self {
        // Two guard bits give the usual exponents at all but the lowest depths. Depths above 29 need more guard bits,
        // as the exponent is at most 31.
        let guard_bits = 2 + depth.saturating_sub(29);
        Self { guard_bits, exponent: count_reversible_bit_planes(depth, subband) + 1 - guard_bits, mantissa: 0 }
    }

    /// Returns the 9/7 step that is nearest to `relative_size`, a fraction of the sample range.
    ///
    /// # Errors
    /// If `relative_size` is outside the range that can be coded. The error is the nearest step that can be.
    pub(crate) fn irreversible(relative_size: f32, orientation: Orientation) -> Result<Self, Self> {
        const DROPPED_BITS: u32 = F32_MANTISSA_BITS - MANTISSA_BITS;
        // The worst-case gain of 9/7 is 1.91 times the nominal gain, so one guard bit is enough.
        let make_step = |exponent, mantissa| Self { guard_bits: 1, exponent, mantissa };
        // Round the float's mantissa to 11 bits. A carry correctly increments its exponent.
        let rounded_bits = (relative_size.to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS;
        let biased_exponent = (rounded_bits >> MANTISSA_BITS) as i32;
        match F32_EXPONENT_BIAS + i32::from(orientation.gain_log2()) - biased_exponent {
            ..0 => Err(make_step(0, MAX_MANTISSA)),
            exponent if exponent > Self::MAX_IRREVERSIBLE_BIT_PLANES.into() => {
                Err(make_step(Self::MAX_IRREVERSIBLE_BIT_PLANES, 0))
            }
            exponent => Ok(make_step(exponent as u8, rounded_bits as u16 & MAX_MANTISSA)),
        }
    }
}

/// Returns the number of magnitude bit-planes that suffices for every 5/3 coefficient of `subband`, for samples of
/// `depth` bits.
///
/// With the amplitude `A = 2^(depth - 1)` and the worst-case gain `g` over any number of levels, a coefficient `c`
/// satisfies `|c| <= g * (A + 1.875 * (level - 1)) + 2`. Rounding adds up to 1.875 in each earlier level, and up to 2
/// in the last.
pub(crate) const fn count_reversible_bit_planes(depth: u8, subband: Subband) -> u8 {
    if subband.level == 0 {
        return depth;
    }
    // The gains are those of LL, of HL and LH, and of HH.
    let gain_in_hundredths = [295, 493, 823][subband.orientation.gain_log2() as usize];
    let amplitude_in_eighths = (4u64 << depth) + 15 * (subband.level as u64 - 1);
    let max_magnitude = gain_in_hundredths * amplitude_in_eighths / (100 * 8) + 2;
    max_magnitude.ilog2() as u8 + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_trips_a_representable_step_size() {
        let step = Step::irreversible(1.5 / 256.0, Orientation::HH).unwrap();
        assert_eq!(step, Step { guard_bits: 1, exponent: 10, mantissa: 1024 });
        assert_eq!(step.size(8, Orientation::HH), 1.5);
    }

    #[test]
    fn returns_the_nearest_codable_step_as_an_error() {
        assert_eq!(Step::irreversible(2.0, Orientation::LL), Err(Step { guard_bits: 1, exponent: 0, mantissa: 2047 }));
        assert_eq!(Step::irreversible(1e-12, Orientation::LL), Err(Step { guard_bits: 1, exponent: 30, mantissa: 0 }));
    }
}
