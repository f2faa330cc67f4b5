//! The bodies of the QCD and QCC marker segments (T.800 A.6.4 and A.6.5).

use crate::DecodeError;
use crate::io::fields::FieldReader;
use crate::marker::{DERIVED, EXPOUNDED, UNQUANTISED};
use crate::quantise::{Step, Subband};

/// The low bits of Sqcd hold the style, and the others the number of guard bits (T.800 Table A.28).
const STYLE_BITS: u32 = 5;
/// The low bits of an 8-bit SPqcd are reserved, and the others hold the exponent (T.800 Table A.29).
const RESERVED_BITS: u32 = 3;
/// The low bits of a 16-bit SPqcd hold the mantissa, and the others the exponent (T.800 Table A.30).
const MANTISSA_BITS: u32 = 11;

/// A QCD marker segment, or the fields of a QCC marker segment after Cqcc.
#[derive(Clone, Copy, Debug)]
pub(super) struct QuantisationSegment<'a> {
    style: u8,
    guard_bits: u8,
    spqcd: &'a [u8],
}

impl<'a> QuantisationSegment<'a> {
    pub fn read(mut fields: FieldReader<'a>) -> Result<Self, DecodeError> {
        let sqcd = fields.read_u8()?;
        let style = sqcd & ((1 << STYLE_BITS) - 1);
        fields.location.check_range("the quantisation style", style.into(), 0..=EXPOUNDED.into())?;
        Ok(Self { style, guard_bits: sqcd >> STYLE_BITS, spqcd: fields.remaining })
    }

    pub const fn is_quantised(self) -> bool {
        self.style != UNQUANTISED
    }

    /// Returns the step of `subband` in a component with `level_count` decomposition levels, or `None` if SPqcd is too
    /// short or the derived exponent is negative.
    #[inline(always)]
    pub fn get_step(self, level_count: u8, subband: Subband) -> Option<Step> {
        let get_word = |index| self.spqcd.as_chunks().0.get(index).map(|bytes: &[u8; 2]| u16::from_be_bytes(*bytes));
        let word = match self.style {
            UNQUANTISED => u16::from(self.spqcd.get(subband.index)? >> RESERVED_BITS) << MANTISSA_BITS,
            // The exponent decreases by 1 for each level after the lowest (T.800 Equation E-5).
            DERIVED => get_word(0)?.checked_sub(u16::from(level_count - subband.level) << MANTISSA_BITS)?,
            _ => get_word(subband.index)?,
        };
        Some(Step {
            guard_bits: self.guard_bits,
            exponent: (word >> MANTISSA_BITS) as u8,
            mantissa: word & ((1 << MANTISSA_BITS) - 1),
        })
    }

    /// Returns the number of leading subbands that have a step in a component with `level_count` decomposition levels,
    /// and the maximum of their bit-planes.
    pub fn summarise_steps(self, level_count: u8) -> (usize, u8) {
        let get_step = |index| self.get_step(level_count, Subband::from_index(level_count, index));
        let steps = (0..Subband::count(level_count)).map_while(get_step);
        let (count, exponent) = steps.fold((0, 0), |(count, exponent), step| (count + 1, step.exponent.max(exponent)));
        (count, Step { guard_bits: self.guard_bits, exponent, mantissa: 0 }.bit_planes())
    }
}
